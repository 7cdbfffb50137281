// Distributes a range of work over threads, either our pool's or the host's.
#pragma once

#include <jitfuse/options.h>

enum { MAX_THREADS = 256, CACHE_LINE = 64 };

typedef void ThreadTask(void *argument, size_t index);

// The threads are the host's if threads.parallel_for is set, ours if `offer` is, and otherwise there is only the
// caller.
typedef struct {
    jit_threads threads;
    // Calls task(argument, 0) here, and offers each further index below `count` to a worker. Offers lapse when that
    // first call returns, so it must be ready to do all the work. `nanoseconds` decides whether to wake sleepers.
    void (*offer)(void *pool, ThreadTask *task, void *argument, int count, double nanoseconds);
    void *pool;
    jit_cancel cancel;
} Team;

typedef struct {
    // `part` is below the number of parts, and no two threads have the same one at once.
    void (*run)(void *context, int64_t begin, int64_t end, int part);
    void *context;
    int64_t count;
    double nanoseconds; // for one thread to do it all
} Work;

// A smaller part would cost more to hand over, and to move between caches, than it saves.
enum { SMALLEST_PART_NANOSECONDS = 5000 };

// The number of parts that work of this size should be split into.
static inline int worthwhile_parts(size_t threads, int64_t count, double nanoseconds) {
    int64_t most = (int64_t)threads < count ? (int64_t)threads : count;
    if (most > MAX_THREADS) most = MAX_THREADS;
    if (most < 2 || nanoseconds < 2 * SMALLEST_PART_NANOSECONDS) return 1;
    double repaid = nanoseconds / SMALLEST_PART_NANOSECONDS;
    return repaid < (double)most ? (int)repaid : (int)most;
}

// Where a part's even share of `count` begins.
static inline int64_t share_begin(int64_t count, int64_t part, int64_t parts) {
    return count / parts * part + count % parts * part / parts;
}

// Fails only if the host cancels, which leaves some of the work undone.
jit_status team_run(const Team *team, const Work *work, jit_error *error);

// Work that is estimated at less than this is never interrupted, and longer work is run in slices of this length.
enum { SLICE_NANOSECONDS = 10000000 };

// Asks the host whether to stop, unless this thread has asked lately.
jit_status check_cancel(const jit_cancel *cancel, jit_error *error);

// Checks the host's description of its threads, and takes it over.
jit_status threads_from_host(const jit_threads *given, jit_threads *threads, jit_error *error);
