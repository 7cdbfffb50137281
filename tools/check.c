#include "tools/check.h"

#include "jit/api/program.h"
#include "lib/graph/control.h"
#include "lib/graph/rewrite.h"
#include "lib/reference/interpreter.h"
#include "tools/compare.h"
#include "tools/inputs.h"
#include "tools/tolerance.h"

#include <math.h>
#include <stdio.h>

static bool is_operator(const Node *node) { return node->op->fuses_as != STRUCTURAL || body_count(node); }

static bool report_new_nan(Arena *arena, const Node *node, const Tensor *inputs, const Tensor *output) {
    int64_t at = first_nan(output);
    for (int i = 0; at >= 0 && i < node->input_count; i++)
        if (first_nan(&inputs[i]) >= 0) return false;
    if (at < 0) return false;
    const char *cause = arena_printf(arena, "makes the first NaN, at %s", index_text(arena, &output->type, at));
    for (int i = 0; node->op->fuses_as == ELEMENTWISE && i < node->input_count; i++)
        if (type_same_shape(&inputs[i].type, &output->type))
            cause = arena_printf(arena, "%s, from %s", cause, element_string(arena, &inputs[i], at));
    jit_error note;
    fail_at_origin(&note, node->origin, CHECK_FAILED, cause);
    fprintf(stderr, "%s\n", note.message);
    return true;
}

static jit_status judge_op(Arena *arena, const Node *node, const Tensor *values, bool *has_seen_nan, jit_error *error) {
    Tensor *inputs = NEW(arena, Tensor, node->input_count), *expected = NEW(arena, Tensor, node->output_count);
    for (int i = 0; i < node->input_count; i++) inputs[i] = values[node_input(node, i)->id];
    TRY(reference_evaluate(arena, node, inputs, expected, error));
    for (int i = 0; i < node->output_count; i++) {
        const Tensor *actual = &values[node->outputs[i].id];
        const char *where = op_difference(arena, node, inputs, i, actual, &expected[i]);
        if (where)
            return fail_at_origin(error, node->origin, CHECK_FAILED,
                                  arena_printf(arena, "diverges from the reference %s", where));
        if (!*has_seen_nan) *has_seen_nan = report_new_nan(arena, node, inputs, actual);
    }
    return JIT_OK;
}

// Runs a copy of the model in which every value is an output, so that each is stored as its op computed it.
static jit_status judge_ops(Arena *arena, const Model *model, const Arguments *arguments, const Tensor *inputs,
                            jit_error *error) {
    Model exposed = copy_model(arena, model, NULL);
    Graph *graph = exposed.graph;
    EACH_NODE (node, graph)
        for (int i = 0; is_operator(node) && i < node->output_count; i++)
            graph_result(graph, node->op->name, &node->outputs[i]);
    jit_options *options;
    jit_program *program;
    Run run;
    TRY(make_options(arena, arguments, (Pair){"outputs", NULL}, &options, error));
    TRY(jit_options_set(options, "fuse", "off", error));
    TRY(compile_with(arena, &exposed, options, &program, error));
    TRY(run_program(arena, program, inputs, &run, error));

    Tensor *values = NEW(arena, Tensor, graph->value_ids);
    for (int i = 0; i < graph->results.count; i++) values[node_input(graph->results.items[i], 0)->id] = run.results[i];
    for (int i = 0; i < graph->parameters.count; i++) values[graph->parameters.items[i]->outputs->id] = inputs[i];
    bool has_seen_nan = false;
    EACH_NODE (node, graph) {
        if (node_is(node, OP_CONSTANT)) values[node->outputs->id] = *node->constant;
        if (!is_operator(node)) continue;
        Arena *scratch = arena_create(arena);
        TRY(judge_op(scratch, node, values, &has_seen_nan, error));
        arena_release(scratch);
    }
    return JIT_OK;
}

// Puts a constant in place of each random_key, and counts them.
static void fix_keys(Graph *graph, uint64_t *count) {
    EACH_NODE (node, graph) {
        for (int i = 0; node_is_control(node) && i < body_count(node); i++) {
            Graph *body = graph_copy(graph->arena, body_at(node, i));
            fix_keys(body, count);
            node_replace_body(node, i, body);
        }
        if (!node_is(node, OP_RANDOM_KEY)) continue;
        begin_replacing(node);
        finish_replacing(node, (Value *[]){graph_scalar(graph, JIT_U64, (Scalar){.u = ++*count})});
    }
}

// Runs that draw keys cannot be compared, so a model that does is run again with constant ones.
jit_status check_runs(Arena *scratch, const Model *model, const Arguments *arguments, const Tensor *inputs,
                      const Run *fused, const Run *unfused, jit_error *error) {
    Arena *arena = arena_create(scratch);
    Model fixed = copy_model(arena, model, NULL);
    Run again[2];
    uint64_t keys = 0;
    fix_keys(fixed.graph, &keys);
    if (keys) {
        TRY(compile_and_run(arena, &fixed, arguments, (Pair){0}, inputs, &again[0], error));
        TRY(compile_and_run(arena, &fixed, arguments, (Pair){"fuse", "off"}, inputs, &again[1], error));
        fused = &again[0];
        unfused = &again[1];
    }
    TRY(judge_ops(arena, &fixed, arguments, inputs, error));
    for (int i = 0; i < (int)fused->output_count; i++) {
        const char *where = fusion_difference(arena, fused->program->debugger.program.source, inputs, i,
                                              &fused->results[i], &unfused->results[i]);
        if (where)
            return fail(error, CHECK_FAILED, "%s: fused, %s differs from unfused %s", model->path,
                        output_name(fused, (size_t)i), where);
    }
    arena_release(arena);
    return JIT_OK;
}

bool has_numbers(const Tensor *tensors, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (count_numbers(&tensors[i])) return true;
    return false;
}

jit_status check_output(Arena *arena, const Arguments *arguments, const Run *run, size_t index, const Tensor *expected,
                        jit_error *error) {
    Closeness closeness = {.relative = arguments->rtol, .absolute = arguments->atol};
    if (expected->type.dtype == JIT_BF16 && closeness.relative > 0)
        closeness.relative = fmax(closeness.relative, 2 * epsilon_of(JIT_BF16)); // as in ONNX's runner
    const char *where = difference(arena, &run->results[index], expected, closeness);
    return where ? fail(error, CHECK_FAILED, "%s differs %s", output_name(run, index), where) : JIT_OK;
}

static jit_status check_expected(Arena *arena, const Arguments *arguments, const Run *run, jit_error *error) {
    EACH (pair, arguments->expected) {
        size_t i = 0;
        while (i < run->output_count && strcmp(output_name(run, i), pair->name) != 0) i++;
        if (i == run->output_count)
            return fail(error, JIT_ERR_ARGUMENT, "no output is called '%s'; --set outputs=%s exposes an inner value",
                        pair->name, pair->name);
        Tensor expected;
        TRY(load_tensor(arena, pair->value, &expected, error));
        TRY(check_output(arena, arguments, run, i, &expected, error));
        if (has_numbers(&expected, 1))
            printf("ok: %s agrees with %s\n", pair->name, pair->value);
        else
            printf("compared no values: %s and %s are both empty or all NaN\n", pair->name, pair->value);
    }
    return JIT_OK;
}

jit_status check_command(Arena *arena, const Arguments *arguments, jit_error *error) {
    if (is_folder(arguments->models.items[0])) return check_folders(arena, arguments, error);
    Model model;
    Tensor *inputs;
    Run fused, unfused;
    TRY(load_model_for(arena, arguments->models.items[0], arguments, &model, error));
    TRY(gather_inputs(arena, &model, arguments, MADE_UP, &inputs, error));
    TRY(compile_and_run(arena, &model, arguments, (Pair){0}, inputs, &fused, error));
    if (arguments->expected.count) return check_expected(arena, arguments, &fused, error);
    TRY(compile_and_run(arena, &model, arguments, (Pair){"fuse", "off"}, inputs, &unfused, error));
    TRY(check_runs(arena, &model, arguments, inputs, &fused, &unfused, error));
    if (has_numbers(fused.results, fused.output_count))
        printf("ok: each op of %s agrees with the reference%s\n", model.path,
               fused.program->planner->settings.fuses ? ", and fused with unfused" : "");
    else
        printf("compared no values: every output of %s is empty or all NaN\n", model.path);
    return JIT_OK;
}
