// Layout. Executors store values row-major, so a value's order of axes is its layout. A convolution or a pooling
// permutes its input to channels-last and its result back. This pass delays the permute back: each operator that
// follows is redone on the unpermuted data,
//
//     f(permute(a), b) = permute(f(a, inverse_permute(b)))
//
// until the delayed permute meets the next layer's and cancels, or reaches something that needs the user's order, such
// as a result or a product. Only permutes near a window are delayed, so attention's transposes stay where they are.
#include "jit/passes/axis_order.h"
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"
#include "lib/base/arithmetic.h"
#include "lib/graph/operands.h"
#include "lib/graph/rewrite.h"

enum { MAX_SHORT_AXIS = 16 }; // along a longer innermost axis, the scheduler puts one total in each lane

typedef enum { PLAIN, WINDOWS, FEATURES } Content; // features are what a layer makes of its windows

typedef struct {
    Content content;
    bool meets_features;      // so that a permute is worth delaying
    bool is_windowed;         // perhaps after padding, so this is the order that a layer asks for
    const DataLayout *layout; // of a value that was redone; its axes may be split into parts
    Value *view;              // of that data, for readers that need the value as it was
} LayoutNotes;

typedef struct {
    Arena *scratch;
    LayoutNotes *notes; // by value id, for the values that were there before the pass
} LayoutPass;

static LayoutNotes *notes_on(const LayoutPass *state, const Value *value) { return &state->notes[value->id]; }

static bool is_delayed(const LayoutNotes *notes) { return notes->layout && notes->layout->data != notes->view; }

static DataLayout layout_of(const LayoutPass *state, Value *value) {
    const DataLayout *layout = notes_on(state, value)->layout;
    return layout ? *layout : plain_layout(value);
}

// ---- Operators on data in another order.

static Type with_leading_axes(const Type *type, int rank) {
    Type padded = {.rank = rank};
    for (int i = 0, added = rank - type->rank; i < rank; i++)
        padded.dim[i] = dim_of(i < added ? 1 : size_at(type, i - added));
    return padded;
}

// With `rank` axes, none of them split.
static DataLayout whole_layout(const LayoutPass *state, Value *value, int rank) {
    DataLayout layout = layout_of(state, value);
    Type shape = with_leading_axes(&value->type, rank);
    return reshaped_layout(&layout, &shape);
}

// The operand whose order the others follow: features, then the largest, then one whose permute is delayed.
static Value *leader_of(const LayoutPass *state, const Node *node) {
    Value *leader = node_input(node, 0);
    int64_t best = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const LayoutNotes *notes = notes_on(state, node_input(node, i));
        int64_t claim = 2 * type_elements(input_type(node, i)) + is_delayed(notes);
        if (notes->content != PLAIN) claim += 2 * MAX_ELEMENTS;
        if (claim > best) leader = node_input(node, i);
        best = max64(best, claim);
    }
    return leader;
}

// The node again, on operands in `order`. `axes` are those that its attribute "axis" or "axes" names.
static Value *redone(const LayoutPass *state, const Node *node, Value *const *operands, const AxisOrder *order,
                     const int *axes, int count) {
    AxisOrder places = inverse(order);
    int64_t renamed[JIT_MAX_RANK] = {0};
    for (int i = 0; i < count; i++) renamed[i] = places.axis[axes[i]];
    Attr *attrs = NEW(state->scratch, Attr, node->op->attr_count);
    for (int i = 0; i < node->op->attr_count; i++) {
        const AttrSpec *spec = &node->op->attrs[i];
        attrs[i] = node->attrs[i];
        if (!strcmp(spec->name, "axis") || !strcmp(spec->name, "axes"))
            attrs[i] =
                spec->kind == ATTR_INT ? INT_ATTR(spec->name, renamed[0]) : INTS_ATTR(spec->name, renamed, count);
    }
    return first_output(graph_add(node->graph, node->op, operands, node->operand_count, attrs, node->op->attr_count));
}

// If the leader's axes are split, so are those of the other operands and of the result.
static DataLayout lay_out_elementwise(const LayoutPass *state, const Node *node) {
    const Type *whole = &node->outputs->type;
    Value *leader = leader_of(state, node), *operands[MAX_C_ARGUMENTS];
    DataLayout result = layout_of(state, leader);
    if (!type_same_shape(&leader->type, whole))
        result = (DataLayout){*whole, whole_layout(state, leader, whole->rank).order, NULL};
    int owners[JIT_MAX_RANK] = {0};
    find_owners(&result.shape, whole, owners);
    for (int i = 0; i < node->operand_count; i++) {
        DataLayout operand = layout_of(state, node_input(node, i));
        Type padded = with_leading_axes(input_type(node, i), whole->rank), parts = result.shape;
        for (int axis = 0; axis < parts.rank; axis++)
            if (size_at(&padded, owners[axis]) == 1) parts.dim[axis] = dim_of(1);
        if (operand.shape.rank) operand = reshaped_layout(&operand, &parts);
        operands[i] = operand.shape.rank ? in_order(&operand, &result.order) : operand.data;
    }
    result.data = redone(state, node, operands, &result.order, NULL, 0);
    return result;
}

// A float sum or product over the last axis gives a row the same bits among any number of rows. It still does if the
// data's innermost axis is reduced. Global pooling may instead run down long columns, which no batch size changes.
static bool keeps_row_bits(const Node *node, const DataLayout *x, uint64_t reduced) {
    int last = x->shape.rank - 1;
    bool rounds = dtype_in(node->outputs->type.dtype, FLOATS) && (node_is(node, OP_SUM) || node_is(node, OP_PROD));
    if (!rounds || last < 0 || !(reduced & bit(last))) return true;
    int innermost = x->order.axis[last];
    if (reduced & bit(innermost)) return size_at(&x->shape, innermost) > 1;
    return reduced_axes(node) != bit(input_type(node, 0)->rank - 1) && size_at(&x->shape, innermost) > MAX_SHORT_AXIS;
}

static DataLayout lay_out_reduction(const LayoutPass *state, const Node *node) {
    DataLayout x = layout_of(state, node_input(node, 0)), result = {0};
    int rank = x.shape.rank, owners[JIT_MAX_RANK] = {0}, axes[JIT_MAX_RANK], keys[JIT_MAX_RANK] = {0}, count = 0;
    find_owners(&x.shape, input_type(node, 0), owners);
    uint64_t reduced = 0;
    for (int axis = 0; axis < rank; axis++)
        if (reduced_axes(node) & bit(owners[axis])) reduced |= bit(axes[count++] = axis);
    AxisOrder places = inverse(&x.order);
    if (!keeps_row_bits(node, &x, reduced))
        EACH_BIT (axis, reduced) places.axis[axis] = rank;
    for (int axis = 0; axis < rank; axis++) {
        if (reduced & bit(axis) && !node_attr(node, "keepdims")->i) continue;
        keys[result.shape.rank] = places.axis[axis];
        result.shape.dim[result.shape.rank++] = dim_of(reduced & bit(axis) ? 1 : size_at(&x.shape, axis));
    }
    AxisOrder order = sorted_by(places.axis, rank);
    result.order = sorted_by(keys, result.shape.rank);
    result.data = redone(state, node, (Value *[]){in_order(&x, &order)}, &order, axes, count);
    return reshaped_layout(&result, &node->outputs->type);
}

static int named_axes(const Node *node, int *axes) {
    int count = 0;
    if (node_is(node, OP_SLICE)) {
        for (; count < node_attr(node, "starts")->count; count++) axes[count] = slice_range(node, count).axis;
    } else if (node_is(node, OP_WINDOW)) {
        for (; count < node_attr(node, "sizes")->count; count++) axes[count] = window_axis(node, count).axis;
    } else if (node_is(node, OP_GATHER)) {
        gathered_axes(node, axes);
        count = node->operand_count - 1;
    } else {
        axes[count++] = node_axis(node);
    }
    return count;
}

// For a slice, window, gather, concat or scan. A window's new axes come last in any order.
static DataLayout lay_out_along_axes(const LayoutPass *state, const Node *node) {
    int rank = input_type(node, 0)->rank, axes[JIT_MAX_RANK], count = named_axes(node, axes);
    AxisOrder order = whole_layout(state, leader_of(state, node), rank).order;
    Value **operands = NEW(state->scratch, Value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        DataLayout operand = whole_layout(state, node_input(node, i), rank);
        operands[i] = in_order(&operand, &order);
    }
    Value *data = redone(state, node, operands, &order, axes, count);
    for (; order.rank < node->outputs->type.rank; order.rank++) order.axis[order.rank] = order.rank;
    return (DataLayout){node->outputs->type, order, data};
}

static DataLayout lay_out_broadcast(const LayoutPass *state, const Node *node) {
    const Type *shape = &node->outputs->type;
    DataLayout x = whole_layout(state, node_input(node, 0), shape->rank);
    Type stored = shape_in(&x.order, shape);
    return (DataLayout){*shape, x.order, viewed_as(OP_BROADCAST_TO, x.data, &stored)};
}

// A permute only renames the data's axes, unless it gives a layer the order that it asks for.
static DataLayout lay_out_permute(const LayoutPass *state, const Node *node) {
    AxisOrder axes = {.rank = node->outputs->type.rank};
    permutation(node, axes.axis);
    DataLayout x = whole_layout(state, node_input(node, 0), axes.rank);
    AxisOrder read = notes_on(state, node->outputs)->is_windowed ? axes : x.order, renamed = inverse(&axes),
              order = read;
    for (int i = 0; i < order.rank; i++) order.axis[i] = renamed.axis[read.axis[i]];
    return (DataLayout){node->outputs->type, order, in_order(&x, &read)};
}

// PyTorch's group norm merges channels with positions, and splits them again once it is done.
static DataLayout lay_out_reshape(const LayoutPass *state, const Node *node) {
    DataLayout x = layout_of(state, node_input(node, 0));
    return loosely_reshaped_layout(&x, &node->outputs->type);
}

static DataLayout lay_out(const LayoutPass *state, const Node *node) {
    if (node->op->fuses_as == ELEMENTWISE) return lay_out_elementwise(state, node);
    if (node->op->fuses_as == REDUCTION) return lay_out_reduction(state, node);
    if (node_is(node, OP_PERMUTE_DIMS)) return lay_out_permute(state, node);
    if (node_is(node, OP_RESHAPE)) return lay_out_reshape(state, node);
    if (node_is(node, OP_BROADCAST_TO)) return lay_out_broadcast(state, node);
    return lay_out_along_axes(state, node);
}

// ---- The pass: one sweep forwards and one backwards find the permutes to delay, and a third moves them.

static bool works_in_any_order(const Node *node) {
    OpClass kind = node->op->fuses_as;
    if (kind != ELEMENTWISE && kind != VIEW && kind != JOIN && kind != REDUCTION && kind != SCAN && kind != GATHER)
        return false;
    return is_static(node->outputs) && !type_is_empty(&node->outputs->type) && !type_is_empty(input_type(node, 0));
}

static Content content_of(const LayoutPass *state, const Node *node) {
    if (node_is(node, OP_WINDOW)) return WINDOWS;
    Content most = PLAIN;
    for (int i = 0; i < node->operand_count; i++) {
        Content content = notes_on(state, node_input(node, i))->content;
        if (content == WINDOWS && (node->op->fuses_as == CONTRACTION || node->op->fuses_as == REDUCTION))
            return FEATURES;
        if (content > most) most = content;
    }
    return works_in_any_order(node) ? most : PLAIN;
}

static void note_operands(const LayoutPass *state, const Node *node) {
    const LayoutNotes *own = notes_on(state, node->outputs);
    bool is_permute = node_is(node, OP_PERMUTE_DIMS), pads = node->op->fuses_as != ELEMENTWISE && !is_permute;
    for (int i = 0; i < node->operand_count; i++) {
        LayoutNotes *operand = notes_on(state, node_input(node, i));
        operand->is_windowed |= node_is(node, OP_WINDOW) || (own->is_windowed && pads);
        operand->meets_features |= own->meets_features || own->content == FEATURES || (own->is_windowed && is_permute);
    }
}

static bool must_be_redone(const LayoutPass *state, const Node *node) {
    if (!works_in_any_order(node)) return false;
    for (int i = 0; i < node->operand_count; i++)
        if (is_delayed(notes_on(state, node_input(node, i)))) return true;
    const LayoutNotes *own = notes_on(state, node->outputs);
    if (!node_is(node, OP_PERMUTE_DIMS) || own->is_windowed) return false;
    return own->content == FEATURES || (own->content == PLAIN && own->meets_features);
}

// The old node stays, so that its readers find its notes. In the end none is left, and it is dead.
static void redo(const LayoutPass *state, Node *node) {
    LayoutNotes *notes = notes_on(state, node->outputs);
    DataLayout *layout = NEW(state->scratch, DataLayout, 1);
    begin_replacing(node);
    *layout = lay_out(state, node);
    DataLayout whole = reshaped_layout(layout, &node->outputs->type);
    AxisOrder order = users_order(whole.shape.rank);
    notes->layout = layout;
    notes->view = in_order(&whole, &order);
    if (notes->view && !notes->view->name) notes->view->name = node->outputs->name;
    stop_replacing(node);
}

static void read_views(const LayoutPass *state, Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        Value *view = notes_on(state, node_input(node, i))->view;
        if (view) node_replace_input(node, i, view);
    }
}

static bool run_layout(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass;
    Arena *scratch = arena_create(graph->arena);
    const LayoutPass state = {scratch, NEW(scratch, LayoutNotes, graph->value_ids)};
    EACH_NODE (node, graph)
        if (node->output_count == 1) notes_on(&state, node->outputs)->content = content_of(&state, node);
    for (const Node *node = graph->last; node; node = node->previous)
        if (works_in_any_order(node)) note_operands(&state, node);
    bool changed = false;
    for (Node *node = graph->first; node && !graph->error.status; node = node->next) {
        bool moves = must_be_redone(&state, node);
        (moves ? redo : read_views)(&state, node);
        changed |= moves;
    }
    arena_release(scratch);
    if (changed) dce_pass.run(&dce_pass, graph, context);
    return changed;
}

const Pass layout_pass = {.name = "layout", .run = run_layout};
