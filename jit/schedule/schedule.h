// An executor and its layouts in, kernel launches out.
//
// Any body of primitives with static shapes can be scheduled: what does not fit one loop nest takes several launches,
// with temporaries between them.
#pragma once

#include "codegen/codegen.h"
#include "lib/graph/graph.h"

typedef struct {
    int64_t stride[JIT_MAX_RANK]; // in elements
} Layout;

// Buffers are numbered: the executor's inputs, then its outputs, then the temporaries.
// The kernel finds one at frame->buffers[arguments[argument]] + arguments[argument + 1]. Whoever places the buffer
// sets the first and adds the buffer's offset in bytes to the second.
typedef struct {
    int buffer, argument;
    bool writes;
} Binding;

typedef struct {
    const Origin *origin;
    int64_t size; // of the axis that is indexed
} IndexCheck;

typedef struct {
    const Kernel *kernel;
    LIST(int64_t) arguments;
    LIST(Binding) bindings; // a buffer may be bound more than once
    LIST(IndexCheck) checks;
    LIST(const Origin *) origins; // the user's ops that it computes
    int64_t chunks;               // at least 1; results do not depend on how they are dealt out
    int64_t scratch_bytes;        // for each thread
    double nanoseconds;           // a rough estimate for one thread, to decide whether more would repay
    const char *reason;           // why it is not part of an earlier launch; NULL for the first
    bool is_plain_copy;           // bindings[0] to bindings[1], index for index: skip it when both are the same memory
} Launch;

typedef struct {
    LIST(Launch) launches;
    LIST(int64_t) temporary_bytes;
    struct Scheduler *scheduler;
} Schedule;

// `layouts` has one entry for each input and then each output. No output overlaps itself. The schedule lives in
// `arena`.
jit_status schedule_executor(Arena *arena, const Node *executor, const Layout *layouts, const Target *target,
                             Schedule *schedule, jit_error *error);

// Whether that output may be the very memory of that input, given that their types and layouts are equal.
bool schedule_allows_in_place(const Schedule *schedule, int input, int output);
