// Unrolling leaves strided accesses to adjacent elements. These functions combine them into wider memory operations.
#pragma once

#include "jit/schedule/nest/nest.h"

enum { MAX_BUILT_IN_STRIDE = 16 }; // A limit on the number of kernels: a longer stride of quads is an argument.

// Whether join_neighbours will make this load or store part of a quad: four consecutive elements per lane.
bool moves_in_a_quad(const Nest *nest, const Expr *expr, int vector);
// Rewrites the nest to use combined accesses. The analyses only understand single ones, so this must run after all of
// them.
void join_neighbours(Nest *nest, int vector);
// Whether a joined load or store uses the access.
bool is_quad_access(const Nest *nest, const Access *access);
