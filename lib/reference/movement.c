// The reference for primitives that only move elements.
#include "lib/graph/infer/infer.h"
#include "lib/graph/offsets.h"
#include "lib/reference/primitives.h"

#include <inttypes.h>

Cursor cursor_over(const Type *shape, uint64_t axes, const Type *operand) {
    int64_t strides[JIT_MAX_RANK];
    type_row_major_strides(operand, strides);
    Cursor cursor = {0};
    EACH_BIT (axis, axes & axes_between(0, shape->rank)) {
        int own = axis - (shape->rank - operand->rank);
        cursor.axes[cursor.rank].size = size_at(shape, axis);
        cursor.axes[cursor.rank++].stride = own < 0 || size_at(operand, own) == 1 ? 0 : strides[own];
    }
    return cursor;
}

static void copy_elements(const Tensor *to, int64_t to_index, const Tensor *from, int64_t from_index, int64_t count) {
    int64_t size = dtype_size(to->type.dtype);
    if (count)
        memcpy((char *)to->data + to_index * size, (char *)from->data + from_index * size, (size_t)(count * size));
}

static Cursor cursor_through_view(const Node *node) {
    const Type *x = input_type(node, 0), *output = &node->outputs->type;
    Cursor cursor = cursor_over(output, EVERY_AXIS, x);
    int64_t strides[JIT_MAX_RANK], start[JIT_MAX_RANK], step[JIT_MAX_RANK];
    int axes[JIT_MAX_RANK];
    type_row_major_strides(x, strides);
    if (node_is(node, OP_PERMUTE_DIMS)) {
        permutation(node, axes);
        for (int axis = 0; axis < x->rank; axis++) cursor.axes[axis].stride = strides[axes[axis]];
    } else if (node_is(node, OP_WINDOW)) {
        window_walks(node, axes, step);
        for (int axis = 0; axis < output->rank; axis++) cursor.axes[axis].stride = step[axis] * strides[axes[axis]];
    } else if (node_is(node, OP_SLICE)) {
        slice_ranges(node, start, step);
        for (int axis = 0; axis < x->rank; axis++) {
            cursor.offset += start[axis] * strides[axis];
            cursor.axes[axis].stride = step[axis] * strides[axis];
        }
    }
    return cursor;
}

jit_status evaluate_view(const Evaluation *e) {
    int64_t count = type_elements(&e->output->type);
    if (node_is(e->node, OP_RESHAPE)) {
        copy_elements(e->output, 0, e->inputs, 0, count);
        return JIT_OK;
    }
    Cursor source = cursor_through_view(e->node);
    for (int64_t i = 0; i < count; i++) copy_elements(e->output, i, e->inputs, cursor_next(&source), 1);
    return JIT_OK;
}

jit_status evaluate_iota(const Evaluation *e) {
    const Type *type = &e->output->type;
    Cursor position = cursor_over(type, EVERY_AXIS, &(Type){0});
    position.axes[node_axis(e->node)].stride = 1;
    for (int64_t i = 0, count = type_elements(type); i < count; i++)
        tensor_set(e->output, i, (Scalar){.i = cursor_next(&position)});
    return JIT_OK;
}

jit_status evaluate_concat(const Evaluation *e) {
    const Type *type = &e->output->type;
    int axis = node_axis(e->node);
    for (int64_t row = 0, written = 0, count = type_elements(type); written < count; row++)
        for (const Tensor *part = e->inputs; part < e->inputs + e->node->operand_count; part++) {
            int64_t length = count_over(&part->type, axes_between(axis, type->rank));
            copy_elements(e->output, written, part, row * length, length);
            written += length;
        }
    return JIT_OK;
}

// Moves `offset` along an axis of the first operand by element `at` of `indices`.
static jit_status follow_index(const Evaluation *e, const Tensor *indices, int64_t at, int axis, int64_t *offset) {
    const Type *x = &e->inputs->type;
    Scalar index = tensor_get(indices, at);
    bool negative = dtype_in(indices->type.dtype, SIGNED_INTEGERS) && index.i < 0;
    uint64_t size = (uint64_t)size_at(x, axis), position = negative ? index.u + size : index.u;
    if (position >= size)
        return fail_at_origin(e->error, e->node->origin, JIT_ERR_INDEX,
                              arena_printf(e->scratch,
                                           "index %s%" PRIu64 " is out of range for an axis of size %" PRIu64,
                                           negative ? "-" : "", negative ? -index.u : index.u, size));
    *offset += (int64_t)position * count_over(x, axes_between(axis + 1, x->rank));
    return JIT_OK;
}

jit_status evaluate_gather(const Evaluation *e) {
    const Type *type = &e->output->type;
    int axes[JIT_MAX_RANK], index_count = e->node->operand_count - 1;
    gathered_axes(e->node, axes);
    Cursor *cursors = NEW(e->scratch, Cursor, 1 + index_count);
    for (int i = 0; i <= index_count; i++) cursors[i] = cursor_over(type, EVERY_AXIS, &e->inputs[i].type);
    for (int j = 0; j < index_count; j++) cursors->axes[axes[j]].stride = 0;
    for (int64_t i = 0, count = type_elements(type); i < count; i++) {
        int64_t offset = cursor_next(cursors);
        for (int j = 1; j <= index_count; j++)
            TRY(follow_index(e, &e->inputs[j], cursor_next(&cursors[j]), axes[j - 1], &offset));
        copy_elements(e->output, i, e->inputs, offset, 1);
    }
    return JIT_OK;
}

jit_status evaluate_scatter(const Evaluation *e) {
    const Type *type = &e->output->type;
    const Tensor *indices = &e->inputs[1], *updates = &e->inputs[2];
    const Op *combiner = scatter_combiner(e->node);
    int depth = (int)size_at(&indices->type, indices->type.rank - 1);
    int64_t length = count_over(type, axes_between(depth, type->rank));
    copy_elements(e->output, 0, e->inputs, 0, type_elements(type));
    for (int64_t row = 0, count = type_elements(&updates->type); row * length < count; row++) {
        int64_t offset = 0;
        for (int axis = 0; axis < depth; axis++) TRY(follow_index(e, indices, row * depth + axis, axis, &offset));
        for (int64_t i = 0; i < length; i++) {
            Scalar pair[] = {tensor_get(e->output, offset + i), tensor_get(updates, row * length + i)};
            tensor_set(e->output, offset + i, combiner ? combiner->reference(pair, type->dtype) : pair[1]);
        }
    }
    return JIT_OK;
}

jit_status evaluate_at_offsets(const Evaluation *e) {
    const Node *node = e->node;
    const Type *x = &e->inputs->type, *slice = slice_type(node);
    Cursor cursor = cursor_over(slice, EVERY_AXIS, x);
    for (int i = 0; i < offset_count(node); i++) {
        OffsetRange range = offset_range(node, i);
        int64_t position = 0;
        TRY(read_offset(&range, e->inputs[first_offset(node) + i].data, node->origin, &position, e->error));
        cursor.offset += position * cursor.axes[range.axis].stride;
    }
    bool updates = node_is(node, OP_UPDATE_SLICE);
    if (updates) copy_elements(e->output, 0, e->inputs, 0, type_elements(x));
    for (int64_t i = 0, count = type_elements(slice); i < count; i++)
        if (updates)
            copy_elements(e->output, cursor_next(&cursor), &e->inputs[1], i, 1);
        else
            copy_elements(e->output, i, e->inputs, cursor_next(&cursor), 1);
    return JIT_OK;
}
