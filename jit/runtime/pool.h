// An engine's threads, started when first needed.
//
// Workers only ever help: the caller starts at once, and never waits for one that has not yet begun. So a worker that
// is asleep, or has lost its CPU, costs nothing. That is why this is not pthreadpool, whose caller waits for every
// worker to check in (93 us when they sleep), and whose size is fixed while ours is an option of each program.
#pragma once

#include "lib/base/arena.h"

enum { MAX_THREADS = 256, CACHE_LINE = 64 };

typedef struct Pool Pool;
typedef void PoolTask(void *argument, size_t index);

Pool *pool_create(Arena *owner);

// Calls task(argument, 0) here, and offers each further index below `count` to a worker, always the same one. Offers
// lapse when that first call returns, so it must be ready to do all the work; none is made while the pool is busy.
// `nanoseconds` is that work's length, which decides whether sleepers are worth waking.
void pool_run(Pool *pool, PoolTask *task, void *argument, int count, double nanoseconds);
