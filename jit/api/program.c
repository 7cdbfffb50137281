// jit_compile_graph, and what a program tells of itself.
#include "jit/api/program.h"

#include "jit/api/builder.h"
#include "jit/api/saved.h"
#include "jit/plan/plan.h"
#include "jit/run/cores.h"
#include "lib/base/arguments.h"
#include "lib/base/arithmetic.h"
#include "lib/base/stack.h"
#include "lib/graph/defaults.h"
#include "lib/graph/foreign_op.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_PREPARED_SIZES = 1 << 20 };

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

// The program's own copy of the graph, with the inputs and outputs that the options ask for.
static jit_status copy_source(Arena *scratch, const Graph *given, const jit_options *options, const Graph **source,
                              jit_error *error) {
    TRY(refuse_foreign_ops(given, error));
    Graph *copy = graph_copy(options->arena, given);
    TRY(graph_status(copy, error));
    if (options->replace_defaults) {
        TRY(blame(error, replace_defaults(copy, options->replace_defaults, error), "option replace_defaults"));
        copy = graph_copy(options->arena, copy);
        TRY(graph_status(copy, error));
    }
    if (options->outputs) TRY(choose_outputs(scratch, copy, options->outputs, error));
    *source = copy;
    return copy->results.count ? JIT_OK : fail(error, JIT_ERR_ARGUMENT, "the graph has no outputs");
}

// ---- Compiling

static Team choose_team(const jit_engine *engine, const jit_options *options) {
    Team team = {.threads = options->host_threads};
    if (!team.threads.count)
        team =
            pool_team(engine->pool, (int)(options->threads ? options->threads : min64(available_cores(), MAX_THREADS)));
    team.cancel = options->cancel;
    return team;
}

// An arena's deferred calls run newest first, so each part may hold those that were made before it.
static jit_status assemble(Arena *scratch, jit_program *program, const jit_graph *graph, jit_options *options,
                           jit_error *error) {
    static atomic_int programs_made;
    Arena *arena = program->arena;
    jit_engine *engine = options->engine ? options->engine : graph->engine;
    arena_hold(arena, engine->arena);
    arena_hold(arena, graph->arena);
    RuleSet rules = rule_book_copy(arena, graph->engine->rules);
    if (graph->saved) TRY(adopt_saved_options(graph->saved, &rules, options, error));
    if (!options->target) TRY(target_named("host", &options->target, error));
    DiskCache disk = {options->cache_dir, options->cache_bytes, options->target};
    TRY(disk_cache_open(scratch, &disk, error));

    Profile *profile = options->profile ? profile_create(arena) : NULL;
    Debugger *debugger = &program->debugger;
    *debugger = (Debugger){options->debug, {.profile = profile}, .number = ++programs_made};
    TRY(copy_source(scratch, graph->graph, options, &debugger->program.source, error));
    debug_dump_graph(debugger, "graph", debugger->program.source);

    PlanSettings planning = {.target = options->target,
                             .passes = options->passes,
                             .fuses = options->fuse,
                             .constant_inputs = options->constant_inputs,
                             .shared_tensors = engine->precomputed,
                             .rules = rules,
                             .user_passes = options->user_passes,
                             .allocator = options->allocator,
                             .cancel = options->cancel,
                             .max_plans = options->max_plans,
                             .labels_steps = options->profile};
    debug_watch_planning(debugger, &planning);
    KernelCache *kernels = kernel_cache_create(arena, engine->store, disk);
    TRY(planner_create(arena, debugger->program.source, &planning, kernels, &program->planner, error));
    debugger->program.planner = program->planner;
    program->runner = runner_create(arena, program->planner, choose_team(engine, options), profile);
    debugger->program.phases = &program->phases;
    return phases_create(arena, program->runner, &program->phases, error);
}

bool program_is_static(const jit_program *program) {
    const Planner *planner = program->phases.items->runner->planner;
    for (int i = 0; i < planner->input_count; i++)
        if (planner->decides[i] || !type_is_static(&planner->graph->parameters.items[i]->outputs->type)) return false;
    return true;
}

// The caller's tensors, as models for other sizes.
typedef struct {
    const jit_tensor *inputs, *outputs;
} Examples;

static jit_status request_like(Arena *arena, jit_program *program, const Examples *like, const jit_dim_range *sizes,
                               size_t count, Request *request, jit_error *error) {
    const Planner *planner = program->planner;
    size_t input_count = (size_t)planner->input_count, output_count = (size_t)planner->output_count;
    TRY(request_from_inputs(arena, planner, like->inputs, input_count, request, error));
    jit_tensor *inputs = COPY(arena, jit_tensor, like->inputs, input_count);
    for (size_t i = 0; i < input_count; i++) {
        int64_t *shape = COPY(arena, int64_t, inputs[i].shape, inputs[i].rank);
        for (int axis = 0; axis < inputs[i].rank; axis++)
            for (size_t j = 0; planner->ports[i].dim_names[axis] && j < count; j++)
                if (!strcmp(planner->ports[i].dim_names[axis], sizes[j].name)) shape[axis] = sizes[j].low;
        bool is_resized = inputs[i].rank && memcmp(shape, inputs[i].shape, (size_t)inputs[i].rank * sizeof *shape) != 0;
        if (is_resized) inputs[i].data = NULL; // it may hold fewer elements
        inputs[i].shape = shape;
    }
    jit_spec *specs = NEW(arena, jit_spec, output_count);
    TRY(runner_output_specs(program->runner, inputs, input_count, specs, error));
    jit_tensor *outputs = COPY(arena, jit_tensor, like->outputs, output_count);
    for (size_t i = 0; i < output_count; i++) {
        if (outputs[i].rank != specs[i].rank)
            return blame_port(
                planner, (int)(input_count + i),
                fail(error, JIT_ERR_SHAPE, "its rank is %d, but must be %d", outputs[i].rank, specs[i].rank), error);
        outputs[i].shape = specs[i].shape;
    }
    TRY(request_from_inputs(arena, planner, inputs, input_count, request, error));
    return request_add_outputs(planner, outputs, output_count, request, error);
}

// `like` is NULL for row-major tensors as the graph declares them.
static jit_status plan_ahead(Arena *parent, jit_program *program, const Examples *like, const jit_dim_range *sizes,
                             size_t count, bool for_any_target, jit_error *error) {
    Arena *scratch = arena_create(parent);
    Planner *planner = program->phases.items->runner->planner;
    Request request;
    TRY(check_cancel(&planner->settings.cancel, error));
    TRY(like ? request_like(scratch, program, like, sizes, count, &request, error)
             : request_from_declarations(scratch, planner, sizes, count, &request, error));
    TRY(plan_without_data(scratch, planner, &request, &program->runner->team, for_any_target, error));
    kernel_cache_make_room(planner->kernels);
    arena_release(scratch);
    return JIT_OK;
}

static jit_status compile(Arena *scratch, const jit_graph *graph, const jit_options *given, jit_program **compiled,
                          jit_error *error) {
    Arena *arena = arena_create(scratch);
    jit_program *program = NEW(arena, jit_program, 1);
    program->arena = arena;
    jit_options options = options_resolve(arena, given);
    if (options.map_file && !graph->saved)
        return fail(error, JIT_ERR_ARGUMENT, "option map_file: only a saved program can be mapped");
    TRY(assemble(scratch, program, graph, &options, error));
    if (graph->saved) offer_saved_work(graph->saved, program);
    if (program_is_static(program)) TRY(plan_ahead(arena, program, NULL, NULL, 0, false, error));
    arena_defer(arena, debug_dump_profile, &program->debugger);
    arena_detach(arena);
    *compiled = program;
    return JIT_OK;
}

jit_status jit_compile_graph(const jit_graph *graph, const jit_options *options, jit_program **program,
                             jit_error *error) {
    REQUIRE(program, error);
    *program = NULL;
    TRY(graph_handle_can_be_held(graph, error));
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, compile(scratch, graph, options, program, error));
}

void jit_program_destroy(jit_program *program) {
    if (program) arena_release(program->arena);
}

static jit_status check_range(const jit_program *program, const jit_dim_range *range, jit_error *error) {
    REQUIRE(range->name, error);
    if (range->low < 0 || range->low > range->high)
        return fail(error, JIT_ERR_ARGUMENT, "the range of %s is %" PRId64 " to %" PRId64, range->name, range->low,
                    range->high);
    EACH (name, program->planner->graph->dim_names)
        if (!strcmp(*name, range->name)) return JIT_OK;
    return fail(error, JIT_ERR_ARGUMENT, "the graph has no dim named '%s'", range->name);
}

// Only the scheduler knows where a size changes a kernel, so every size is planned; an odometer turns through them.
static jit_status prepare(Arena *scratch, jit_program *program, const Examples *like, const jit_dim_range *ranges,
                          size_t count, jit_error *error) {
    double combinations = 1;
    for (size_t i = 0; i < count; i++) {
        TRY(check_range(program, &ranges[i], error));
        combinations *= (double)(ranges[i].high - ranges[i].low) + 1;
    }
    if (combinations > MAX_PREPARED_SIZES)
        return fail(error, JIT_ERR_LIMIT, "ranges is past the limit of %d combinations of sizes", MAX_PREPARED_SIZES);
    jit_dim_range *sizes = COPY(scratch, jit_dim_range, ranges, count);
    for (;;) {
        TRY(plan_ahead(scratch, program, like, sizes, count, true, error));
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
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, prepare(scratch, program, NULL, ranges, range_count, error));
}

jit_status jit_program_prepare_like(jit_program *program, const jit_dim_range *ranges, size_t range_count,
                                    const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                                    size_t output_count, jit_error *error) {
    REQUIRE(program, error);
    if (range_count) REQUIRE(ranges, error);
    TRY(require_one_phase(&program->phases, "the outputs' layouts cannot be prepared for", error));
    TRY(check_count("input", inputs, input_count, program->planner->input_count, error));
    TRY(check_count("output", outputs, output_count, program->planner->output_count, error));
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, prepare(scratch, program, &(Examples){inputs, outputs}, ranges, range_count, error));
}

// ---- Asking

size_t jit_program_input_count(const jit_program *program) {
    return program ? (size_t)program->planner->input_count : 0;
}
size_t jit_program_output_count(const jit_program *program) {
    return program ? (size_t)program->planner->output_count : 0;
}

const jit_port *jit_program_input(const jit_program *program, size_t index) {
    return index < jit_program_input_count(program) ? &program->planner->ports[index] : NULL;
}

const jit_port *jit_program_output(const jit_program *program, size_t index) {
    return index < jit_program_output_count(program) ? &program->planner->ports[program->planner->input_count + index]
                                                     : NULL;
}

size_t jit_program_default_count(const jit_program *program) {
    return program ? (size_t)program->planner->defaults.count : 0;
}

const jit_port *jit_program_default(const jit_program *program, size_t index) {
    return index < jit_program_default_count(program) ? &program->planner->defaults.items[index] : NULL;
}

static Setting metadata_at(const jit_program *program, size_t index) {
    Settings metadata = program ? program->debugger.program.source->metadata : (Settings){0};
    return index < (size_t)metadata.count ? metadata.items[index] : (Setting){0};
}

const char *jit_program_metadata_key(const jit_program *program, size_t index) {
    return metadata_at(program, index).name;
}

const char *jit_program_metadata_value(const jit_program *program, size_t index) {
    return metadata_at(program, index).value;
}

void jit_program_inputs_changed(jit_program *program) {
    if (program)
        EACH (phase, program->phases) phase->runner->planner->input_version++;
}

static int64_t planner_counter(Planner *planner, const char *name) {
    if (!strcmp(name, "phases")) return 1;
    if (!strcmp(name, "graphs_fused")) return planner->graphs_fused;
    if (!strcmp(name, "plans_made")) return planner->plans_made;
    if (!strcmp(name, "plans_cached")) return table_read(&planner->plans->kept_count);
    if (!strcmp(name, "precomputed_bytes")) return table_read(&planner->precomputed->bytes);
    if (!strcmp(name, "launches")) return planner->last_launches;
    if (!strcmp(name, "kernels")) return planner->last_kernels;
    if (!strcmp(name, "intermediate_bytes")) return planner->last_intermediate_bytes;
    return -1;
}

int64_t jit_program_counter(jit_program *program, const char *name) {
    if (!program || !name) return -1;
    if (!strcmp(name, "kernels_compiled")) return program->planner->kernels->counts.compiled;
    if (!strcmp(name, "kernels_from_disk")) return program->planner->kernels->counts.from_disk;
    int64_t total = 0;
    EACH (planner, program->phases.planners) total += planner_counter(*planner, name);
    return max64(total, -1);
}

// ---- Dumps

typedef struct {
    jit_program *program;
    const char *stage;
    const jit_tensor *inputs;
    size_t input_count;
    char **text;
} DumpArguments;

static jit_status dump(Arena *scratch, void *argument, jit_error *error) {
    const DumpArguments *asked = argument;
    Text text = {.arena = scratch};
    TRY(dump_stage(&asked->program->debugger.program, asked->stage, asked->inputs, asked->input_count, &text, error));
    *asked->text = memcpy(heap_alloc(text.size + 1, 1), text_string(&text), text.size + 1);
    return JIT_OK;
}

jit_status jit_program_dump(jit_program *program, const char *stage, const jit_tensor *inputs, size_t input_count,
                            char **text, jit_error *error) {
    REQUIRE(text, error);
    *text = NULL;
    REQUIRE(program, error);
    REQUIRE(stage, error);
    return on_own_stack(dump, &(DumpArguments){program, stage, inputs, input_count, text}, error);
}

void jit_string_destroy(char *text) { free(text); }
