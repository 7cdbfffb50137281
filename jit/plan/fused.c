#include "jit/plan/fused.h"

#include "jit/passes/bodies.h"
#include "jit/passes/node_key.h"
#include "jit/passes/passes.h"
#include "lib/base/stack.h"
#include "lib/graph/control.h"
#include "lib/reference/specialize.h"

#include <assert.h>

// ---- Making

const char *planner_pipeline(const Planner *planner) {
    if (planner->settings.passes) return planner->settings.passes;
    return planner->settings.fuses ? FUSED_PIPELINE : UNFUSED_PIPELINE;
}

static Tensor *input_tensors(Arena *arena, const Planner *planner, const Request *request) {
    Tensor *inputs = NEW(arena, Tensor, planner->input_count);
    for (int i = 0; i < planner->input_count; i++)
        inputs[i] = (Tensor){.type = request->inputs[i].type, .data = request->inputs[i].elements};
    return inputs;
}

// A user's pass is shown every size, so with one there are no symbols.
static bool has_symbols(const Planner *planner) { return !planner->settings.user_passes.count; }

jit_status run_passes_for(Arena *arena, const Planner *planner, const Request *request, const char *pipeline,
                          PassContext *passes, Graph **graph, jit_error *error) {
    Symbols *symbols = has_symbols(planner) ? symbols_create(arena) : NULL;
    TRY(graph_specialize(arena, planner->graph, input_tensors(arena, planner, request), symbols, graph, error));
    for (int i = 0; i < planner->input_count; i++)
        (*graph)->parameters.items[i]->is_constant_input = planner->constant_inputs[i];
    passes->user_rules = &planner->settings.rules;
    passes->cancel = &planner->settings.cancel;
    passes->user_passes = planner->settings.user_passes;
    if (!planner->settings.passes) TRY(pass_manager_run(&passes->user_passes, *graph, passes, error));
    hoist_out_of_loops(*graph);
    return run_pipeline_throughout(pipeline, *graph, passes, error);
}

static bool has_only_primitives(const Graph *body) {
    EACH_NODE (node, body)
        if (node->op->fuses_as == COMPOSITE || body_count(node)) return false;
    return true;
}

// A user's pipeline may leave composites, or operators outside executors. The scheduler accepts neither.
static bool is_ready_to_schedule(const Graph *graph, const char *pipeline) {
    if (!pipeline) return true;
    EACH_NODE (node, graph)
        for (int i = 0; i < body_count(node); i++)
            if (node_is_control(node) ? !is_ready_to_schedule(body_at(node, i), pipeline)
                                      : !has_only_primitives(node->body))
                return false;
    const char *last = strrchr(pipeline, ',');
    return last && (!strcmp(last, ",fuse") || !strcmp(last, ",isolate"));
}

// Appends the body's structure to `key`, with which of its nodes share an origin.
static OriginList describe_body(Arena *arena, const Graph *body, Text *key) {
    OriginList origins = {0};
    EACH_NODE (node, body) {
        append_node_key(key, node);
        if (node->op->fuses_as == STRUCTURAL) continue;
        int index = origins.count - 1;
        while (index >= 0 && origins.items[index] != node->origin) index--;
        if (index < 0) PUSH(arena, &origins, node->origin);
        text_append(key, &index, sizeof index);
    }
    return origins;
}

static void find_twins(Arena *scratch, FusedGraph *fused, const Graph *graph, Map *first_with) {
    Arena *arena = fused->graph->arena;
    Text key = {.arena = scratch};
    EACH_NODE (node, graph) {
        if (!node_is(node, OP_EXECUTOR)) continue;
        key.size = 0;
        OriginList origins = describe_body(arena, node->body, &key);
        Digest digest = digest_add((Digest){0}, key.data, key.size);
        void **first = map_slot(scratch, first_with, &digest, sizeof digest);
        if (!*first) *first = COPY(scratch, int, &fused->executors.count, 1);
        PUSH(arena, &fused->executors, (ExecutorNotes){*(int *)*first, origins});
    }
    EACH_NODE (node, graph)
        for (int i = 0; node_is_control(node) && i < body_count(node); i++)
            find_twins(scratch, fused, body_at(node, i), first_with);
}

jit_status finish_fusing(const Planner *planner, Graph *graph, PassContext *passes, const FusedGraph **fused,
                         jit_error *error) {
    if (!is_ready_to_schedule(graph, planner->settings.passes))
        TRY(run_pipeline_throughout(planner->settings.fuses ? "decompose,dce,fuse" : "decompose,dce,isolate", graph,
                                    passes, error));
    if (graph->symbols) symbols_seal(graph->symbols);
    FusedGraph *made = COPY(graph->arena, FusedGraph, &(FusedGraph){.graph = graph}, 1);
    Arena *scratch = arena_create(graph->arena);
    find_twins(scratch, made, graph, &(Map){0});
    arena_release(scratch);
    *fused = made;
    return JIT_OK;
}

// ---- Evaluating

static int64_t symbolic_element_count(const Operand *input) {
    return input->elements && elements_become_symbols(&input->type) ? type_elements(&input->type) : 0;
}

static int64_t element_of(const Operand *input, int64_t index) {
    return tensor_get(&(Tensor){.type = input->type, .data = input->elements}, index).i;
}

static const int64_t *input_sizes(Arena *arena, const Request *request, int input_count) {
    LIST(int64_t) sizes = {0};
    for (const Operand *input = request->inputs; input < request->inputs + input_count; input++) {
        for (int axis = 0; axis < input->type.rank; axis++) PUSH(arena, &sizes, size_at(&input->type, axis));
        for (int64_t i = 0; i < symbolic_element_count(input); i++) PUSH(arena, &sizes, element_of(input, i));
    }
    return sizes.items;
}

static int64_t *room_for_values(Arena *arena, const Graph *graph) {
    return NEW(arena, int64_t, graph->symbols ? symbols_value_count(graph->symbols) : 0);
}

static bool passes_guards(const Graph *graph, const int64_t *sizes, int64_t *values) {
    return !graph->symbols || symbols_evaluate(graph->symbols, sizes, values);
}

const int64_t *dim_values_for(Arena *arena, const FusedGraph *fused, const Request *request) {
    int64_t *values = room_for_values(arena, fused->graph);
    __attribute__((unused)) bool passes =
        passes_guards(fused->graph, input_sizes(arena, request, fused->graph->parameters.count), values);
    assert(passes);
    return values;
}

// ---- Caching

typedef struct {
    Entry entry;
    Digest family;
    const FusedGraph *fused;
    int64_t *room; // for checking the guards, under the table's lock
} KeptGraph;

typedef struct {
    Planner *planner;
    const Request *request;
    Digest family;
    const int64_t *sizes;
    KeptGraph *kept;
} GraphSearch;

// A digest of what the passes see of a request and no guard covers, such as ranks. Only requests of one family may
// share a fused graph.
static Digest family_of(const Planner *planner, const Request *request) {
    Digest family = {0};
    for (int i = 0; i < planner->input_count; i++) {
        const Operand *input = &request->inputs[i];
        if (planner->ports[i].spec.rank < 0) family = digest_add(family, &input->type.rank, sizeof input->type.rank);
        int64_t symbolic = has_symbols(planner) ? symbolic_element_count(input) : 0;
        if (input->elements && !symbolic)
            family = digest_add(family, input->elements, (size_t)type_bytes(&input->type));
        for (int64_t j = 0; j < symbolic; j++) {
            int64_t entry[] = {i, element_becomes_symbol(element_of(input, j)) ? 2 : element_of(input, j)};
            family = digest_add(family, entry, sizeof entry);
        }
        if (!has_symbols(planner)) family = digest_add(family, sizes_of(&input->type).at, sizeof(AxisSizes));
    }
    return family;
}

static bool serves_request(Entry *entry, const void *wanted) {
    const KeptGraph *kept = (KeptGraph *)entry;
    const GraphSearch *search = wanted;
    return digests_equal(kept->family, search->family) && passes_guards(kept->fused->graph, search->sizes, kept->room);
}

static jit_status make_kept_graph(Arena *scratch, void *argument, jit_error *error) {
    (void)scratch;
    const GraphSearch *search = argument;
    const Planner *planner = search->planner;
    KeptGraph *kept = search->kept;
    PassContext passes = planner->settings.watch;
    Graph *graph = NULL;
    TRY(run_passes_for(kept->entry.arena, planner, search->request, planner_pipeline(planner), &passes, &graph, error));
    TRY(finish_fusing(planner, graph, &passes, &kept->fused, error));
    kept->family = search->family;
    kept->room = room_for_values(kept->entry.arena, graph);
    kept->entry.bytes = 2 * (int64_t)graph->node_ids * (int64_t)(sizeof(Node) + sizeof(Value)); // bodies hold copies
    return JIT_OK;
}

jit_status fused_graph_for(Arena *holder, Planner *planner, const Request *request, const FusedGraph **fused,
                           jit_error *error) {
    TRY(graph_check_inputs(holder, planner->graph, input_tensors(holder, planner, request), error));
    GraphSearch search = {planner, request, family_of(planner, request),
                          input_sizes(holder, request, planner->input_count), NULL};
    const KeptGraph *kept = entry_give(holder, table_search(planner->fused_graphs, serves_request, &search));
    if (!kept) {
        search.kept = entry_create(holder, request_key(planner, request), sizeof(KeptGraph));
        TRY(on_own_stack(make_kept_graph, &search, error));
        kept = entry_give(holder, table_add(planner->fused_graphs, &search.kept->entry));
        planner->graphs_fused++;
    }
    *fused = kept->fused;
    return JIT_OK;
}
