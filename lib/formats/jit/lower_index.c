// Lowers x[...] to one slice for all the ranges, and then a squeeze, a take or a new axis for each other index.
// Axes after `...` count from the end, so the rank need not be known.
#include "lib/formats/jit/lower.h"

typedef struct {
    const Syntax *expr;
    Item item;             // of an index that is neither a range nor `...`
    Item start, end, step; // of a range
} AxisIndex;

typedef struct {
    AxisIndex *indices;
    int count, axes; // `axes` counts the indices that use up an axis
} Subscript;

static bool is_range(const AxisIndex *index) { return index->expr->kind == SYNTAX_SLICE; }
static bool is_ellipsis(const AxisIndex *index) { return index->expr->kind == SYNTAX_ELLIPSIS; }
static bool uses_axis(const AxisIndex *index) { return is_range(index) || index->item.kind != ITEM_NONE; }

static void read_range(Frame *frame, AxisIndex *index) {
    Item parts = lower_list(frame, index->expr->first, 3, index->expr->at);
    index->start = parts.items[0];
    index->end = parts.items[1];
    index->step = parts.items[2].kind ? parts.items[2] : integer_item(1, parts.at);
    bool is_backward = index->step.kind == ITEM_INTEGER && index->step.integer < 0;
    if (is_computed(&index->step) && (!index->start.kind || !index->end.kind))
        refuse(frame, JIT_ERR_ARGUMENT, index->step.at, "a computed step needs both bounds written out");
    if (!index->start.kind) index->start = integer_item(is_backward ? -1 : 0, parts.at);
    if (!index->end.kind) index->end = integer_item(is_backward ? INT64_MIN : INT64_MAX, parts.at);
}

static Subscript read_subscript(Frame *frame, const Syntax *expr) {
    Subscript subscript = {.indices = NEW(frame->arena, AxisIndex, expr->count)};
    int ellipses = 0;
    for (const Syntax *child = expr->first->next; child; child = child->next) {
        AxisIndex *index = &subscript.indices[subscript.count++];
        index->expr = child;
        if (is_range(index))
            read_range(frame, index);
        else if (!is_ellipsis(index))
            index->item = lower_expression(frame, child);
        else if (ellipses++)
            refuse(frame, JIT_ERR_ARGUMENT, child->at, "an index may hold only one '...'");
        subscript.axes += uses_axis(index);
    }
    return subscript;
}

static bool is_whole(const AxisIndex *range) {
    return range->start.kind == ITEM_INTEGER && range->start.integer == 0 && range->end.kind == ITEM_INTEGER &&
           range->end.integer == INT64_MAX && range->step.kind == ITEM_INTEGER && range->step.integer == 1;
}

static Value *slice_ranges_of(Frame *frame, Value *x, const Subscript *subscript, Position at) {
    static const char *const names[] = {"starts", "ends", "axes", "steps"};
    Item columns[COUNT_OF(names)][JIT_MAX_RANK];
    int count = 0, axis = 0;
    for (const AxisIndex *index = subscript->indices; index < subscript->indices + subscript->count; index++) {
        if (is_ellipsis(index)) axis -= subscript->axes;
        if (is_range(index) && !is_whole(index)) {
            Item row[] = {index->start, index->end, integer_item(axis, at), index->step};
            for (int i = 0; i < COUNT_OF(names); i++) columns[i][count] = row[i];
            count++;
        }
        axis += uses_axis(index);
    }
    if (!count) return x;
    Attr attrs[COUNT_OF(names)];
    for (int i = 0; i < COUNT_OF(names); i++)
        attrs[i] = to_attr(frame, names[i], &(Item){ITEM_LIST, at, .items = columns[i], .count = count});
    return APPLY_WITH(frame->graph, OP_SLICE, VALUES(x), attrs, COUNT_OF(names));
}

static Value *pick_one(Frame *frame, Value *x, const Item *index, int axis) {
    int rank = x->type.rank;
    int64_t size = rank < 0 ? JIT_DYNAMIC : size_at(&x->type, axis < 0 ? axis + rank : axis);
    int64_t limit = size < 0 ? MAX_ELEMENTS : size;
    if (index->integer < -limit || index->integer >= limit) {
        refuse(frame, JIT_ERR_INDEX, index->at, "the index is out of range for axis %d of %s", axis,
               show(&x->type).text);
        return NULL;
    }
    int64_t start = (int64_t)index->integer, end = start == -1 ? INT64_MAX : start + 1;
    x = APPLY_WITH(frame->graph, OP_SLICE, VALUES(x),
                   ATTRS(INT_ATTR("starts", start), INT_ATTR("ends", end), INT_ATTR("axes", axis)));
    return APPLY_WITH(frame->graph, OP_SQUEEZE, VALUES(x), ATTRS(INT_ATTR("axis", axis)));
}

// An index tensor with axes of its own must be the only one that picks: NumPy would pair it with the others.
static int added_axes(Frame *frame, const Subscript *subscript, const AxisIndex *index, const Value *positions) {
    if (!positions || positions->type.rank == 0) return 0;
    for (const AxisIndex *other = subscript->indices; other < subscript->indices + subscript->count; other++)
        if (other != index && other->item.kind != ITEM_NONE)
            refuse(frame, JIT_ERR_UNSUPPORTED, index->item.at,
                   "a tensor of indices mixes only with ranges; use gather");
    if (positions->type.rank < 0 && index + 1 < subscript->indices + subscript->count)
        refuse(frame, JIT_ERR_UNSUPPORTED, index->item.at, "indices of unknown rank must come last");
    return positions->type.rank;
}

static Value *pick_and_add_axes(Frame *frame, Value *x, const Subscript *subscript) {
    int done = 0, left = subscript->axes; // the axes of x before the one at hand, and from it on that are indexed
    bool is_from_end = false;
    for (const AxisIndex *index = subscript->indices; x && index < subscript->indices + subscript->count; index++) {
        int axis = is_from_end ? -left : done;
        if (is_ellipsis(index)) {
            is_from_end = true;
        } else if (is_range(index)) {
            done++;
        } else if (index->item.kind == ITEM_NONE) {
            x = APPLY_WITH(frame->graph, OP_EXPAND_DIMS, VALUES(x), ATTRS(INT_ATTR("axis", axis - is_from_end)));
            done++;
        } else if (index->item.kind == ITEM_INTEGER) {
            x = pick_one(frame, x, &index->item, axis);
        } else {
            Value *positions = to_tensor(frame, &index->item, 0);
            if (positions && !dtype_in(positions->type.dtype, INTEGERS))
                refuse(frame, JIT_ERR_DTYPE, index->item.at, "an index holds integers, not %s%s",
                       dtype_name(positions->type.dtype), positions->type.dtype == JIT_BOOL ? "; use where" : "");
            done += added_axes(frame, subscript, index, positions);
            x = APPLY_WITH(frame->graph, OP_TAKE, VALUES(x, positions), ATTRS(INT_ATTR("axis", axis)));
        }
        left -= uses_axis(index);
    }
    return x;
}

// A shape, or the results of an op.
static Item index_list(Frame *frame, const Item *list, const Subscript *subscript, Position at) {
    const AxisIndex *index = subscript->indices;
    int count = list->count;
    if (subscript->count == 1 && index->item.kind == ITEM_INTEGER && index->item.integer >= -count &&
        index->item.integer < count)
        return list->items[index->item.integer + (index->item.integer < 0 ? count : 0)];
    return refuse(frame, JIT_ERR_INDEX, at, "this list takes one integer index, from %d to %d", -count, count - 1);
}

Item lower_subscript(Frame *frame, const Syntax *subscript) {
    Item object = lower_expression(frame, subscript->first);
    if (object.kind != ITEM_LIST && !is_computed(&object))
        return refuse(frame, JIT_ERR_ARGUMENT, subscript->at, "%s cannot be indexed", describe_item(&object));
    Subscript indices = read_subscript(frame, subscript);
    if (object.kind == ITEM_LIST) return index_list(frame, &object, &indices, subscript->at);
    begin_operator(frame, subscript, ops[OP_SLICE].name);
    Value *x = to_tensor(frame, &object, 0);
    if (!x) return (Item){0};
    if (indices.axes > (x->type.rank < 0 ? JIT_MAX_RANK : x->type.rank))
        return refuse(frame, JIT_ERR_SHAPE, subscript->at, "%d indices are too many for %s", indices.axes,
                      show(&x->type).text);
    x = pick_and_add_axes(frame, slice_ranges_of(frame, x, &indices, subscript->at), &indices);
    return value_item(object.kind == ITEM_TENSOR ? ITEM_TENSOR : ITEM_WEAK, x, subscript->at);
}
