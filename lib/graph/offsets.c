#include "lib/graph/offsets.h"

#include "lib/graph/operands.h"

#include <inttypes.h>
#include <stdio.h>

int offset_axis(const Node *node, int index) {
    const Attr *axes = node_attr(node, "axes");
    return axes->kind ? wrap_axis(axes->ints[index], input_type(node, 0)->rank) : index;
}

const Type *slice_type(const Node *node) {
    return node_is(node, OP_UPDATE_SLICE) ? input_type(node, 1) : &node->outputs->type;
}

OffsetRange offset_range(const Node *node, int index) {
    int axis = offset_axis(node, index);
    return (OffsetRange){input_type(node, first_offset(node) + index)->dtype, node_attr(node, "from_end")->i, axis,
                         size_at(slice_type(node), axis), size_at(input_type(node, 0), axis)};
}

jit_status read_any_offset(const OffsetRange *range, const void *data, const Origin *origin, int64_t *position,
                           jit_error *error) {
    Scalar offset = scalar_load(range->dtype, data);
    bool is_negative = dtype_in(range->dtype, SIGNED_INTEGERS) && offset.i < 0;
    uint64_t start = is_negative && range->from_end ? offset.u + (uint64_t)range->size : offset.u;
    if (start <= (uint64_t)(range->size - range->length)) {
        *position = (int64_t)start;
        return JIT_OK;
    }
    char cause[160];
    snprintf(cause, sizeof cause,
             "offset %s%" PRIu64 " is out of range for a slice of size %" PRId64 " on an axis of size %" PRId64,
             is_negative ? "-" : "", is_negative ? -offset.u : offset.u, range->length, range->size);
    return fail_at_origin(error, origin, JIT_ERR_INDEX, cause);
}
