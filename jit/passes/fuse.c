// The fusion pass: groups the operators, and replaces each group with an executor that owns a copy of it.
// The scheduler can run any group, so all that is decided here is where to cut: see grouping.h.
#include "jit/passes/in_place.h"
#include "jit/passes/outline.h"
#include "jit/passes/passes.h"
#include "lib/base/arithmetic.h"
#include "lib/graph/rewrite.h"
#include "lib/graph/visitor.h"

enum { WIDEST_JOIN = 64 }; // leaves room within MAX_GROUP_OPERANDS

// Each result is written to a buffer of its own, so it needs an output of its own.
static void copy_shared_results(Arena *scratch, Graph *graph) {
    bool *is_taken = NEW(scratch, bool, graph->value_ids);
    EACH (result, graph->results) {
        Value *value = node_input(*result, 0);
        bool needs_copy = is_taken[value->id] || node_is(value->producer, OP_PARAMETER) ||
                          node_holds_elements(value->producer) || node_is(value->producer, OP_DYNAMIC_SLICE);
        is_taken[value->id] = true;
        if (!needs_copy) continue;
        graph->cursor = *result;
        Value *copy = APPLY(graph, OP_IDENTITY, value);
        graph->cursor = NULL;
        if (copy) node_replace_input(*result, 0, copy);
    }
}

// A concat with too many operands for one group becomes a tree of smaller concats.
static void narrow_join(Arena *scratch, Node *node) {
    int count = node->input_count;
    Value **parts = NEW(scratch, Value *, count);
    for (int i = 0; i < count; i++) parts[i] = node_input(node, i);
    begin_replacing(node);
    while (count > 1) {
        int joined = 0;
        for (int at = 0; at < count; at += WIDEST_JOIN) {
            int width = (int)min64(WIDEST_JOIN, count - at);
            parts[joined++] = apply_like(node, parts + at, width);
        }
        count = joined;
    }
    finish_replacing(node, parts);
}

static void narrow_joins(Arena *scratch, Graph *graph) {
    EACH_NODE (node, graph)
        if (node->op->fuses_as == JOIN && node->input_count > WIDEST_JOIN && !has_late_attr(node))
            narrow_join(scratch, node);
}

typedef struct {
    Graph *graph;
    Outliner outliner;
    Value **stored_as; // by the id of a value that left with its group: the executor's output
    int executors;
} Wrapper;

static Value *stored(const Wrapper *wrapper, Value *value) {
    return wrapper->stored_as[value->id] ? wrapper->stored_as[value->id] : value;
}

static void wrap_in_executor(Wrapper *wrapper, const Sequence *sequence) {
    Graph *graph = wrapper->graph;
    Outline outline = outline_sequence(&wrapper->outliner, graph->arena, sequence);
    outline.graph->name = arena_printf(graph->arena, "fused_%d", wrapper->executors++);
    EACH (input, outline.inputs) *input = stored(wrapper, *input);
    graph->origin = sequence->last->node->origin;
    Node *executor = graph_add_executor(graph, outline.graph, outline.inputs.items, outline.inputs.count);
    graph->origin = NULL;
    for (int i = 0; executor && i < executor->output_count; i++) {
        executor->outputs[i].name = outline.outputs.items[i]->name;
        wrapper->stored_as[outline.outputs.items[i]->id] = &executor->outputs[i];
    }
}

// Makes a node that stays outside the executors read their outputs, in place of the values that moved into them.
static void move_behind_executors(const Wrapper *wrapper, Node *node) {
    for (int i = 0; i < node->input_count; i++) node_replace_input(node, i, stored(wrapper, node_input(node, i)));
    graph_move_to_end(node);
}

static void wrap_sequences(Graph *graph, const Grouping *grouping) {
    Wrapper wrapper = {graph, outliner_create(grouping), NEW(grouping->arena, Value *, graph->value_ids), 0};
    EACH_SEQUENCE (sequence, &grouping->sequences) {
        if (graph->error.status) return;
        if (notes_of(grouping, sequence->first->node)->role == ROLE_BARRIER)
            move_behind_executors(&wrapper, sequence->first->node);
        else
            wrap_in_executor(&wrapper, sequence);
    }
    EACH (result, graph->results) move_behind_executors(&wrapper, *result);
}

typedef struct {
    Arena *arena;
    NodeList nodes;
} Order;

static void append_to_order(void *state, Node *node) {
    Order *order = state;
    PUSH(order->arena, &order->nodes, node);
}

// Sorts the operators depth first. In level order, all values of one level would be live at once; this order frees
// intermediates sooner.
static void order_depth_first(Arena *scratch, Graph *graph) {
    Order order = {.arena = scratch};
    visit_graph(scratch, graph, &(Visitor){.operation = append_to_order, .state = &order});
    EACH (node, order.nodes) graph_move_to_end(*node);
    EACH (result, graph->results) graph_move_to_end(*result);
}

static void make_executors(Arena *scratch, Graph *graph, GroupingGoal goal, PassContext *context) {
    copy_shared_results(scratch, graph);
    narrow_joins(scratch, graph);
    Grouping grouping = group_operators(scratch, graph, goal);
    if (context->wants_remarks) explain_boundaries(&grouping, context);
    wrap_sequences(graph, &grouping);
    if (graph->error.status) return;
    dce_pass.run(&dce_pass, graph, context);
    if (grouping.sequences.first != grouping.sequences.last) order_depth_first(scratch, graph);
    arrange_updates(scratch, graph);
}

static bool run_fuse(const Pass *pass, Graph *graph, PassContext *context) {
    Arena *scratch = arena_create(graph->arena);
    int node_ids = graph->node_ids;
    make_executors(scratch, graph, *(const GroupingGoal *)pass->data, context);
    arena_release(scratch);
    return graph->node_ids != node_ids;
}

const Pass fuse_pass = {.name = "fuse", .run = run_fuse, .data = &(const GroupingGoal){GROUP_FOR_KERNELS}};
const Pass isolate_pass = {.name = "isolate", .run = run_fuse, .data = &(const GroupingGoal){GROUP_BY_ORIGIN}};
