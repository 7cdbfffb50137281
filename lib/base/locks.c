#include "lib/base/locks.h"

#include "lib/base/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { CLAIM_WAIT_NANOSECONDS = 20000000, SECOND = 1000000000 };

typedef struct Claim {
    const void *cache;
    Digest key;
    pthread_t thread;
    struct Claim *next;
} Claim;

static pthread_mutex_t mutexes[LOCK_COUNT] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static unsigned forks;

// TABLE_LOCK guards these, and `changed` announces each change that a thread may be waiting for.
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static Claim *claims;
static int threads_in_llvm;
static bool is_forking, is_exiting;
static pthread_t exiting_thread;

void lock(LockName name) { pthread_mutex_lock(&mutexes[name]); }
void unlock(LockName name) { pthread_mutex_unlock(&mutexes[name]); }
static void wait_for_change(void) { pthread_cond_wait(&changed, &mutexes[TABLE_LOCK]); }

// ---- Claims

static void drop_claim(void *resource) {
    lock(TABLE_LOCK);
    Claim **link = &claims;
    while (*link && *link != resource) link = &(*link)->next;
    if (*link) *link = (*link)->next;
    pthread_cond_broadcast(&changed);
    unlock(TABLE_LOCK);
}

// Only another thread's claim counts. Otherwise a thread would wait for itself when a host's callback runs the program
// that is being planned.
static bool has_rival(const Claim *claim) {
    for (const Claim *other = claims; other; other = other->next)
        if (other->cache == claim->cache && digests_equal(other->key, claim->key) &&
            !pthread_equal(other->thread, claim->thread))
            return true;
    return false;
}

bool try_to_claim(Arena *holder, const void *cache, Digest key) {
    Claim wanted = {cache, key, pthread_self(), NULL};
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += (deadline.tv_nsec + CLAIM_WAIT_NANOSECONDS) / SECOND;
    deadline.tv_nsec = (deadline.tv_nsec + CLAIM_WAIT_NANOSECONDS) % SECOND;
    Claim *claim = COPY(holder, Claim, &wanted, 1);
    arena_defer(holder, drop_claim, claim);
    lock(TABLE_LOCK);
    bool is_free = !has_rival(claim);
    if (is_free) {
        claim->next = claims;
        claims = claim;
    }
    while (has_rival(claim) && !pthread_cond_clockwait(&changed, &mutexes[TABLE_LOCK], CLOCK_MONOTONIC, &deadline))
        continue;
    unlock(TABLE_LOCK);
    return is_free;
}

// ---- LLVM, exit and fork

static void prepare_exit(void) {
    lock(TABLE_LOCK);
    is_exiting = true;
    exiting_thread = pthread_self();
    while (threads_in_llvm) wait_for_change();
    unlock(TABLE_LOCK);
}

jit_status enter_llvm(jit_error *error) {
    lock(TABLE_LOCK);
    while (is_forking) wait_for_change();
    bool may_enter = !is_exiting || pthread_equal(exiting_thread, pthread_self());
    threads_in_llvm += may_enter;
    unlock(TABLE_LOCK);
    return may_enter ? JIT_OK : fail(error, JIT_ERR_CANCELLED, "cancelled: the process is exiting");
}

// LLVM creates its globals lazily, and exit runs destructors and handlers in reverse order of registration. Our handler
// must run before those destructors, so we register it again after using LLVM. Doing so only when the count of uses is
// a power of two keeps the list of handlers short.
void leave_llvm(void) {
    static uint64_t visits;
    lock(TABLE_LOCK);
    visits++;
    bool registers = !is_exiting && !(visits & (visits - 1));
    unlock(TABLE_LOCK);
    if (registers) atexit(prepare_exit);
    lock(TABLE_LOCK);
    if (!--threads_in_llvm) pthread_cond_broadcast(&changed);
    unlock(TABLE_LOCK);
}

static void prepare_fork(void) {
    lock(ANNOUNCE_LOCK);
    lock(TABLE_LOCK);
    is_forking = true;
    while (threads_in_llvm) wait_for_change();
}

static void resume_parent(void) {
    is_forking = false;
    pthread_cond_broadcast(&changed);
    unlock(TABLE_LOCK);
    unlock(ANNOUNCE_LOCK);
}

// Runs in a forked child. The other threads do not exist there, so we drop their claims and reset the condition
// variable.
static void start_child(void) {
    forks++;
    claims = NULL;
    changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    resume_parent();
}

unsigned fork_count(void) { return forks; }

// What C++'s thread_local is built on, in glibc since 2.18.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void end_main_thread(void *unused) {
    (void)unused;
    prepare_exit();
}

// exit runs the calling thread's destructors before any handler. On the main thread, that protects the very first
// compile too.
__attribute__((constructor)) static void watch_process(void) {
    pthread_atfork(prepare_fork, resume_parent, start_child);
    if (gettid() == getpid()) __cxa_thread_atexit_impl(end_main_thread, NULL, (void *)&__dso_handle);
}
