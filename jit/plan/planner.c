#include "jit/plan/planner.h"

#include "jit/passes/passes.h"
#include "lib/base/arguments.h"
#include "lib/graph/control.h"
#include "lib/graph/defaults.h"
#include "lib/graph/spec.h"
#include "lib/reference/specialize.h"

#include <unistd.h>

// A program's plan cache is limited by count, and also by the bytes that plans have precomputed for their own shapes.
enum { MAX_PLAN_BYTES = 256 << 20 };
// Finding a fused graph tries the guards of each in turn, so few are kept.
enum { MAX_FUSED_GRAPHS = 32, MAX_FUSED_BYTES = 32 << 20 };

jit_status blame_port(const Planner *planner, int port, jit_status status, jit_error *error) {
    if (status == JIT_OK) return JIT_OK;
    return blame(error, status, "%s '%s'", port < planner->input_count ? "input" : "output", planner->ports[port].name);
}

static jit_port make_port(Arena *arena, const Graph *graph, const char *name, int index, const Type *type) {
    jit_port port = {.name = name ? name : arena_printf(arena, "%d", index), .spec = spec_of(type)};
    for (int i = 0; i < type->rank; i++) port.dim_names[i] = graph_dim_name(graph, size_at(type, i));
    return port;
}

static void list_weights(Arena *arena, Planner *planner, const Graph *graph) {
    EACH_NODE (node, graph) {
        if (node_is(node, OP_CONSTANT))
            *map_slot(arena, &planner->weights, (const void *)&node->constant->data, sizeof(void *)) =
                NEW(arena, KnownContent, 1);
        for (int i = 0; node_is_control(node) && i < body_count(node); i++)
            list_weights(arena, planner, body_at(node, i));
    }
}

void planner_learn_weight(Planner *planner, Bytes weight, Digest hash) {
    KnownContent *known = map_get(&planner->weights, (const void *)&weight.data, sizeof weight.data);
    if (known) *known = (KnownContent){weight.data, (int64_t)weight.size, 0, digest_join((Digest){0}, hash)};
}

static void describe_graph(Arena *arena, Planner *planner, const Graph *graph) {
    planner->input_count = graph->parameters.count;
    planner->output_count = graph->results.count;
    jit_port *ports = NEW(arena, jit_port, port_count(planner));
    for (int i = 0; i < planner->input_count; i++) {
        const Value *value = graph->parameters.items[i]->outputs;
        ports[i] = make_port(arena, graph, value->name, i, &value->type);
    }
    for (int i = 0; i < planner->output_count; i++) {
        const Node *result = graph->results.items[i];
        ports[planner->input_count + i] = make_port(arena, graph, result->label, i, input_type(result, 0));
    }
    planner->ports = ports;
    planner->decides = graph_deciding_parameters(arena, graph);
    list_weights(arena, planner, graph);
}

static void list_defaults(Arena *arena, Planner *planner, const Graph *source) {
    EACH_NODE (node, source) {
        if (!node_is(node, OP_DEFAULT_INPUT)) continue;
        Type type = default_input_type(node);
        PUSH(arena, &planner->defaults, make_port(arena, source, default_name(node), 0, &type));
    }
}

static jit_status mark_constant_inputs(Arena *arena, Planner *planner, const char *names, jit_error *error) {
    planner->constant_inputs = NEW(arena, KnownContent *, planner->input_count);
    for (char *rest = (char *)copy_name(arena, names), *name; (name = strsep(&rest, ","));) {
        int input = 0;
        while (input < planner->input_count && strcmp(planner->ports[input].name, name) != 0) input++;
        if (input == planner->input_count)
            return fail(error, JIT_ERR_ARGUMENT, "option constant_inputs: no input is named '%s'", name);
        planner->constant_inputs[input] = NEW(arena, KnownContent, 1);
    }
    return JIT_OK;
}

// An arena's deferred calls run newest first, so the plans go before the precomputed tensors that they hold.
jit_status planner_create(Arena *owner, const Graph *source, const PlanSettings *settings, KernelCache *kernels,
                          Planner **planner, jit_error *error) {
    Graph *graph = graph_copy(owner, source);
    if (keep_defaults(graph)) graph = graph_copy(owner, graph);
    TRY(graph_status(graph, error));
    PassContext context = settings->watch;
    if (!settings->passes) TRY(run_pipeline(SHAPE_FREE_PIPELINE, graph, &context, error));
    *planner = NEW(owner, Planner, 1);
    **planner = (Planner){.settings = *settings, .graph = graph, .kernels = kernels};
    if (getentropy(&(*planner)->own_seed, sizeof(uint64_t)))
        return fail(error, JIT_ERR_IO, "the system gives no seed for random numbers");
    (*planner)->keys_drawn = NEW(owner, _Atomic(uint64_t), 1);
    describe_graph(owner, *planner, graph);
    list_defaults(owner, *planner, source);
    TRY(mark_constant_inputs(owner, *planner, settings->constant_inputs, error));
    (*planner)->fused_graphs = table_create(owner, MAX_FUSED_GRAPHS, MAX_FUSED_BYTES);
    (*planner)->precomputed = table_create(owner, 0, 0);
    (*planner)->plans = table_create(owner, settings->max_plans, MAX_PLAN_BYTES);
    return JIT_OK;
}
