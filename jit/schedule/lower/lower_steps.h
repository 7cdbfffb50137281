// The two steps that turn an executor's body into loop nests.
#pragma once

#include "jit/schedule/nest/scheduler.h"

void choose_stored_values(Scheduler *s); // storage.c
jit_status make_nests(Scheduler *s);     // materialize.c
