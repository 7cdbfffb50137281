// What differs between the machines that kernels are made for.
#pragma once

#include <jitfuse/types.h>
#include <stdbool.h>

typedef enum { ISA_SSE4, ISA_AVX2, ISA_AVX512, ISA_NEON, ISA_COUNT } Isa;

enum { PAGE_BYTES = 4096 };

// What a matrix product costs besides its multiply-adds, in cycles unless a name says otherwise.
typedef struct {
    double latency;                             // of a multiply-add
    double block_start_steps, slab_start_steps; // starting one takes as long as this many steps of the depth
    double lone_part;                           // how much slower a block is that is one vector wide
    double eviction;                            // the share that is lost if a slab does not stay in the first cache
    double doubt;                               // the share that a block of an unusual shape must gain
    double packed_byte[3];                      // from the second cache, the third, and memory
    double unforeseen_byte;
    double decode, lone_element;                  // to compute an operand's element; to handle one outside a vector
    double long_dot, short_dot, column_dot, fold; // of a plain reduction: for each vector, and to fold the lanes
} ProductCosts;

// What the estimator (jit/schedule/cost) knows of the CPUs that usually run a target. Times are in cycles, and those of
// instructions are reciprocal throughputs.
typedef struct {
    double gigahertz;
    double op, fma, shuffle, load, store; // of one register
    double divide;                        // or a square root, of one register of f32
    double masked_load, masked_store;
    double lane_load, lane_store; // of one element, with its insert or extract
    double latency;               // of a float addition
    double overlapped_steps;      // how much of a chain of additions runs while the chain before it ends
    double lone_vector;           // how much slower arithmetic is with no other vector to interleave
    double loop_entry, stage_entry, launch;
    double l2_byte, l3_byte, memory_byte; // to bring a byte from there, in a long run
    double several_streams;      // the share of that time which it takes if a few distant runs are read side by side
    double streaming_arithmetic; // streaming stores gain only while arithmetic takes less than this share of that time
    double run_start_bytes;      // starting another run costs as much as this many bytes
    double lost_run_bytes;       // and this many more, if a chunk has far more runs than `followed_runs`
    int followed_runs;
    int ways;             // of the first cache
    int followed_streams; // of those that one loop walks side by side
    double overlap;       // the share of the shorter of arithmetic and transfers that the longer hides
    double doubt;         // the share by which two estimates must differ to tell their candidates apart
    int usual_threads;
    double kernel_compile_nanoseconds, instruction_compile_nanoseconds;
    double loading_nanoseconds; // the part of a compile that each kernel takes, whatever its stages
    double runs_per_compile;    // how often a kernel is expected to run
    ProductCosts products;
} Machine;

typedef struct {
    Isa isa;
    const char *name; // "x86-64-v3"
    const char *triple, *cpu, *features;
    int vector_bytes, vector_registers;
    int narrowest_masked_bytes; // the smallest element with native masked loads and stores; 0 if there is none
    bool has_fma;
    bool has_dot_product; // of bytes: VNNI, or Arm's sdot and udot
    const Machine *machine;
    bool runs_here;
    int64_t l1_bytes, l2_bytes, l3_bytes; // the host's data caches
    int prefetch_bytes;                   // how far ahead of a run of loads the host is best prefetched
} Target;

// "host" ($JITFUSE_TARGET, or else the best row that runs here), or a name from our own table: LLVM ends the process
// on a CPU name that it does not know. Targets live as long as the process, and one name always gives one address.
jit_status target_named(const char *name, const Target **target, jit_error *error);
