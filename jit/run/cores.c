#include "jit/run/cores.h"

#include "lib/base/arithmetic.h"

#include <cpuinfo.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Reads the number in that column of a one-line file. Returns 0 or less if there is no limit, as for "max" and "-1".
static int64_t read_number(const char *mount, const char *group, const char *name, int column) {
    char path[PATH_MAX], line[64] = "";
    if (snprintf(path, sizeof path, "%s%s/%s", mount, group, name) >= PATH_MAX) return 0;
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    const char *word = fgets(line, sizeof line, file);
    fclose(file);
    if (word && column) word = strchr(word, ' ');
    return word ? strtoll(word, NULL, 10) : 0;
}

static int64_t cpus_in(int64_t quota, int64_t period) {
    return quota > 0 && period > 0 ? ceil_div(quota, period) : INT_MAX;
}

// A cgroup is also limited by its ancestors' quotas. cgroup v2 keeps the quota in one file, and v1 in a separate
// hierarchy.
static int64_t quota_of_group(const char *mount, char *group) {
    char old_mount[PATH_MAX];
    snprintf(old_mount, sizeof old_mount, "%s/cpu", mount);
    int64_t cpus = INT_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        cpus = min64(cpus, cpus_in(read_number(mount, group, "cpu.max", 0), read_number(mount, group, "cpu.max", 1)));
        cpus = min64(cpus, cpus_in(read_number(old_mount, group, "cpu.cfs_quota_us", 0),
                                   read_number(old_mount, group, "cpu.cfs_period_us", 0)));
    }
    return cpus;
}

int cpu_quota(const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file) return INT_MAX;
    int64_t cpus = INT_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) { // "0::/group", or "4:cpu,cpuacct:/group"
        line[strcspn(line, "\n")] = '\0';
        char *group = strchr(line, '/');
        if (group && (strstr(line, "::/") || strstr(line, ":cpu,") || strstr(line, "cpu:/")))
            cpus = min64(cpus, quota_of_group(mount, group));
    }
    fclose(file);
    return (int)cpus;
}

static int own_quota;
static void read_own_quota(void) { own_quota = cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"); }

// Two threads of one core share its vector units, so a core counts once. cpuinfo lists a core's processors together.
int available_cores(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_own_quota);
    cpu_set_t allowed[8];
    if (!cpuinfo_initialize() || sched_getaffinity(0, sizeof allowed, allowed)) return 1;
    const struct cpuinfo_core *counted = NULL;
    int cores = 0;
    for (uint32_t i = 0; i < cpuinfo_get_processors_count(); i++) {
        const struct cpuinfo_processor *processor = cpuinfo_get_processor(i);
        if (processor->core == counted || !CPU_ISSET_S(processor->linux_id, sizeof allowed, allowed)) continue;
        counted = processor->core;
        cores++;
    }
    return (int)clamp64(cores, 1, own_quota);
}
