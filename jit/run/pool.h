// An engine's threads, started when first needed.
//
// Workers only ever help: the caller starts at once, and never waits for one that has not yet begun. So a worker that
// is asleep, or has lost its CPU, costs nothing. That is why this is not pthreadpool, whose caller waits for every
// worker to check in (93 us when they sleep), and whose size is fixed while ours is an option of each program.
#pragma once

#include "lib/base/arena.h"
#include "lib/base/team.h"

typedef struct Pool Pool;

Pool *pool_create(Arena *owner);
// A team of the caller and up to count - 1 workers. While one caller has the pool, others run on their own thread.
Team pool_team(Pool *pool, int count);
