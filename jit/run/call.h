// A jit_call. The public functions of jitfuse/call.h check for NULL, and leave the rest to the ones here.
#pragma once

#include "jit/run/aliasing.h"
#include "jit/run/runner.h"

// An input that needs work before each run: either it is copied into the block, or the plan depends on its value and it
// must be checked for changes.
typedef struct {
    int input;
    int64_t offset; // of the copy in the block
    void *spare;    // room to gather the value
} Chore;

// The block holds the intermediates, then the copies of inputs, then each part's scratch.
typedef struct {
    Arena *arena;
    const Plan *plan;        // NULL while unbound
    const Operand *operands; // the caller's layouts; the plan sees a copied input as row-major
    LIST(Chore) copies, deciders;
    Timer **timers; // for each step, when profiling
    int64_t scratch_offset;
    uint64_t input_version;
    bool is_ready;  // the block is large enough
    bool has_moved; // the pointers have changed since they were checked for overlaps
    bool has_begun; // the frame is filled in, for jit_call_run_part
} CallBinding;

struct jit_call {
    Arena *arena;
    Planner *planner;
    Profile *profile; // may be NULL
    CallBinding bound;
    Workspace workspace;
    Team team;
    void **data; // the caller's pointers: the inputs, then the outputs
    Extent *extents;
    bool *is_copied, *is_endangered; // for each input; the second is room for call_check_overlaps

    char *block;
    int64_t block_bytes;
    bool has_host_block;
};

// A block up to this size is kept for later runs, however little they need.
enum { LARGE_BLOCK_BYTES = 64 << 20 };

// ---- binding.c

// The call keeps `held` alive, unless that is NULL.
jit_status call_create(const Runner *runner, Arena *held, jit_call **call, jit_error *error);
void call_destroy(jit_call *call); // accepts NULL
jit_status call_bind(jit_call *call, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                     size_t output_count, jit_error *error);
size_t call_scratch_size(const jit_call *call);
jit_status call_set_scratch(jit_call *call, void *block, size_t size, jit_error *error);
jit_status call_set_threads(jit_call *call, const jit_threads *threads, jit_error *error);
// The error for a call that is not ready.
jit_status call_explain_unready(const jit_call *call, jit_error *error);

// ---- call.c

jit_status call_run(jit_call *call, const void *const *inputs, void *const *outputs, jit_error *error);
jit_status call_begin(jit_call *call, const void *const *inputs, void *const *outputs, size_t *step_count,
                      jit_error *error);
jit_status call_run_part(jit_call *call, size_t step, size_t part, size_t part_count, jit_error *error);

// The first input that is constant or decides a shape, and is not what the call was bound to, or -1.
int call_changed_decider(const jit_call *call);

// Fails if the current pointers overlap in a way that the call was not bound for.
jit_status call_check_overlaps(jit_call *call, jit_error *error);
