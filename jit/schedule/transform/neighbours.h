// Strided accesses to neighbouring elements, as unrolling leaves them, reach memory together.
#pragma once

#include "jit/schedule/nest/nest.h"

// Whether the expression is a load or a store that will move as part of a quad.
bool moves_in_a_quad(const Nest *nest, const Expr *expr, int vector);
// This hides the single accesses, so it comes after every analysis of them.
void join_neighbours(Nest *nest, int vector);
// Whether a joined load or store uses the access.
bool is_quad_access(const Nest *nest, const Access *access);
