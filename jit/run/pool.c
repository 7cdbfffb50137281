#include "jit/run/pool.h"

#include "lib/base/clock.h"
#include "lib/base/locks.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    SPIN_NANOSECONDS = 500000,   // an idle worker stays awake this long, which spans the gaps between launches
    WAKING_NANOSECONDS = 150000, // the least work that justifies waking a sleeping worker
    SPINS_PER_YIELD = 128,       // a spinner may share its CPU with the very thread that it waits for
};

// The caller moves a worker to OFFERED and back to IDLE; the worker makes every other move.
typedef enum { IDLE, ASLEEP, OFFERED, WORKING, DISMISSED } State;

typedef struct {
    alignas(CACHE_LINE) _Atomic(State) state;
    ThreadTask *task;
    void *argument;
    size_t index;
    sem_t alarm;
    pthread_t thread;
} Worker;

struct Pool {
    atomic_uint holder; // 1 + the fork count of the process whose thread is using the pool, or 0
    unsigned forks;     // the fork count of the process that the workers run in
    int worker_count;
    double unaided_nanoseconds; // work done lately, in quick succession, while workers slept
    int64_t unaided_until;
    Worker *workers[MAX_THREADS - 1];
};

static void spin_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

static bool move(Worker *worker, State from, State to) {
    return atomic_compare_exchange_strong(&worker->state, &from, to);
}

static void wait_while_idle(Worker *worker) {
    int64_t bedtime = 0;
    for (unsigned spins = 1; atomic_load(&worker->state) == IDLE; spins++) {
        spin_pause();
        if (spins % SPINS_PER_YIELD) continue;
        sched_yield();
        int64_t now = now_nanoseconds();
        if (!bedtime) bedtime = now + SPIN_NANOSECONDS;
        if (now < bedtime || !move(worker, IDLE, ASLEEP)) continue;
        while (sem_wait(&worker->alarm)) continue;
        return;
    }
}

static void *serve(void *argument) {
    Worker *worker = argument;
    while (atomic_load(&worker->state) != DISMISSED) {
        if (move(worker, OFFERED, WORKING)) {
            worker->task(worker->argument, worker->index);
            atomic_store_explicit(&worker->state, IDLE, memory_order_release);
        }
        wait_while_idle(worker);
    }
    return NULL;
}

static void tell(Worker *worker, State state) {
    if (atomic_exchange(&worker->state, state) == ASLEEP) sem_post(&worker->alarm);
}

static bool add_worker(Pool *pool) {
    Worker *worker = heap_try_alloc(sizeof(Worker), alignof(Worker));
    if (!worker) return false;
    *worker = (Worker){.index = (size_t)pool->worker_count + 1};
    sem_init(&worker->alarm, 0, 0);
    sigset_t all, before; // the host's signals are for the host's threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&worker->thread, NULL, serve, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started) {
        free(worker);
        return false;
    }
    pthread_setname_np(worker->thread, "jitfuse");
    pool->workers[pool->worker_count++] = worker;
    return true;
}

// After a fork the workers' threads are gone, and only their records are left.
static void remove_workers(Pool *pool) {
    for (int i = 0; i < pool->worker_count; i++) {
        if (pool->forks == fork_count()) {
            tell(pool->workers[i], DISMISSED);
            pthread_join(pool->workers[i]->thread, NULL);
        }
        free(pool->workers[i]);
    }
    pool->worker_count = 0;
    pool->forks = fork_count();
}

static void destroy_pool(void *pool) { remove_workers(pool); }

Pool *pool_create(Arena *owner) {
    Pool *pool = NEW(owner, Pool, 1);
    arena_defer(owner, destroy_pool, pool);
    return pool;
}

// One small job does not justify waking the workers, but many in quick succession do, so their times are added up.
static bool repays_waking(Pool *pool, double nanoseconds) {
    int64_t now = now_nanoseconds();
    pool->unaided_nanoseconds = nanoseconds + (now < pool->unaided_until ? pool->unaided_nanoseconds : 0);
    pool->unaided_until = now + SPIN_NANOSECONDS;
    if (pool->unaided_nanoseconds < WAKING_NANOSECONDS) return false;
    pool->unaided_nanoseconds = 0;
    return true;
}

// Returns how many workers got the offer.
static int offer(Pool *pool, ThreadTask *task, void *argument, int wanted, double nanoseconds) {
    if (pool->forks != fork_count()) remove_workers(pool);
    int count = 0;
    for (bool may_wake = false; count < wanted; count++) {
        bool is_missing = count == pool->worker_count;
        if (!may_wake && (is_missing || atomic_load(&pool->workers[count]->state) == ASLEEP)) {
            may_wake = repays_waking(pool, nanoseconds);
            if (!may_wake) break;
        }
        if (is_missing && !add_worker(pool)) break;
        Worker *worker = pool->workers[count];
        worker->task = task;
        worker->argument = argument;
        tell(worker, OFFERED);
    }
    return count;
}

static void withdraw_offer(Worker *worker) {
    if (move(worker, OFFERED, IDLE)) return;
    for (unsigned spins = 1; atomic_load(&worker->state) == WORKING; spins++) {
        spin_pause();
        if (spins % SPINS_PER_YIELD == 0) sched_yield();
    }
}

static void run_on_pool(void *threads, ThreadTask *task, void *argument, int count, double nanoseconds) {
    Pool *pool = threads;
    unsigned process = 1 + fork_count(); // a holder from before a fork will never let go, so it does not count
    bool is_ours = atomic_exchange(&pool->holder, process) != process;
    int offers = is_ours ? offer(pool, task, argument, count - 1, nanoseconds) : 0;
    task(argument, 0);
    for (int i = 0; i < offers; i++) withdraw_offer(pool->workers[i]);
    if (is_ours) atomic_store_explicit(&pool->holder, 0, memory_order_release);
}

Team pool_team(Pool *pool, int count) {
    return (Team){.threads.count = (size_t)count, .offer = run_on_pool, .pool = pool};
}
