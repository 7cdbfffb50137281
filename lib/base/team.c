// Work stealing over a range of items. Each thread owns an equal, contiguous share, so that it touches the same data in
// consecutive launches. It takes its share in batches, and then steals from the other shares, which makes up for a slow
// or absent thread.
#include "lib/base/team.h"

#include "lib/base/arguments.h"
#include "lib/base/arithmetic.h"
#include "lib/base/clock.h"

#include <stdalign.h>
#include <stdatomic.h>

// A batch must be long enough to amortize an atomic add and a kernel call, and short enough that the threads finish at
// about the same time.
enum { BATCHES_PER_SHARE = 8, SHORTEST_BATCH_NANOSECONDS = 2500, LONGEST_BATCH_NANOSECONDS = 200000 };

typedef struct {
    alignas(CACHE_LINE) _Atomic(int64_t) next;
    int64_t end;
} Share;

typedef struct {
    Work work;
    int parts;
    int64_t batch;
    Share shares[MAX_THREADS];
} Deal;

static void take_batches(void *argument, size_t part) {
    Deal *deal = argument;
    for (int i = 0; i < deal->parts; i++) {
        Share *share = &deal->shares[((int)part + i) % deal->parts];
        while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
            int64_t begin = atomic_fetch_add_explicit(&share->next, deal->batch, memory_order_relaxed);
            if (begin >= share->end) break;
            deal->work.run(deal->work.context, begin, min64(begin + deal->batch, share->end), (int)part);
        }
    }
}

static int64_t batch_size(const Work *work, int parts) {
    int64_t share_nanoseconds = (int64_t)(work->nanoseconds < 1e18 ? work->nanoseconds : 1e18) / parts;
    int64_t batches = clamp64(BATCHES_PER_SHARE, share_nanoseconds / LONGEST_BATCH_NANOSECONDS,
                              share_nanoseconds / SHORTEST_BATCH_NANOSECONDS);
    return ceil_div(ceil_div(work->count, parts), batches);
}

// Runs work->count items, from `first` on.
static void deal_out(const Team *team, const Work *work, int64_t first) {
    const jit_threads *threads = &team->threads;
    int parts = worthwhile_parts(threads->count, work->count, work->nanoseconds);
    if (parts == 1) {
        work->run(work->context, first, first + work->count, 0);
        return;
    }
    Deal deal; // only the shares in use are written
    deal.work = *work;
    deal.parts = parts;
    deal.batch = batch_size(work, parts);
    for (int i = 0; i < parts; i++) {
        atomic_init(&deal.shares[i].next, first + share_begin(work->count, i, parts));
        deal.shares[i].end = first + share_begin(work->count, i + 1, parts);
    }
    if (threads->parallel_for)
        threads->parallel_for(threads->context, take_batches, &deal, (size_t)parts);
    else if (team->offer)
        team->offer(team->pool, take_batches, &deal, parts, work->nanoseconds);
    else
        take_batches(&deal, 0);
}

jit_status check_cancel(const jit_cancel *cancel, jit_error *error) {
    enum { PAUSE_NANOSECONDS = 50000000 }; // asking may be slow: Python has to take its interpreter's lock
    static _Thread_local int64_t next_time;
    if (!cancel->requested || now_nanoseconds() < next_time) return JIT_OK;
    if (cancel->requested(cancel->context)) return fail(error, JIT_ERR_CANCELLED, "cancelled");
    next_time = now_nanoseconds() + PAUSE_NANOSECONDS;
    return JIT_OK;
}

// A slice has several items for each thread, so that the threads finish it close together.
static int64_t slice_size(const Team *team, const Work *work) {
    double threads = (double)min64((int64_t)team->threads.count, MAX_THREADS);
    double slices = work->nanoseconds / (threads * SLICE_NANOSECONDS);
    if (!team->cancel.requested || slices <= 1) return work->count;
    return max64((int64_t)((double)work->count / slices), (int64_t)threads * BATCHES_PER_SHARE);
}

jit_status team_run(const Team *team, const Work *work, jit_error *error) {
    Work slice = *work;
    for (int64_t first = 0, size = slice_size(team, work); first < work->count; first += size) {
        if (first) TRY(check_cancel(&team->cancel, error));
        slice.count = min64(size, work->count - first);
        slice.nanoseconds = work->nanoseconds * (double)slice.count / (double)work->count;
        deal_out(team, &slice, first);
    }
    return JIT_OK;
}

jit_status threads_from_host(const jit_threads *given, jit_threads *threads, jit_error *error) {
    jit_threads copy;
    TRY(copy_sized("threads", given, &copy, sizeof copy, error));
    if (!copy.count) return fail(error, JIT_ERR_ARGUMENT, "threads->count is 0");
    if (copy.count > INT32_MAX) copy.count = INT32_MAX; // parts are numbered by an int
    *threads = copy;
    return JIT_OK;
}
