// What the runtime asks of the CPU and the operating system.
#pragma once

#include <stdint.h>
#include <time.h>

// The cores that this thread's affinity and the container's quota allow; at least 1.
int available_cores(void);
// The quota alone, rounded up, or INT_MAX. `membership` is /proc/self/cgroup and `mount` is /sys/fs/cgroup.
int cpu_quota(const char *membership, const char *mount);

static inline int64_t now_nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline void spin_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}
