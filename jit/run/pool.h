// An engine's thread pool. Its workers start when they are first needed.
//
// The calling thread starts the work at once, and never waits for a worker that has not yet joined in. A worker that is
// asleep or descheduled therefore delays nothing. This is why we do not use pthreadpool: its caller waits for every
// worker to check in (93 us when they sleep), and its size is fixed, whereas each of our programs chooses its own.
#pragma once

#include "lib/base/arena.h"
#include "lib/base/team.h"

typedef struct Pool Pool;

Pool *pool_create(Arena *owner);
// A team of the caller and up to count - 1 workers. While one caller has the pool, others run on their own thread.
Team pool_team(Pool *pool, int count);
