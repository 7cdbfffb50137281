// Every lock and wait in the library. They are process-wide, so that fork and exit can take part: a forked child finds
// the tables and LLVM in a consistent state, and exit does not destroy LLVM's globals while a thread is compiling. A
// bound call takes no lock, unless it is profiled.
#pragma once

#include "lib/base/arena.h"
#include "lib/base/digest.h"

#include <stdbool.h>

typedef enum {
    ANNOUNCE_LOCK, // telling gdb and perf of code; taken before the other
    TABLE_LOCK,    // the caches' tables; held only for a few pointer updates
    LOCK_COUNT
} LockName;

void lock(LockName name);
void unlock(LockName name);

// Every use of LLVM lies between these two. Any number of threads may be inside, and none may call the host or take
// ANNOUNCE_LOCK there. Entering fails once another thread has begun to exit the process.
jit_status enter_llvm(jit_error *error);
void leave_llvm(void);

// Makes this the only thread that works on `key` of `cache`, until `holder` is released. If another thread does, it
// waits a few milliseconds for that one and returns false: look in the cache again, and then claim again.
bool try_to_claim(Arena *holder, const void *cache, Digest key);

// How many forks lie between this process and the one that loaded the library.
unsigned fork_count(void);
