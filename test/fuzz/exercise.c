#include "test/fuzz/exercise.h"

#include "jit/api/builder.h"
#include "lib/base/digest.h"
#include "lib/formats/graphviz.h"
#include "lib/formats/jit.h"
#include "lib/graph/control.h"
#include "lib/reference/interpreter.h"
#include "lib/reference/specialize.h"
#include "test/support/agreement.h"
#include "tools/model.h"

#include <stdio.h>
#include <stdlib.h>

// Past these, a valid graph is merely slow.
enum { MOST_NODES = 300, MOST_ELEMENTS = 4096, UNKNOWN_SIZE = 3 };

static void require(bool holds, const char *what, const char *detail) {
    if (holds) return;
    fprintf(stderr, "%s: %s\n", what, detail);
    abort();
}

jit_status refusal(jit_status status, const jit_error *error) {
    require(!status || (status != JIT_ERR_INTERNAL && *error->message), "not a clean refusal", error->message);
    return status;
}

static bool is_large(const Type *type) {
    double elements = 1;
    for (int axis = 0; axis < type->rank; axis++) elements *= size_at(type, axis) > 0 ? (double)size_at(type, axis) : 1;
    return elements > MOST_ELEMENTS;
}

// With `in_constants`, only among the values that no input reaches, which compiling computes.
static bool has_large_value(Arena *arena, const Graph *graph, bool in_constants) {
    bool *is_spared = NEW(arena, bool, graph->node_ids);
    EACH_NODE (node, graph) {
        is_spared[node->id] = in_constants && node_is(node, OP_PARAMETER);
        for (int i = 0; i < node->input_count; i++) is_spared[node->id] |= is_spared[node_input(node, i)->producer->id];
        for (int i = 0; i < node->output_count; i++)
            if (!is_spared[node->id] && is_large(&node->outputs[i].type)) return true;
    }
    return false;
}

// A loop need not end, and the limits on size do not look into bodies.
static bool has_control_flow(const Graph *graph) {
    EACH_NODE (node, graph)
        if (node_is_control(node)) return true;
    return false;
}

// Whether floats are only moved, so that kernels and the reference must agree bit for bit.
static bool is_exact(const Graph *graph) {
    EACH_NODE (node, graph) {
        OpClass class = node->op->fuses_as;
        bool computes = class != STRUCTURAL && class != VIEW && class != JOIN;
        for (int i = 0; computes && i < node->output_count; i++)
            if (dtype_in(node->outputs[i].type.dtype, FLOATS)) return false;
        if (computes && node->input_count && dtype_in(input_type(node, 0)->dtype, FLOATS)) return false;
    }
    return true;
}

// Most mutations that still parse change nothing, and compiling is a hundred times slower than reading.
static bool is_new(const Text *dump) {
    static uint64_t seen[1 << 16];
    uint64_t hash = short_hash_of(dump->data, dump->size), *slot = &seen[hash % COUNT_OF(seen)];
    if (*slot == hash) return false;
    *slot = hash;
    return true;
}

static void parse_dump(Arena *arena, Text text) {
    Graph *parsed;
    jit_error error;
    require(!parse_jit(arena, "dump.jit", text.data, text.size, NULL, &parsed, &error), error.message, text.data);
    print_graphviz(&text, parsed);
}

// Large ones get no data.
static Tensor *make_inputs(Arena *arena, const Graph *graph) {
    Tensor *inputs = NEW(arena, Tensor, graph->parameters.count), *input = inputs;
    EACH (parameter, graph->parameters) {
        Type type = (*parameter)->outputs->type;
        if (type.rank < 0) type = FIXED_TYPE(type.dtype, JIT_DYNAMIC, JIT_DYNAMIC);
        for (int axis = 0; axis < type.rank; axis++)
            if (size_at(&type, axis) < 0) type.dim[axis] = dim_of(UNKNOWN_SIZE);
        *input = is_large(&type) ? (Tensor){.type = type} : tensor_create(arena, &type);
        for (int64_t i = 0; input->data && i < type_elements(&type); i++)
            tensor_set(input, i, scalar_convert((Scalar){.i = (i + 1) % UNKNOWN_SIZE}, JIT_I64, type.dtype));
        input++;
    }
    return inputs;
}

static jit_status run_both(Arena *arena, jit_program *program, const Graph *graph, const Tensor *inputs) {
    Run run;
    jit_error error;
    Tensor *expected = NEW(arena, Tensor, graph->results.count);
    bool is_valid = !reference_run(arena, graph, inputs, expected, NULL, NULL);
    jit_status status = refusal(run_program(arena, program, inputs, &run, &error), &error);
    if (!is_valid || !is_exact(graph)) return status;
    require(!status, "the reference runs what the program refuses", error.message);
    for (int i = 0; i < graph->results.count; i++) {
        const char *difference = disagreement(arena, &run.results[i], &expected[i], BIT_FOR_BIT, NULL);
        require(!difference, "the program differs from the reference", difference);
    }
    return JIT_OK;
}

jit_status exercise_graph(Arena *arena, jit_graph *handle) {
    Model model = own_model(arena, "fuzzed", handle);
    Graph *graph = graph_copy(arena, model.graph);
    graph_inline_executors(graph);
    if (graph->node_count > MOST_NODES || has_large_value(arena, graph, true)) return JIT_ERR_LIMIT;
    Text dump = {.arena = arena};
    print_jit(&dump, model.graph);
    if (!is_new(&dump)) return JIT_OK;
    parse_dump(arena, dump);

    if (has_control_flow(graph)) return JIT_OK;
    const Tensor *inputs = make_inputs(arena, graph);
    const bool *decides = graph_deciding_parameters(arena, graph);
    for (int i = 0; i < graph->parameters.count; i++)
        if (type_is_too_large(&inputs[i].type) || (decides[i] && !inputs[i].data)) return JIT_ERR_LIMIT;
    jit_error error;
    TRY(refusal(graph_specialize(arena, graph, inputs, NULL, &graph, &error), &error));
    if (has_large_value(arena, graph, true)) return JIT_ERR_LIMIT;

    jit_program *program;
    TRY(refusal(compile_model(arena, &model, &(Arguments){0}, (Pair){"threads", "1"}, &program, &error), &error));
    return has_large_value(arena, graph, false) ? JIT_OK : run_both(arena, program, graph, inputs);
}

jit_status exercise_model(Arena *arena, const char *name, Bytes bytes) {
    jit_graph *graph;
    jit_error error;
    TRY(refusal(jit_graph_parse(NULL, name, bytes.data, bytes.size, &graph, &error), &error));
    return exercise_graph(arena, graph);
}

static jit_status guarded_fuzz(Bytes bytes) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, NULL);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, fuzz(scratch, bytes));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    guarded_fuzz((Bytes){data, size});
    return 0;
}
