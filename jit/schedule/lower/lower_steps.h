// The two steps that turn an executor's body into loop nests.
#pragma once

#include "jit/schedule/nest/scheduler.h"

// `finish` schedules a trial whose stored values are chosen, and returns its estimate in nanoseconds.
typedef double FinishTrial(Scheduler *trial);
void choose_stored_values(Scheduler *s, FinishTrial *finish); // storage.c
jit_status make_nests(Scheduler *s);                          // materialize.c
