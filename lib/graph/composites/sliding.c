#include "lib/graph/composites/sliding.h"

#include <inttypes.h>

jit_status check_spatial_rank(const Node *node) {
    const Type *x = input_type(node, 0);
    if (x->rank < 0 || (x->rank > 2 && spatial_rank(node) <= MAX_SPATIAL)) return JIT_OK;
    return fail_at(node, x->rank > 2 ? JIT_ERR_LIMIT : JIT_ERR_SHAPE,
                   "x must have a batch, channels and 1 to %d spatial axes, but is %s", MAX_SPATIAL, show(x).text);
}

static jit_status check_range(const Node *node, const Attr *list, int64_t lowest) {
    for (int i = 0; i < list->count; i++)
        if (list->ints[i] < lowest || list->ints[i] > MAX_ELEMENTS)
            return fail_at(node, JIT_ERR_ARGUMENT, "%s must be from %" PRId64 " to 2^56, not %" PRId64, list->name,
                           lowest, list->ints[i]);
    return JIT_OK;
}

jit_status check_per_axis(const Node *node, const char *name, int64_t lowest) {
    const Attr *list = node_attr(node, name);
    if (list->kind && list->count != 1 && list->count != spatial_rank(node))
        return fail_at(node, JIT_ERR_ARGUMENT, "%s has %d entries, but %s has %d spatial axes", name, list->count,
                       show(input_type(node, 0)).text, spatial_rank(node));
    return check_range(node, list, lowest);
}

int64_t per_axis(const Node *node, const char *name, int index, int64_t fallback) {
    const Attr *list = node_attr(node, name);
    return list->kind ? list->ints[index % list->count] : fallback;
}

static jit_status check_pads(const Node *node) {
    const Attr *pads = node_attr(node, "pads");
    TRY(pads->count == 2 * spatial_rank(node) ? check_range(node, pads, 0) : check_per_axis(node, "pads", 0));
    for (int i = 0; i < pads->count; i++)
        if (pads->ints[i] && !attr_is(node, "auto_pad", "none"))
            return fail_at(node, JIT_ERR_ARGUMENT, "takes pads or auto_pad, but not both");
    return JIT_OK;
}

jit_status read_sliding(const Node *node, const int64_t *taps, Sliding *sliding) {
    *sliding = (Sliding){.rank = spatial_rank(node)};
    TRY(check_per_axis(node, "strides", 1));
    TRY(check_per_axis(node, "dilations", 1));
    TRY(check_pads(node));
    for (int i = 0; i < sliding->rank; i++)
        sliding->axis[i] = (SlidingAxis){.taps = taps[i],
                                         .stride = per_axis(node, "strides", i, 1),
                                         .dilation = per_axis(node, "dilations", i, 1),
                                         .before = per_axis(node, "pads", i, 0),
                                         .after = per_axis(node, "pads", sliding->rank + i, 0),
                                         .count = JIT_DYNAMIC};
    for (int i = 0; i < sliding->rank; i++) {
        if (!taps[i]) return fail_at(node, JIT_ERR_SHAPE, "the kernel is empty along axis %d", 2 + i);
        if (taps[i] > 0 && size_times(taps[i] - 1, sliding->axis[i].dilation) > MAX_ELEMENTS)
            return fail_at(node, JIT_ERR_LIMIT, "the dilated kernel overflows the limit of 2^56 elements");
    }
    return JIT_OK;
}

bool pads_to_same(const Node *node) {
    return attr_is(node, "auto_pad", "same_upper") || attr_is(node, "auto_pad", "same_lower");
}

void split_padding(const Node *node, SlidingAxis *axis, int64_t total) {
    axis->before = attr_is(node, "auto_pad", "same_upper") ? floor_div(total, 2) : ceil_div(total, 2);
    axis->after = total - axis->before;
}

static jit_status count_positions(const Node *node, int index, bool ceil_mode, SlidingAxis *axis) {
    const Type *x = input_type(node, 0);
    int64_t size = size_at(x, 2 + index), span = span_of(axis);
    if (pads_to_same(node)) {
        axis->count = ceil_div(size, axis->stride);
        split_padding(node, axis, max64((axis->count - 1) * axis->stride + span - size, 0));
        return JIT_OK;
    }
    int64_t padded = axis->before + size + axis->after;
    axis->count = (ceil_mode ? ceil_div : floor_div)(padded - span, axis->stride) + 1;
    bool last_sees_only_padding = (axis->count - 1) * axis->stride >= axis->before + size;
    axis->count -= ceil_mode && last_sees_only_padding;
    axis->overhang = max64((axis->count - 1) * axis->stride + span - padded, 0);
    if (axis->count > 0) return JIT_OK;
    return fail_at(node, JIT_ERR_SHAPE,
                   "the kernel spans %" PRId64 ", but axis %d of %s is only %" PRId64 " with its padding", span,
                   2 + index, show(x).text, padded);
}

jit_status slide_over_input(const Node *node, const int64_t *taps, bool ceil_mode, Sliding *sliding) {
    TRY(read_sliding(node, taps, sliding));
    for (int i = 0; i < sliding->rank; i++)
        if (taps[i] > 0 && size_at(input_type(node, 0), 2 + i) >= 0)
            TRY(count_positions(node, i, ceil_mode, &sliding->axis[i]));
    return JIT_OK;
}

void set_slid_shape(const Node *node, const Sliding *sliding, Dim channels, Type *shape) {
    shape->dim[0] = input_type(node, 0)->dim[0];
    shape->dim[1] = channels;
    for (int i = 0; i < sliding->rank; i++) shape->dim[2 + i] = dim_of(sliding->axis[i].count);
}

// ---- Formulas

Value *channels_last(Value *x) { return x ? with_axis_moved(x, 1, x->type.rank - 1) : NULL; }
Value *channels_first(Value *x) { return x ? with_axis_moved(x, x->type.rank - 1, 1) : NULL; }

Value *patches(Value *x, const Sliding *sliding, const char *mode, Value *fill) {
    int rank = sliding->rank;
    int64_t axes[MAX_SPATIAL], pads[2 * MAX_SPATIAL], taps[MAX_SPATIAL], strides[MAX_SPATIAL], dilations[MAX_SPATIAL];
    for (int i = 0; i < rank; i++) {
        const SlidingAxis *axis = &sliding->axis[i];
        axes[i] = 1 + i;
        pads[i] = axis->before;
        pads[rank + i] = axis->after + axis->overhang;
        taps[i] = axis->taps;
        strides[i] = axis->stride;
        dilations[i] = axis->dilation;
    }
    x = formula_apply(
        OP_PAD, (Value *[]){x, fill}, fill ? 2 : 1,
        ATTRS(INTS_ATTR("pads", pads, 2 * rank), INTS_ATTR("axes", axes, rank), STRING_ATTR("mode", mode)));
    x = DO_WITH(WINDOW, x, INTS_ATTR("sizes", taps, rank), INTS_ATTR("axes", axes, rank),
                INTS_ATTR("strides", strides, rank), INTS_ATTR("dilations", dilations, rank));
    for (int i = 0; i < rank; i++) x = sliced(x, 1 + i, 0, sliding->axis[i].count, 1); // ceil mode may drop the last
    return with_axis_moved(x, 1 + rank, 1 + 2 * rank);
}
