// What the scheduler hands to the planner: one call of one kernel, with its arguments and the buffers that it touches.
#pragma once

#include "codegen/codegen.h"
#include "lib/graph/graph.h"

// Ties a buffer to a kernel's arguments. Buffers are numbered in order: the executor's inputs, its outputs, then the
// temporaries. The kernel computes the address as frame->buffers[arguments[argument]] + arguments[argument + 1]. When
// the planner places the buffer, it sets the first argument and adds the buffer's byte offset to the second.
typedef struct {
    int buffer, argument;
    bool writes;
    int64_t bytes; // how much of the buffer this access touches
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
    double nanoseconds;           // estimated time on one thread; decides how many threads to use
    double multiply_adds;         // of its contractions
    const char *reason;           // why it is not part of an earlier launch; NULL for the first
    bool is_plain_copy;           // it only copies bindings[0] to bindings[1], so it can be skipped if they alias
} Launch;

void print_origin(Text *text, const Origin *origin); // "y = softmax"
// Appends the user's ops that the launch computes: "y = softmax, add". Past `most` they are only counted.
void print_origins(Text *text, const Launch *launch, int most);
