// The runtime's two locks. They are process-wide so that fork can take both, which leaves the child with consistent
// tables and a consistent loader. A bound call takes neither, unless it is profiled.
#pragma once

typedef enum {
    LOADER_LOCK, // loading and unloading code; taken before the other
    TABLE_LOCK,  // a few pointer moves at a time
    LOCK_COUNT
} LockName;

void lock(LockName name);
void unlock(LockName name);

// How many forks lie between this process and the one that first took a lock.
unsigned fork_count(void);
