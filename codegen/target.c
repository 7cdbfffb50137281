// The table of targets, completed once with what the host can run and the sizes of its caches.
#include "codegen/target.h"

#include "lib/base/error.h"
#include "lib/base/list.h"

#include <cpuinfo.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if CPUINFO_ARCH_X86_64
#include <cpuid.h>
#endif

#define X86(level) .triple = "x86_64-unknown-linux-gnu", .cpu = (level)
#define V2 ISA_SSE4, X86("x86-64-v2"), .vector_bytes = 16, .vector_registers = 16, .machine = &sse4
#define V3                                                                                                             \
    ISA_AVX2, X86("x86-64-v3"), .vector_bytes = 32, .vector_registers = 16, .narrowest_masked_bytes = 4,               \
        .has_fma = true, .machine = &avx2
#define V4                                                                                                             \
    ISA_AVX512, X86("x86-64-v4"), .vector_bytes = 64, .vector_registers = 32, .narrowest_masked_bytes = 1,             \
        .has_fma = true, .machine = &avx512
#define ARM                                                                                                            \
    ISA_NEON, .triple = "aarch64-unknown-linux-gnu", .cpu = "generic", .vector_bytes = 16, .vector_registers = 32,     \
        .has_fma = true, .machine = &neon

#define PRODUCT_COSTS                                                                                                  \
    {.latency = 4,                                                                                                     \
     .block_start_steps = 3,                                                                                           \
     .slab_start_steps = 5,                                                                                            \
     .lone_part = 1.15,                                                                                                \
     .eviction = 0.3,                                                                                                  \
     .doubt = 0.04,                                                                                                    \
     .packed_byte = {1 / 12., 1 / 5., 1 / 2.5},                                                                        \
     .unforeseen_byte = 1 / 4.,                                                                                        \
     .decode = 0.2,                                                                                                    \
     .lone_element = 0.7,                                                                                              \
     .long_dot = 1.2,                                                                                                  \
     .short_dot = 2.5,                                                                                                 \
     .column_dot = 3.2,                                                                                                \
     .fold = 6}
#define ANY_CORE                                                                                                       \
    .gigahertz = 3, .overlapped_steps = 8, .lone_vector = 1.3, .loop_entry = 2, .stage_entry = 15, .launch = 100,      \
    .l2_byte = 1 / 32., .l3_byte = 1 / 16., .memory_byte = 1 / 6., .several_streams = 0.7,                             \
    .streaming_arithmetic = 0.72, .run_start_bytes = 128, .lost_run_bytes = 768, .followed_runs = 256,                 \
    .followed_streams = 16, .ways = 8, .overlap = 0.6, .doubt = 0.06, .usual_threads = 4,                              \
    .kernel_compile_nanoseconds = 5.4e6, .instruction_compile_nanoseconds = 2e4, .loading_nanoseconds = 2e6,           \
    .runs_per_compile = 1000, .products = PRODUCT_COSTS

// AVX2 is fitted to Zen 3, whose masked store is microcoded. With 512 bits, Intel's cores have two vector ports, of
// which one shuffles, and Zen 4 takes two passes. NEON is the two pipes of a Neoverse N1.
static const Machine sse4 = {ANY_CORE,    .op = 0.4,    .fma = 0.7,       .divide = 3,     .shuffle = 0.5,
                             .load = 0.4, .store = 0.7, .lane_load = 0.8, .lane_store = 1, .latency = 4};
static const Machine avx2 = {ANY_CORE,           .op = 0.35,       .divide = 4.5,     .fma = 0.5,
                             .shuffle = 0.6,     .load = 0.4,      .store = 0.8,      .masked_load = 1,
                             .masked_store = 14, .lane_load = 0.8, .lane_store = 1.2, .latency = 3.5};
static const Machine avx512 = {ANY_CORE,          .op = 0.55,     .divide = 11,      .fma = 0.5,
                               .shuffle = 1,      .load = 0.6,    .store = 1.2,      .masked_load = 1,
                               .masked_store = 2, .lane_load = 1, .lane_store = 1.3, .latency = 4};
static const Machine neon = {ANY_CORE,    .op = 0.45,   .divide = 7,      .fma = 0.5,      .shuffle = 0.5,
                             .load = 0.5, .store = 0.8, .lane_load = 0.8, .lane_store = 1, .latency = 2.5};

// Within an architecture, a later row is a better one.
static Target targets[] = {
    {V2, .name = "x86-64-v2", .features = ""},
    {V3, .name = "x86-64-v3", .features = ""},
    {V3, .name = "x86-64-v3+vnni", .features = "+avxvnni", .has_dot_product = true},
    {V4, .name = "x86-64-v4", .features = ""},
    {V4, .name = "x86-64-v4+vnni", .features = "+avx512vnni", .has_dot_product = true},
    {ARM, .name = "aarch64", .features = "+neon"},
    {ARM, .name = "aarch64+dot", .features = "+neon,+dotprod", .has_dot_product = true},
};

// Debian's cpuinfo is older than this extension, and its Clang has no built-in test for it.
static bool has_avx_vnni(void) {
#if CPUINFO_ARCH_X86_64
    unsigned eax = 0, unused = 0;
    return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) && eax & bit_AVXVNNI;
#else
    return false;
#endif
}

// Some virtual machines do not say how large their caches are.
static int64_t cache_bytes(const struct cpuinfo_cache *cache, int64_t usual) {
    return cache && cache->size ? cache->size : usual;
}

// About what memory delivers while one request is under way. On Zen 2, twice this costs up to a fifth of the bandwidth.
static int prefetch_bytes(const struct cpuinfo_uarch_info *core) {
    return core && (core->uarch == cpuinfo_uarch_zen || core->uarch == cpuinfo_uarch_zen2) ? 1024 : 2048;
}

// The x86-64 levels are those of the System V psABI. Every AArch64 CPU that runs Linux programs has NEON.
static void examine_host(void) {
    bool is_known = cpuinfo_initialize();
    bool has_v2 =
        cpuinfo_has_x86_ssse3() && cpuinfo_has_x86_sse4_1() && cpuinfo_has_x86_sse4_2() && cpuinfo_has_x86_popcnt();
    bool has_v3 = has_v2 && cpuinfo_has_x86_avx2() && cpuinfo_has_x86_fma3() && cpuinfo_has_x86_f16c() &&
                  cpuinfo_has_x86_bmi() && cpuinfo_has_x86_bmi2() && cpuinfo_has_x86_lzcnt() && cpuinfo_has_x86_movbe();
    bool has_v4 = has_v3 && cpuinfo_has_x86_avx512f() && cpuinfo_has_x86_avx512bw() && cpuinfo_has_x86_avx512cd() &&
                  cpuinfo_has_x86_avx512dq() && cpuinfo_has_x86_avx512vl();
    bool has_isa[ISA_COUNT] = {has_v2, has_v3, has_v4, CPUINFO_ARCH_ARM64};
    bool has_dot_product[ISA_COUNT] = {false, has_avx_vnni(), cpuinfo_has_x86_avx512vnni(), cpuinfo_has_arm_neon_dot()};
    for (Target *target = targets; target < targets + COUNT_OF(targets); target++) {
        target->runs_here = has_isa[target->isa] && has_dot_product[target->isa] >= target->has_dot_product;
        target->l1_bytes = cache_bytes(is_known ? cpuinfo_get_l1d_cache(0) : NULL, 32 << 10);
        target->l2_bytes = cache_bytes(is_known ? cpuinfo_get_l2_cache(0) : NULL, 1 << 20);
        target->l3_bytes = cache_bytes(is_known ? cpuinfo_get_l3_cache(0) : NULL, 16 << 20);
        target->prefetch_bytes = prefetch_bytes(is_known ? cpuinfo_get_uarch(0) : NULL);
    }
}

jit_status target_named(const char *name, const Target **target, jit_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, examine_host);
    const char *stand_in = secure_getenv("JITFUSE_TARGET");
    if (stand_in && *stand_in && !strcmp(name, "host")) name = stand_in;
    bool wants_host = strcmp(name, "host") == 0;
    for (int row = COUNT_OF(targets) - 1; row >= 0; row--) {
        if (wants_host ? targets[row].runs_here : strcmp(name, targets[row].name) == 0) {
            *target = &targets[row];
            return JIT_OK;
        }
    }
    if (wants_host) return fail(error, JIT_ERR_UNSUPPORTED, "this CPU is neither x86-64 with SSE4.2 nor AArch64");
    char names[256] = "host";
    for (int row = 0; row < COUNT_OF(targets); row++) {
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, ", %s", targets[row].name);
    }
    return fail(error, JIT_ERR_ARGUMENT, "unknown target '%s'; the targets are %s", name, names);
}
