#include "jit/runtime/locks.h"

#include <pthread.h>

static pthread_mutex_t mutexes[LOCK_COUNT] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static unsigned forks;

static void lock_all(void) {
    for (int i = 0; i < LOCK_COUNT; i++) pthread_mutex_lock(&mutexes[i]);
}

static void unlock_all(void) {
    for (int i = 0; i < LOCK_COUNT; i++) pthread_mutex_unlock(&mutexes[i]);
}

static void start_child(void) {
    forks++;
    unlock_all();
}

static void watch_forks(void) { pthread_atfork(lock_all, unlock_all, start_child); }

void lock(LockName name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&mutexes[name]);
}

void unlock(LockName name) { pthread_mutex_unlock(&mutexes[name]); }

unsigned fork_count(void) { return forks; }
