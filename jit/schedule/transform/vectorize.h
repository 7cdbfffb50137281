// What the vectorization step offers the steps before it, which must foresee what it will make of a nest.
#pragma once

#include "jit/schedule/nest/scheduler.h"

// The estimate of the nest once it is vectorized in the best way, with the nests that are split off it.
double vectorized_nanoseconds(const Scheduler *s, const Nest *nest);
