// What a jit_call is. binding.c binds one, call.c runs it, and idle_calls.c does both for jit_program_run.
#pragma once

#include "jit/runtime/aliasing.h"

#include <jitfuse/call.h>

// An input that needs attention before each run: it is copied into the block, or its value must be as it was.
typedef struct {
    int input;
    int64_t offset; // of the copy in the block
    void *spare;    // room to gather the value
} Chore;

// The block holds the intermediates, then the copies of inputs, then each part's scratch.
typedef struct {
    Arena *arena;
    const Plan *plan;        // NULL while unbound
    const Operand *operands; // as the caller has them, whereas the plan has a copied input as row-major
    LIST(Chore) copies, deciders;
    int64_t scratch_offset;
    bool is_ready;  // the block is large enough
    bool has_moved; // the pointers have changed since they were checked for overlaps
    bool has_begun; // the frame is filled in, for jit_call_run_part
} CallBinding;

struct jit_call {
    Arena *arena;
    jit_program *program;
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

// The calls that a program keeps for itself must not hold it.
jit_status call_create(jit_program *program, bool holds_program, jit_call **call, jit_error *error);

// The first input whose value decides a shape and is not what the call was bound to, or -1.
int call_changed_decider(const jit_call *call);

// Fails if the present pointers overlap in a way that the binding does not provide for.
jit_status call_check_overlaps(jit_call *call, jit_error *error);

// The error for a call that is not ready.
jit_status call_explain_unready(const jit_call *call, jit_error *error);
