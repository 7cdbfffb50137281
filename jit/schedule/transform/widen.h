// Widens a short contiguous loop, by making it one loop with the next one in memory.
#pragma once

#include "jit/schedule/nest/scheduler.h"

typedef struct {
    int inner, outer; // the two loops; NONE if the nest cannot be widened
    int64_t steps;    // how many iterations of `outer` the wide loop takes
    int across;       // the loop that all operands ignore which keep the two apart; `outer` if that is split
} Widening;

Widening find_widening(const Target *target, const Nest *nest);

// The nests that must run before and after the widened one. Each may be NULL.
typedef struct {
    Nest *before, *after;
} Helpers;

// Afterwards the wide loop is the nest's last.
Helpers widen(Scheduler *s, Nest *nest, Widening widening);
