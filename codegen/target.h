// What differs between the machines that kernels are made for.
#pragma once

#include <jitfuse/types.h>
#include <stdbool.h>

typedef enum { ISA_SSE4, ISA_AVX2, ISA_AVX512, ISA_NEON, ISA_COUNT } Isa;

typedef struct {
    Isa isa;
    const char *name; // "x86-64-v3"
    const char *triple, *cpu, *features;
    int vector_bytes, vector_registers;
    int narrowest_masked_bytes; // the smallest element with native masked loads and stores; 0 if there is none
    bool has_fma;
    bool has_dot_product; // of bytes: VNNI, or Arm's sdot and udot
    bool runs_here;
    int64_t l2_bytes, l3_bytes; // the host's data caches
} Target;

// "host" ($JITFUSE_TARGET, or else the best row that runs here), or a name from our own table: LLVM ends the process
// on a CPU name that it does not know. Targets live as long as the process, and equal targets have equal addresses.
jit_status target_named(const char *name, const Target **target, jit_error *error);
