#pragma once

#include "jit/schedule/nest/nest.h"

// Replaces the loop with one copy of the body for each iteration.
void unroll_loop(const Target *target, Nest *nest, int loop);
