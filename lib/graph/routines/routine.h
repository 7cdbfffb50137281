// A routine is a primitive that a C function of ours computes, because its work does not fit a loop nest: where it
// reads and writes depends on the data, as in sorting. It is a step between kernels. Unlike a host op it has no
// effects, so passes may merge, fold and drop it, and threads share its rows.
//
// A routine does only the irregular part. A composite wraps it, and leaves dtypes, axes and layouts to the kernels
// before and after.
#pragma once

#include "lib/graph/infer/infer.h"

#include <inttypes.h>

enum { MAX_ROUTINE_TENSORS = 5 };

// The work of one node whose sizes are numbers.
typedef struct RoutineJob {
    // `data` has the operands and then the output, all row-major and aligned. `scratch` is the thread's own.
    void (*run_row)(const struct RoutineJob *job, void *const *data, int64_t row, void *scratch);
    int64_t rows, scratch_bytes;
    double nanoseconds;              // for all rows, on one thread
    int64_t sizes[JIT_MAX_RANK + 2]; // whatever run_row needs
} RoutineJob;

typedef RoutineJob Routine(const Node *node);

Infer infer_find_true, infer_order, infer_non_max_suppression;
Routine find_true_job, order_job, non_max_suppression_job;

// That this axis of the first operand can be sorted, and has as many elements as are wanted.
jit_status check_sorted_axis(const Node *node, int axis, Dim wanted);

// The size of a node's attribute, or JIT_DYNAMIC while it is late. A negative one is recorded as an error.
static inline jit_status read_size(const Node *node, const char *name, Dim *size) {
    const Attr *attr = node_attr(node, name);
    *size = attr->kind == ATTR_LATE ? dim_of(JIT_DYNAMIC) : attr_dim(attr, 0);
    if (attr->kind == ATTR_LATE || !dim_less(*size, 0)) return JIT_OK;
    return fail_at(node, JIT_ERR_ARGUMENT, "%s cannot be %" PRId64, name, size->hint);
}

// ---- order.c, for other routines

typedef struct {
    const void *keys; // i32 or i64
    bool is_wide;
    int position_bits;
} Keys;

Keys keys_of_row(const void *keys, int64_t key_bytes, int64_t length);
// Orders distinct positions by their keys, and those with equal keys by themselves. `spare` has room for as many.
void sort_positions(Keys keys, uint64_t *positions, uint64_t *spare, int64_t count);
