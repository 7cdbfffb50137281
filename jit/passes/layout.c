// Layout. Executors store values row-major, so a value's order of axes is its layout. A convolution or a pooling
// permutes its input to channels-last and its result back. This pass delays the permute back: each operator that
// follows is redone on the unpermuted data,
//
//     f(permute(a), b) = permute(f(a, inverse_permute(b)))
//
// until the delayed permute meets the next layer's and cancels, or reaches something that needs the user's order, such
// as a result or a product. Only permutes near a window are delayed, so attention's transposes stay where they are.
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"
#include "lib/base/arithmetic.h"
#include "lib/graph/operands.h"
#include "lib/graph/rewrite.h"

// Axis i of the data is axis[i] of the value.
typedef struct {
    int rank;
    int axis[JIT_MAX_RANK];
} Order;

typedef struct {
    Order order;
    Value *data;
    Value *view; // of the data, in the user's order
} Layout;

typedef enum { PLAIN, WINDOWS, FEATURES } Content; // features are what a layer makes of its windows

typedef struct {
    Content content;
    bool meets_features; // so that a permute is worth delaying
    bool is_windowed;    // perhaps after padding, so this is the order that a layer asks for
    const Layout *layout;
} Notes;

// ---- Orders.

static Order users_order(int rank) {
    Order order = {.rank = rank};
    for (int i = 0; i < rank; i++) order.axis[i] = i;
    return order;
}

static Order inverse(const Order *order) {
    Order places = {.rank = order->rank};
    for (int i = 0; i < order->rank; i++) places.axis[order->axis[i]] = i;
    return places;
}

static bool is_users_order(const Order *order) {
    for (int i = 0; i < order->rank; i++)
        if (order->axis[i] != i) return false;
    return true;
}

// The axes by rising key; those with equal keys keep the user's order.
static Order sorted_by(const int *keys, int rank) {
    Order places = {.rank = rank};
    for (int a = 0; a < rank; a++)
        for (int b = 0; b < rank; b++) places.axis[a] += keys[b] < keys[a] || (keys[b] == keys[a] && b < a);
    return inverse(&places);
}

// The order of a value once broadcasting has added leading axes to it.
static Order order_of(const Notes *notes, int rank) {
    Order order = users_order(rank);
    if (!notes->layout) return order;
    const Order *own = &notes->layout->order;
    for (int i = 0, added = rank - own->rank; i < own->rank; i++) order.axis[added + i] = added + own->axis[i];
    return order;
}

static Type shape_in(const Order *order, const Type *type) {
    Type shape = *type;
    for (int i = 0; i < order->rank; i++) shape.dim[i] = type->dim[order->axis[i]];
    return shape;
}

static Value *permuted(Graph *graph, Value *x, const Order *order) {
    if (is_users_order(order)) return x;
    int64_t axes[JIT_MAX_RANK];
    for (int i = 0; i < order->rank; i++) axes[i] = order->axis[i];
    return APPLY_WITH(graph, OP_PERMUTE_DIMS, VALUES(x), ATTRS(INTS_ATTR("axes", axes, order->rank)));
}

// ---- Operators on data in another order.

static Notes *input_notes(Notes *notes, const Node *node, int index) { return &notes[node_input(node, index)->id]; }

// An operand with its axes in the given order: its own data if that has the order already, or else a view.
static Value *operand_in(const Order *order, Notes *notes, const Node *node, int index) {
    const Notes *own = input_notes(notes, node, index);
    Value *x = own->layout ? own->layout->data : node_input(node, index);
    if (!x->type.rank) return x;
    Type padded = {.rank = order->rank};
    for (int i = 0, added = order->rank - x->type.rank; i < order->rank; i++)
        padded.dim[i] = i < added ? 1 : x->type.dim[i - added];
    Order stored = order_of(own, order->rank), places = inverse(&stored), change = *order;
    for (int i = 0; i < order->rank; i++) change.axis[i] = places.axis[order->axis[i]];
    return permuted(node->graph, viewed_as(node->graph, OP_RESHAPE, x, &padded), &change);
}

// Features lead, then the largest operand, then one whose permute is delayed. The others are read through views.
static Order leading_order(Notes *notes, const Node *node, int rank) {
    const Notes *leader = input_notes(notes, node, 0);
    int64_t best = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const Notes *own = input_notes(notes, node, i);
        int64_t claim =
            2 * type_elements(input_type(node, i)) + (own->layout && own->layout->data != own->layout->view);
        if (own->content != PLAIN) claim += 2 * MAX_ELEMENTS;
        if (claim > best) leader = own;
        best = max64(best, claim);
    }
    return order_of(leader, rank);
}

// The node again, on operands in `order`. `renamed` lists the axes that it works on, for its attribute `key`.
static Value *redone(const Order *order, Notes *notes, const Node *node, const char *key, const int *axes, int count) {
    Graph *graph = node->graph;
    Order places = inverse(order);
    int64_t renamed[JIT_MAX_RANK];
    for (int i = 0; i < count; i++) renamed[i] = places.axis[axes[i]];
    Value **operands = NEW(graph->arena, Value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) operands[i] = operand_in(order, notes, node, i);
    Attr *attrs = NEW(graph->arena, Attr, node->op->attr_count);
    for (int i = 0; i < node->op->attr_count; i++) {
        attrs[i] = node->attrs[i];
        if (strcmp(node->op->attrs[i].name, key)) continue;
        attrs[i] = node->op->attrs[i].kind == ATTR_INT ? INT_ATTR(key, renamed[0]) : INTS_ATTR(key, renamed, count);
    }
    return first_output(graph_add(graph, node->op, operands, node->operand_count, attrs, node->op->attr_count));
}

// Lists the axes that a slice, window, gather, concat or scan names.
static int named_axes(const Node *node, int *axes) {
    int count = 0;
    if (node_is(node, OP_SLICE))
        for (; count < node_attr(node, "starts")->count; count++) axes[count] = slice_range(node, count).axis;
    else if (node_is(node, OP_WINDOW))
        for (; count < node_attr(node, "sizes")->count; count++) axes[count] = window_axis(node, count).axis;
    else if (node_is(node, OP_GATHER))
        gathered_axes(node, axes), count = node->operand_count - 1;
    else if (node->op->fuses_as != ELEMENTWISE)
        axes[count++] = node_axis(node);
    return count;
}

// For operators that keep every axis. A window's new axes come last in any order.
static Layout lay_out_in_place(Notes *notes, const Node *node) {
    int rank = node->outputs->type.rank, axes[JIT_MAX_RANK], count = named_axes(node, axes);
    Order order = leading_order(notes, node, node_is(node, OP_WINDOW) ? rank - count : rank);
    bool names_one = node->op->fuses_as == JOIN || node->op->fuses_as == SCAN;
    Value *data = redone(&order, notes, node, names_one ? "axis" : "axes", axes, count);
    for (; order.rank < rank; order.rank++) order.axis[order.rank] = order.rank;
    return (Layout){.order = order, .data = data};
}

static Layout lay_out_reduction(Notes *notes, const Node *node) {
    int rank = input_type(node, 0)->rank, axes[JIT_MAX_RANK], keys[JIT_MAX_RANK], count = 0, kept = 0;
    uint64_t reduced = reduced_axes(node);
    Order order = leading_order(notes, node, rank), places = inverse(&order);
    // Rows keep their bits, however many there are, only if a sum or product over the last axis remains one.
    bool rounds = dtype_in(node->outputs->type.dtype, FLOATS) && (node_is(node, OP_SUM) || node_is(node, OP_PROD));
    if (rounds && rank && reduced == bit(rank - 1)) places.axis[rank - 1] = rank;
    order = sorted_by(places.axis, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (reduced & bit(axis)) axes[count++] = axis;
        if (!(reduced & bit(axis)) || node->outputs->type.rank == rank) keys[kept++] = places.axis[axis];
    }
    return (Layout){.order = sorted_by(keys, kept), .data = redone(&order, notes, node, "axis", axes, count)};
}

static Layout lay_out_broadcast(Notes *notes, const Node *node) {
    Order order = leading_order(notes, node, node->outputs->type.rank);
    Type shape = shape_in(&order, &node->outputs->type);
    return (Layout){.order = order,
                    .data = viewed_as(node->graph, OP_BROADCAST_TO, operand_in(&order, notes, node, 0), &shape)};
}

// A reshape turns runs of axes into other runs with as many elements. Each run takes the place that its first axis has
// in the data. So elements move only if a run's axes lie apart or out of order, as in a channel shuffle.
static Layout lay_out_reshape(Notes *notes, const Node *node) {
    const Type *from = input_type(node, 0), *to = &node->outputs->type;
    Order stored = leading_order(notes, node, from->rank), places = inverse(&stored);
    int from_keys[JIT_MAX_RANK], to_keys[JIT_MAX_RANK], key = -1;
    int64_t taken = 1, given = 1;
    for (int i = 0, j = 0; i < from->rank || j < to->rank;) {
        if (j < to->rank && (given < taken || to->dim[j] == 1)) {
            to_keys[j] = key;
            given *= to->dim[j++];
        } else {
            if (taken == given && from->dim[i] > 1) key = places.axis[i];
            from_keys[i] = key;
            taken *= from->dim[i++];
        }
    }
    Order before = sorted_by(from_keys, from->rank), after = sorted_by(to_keys, to->rank);
    Type shape = shape_in(&after, to);
    return (Layout){.order = after,
                    .data = viewed_as(node->graph, OP_RESHAPE, operand_in(&before, notes, node, 0), &shape)};
}

// A permute only renames the data's axes, unless it gives a layer the order that it asks for.
static Layout lay_out_permute(Notes *notes, const Node *node) {
    Order axes = {.rank = node->outputs->type.rank}, stored = leading_order(notes, node, axes.rank);
    permutation(node, axes.axis);
    Order read = notes[node->outputs->id].is_windowed ? axes : stored, renamed = inverse(&axes), order = read;
    for (int i = 0; i < order.rank; i++) order.axis[i] = renamed.axis[read.axis[i]];
    return (Layout){.order = order, .data = operand_in(&read, notes, node, 0)};
}

static Layout lay_out(Notes *notes, const Node *node) {
    if (node_is(node, OP_PERMUTE_DIMS)) return lay_out_permute(notes, node);
    if (node_is(node, OP_RESHAPE)) return lay_out_reshape(notes, node);
    if (node_is(node, OP_BROADCAST_TO)) return lay_out_broadcast(notes, node);
    return node->op->fuses_as == REDUCTION ? lay_out_reduction(notes, node) : lay_out_in_place(notes, node);
}

// ---- The pass: one sweep forwards and one backwards find the permutes to delay, and a third moves them.

static bool works_in_any_order(const Node *node) {
    OpClass kind = node->op->fuses_as;
    if (kind != ELEMENTWISE && kind != VIEW && kind != JOIN && kind != REDUCTION && kind != SCAN && kind != GATHER)
        return false;
    return is_static(node->outputs) && type_elements(&node->outputs->type);
}

static Content content_of(Notes *notes, const Node *node) {
    if (node_is(node, OP_WINDOW)) return WINDOWS;
    Content most = PLAIN;
    for (int i = 0; i < node->operand_count; i++) {
        Content content = input_notes(notes, node, i)->content;
        if (content == WINDOWS && (node->op->fuses_as == CONTRACTION || node->op->fuses_as == REDUCTION))
            return FEATURES;
        if (content > most) most = content;
    }
    return works_in_any_order(node) ? most : PLAIN;
}

static void note_operands(Notes *notes, const Node *node) {
    const Notes *own = &notes[node->outputs->id];
    bool is_permute = node_is(node, OP_PERMUTE_DIMS), pads = node->op->fuses_as != ELEMENTWISE && !is_permute;
    for (int i = 0; i < node->operand_count; i++) {
        Notes *operand = input_notes(notes, node, i);
        operand->is_windowed |= node_is(node, OP_WINDOW) || (own->is_windowed && pads);
        operand->meets_features |= own->meets_features || own->content == FEATURES || (own->is_windowed && is_permute);
    }
}

static bool must_be_redone(Notes *notes, const Node *node) {
    if (!works_in_any_order(node)) return false;
    for (int i = 0; i < node->operand_count; i++) {
        const Layout *layout = input_notes(notes, node, i)->layout;
        if (layout && layout->data != layout->view) return true;
    }
    const Notes *own = &notes[node->outputs->id];
    if (!node_is(node, OP_PERMUTE_DIMS) || own->is_windowed) return false;
    return own->content == FEATURES || (own->content == PLAIN && own->meets_features);
}

// The old nodes keep their notes, and stay until their last reader has been visited.
static void visit(Arena *scratch, Notes *notes, Node *node) {
    Graph *graph = node->graph;
    if (!must_be_redone(notes, node)) {
        for (int i = 0; i < node->input_count; i++) {
            const Layout *layout = input_notes(notes, node, i)->layout;
            if (layout) node_replace_input(node, i, layout->view);
        }
        return;
    }
    begin_replacing(node);
    Layout *layout = NEW(scratch, Layout, 1);
    *layout = lay_out(notes, node);
    Order back = inverse(&layout->order);
    layout->view = permuted(graph, layout->data, &back);
    graph->cursor = NULL;
    graph->origin = NULL;
    if (graph->error.status) return;
    if (!layout->view->name) layout->view->name = node->outputs->name;
    notes[node->outputs->id].layout = layout;
}

static bool run_layout(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass;
    int node_ids = graph->node_ids;
    Arena *scratch = arena_create(graph->arena);
    Notes *notes = NEW(scratch, Notes, graph->value_ids);
    EACH_NODE (node, graph)
        if (node->output_count == 1) notes[node->outputs->id].content = content_of(notes, node);
    for (const Node *node = graph->last; node; node = node->previous)
        if (works_in_any_order(node)) note_operands(notes, node);
    for (Node *node = graph->first; node && !graph->error.status; node = node->next) visit(scratch, notes, node);
    arena_release(scratch);
    if (graph->node_ids == node_ids) return false;
    dce_pass.run(&dce_pass, graph, context);
    return true;
}

const Pass layout_pass = {.name = "layout", .run = run_layout};
