// The table of targets, completed once with what the host can run and the sizes of its caches.
#include "codegen/target.h"

#include "lib/base/error.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define X86(level) .name = (level), .triple = "x86_64-unknown-linux-gnu", .cpu = (level), .features = ""

// Within an architecture, a later row is a better one.
static Target targets[ISA_COUNT] = {
    {ISA_SSE4, X86("x86-64-v2"), .vector_bytes = 16, .vector_registers = 16},
    {ISA_AVX2, X86("x86-64-v3"), .vector_bytes = 32, .vector_registers = 16, .narrowest_masked_bytes = 4,
     .has_fma = true},
    {ISA_AVX512, X86("x86-64-v4"), .vector_bytes = 64, .vector_registers = 32, .narrowest_masked_bytes = 1,
     .has_fma = true},
    {ISA_NEON, .name = "aarch64", .triple = "aarch64-unknown-linux-gnu", .cpu = "generic", .features = "+neon",
     .vector_bytes = 16, .vector_registers = 32, .has_fma = true},
};

// Linux numbers a core's caches: data, instructions, second level, third. sysconf would not do: it knows none on Arm,
// and on AMD it counts the last level of the whole socket. Some virtual machines do not say.
static int64_t cache_size(int index, int64_t usual_kib) {
    char path[64], size[32] = "";
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
    FILE *file = fopen(path, "re");
    int64_t kib = file && fgets(size, sizeof size, file) ? strtoll(size, NULL, 10) : 0;
    if (file) fclose(file);
    return (kib > 0 ? kib : usual_kib) * 1024;
}

static void examine_host(void) {
#if defined(__x86_64__)
    targets[ISA_SSE4].runs_here = __builtin_cpu_supports("x86-64-v2");
    targets[ISA_AVX2].runs_here = __builtin_cpu_supports("x86-64-v3");
    targets[ISA_AVX512].runs_here = __builtin_cpu_supports("x86-64-v4");
#elif defined(__aarch64__)
    targets[ISA_NEON].runs_here = true;
#endif
    int64_t l2_bytes = cache_size(2, 1024), l3_bytes = cache_size(3, 16384);
    for (Target *target = targets; target < targets + ISA_COUNT; target++) {
        target->l2_bytes = l2_bytes;
        target->l3_bytes = l3_bytes;
    }
}

jit_status target_named(const char *name, const Target **target, jit_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, examine_host);
    const char *stand_in = secure_getenv("JITFUSE_TARGET");
    if (stand_in && *stand_in && !strcmp(name, "host")) name = stand_in;
    bool wants_host = strcmp(name, "host") == 0;
    for (int isa = ISA_COUNT - 1; isa >= 0; isa--) {
        if (wants_host ? targets[isa].runs_here : strcmp(name, targets[isa].name) == 0) {
            *target = &targets[isa];
            return JIT_OK;
        }
    }
    if (wants_host) return fail(error, JIT_ERR_UNSUPPORTED, "this CPU is neither x86-64 with SSE4.2 nor AArch64");
    return fail(error, JIT_ERR_ARGUMENT, "unknown target '%s'; the targets are host, %s, %s, %s and %s", name,
                targets[ISA_SSE4].name, targets[ISA_AVX2].name, targets[ISA_AVX512].name, targets[ISA_NEON].name);
}
