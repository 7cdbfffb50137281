// The run-time offsets of dynamic_slice and update_slice. The reference and the planner check them in the same way.
#pragma once

#include "lib/graph/graph.h"

// The operands from this one on are the offsets.
static inline int first_offset(const Node *node) { return node_is(node, OP_UPDATE_SLICE) ? 2 : 1; }
static inline int offset_count(const Node *node) { return node->operand_count - first_offset(node); }
int offset_axis(const Node *node, int index);
// The part of the first operand that the node reads or replaces.
const Type *slice_type(const Node *node);

// What one offset may be.
typedef struct {
    jit_dtype dtype;
    bool from_end;
    int axis;
    int64_t length, size; // of the slice, and of the axis
} OffsetRange;

OffsetRange offset_range(const Node *node, int index); // of a static node
jit_status read_any_offset(const OffsetRange *range, const void *data, const Origin *origin, int64_t *position,
                           jit_error *error);

// Reads the offset at `data` as a position on its axis. Fails, naming `origin`, if the slice would not fit there.
// The usual case is inline, since a small loop spends much of its time here.
static inline jit_status read_offset(const OffsetRange *range, const void *data, const Origin *origin,
                                     int64_t *position, jit_error *error) {
    if (range->dtype == JIT_I64) {
        memcpy(position, data, sizeof *position);
        if ((uint64_t)*position <= (uint64_t)(range->size - range->length)) return JIT_OK;
    }
    *position = 0;
    return read_any_offset(range, data, origin, position, error);
}
