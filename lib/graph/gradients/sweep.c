#include "lib/graph/gradients/sweep.h"

#include "lib/graph/composites/formula.h"
#include "lib/graph/control.h"
#include "lib/graph/gradients/rules.h"
#include "lib/graph/rewrite.h"

#include <stdlib.h>

typedef struct {
    Value *value;
    Dim start;
    int axis, arrival;
} Piece;

struct Adjoint {
    Arena *scratch;
    const Value *of;
    Value *sum; // may be NULL
    LIST(Piece) pieces;
};

Value *zeros_like(const Value *x) { return broadcast(graph_number(x->producer->graph, x->type.dtype, 0), &x->type); }

// ---- Adding up shares

static void add_whole(Adjoint *adjoint, Value *whole) {
    if (whole) adjoint->sum = adjoint->sum ? plus(adjoint->sum, whole) : whole;
}

static void add_share(Adjoint *adjoint, Value *share) {
    if (!share) return;
    const Type *type = &adjoint->of->type;
    int added = share->type.rank - type->rank;
    uint64_t repeated = 0;
    for (int axis = 0; axis < share->type.rank; axis++) {
        Dim own = axis < added ? dim_of(1) : type->dim[axis - added];
        if (!dim_surely_equal(own, share->type.dim[axis]) && dim_equal(own, 1)) repeated |= bit(axis);
    }
    share = as_dtype(reduced(OP_SUM, share, repeated, true), type->dtype);
    if (share && added > 0) {
        Type kept = *type;
        memcpy(kept.dim, share->type.dim + added, (size_t)kept.rank * sizeof(Dim));
        share = with_shape(share, &kept);
    }
    add_whole(adjoint, broadcast(share, type));
}

void add_piece(Pullback *p, int axis, Dim start, Value *piece) {
    Adjoint *adjoint = p->adjoint;
    if (piece) PUSH(adjoint->scratch, &adjoint->pieces, (Piece){piece, start, axis, adjoint->pieces.count});
}

static int compare_pieces(const void *first, const void *second) {
    const Piece *a = first, *b = second;
    if (a->axis != b->axis) return a->axis - b->axis;
    return dim_less(a->start, b->start) ? -1 : dim_less(b->start, a->start) ? 1 : a->arrival - b->arrival;
}

static void push_gap(const Adjoint *adjoint, ValueList *parts, int axis, Dim start, Dim end) {
    Type gap = adjoint->of->type;
    gap.dim[axis] = dim_sub(end, start);
    if (dim_surely_equal(start, end)) return;
    PUSH(adjoint->scratch, parts, broadcast(graph_number(adjoint->of->producer->graph, gap.dtype, 0), &gap));
}

// Joins the first of the sorted pieces with each later one that fits behind it, and leaves the others.
static void add_layer(Adjoint *adjoint) {
    ValueList parts = {0};
    int axis = adjoint->pieces.items->axis, left = 0;
    Dim end = dim_of(0);
    EACH (piece, adjoint->pieces) {
        if (piece->axis != axis || dim_less(piece->start, end)) {
            adjoint->pieces.items[left++] = *piece;
            continue;
        }
        push_gap(adjoint, &parts, axis, end, piece->start);
        PUSH(adjoint->scratch, &parts, piece->value);
        end = dim_add(piece->start, piece->value->type.dim[axis]);
    }
    adjoint->pieces.count = left;
    push_gap(adjoint, &parts, axis, end, adjoint->of->type.dim[axis]);
    add_whole(adjoint, joined(parts.items, parts.count, axis));
}

static Value *total_of(Adjoint *adjoint) {
    if (!adjoint) return NULL;
    if (adjoint->pieces.count)
        qsort(adjoint->pieces.items, (size_t)adjoint->pieces.count, sizeof(Piece), compare_pieces);
    while (adjoint->pieces.count) add_layer(adjoint);
    return adjoint->sum;
}

Value *take_total(Pullback *p) {
    Value *sum = p->adjoint->sum;
    p->adjoint->sum = NULL;
    return sum ? sum : zeros_like(p->adjoint->of);
}

// ---- Finding what depends on a variable

typedef struct {
    Graph *graph;
    Arena *scratch;
    LIST(Adjoint *) adjoints; // by value id; only a float that depends on a variable has one
} Sweep;

static Adjoint *adjoint_of(const Sweep *sweep, const Value *value) {
    return value->id < sweep->adjoints.count ? sweep->adjoints.items[value->id] : NULL;
}

static void activate(Sweep *sweep, const Value *value) {
    if (adjoint_of(sweep, value) || !dtype_in(value->type.dtype, FLOATS) || type_is_empty(&value->type)) return;
    while (sweep->adjoints.count <= value->id) PUSH(sweep->scratch, &sweep->adjoints, NULL);
    sweep->adjoints.items[value->id] = COPY(sweep->scratch, Adjoint, (&(Adjoint){sweep->scratch, value, NULL, {0}}), 1);
}

static void spread_activity(Sweep *sweep, const Node *first, const Node *end) {
    for (const Node *node = first; node != end; node = node->next) {
        bool is_active = false;
        for (int i = 0; i < node->operand_count; i++) is_active |= adjoint_of(sweep, node_input(node, i)) != NULL;
        for (int i = 0; is_active && i < node->output_count; i++) activate(sweep, &node->outputs[i]);
    }
}

// ---- One node

jit_status check_differentiable(Graph *graph, const Node *node) {
    const Op *op = node->op;
    if (op->gradient || op->expand || body_count(node)) return JIT_OK;
    const char *reason = op->no_gradient ? op->no_gradient : "it has no rule";
    const char *cause = arena_printf(graph->arena, "cannot be differentiated: %s", reason);
    return graph->error.status ? graph->error.status
                               : fail_at_origin(&graph->error, node->origin, JIT_ERR_UNSUPPORTED, cause);
}

// Returns false if the node is a composite that has no rule for this case.
static bool apply_rule(const Sweep *sweep, const Node *node, Value *const *seeds) {
    if (!node->op->gradient) return false;
    for (Pullback p = {node, .seeds = seeds}; p.operand < node->operand_count; p.operand++) {
        p.adjoint = adjoint_of(sweep, operand_of(&p));
        if (p.adjoint) add_share(p.adjoint, node->op->gradient(&p));
        if (p.declines) return false;
    }
    return true;
}

// Puts the definition in the node's place, and hands the seeds to its results.
static void open_composite(Sweep *sweep, Node *node, Value *const *seeds) {
    Graph *graph = sweep->graph;
    const Node *before = node->previous;
    Value **results = NEW(sweep->scratch, Value *, node->output_count);
    begin_replacing(node);
    node->op->expand(graph, node, results);
    finish_replacing(node, results);
    if (graph->error.status) return;
    spread_activity(sweep, before->next, node->next);
    for (int i = 0; i < node->output_count; i++)
        if (adjoint_of(sweep, results[i])) add_whole(adjoint_of(sweep, results[i]), seeds[i]);
}

static void pass_control(const Sweep *sweep, Node *node, Value *const *seeds) {
    Dual *shares = NEW(sweep->scratch, Dual, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        if (adjoint_of(sweep, node_input(node, i))) shares[i].value = node_input(node, i);
    pull_back_through_control(node, seeds, shares);
    for (const Dual *share = shares; share < shares + node->input_count; share++)
        if (share->value) add_whole(adjoint_of(sweep, share->value), share->gradient);
}

static const Origin *gradient_origin(Graph *graph, const Origin *forward) {
    Origin origin = {arena_printf(graph->arena, "%s_gradient", forward->op), .place = forward->place};
    return COPY(graph->arena, Origin, &origin, 1);
}

static bool is_seeded(const Sweep *sweep, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const Adjoint *adjoint = adjoint_of(sweep, &node->outputs[i]);
        if (adjoint && (adjoint->sum || adjoint->pieces.count)) return true;
    }
    return false;
}

static void pass_node(Sweep *sweep, Node *node) {
    if (!is_seeded(sweep, node) || check_differentiable(sweep->graph, node)) return;
    sweep->graph->origin = gradient_origin(sweep->graph, node->origin);
    Value **seeds = NEW(sweep->scratch, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++) seeds[i] = total_of(adjoint_of(sweep, &node->outputs[i]));
    if (sweep->graph->error.status) return;
    if (node_is_control(node))
        pass_control(sweep, node, seeds);
    else if (!apply_rule(sweep, node, seeds))
        open_composite(sweep, node, seeds);
}

void pull_back(Node *first, DualList variables, DualList results) {
    Graph *graph = first->graph;
    Sweep sweep = {graph, arena_create(graph->arena), {0}};
    PUSH(sweep.scratch, &sweep.adjoints, NULL);
    Node *last = graph->last;
    const Origin *outer = graph->origin;
    bool *is_source = NEW(sweep.scratch, bool, graph->node_ids);
    int given_nodes = graph->node_ids;
    EACH (variable, variables) {
        is_source[variable->value->producer->id] = true;
        activate(&sweep, variable->value);
        if (adjoint_of(&sweep, variable->value)) adjoint_of(&sweep, variable->value)->sum = variable->gradient;
    }
    spread_activity(&sweep, first, NULL);
    EACH (result, results)
        if (adjoint_of(&sweep, result->value)) add_whole(adjoint_of(&sweep, result->value), result->gradient);
    // What replaces a node goes just before it, where the walk meets it next.
    for (Node *node = last; node != first && !graph->error.status; node = node->previous)
        if (node->id >= given_nodes || !is_source[node->id]) pass_node(&sweep, node);
    graph->origin = outer;
    EACH (variable, variables)
        if (adjoint_of(&sweep, variable->value)) variable->gradient = total_of(adjoint_of(&sweep, variable->value));
    arena_release(sweep.scratch);
}
