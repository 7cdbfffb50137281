// jit_compile_graph, and what a program tells of itself.
#include "jit/runtime/program.h"

#include "jit/passes/passes.h"
#include "jit/runtime/arguments.h"
#include "jit/runtime/builder.h"
#include "jit/runtime/call.h"
#include "jit/runtime/debug.h"
#include "jit/runtime/disk_cache.h"
#include "jit/runtime/foreign_op.h"
#include "jit/runtime/kernels.h"
#include "jit/runtime/machine.h"
#include "jit/runtime/profile.h"
#include "lib/base/arithmetic.h"
#include "lib/graph/specialize.h"

#include <inttypes.h>

jit_status blame_port(const jit_program *program, int port, jit_status status, jit_error *error) {
    if (status == JIT_OK) return JIT_OK;
    return blame(error, status, "%s '%s'", port < program->input_count ? "input" : "output", program->ports[port].name);
}

// ---- The graph

static Map values_by_name(Arena *scratch, const Graph *graph) {
    Map values = {0};
    EACH_NODE (node, graph)
        for (Value *value = node->outputs; value && value < node->outputs + node->output_count; value++)
            if (value->name) *map_slot(scratch, &values, value->name, strlen(value->name)) = value;
    EACH (result, graph->results)
        if ((*result)->label)
            *map_slot(scratch, &values, (*result)->label, strlen((*result)->label)) = node_input(*result, 0);
    return values;
}

static jit_status refuse_unknown_value(Arena *scratch, const Graph *graph, const char *name, jit_error *error) {
    enum { MOST_BYTES = 600 };
    Text names = {.arena = scratch};
    EACH_NODE (node, graph) {
        const char *known = node_is(node, OP_RESULT) ? node->label : node->output_count ? node->outputs->name : NULL;
        if (known && names.size < MOST_BYTES) text_printf(&names, "%s%s", names.size ? ", " : "", known);
    }
    return fail(error, JIT_ERR_ARGUMENT, "option outputs: no value is named '%s'; there are %s%s", name,
                text_string(&names), names.size < MOST_BYTES ? "" : " and more");
}

static jit_status choose_outputs(Arena *scratch, Graph *graph, const char *list, jit_error *error) {
    Map values = values_by_name(scratch, graph);
    NodeList old = graph->results;
    graph->results = (NodeList){0};
    for (char *rest = arena_string(scratch, list, strlen(list)), *name; (name = strsep(&rest, ","));) {
        Value *value = map_get(&values, name, strlen(name));
        if (!value) return refuse_unknown_value(scratch, graph, name, error);
        graph_result(graph, name, value);
    }
    EACH (result, old) graph_remove(*result);
    return JIT_OK;
}

static jit_port make_port(Arena *arena, const Graph *graph, const char *name, int index, const Type *type) {
    jit_port port = {.name = name ? name : arena_printf(arena, "%d", index), .spec = spec_of(type)};
    for (int i = 0; i < type->rank; i++) port.dim_names[i] = graph_dim_name(graph, type->dim[i]);
    return port;
}

static void describe_graph(jit_program *program, const Graph *graph) {
    Arena *arena = program->arena;
    program->input_count = graph->parameters.count;
    program->output_count = graph->results.count;
    jit_port *ports = NEW(arena, jit_port, port_count(program));
    for (int i = 0; i < program->input_count; i++) {
        const Value *value = graph->parameters.items[i]->outputs;
        ports[i] = make_port(arena, graph, value->name, i, &value->type);
    }
    for (int i = 0; i < program->output_count; i++) {
        const Node *result = graph->results.items[i];
        ports[program->input_count + i] = make_port(arena, graph, result->label, i, input_type(result, 0));
    }
    program->ports = ports;
    program->decides = graph_deciding_parameters(arena, graph);
    EACH_NODE (node, graph)
        if (node_is(node, OP_CONSTANT))
            *map_slot(arena, &program->weights, (const void *)&node->constant->data, sizeof(void *)) = node;
}

static jit_status take_graph(Arena *scratch, jit_program *program, const Graph *given, jit_error *error) {
    TRY(refuse_foreign_ops(given, error));
    Graph *source = graph_copy(program->arena, given);
    TRY(graph_status(source, error));
    if (program->options.outputs) TRY(choose_outputs(scratch, source, program->options.outputs, error));
    if (!source->results.count) return fail(error, JIT_ERR_ARGUMENT, "the graph has no outputs");
    program->source = source;
    debug_dump_graph(program, "graph", source);
    Graph *graph = graph_copy(program->arena, source);
    PassContext context = debug_pass_context(program);
    if (!program->options.passes) TRY(run_pipeline(SHAPE_FREE_PIPELINE, graph, &context, error));
    program->graph = graph;
    describe_graph(program, graph);
    return JIT_OK;
}

// ---- Compiling

static Team choose_team(const jit_program *program) {
    const jit_options *options = &program->options;
    if (options->host_threads.count) return (Team){NULL, options->host_threads, options->cancel};
    int64_t count = options->threads ? options->threads : min64(available_cores(), MAX_THREADS);
    return (Team){program->engine->pool, {.count = (size_t)count}, options->cancel};
}

static void destroy_idle_calls(void *resource) {
    jit_program *program = resource;
    for (int i = 0; i < MAX_IDLE_CALLS; i++) jit_call_destroy(program->idle_calls[i]);
}

// Deferred calls run newest first, so each part here may hold those made before it.
static jit_program *create_program(Arena *scratch, const jit_graph *graph, const jit_options *options) {
    static atomic_int programs_made;
    Arena *arena = arena_create(scratch);
    jit_program *program = NEW(arena, jit_program, 1);
    program->arena = arena;
    program->number = ++programs_made;
    program->options = options_resolve(arena, options);
    program->engine = program->options.engine ? program->options.engine : graph->engine;
    arena_hold(arena, program->engine->arena);
    arena_hold(arena, graph->arena);
    program->rules = rule_book_copy(arena, graph->engine->rules);
    program->team = choose_team(program);
    if (program->options.profile) program->profile = profile_create(arena);
    program->kernels = table_create(arena, MAX_KERNELS_KEPT, INT64_MAX);
    program->precomputed = table_create(arena, 0, 0);
    program->plans = table_create(arena, program->options.max_plans, MAX_PLAN_BYTES);
    arena_defer(arena, destroy_idle_calls, program);
    return program;
}

static bool is_static(const jit_program *program) {
    for (int i = 0; i < program->input_count; i++)
        if (program->decides[i] || !type_is_static(&program->graph->parameters.items[i]->outputs->type)) return false;
    return true;
}

static jit_status plan_ahead(Arena *parent, jit_program *program, const jit_dim_range *sizes, size_t count,
                             jit_error *error) {
    Arena *scratch = arena_create(parent);
    Request request;
    TRY(check_cancel(&program->options.cancel, error));
    TRY(request_from_declarations(scratch, program, sizes, count, &request, error));
    const Plan *plan = NULL;
    TRY(program->options.target->runs_here ? plan_for(scratch, program, &request, &program->team, scratch, &plan, error)
                                           : plan_without_code(scratch, program, &request, error));
    arena_release(scratch);
    return JIT_OK;
}

static jit_status compile(Arena *scratch, const jit_graph *graph, const jit_options *options, jit_program **compiled,
                          jit_error *error) {
    jit_program *program = create_program(scratch, graph, options);
    if (!program->options.target) TRY(target_named("host", &program->options.target, error));
    TRY(disk_cache_open(scratch, &program->options, error));
    TRY(take_graph(scratch, program, graph->graph, error));
    if (is_static(program)) TRY(plan_ahead(program->arena, program, NULL, 0, error));
    arena_defer(program->arena, debug_dump_profile, program);
    arena_detach(program->arena);
    *compiled = program;
    return JIT_OK;
}

jit_status jit_compile_graph(const jit_graph *graph, const jit_options *options, jit_program **program,
                             jit_error *error) {
    REQUIRE(program, error);
    *program = NULL;
    TRY(jit_graph_status(graph, error));
    RETURN_GUARDED(error, compile(scratch, graph, options, program, error));
}

void jit_program_destroy(jit_program *program) {
    if (program) arena_release(program->arena);
}

static jit_status check_range(const jit_program *program, const jit_dim_range *range, jit_error *error) {
    REQUIRE(range->name, error);
    if (range->low < 0 || range->low > range->high)
        return fail(error, JIT_ERR_ARGUMENT, "the range of %s is %" PRId64 " to %" PRId64, range->name, range->low,
                    range->high);
    EACH (name, program->graph->dim_names)
        if (!strcmp(*name, range->name)) return JIT_OK;
    return fail(error, JIT_ERR_ARGUMENT, "the graph has no dim named '%s'", range->name);
}

// Only the scheduler knows where a size changes a kernel, so every size is planned; an odometer turns through them.
static jit_status prepare(Arena *scratch, jit_program *program, const jit_dim_range *ranges, size_t count,
                          jit_error *error) {
    double combinations = 1;
    for (size_t i = 0; i < count; i++) {
        TRY(check_range(program, &ranges[i], error));
        combinations *= (double)(ranges[i].high - ranges[i].low) + 1;
    }
    if (combinations > MAX_PREPARED_SIZES)
        return fail(error, JIT_ERR_LIMIT, "ranges is past the limit of %d combinations of sizes", MAX_PREPARED_SIZES);
    jit_dim_range *sizes = COPY(scratch, jit_dim_range, ranges, count);
    for (;;) {
        TRY(plan_ahead(scratch, program, sizes, count, error));
        size_t wheel = 0;
        for (; wheel < count && sizes[wheel].low == sizes[wheel].high; wheel++) sizes[wheel] = ranges[wheel];
        if (wheel == count) return JIT_OK;
        sizes[wheel].low++;
    }
}

jit_status jit_program_prepare(jit_program *program, const jit_dim_range *ranges, size_t range_count,
                               jit_error *error) {
    REQUIRE(program, error);
    if (range_count) REQUIRE(ranges, error);
    RETURN_GUARDED(error, prepare(scratch, program, ranges, range_count, error));
}

// ---- Asking

size_t jit_program_input_count(const jit_program *program) { return program ? (size_t)program->input_count : 0; }
size_t jit_program_output_count(const jit_program *program) { return program ? (size_t)program->output_count : 0; }

const jit_port *jit_program_input(const jit_program *program, size_t index) {
    return index < jit_program_input_count(program) ? &program->ports[index] : NULL;
}

const jit_port *jit_program_output(const jit_program *program, size_t index) {
    return index < jit_program_output_count(program) ? &program->ports[program->input_count + index] : NULL;
}

int64_t jit_program_counter(jit_program *program, const char *name) {
    if (!program || !name) return -1;
    if (!strcmp(name, "plans_made")) return program->plans_made;
    if (!strcmp(name, "kernels_compiled")) return program->kernels_compiled;
    if (!strcmp(name, "kernels_from_disk")) return program->kernels_from_disk;
    if (!strcmp(name, "plans_cached")) return table_read(&program->plans->kept_count);
    if (!strcmp(name, "precomputed_bytes")) return table_read(&program->precomputed->bytes);
    if (!strcmp(name, "launches")) return program->last_launches;
    if (!strcmp(name, "kernels")) return program->last_kernels;
    if (!strcmp(name, "intermediate_bytes")) return program->last_intermediate_bytes;
    return -1;
}
