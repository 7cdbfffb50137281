// What differs between the machines that kernels are made for.
#pragma once

#include <jitfuse/types.h>
#include <stdbool.h>

typedef struct {
    const char *name; // "x86-64-v3"
    const char *triple, *cpu, *features;
    int vector_bytes, vector_registers;
    int narrowest_masked_bytes; // the smallest element with native masked loads and stores; 0 if there is none
    bool has_fma;
    bool runs_here;
    int64_t l1_bytes, l2_bytes, l3_bytes; // the host's data caches
} Target;

// "host", or a name from our own table: LLVM ends the process on a CPU name that it does not know.
jit_status target_named(const char *name, const Target **target, jit_error *error);
