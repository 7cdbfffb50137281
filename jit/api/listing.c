// Each public struct is the first member of a private one, which leads back to the graph.
#include "jit/api/listing.h"

#include "jit/api/program.h"
#include "lib/base/arguments.h"
#include "lib/base/stack.h"
#include "lib/graph/control.h"

typedef struct {
    jit_listing shown;
    Arena *arena; // NULL unless the caller owns this listing
} ListedGraph;

typedef struct {
    jit_result shown;
    const Value *value;
    LIST(const jit_operator *) users;
} ListedValue;

typedef struct {
    jit_operator shown;
    Node *node;
    const Target *target;       // NULL unless it has been scheduled
    LIST(const char *) symbols; // one for each launch
    LIST(NamedKernel) kernels;  // the distinct ones
} ListedNode;

typedef struct {
    Arena *arena;
    Map bodies; // from a graph to its listing, since executors share bodies
    Map nodes;  // the listed executors, by their nodes
} Lister;

Node *listed_node(const jit_operator *op) { return ((const ListedNode *)op)->node; }

// ---- Graphs

static ListedGraph *list_nodes(Lister *lister, const Graph *graph, const jit_graph *handle);

static const jit_listing *list_body(Lister *lister, const Graph *body) {
    ListedGraph *listing = map_get(&lister->bodies, (const void *)&body, sizeof(Graph *));
    if (!listing) {
        listing = list_nodes(lister, body, NULL);
        *map_slot(lister->arena, &lister->bodies, (const void *)&body, sizeof(Graph *)) = listing;
    }
    return &listing->shown;
}

static jit_attr list_floats(Arena *arena, const Attr *attr) {
    float *floats = NEW(arena, float, attr->count);
    for (int i = 0; i < attr->count; i++) floats[i] = (float)attr->floats[i];
    return (jit_attr){attr->name, JIT_ATTR_FLOATS, attr->count, .as.floats = floats};
}

static jit_attr list_attr(Arena *arena, const jit_operator *op, const Attr *attr) {
    switch (attr->kind) {
    case ATTR_FLOATS: return list_floats(arena, attr);
    case ATTR_FLOAT: return (jit_attr){attr->name, JIT_ATTR_FLOAT, .as.f = attr->f};
    case ATTR_INTS: return (jit_attr){attr->name, JIT_ATTR_INTS, attr->count, .as.ints = attr->ints};
    case ATTR_DTYPE: return (jit_attr){attr->name, JIT_ATTR_DTYPE, .as.dtype = (jit_dtype)attr->i};
    case ATTR_STRING: return (jit_attr){attr->name, JIT_ATTR_STRING, .as.string = attr->string};
    case ATTR_LATE: return (jit_attr){attr->name, JIT_ATTR_VALUE, .as.value = op->inputs[attr->i]->id};
    default: return (jit_attr){attr->name, JIT_ATTR_INT, .as.i = attr->i};
    }
}

static void list_attrs(Arena *arena, jit_operator *op, const Node *node) {
    jit_attr *attrs = NEW(arena, jit_attr, node->op->attr_count);
    for (int i = 0; i < node->op->attr_count; i++)
        if (node->attrs[i].kind != ATTR_ABSENT) attrs[op->attr_count++] = list_attr(arena, op, &node->attrs[i]);
    op->attrs = attrs;
}

// `values` is indexed by a value's id.
static void list_inputs(Arena *arena, jit_operator *op, const Node *node, ListedValue *values) {
    const jit_result **inputs = NEW(arena, const jit_result *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        ListedValue *input = &values[node_input(node, i)->id];
        PUSH(arena, &input->users, op);
        input->shown.users = input->users.items;
        input->shown.user_count++;
        inputs[i] = &input->shown;
    }
    op->inputs = inputs;
    op->input_count = (size_t)node->input_count;
    op->operand_count = (size_t)node->operand_count;
}

static void list_results(Arena *arena, jit_operator *op, const Node *node, ListedValue *values) {
    const jit_result **results = NEW(arena, const jit_result *, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        const Value *value = &node->outputs[i];
        ListedValue *listed = &values[value->id];
        listed->value = value;
        listed->shown =
            (jit_result){value->name, listed->shown.id, value->type.dtype, value->type.rank, .producer = op};
        if (node_is(node, OP_CONSTANT)) listed->shown.data = node->constant->data;
        results[i] = &listed->shown;
    }
    op->results = results;
    op->result_count = (size_t)node->output_count;
}

// `handle` gives the ids, and may be NULL.
static ListedGraph *list_nodes(Lister *lister, const Graph *graph, const jit_graph *handle) {
    Arena *arena = lister->arena;
    ListedValue *values = NEW(arena, ListedValue, graph->value_ids);
    for (int i = handle ? handle->values.count - 1 : -1; i >= 0; i--)
        values[handle->values.items[i].value->id].shown.id = graph_handle_id(handle, i);
    const jit_operator **operators = NEW(arena, const jit_operator *, graph->node_count);
    ListedGraph *listing = COPY(arena, ListedGraph, (&(ListedGraph){.shown = {graph->name, operators, 0}}), 1);
    EACH_NODE (node, graph) {
        ListedNode *listed = NEW(arena, ListedNode, 1);
        listed->node = node;
        if (node_is(node, OP_EXECUTOR)) *map_slot(arena, &lister->nodes, (const void *)&node, sizeof(Node *)) = listed;
        jit_operator *op = &listed->shown;
        *op = (jit_operator){node->op->name, node_is(node, OP_RESULT) ? node->label : node->origin->name,
                             node->origin->op, &listing->shown, .index = listing->shown.operator_count++};
        operators[op->index] = op;
        list_inputs(arena, op, node, values);
        list_results(arena, op, node, values);
        list_attrs(arena, op, node);
        if (!body_count(node)) continue;
        const jit_listing **bodies = NEW(arena, const jit_listing *, body_count(node));
        for (int i = 0; i < body_count(node); i++) bodies[i] = list_body(lister, body_at(node, i));
        op->bodies = bodies;
        op->body_count = (size_t)body_count(node);
    }
    return listing;
}

const jit_listing *list_graph(Arena *arena, const jit_graph *handle) {
    return &list_nodes(&(Lister){.arena = arena}, handle->graph, handle)->shown;
}

static jit_status hand_over(Arena *arena, ListedGraph *listing, jit_listing **handle) {
    listing->arena = arena;
    arena_detach(arena);
    *handle = &listing->shown;
    return JIT_OK;
}

static jit_status from_graph(Arena *scratch, const jit_graph *graph, jit_listing **listing) {
    Lister lister = {.arena = arena_create(scratch)};
    arena_hold(lister.arena, graph->arena);
    return hand_over(lister.arena, list_nodes(&lister, graph->graph, graph), listing);
}

jit_status jit_listing_from_graph(const jit_graph *graph, jit_listing **listing, jit_error *error) {
    REQUIRE(listing, error);
    *listing = NULL;
    TRY(graph_handle_can_be_held(graph, error));
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, from_graph(scratch, graph, listing));
}

void jit_listing_destroy(jit_listing *listing) {
    Arena *arena = listing ? ((ListedGraph *)listing)->arena : NULL;
    if (arena) arena_release(arena);
}

jit_status jit_result_dim(const jit_result *result, int32_t axis, int64_t *size, const char **symbol,
                          jit_error *error) {
    REQUIRE(result, error);
    const Value *value = ((const ListedValue *)result)->value;
    int rank = value->type.rank;
    if (rank < 0 || axis < -rank || axis >= rank)
        return fail(error, JIT_ERR_ARGUMENT, "%s has no axis %d", show(&value->type).text, axis);
    int64_t dim = size_at(&value->type, axis < 0 ? axis + rank : axis);
    if (size) *size = dim < 0 ? JIT_DYNAMIC : dim;
    if (symbol) *symbol = graph_dim_name(value->producer->graph, dim);
    return JIT_OK;
}

// ---- Programs

// The symbol is the one under which the kernel is loaded, but the values keep the names of this executor.
static void list_kernel(const Draft *draft, const Task *task, ListedNode *executor) {
    const char *symbol = kernel_symbol(draft->arena, task->kernel);
    executor->target = draft->planner->settings.target;
    PUSH(draft->arena, &executor->symbols, symbol);
    executor->shown.kernels = executor->symbols.items;
    executor->shown.kernel_count++;
    EACH (kernel, executor->kernels)
        if (!strcmp(kernel->symbol, symbol)) return;
    PUSH(draft->arena, &executor->kernels, (NamedKernel){task->launch->kernel, symbol});
}

typedef struct {
    jit_program *program;
    const jit_tensor *inputs;
    size_t input_count;
    jit_listing **listing;
} ListingArguments;

// Like a dump, this drafts the plan again.
static jit_status from_program(Arena *scratch, void *argument, jit_error *error) {
    const ListingArguments *asked = argument;
    Arena *arena = arena_create(scratch);
    arena_hold(arena, asked->program->arena);
    TRY(require_one_phase(&asked->program->phases, "the program has no single plan to list", error));
    Planner *planner = asked->program->planner;
    Request request;
    TRY(request_for_dump(arena, planner, asked->inputs, asked->input_count, &request, error));
    Draft draft = {arena, planner, .passes = {.verifies = planner->settings.watch.verifies}};
    TRY(draft_fuse(&draft, &request, planner_pipeline(planner), error));
    TRY(draft_schedule(&draft, &request, error));
    Lister lister = {.arena = arena};
    ListedGraph *listing = list_nodes(&lister, draft.graph, NULL);
    EACH (task, draft.tasks)
        if ((*task)->kernel)
            list_kernel(&draft, *task, map_get(&lister.nodes, (const void *)&(*task)->node, sizeof(Node *)));
    return hand_over(arena, listing, asked->listing);
}

jit_status jit_listing_from_program(jit_program *program, const jit_tensor *inputs, size_t input_count,
                                    jit_listing **listing, jit_error *error) {
    REQUIRE(listing, error);
    *listing = NULL;
    REQUIRE(program, error);
    return on_own_stack(from_program, &(ListingArguments){program, inputs, input_count, listing}, error);
}

typedef struct {
    const ListedNode *executor;
    CodeForm form;
    char **text;
} CodeArguments;

static jit_status dump_code(Arena *scratch, void *argument, jit_error *error) {
    const CodeArguments *asked = argument;
    const ListedNode *executor = asked->executor;
    Text text = {.arena = scratch};
    TRY(kernels_generate(executor->kernels.items, executor->kernels.count, executor->target, asked->form, &text,
                         error));
    *asked->text = memcpy(heap_alloc(text.size + 1, 1), text_string(&text), text.size + 1);
    return JIT_OK;
}

jit_status jit_operator_dump(const jit_operator *executor, const char *stage, char **text, jit_error *error) {
    REQUIRE(text, error);
    *text = NULL;
    REQUIRE(executor, error);
    REQUIRE(stage, error);
    bool wants_llvm = !strcmp(stage, "llvm");
    if (!wants_llvm && strcmp(stage, "asm") != 0)
        return fail(error, JIT_ERR_ARGUMENT, "unknown stage '%s'; an operator's stages are llvm and asm", stage);
    if (!executor->kernel_count)
        return fail(error, JIT_ERR_ARGUMENT, "this %s has no kernels; only executors in a program's listing do",
                    executor->op);
    CodeArguments arguments = {(const ListedNode *)executor, wants_llvm ? CODE_LLVM : CODE_ASSEMBLY, text};
    return on_own_stack(dump_code, &arguments, error);
}
