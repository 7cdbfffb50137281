// How many threads to use by default.
#pragma once

// The cores that this thread's affinity and the container's quota allow; at least 1.
int available_cores(void);
// The quota alone, rounded up, or INT_MAX. `membership` is /proc/self/cgroup and `mount` is /sys/fs/cgroup.
int cpu_quota(const char *membership, const char *mount);
