// Users' passes through the public API. Most of them change the result, which shows where they ran.
#include "lib/base/list.h"
#include "test/support/test.h"

#include <jitfuse/jitfuse.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

static jit_error error;

// A test's pass: what to do at each operator of one op.
typedef struct {
    const char *op;
    void (*edit)(jit_graph *graph, const jit_operator *op, jit_id *results);
} Edit;

static jit_status visit(void *context, jit_graph *graph, const jit_operator *op, jit_id *results, jit_error *failure) {
    const Edit *edit = context;
    if (edit->op ? strcmp(op->op, edit->op) != 0 : !op->input_count || !op->result_count) return JIT_OK;
    if (edit->edit) edit->edit(graph, op, results);
    snprintf(failure->message, sizeof failure->message, "not today");
    return edit->edit ? JIT_OK : JIT_ERR_UNSUPPORTED;
}

// Runs the expression on x = [3, 5]. The options are gone before the first plan is made.
static jit_status run(const char *expression, Edit edit, const char *pipeline, float y[2]) {
    setenv("JITFUSE_VERIFY", "1", 1);
    mallopt(M_PERTURB, '#');
    const char *text = arena_printf(test_arena, "def f(x: f32[N]):\n  return %s", expression);
    jit_graph *graph = NULL;
    jit_program *program = NULL;
    jit_options *options = jit_options_create();
    ASSERT_OK(jit_options_add_pass(options, &(jit_pass){sizeof(jit_pass), "user_mine", &edit, visit}, &error), error);
    if (pipeline) ASSERT_OK(jit_options_set(options, "passes", pipeline, &error), error);
    ASSERT_OK(jit_graph_parse(NULL, "f.jit", text, strlen(text), &graph, &error), error);
    ASSERT_OK(jit_compile_graph(graph, options, &program, &error), error);
    jit_options_destroy(options);
    jit_graph_destroy(graph);
    const int64_t two = 2;
    jit_status status = jit_program_run(program, &(jit_tensor){(float[]){3, 5}, &two, NULL, 1, JIT_F32}, 1,
                                        &(jit_tensor){y, &two, NULL, 1, JIT_F32}, 1, &error);
    jit_program_destroy(program);
    return status;
}

static void add_ten(jit_graph *graph, const jit_operator *op, jit_id *results) {
    (void)op;
    results[0] = jit_add(graph, results[0], jit_graph_scalar(graph, JIT_F32, 10));
}

static void skip(jit_graph *graph, const jit_operator *op, jit_id *results) {
    (void)graph;
    results[0] = op->inputs[0]->id;
}

static void swap(jit_graph *graph, const jit_operator *op, jit_id *results) {
    (void)graph;
    results[0] = op->results[1]->id;
    results[1] = op->results[0]->id;
}

static void rebuild(jit_graph *graph, const jit_operator *op, jit_id *results) {
    jit_id operands[4];
    for (size_t i = 0; i < op->operand_count; i++) operands[i] = op->inputs[i]->id;
    jit_id first = jit_graph_apply(graph, op->op, operands, op->operand_count, op->attrs, op->attr_count);
    for (size_t i = 0; i < op->result_count; i++) results[i] = jit_graph_result(graph, first, i);
}

static void use_a_table(jit_graph *graph, const jit_operator *op, jit_id *results) {
    (void)op;
    results[0] = jit_graph_constant(graph, &(jit_tensor){(float[]){7, 8}, (int64_t[]){2}, NULL, 1, JIT_F32});
}

static void try_to_keep(jit_graph *graph, const jit_operator *op, jit_id *results) {
    ck_assert_int_eq(jit_compile_graph(graph, NULL, &(jit_program *){NULL}, NULL), JIT_ERR_ARGUMENT);
    ck_assert_int_eq(jit_partition_create(graph, &(jit_partition *){NULL}, NULL), JIT_ERR_ARGUMENT);
    ck_assert_int_eq(jit_listing_from_graph(graph, &(jit_listing *){NULL}, NULL), JIT_ERR_ARGUMENT);
    jit_listing_destroy((jit_listing *)op->listing);
    jit_graph_destroy(graph);
    add_ten(graph, op, results);
}

static const struct {
    const char *expression;
    Edit edit;
    const char *pipeline;
    float first;
} cases[] = {
    {"-x * -x", {"negative", add_ten}, NULL, 49},
    {"x * x", {"parameter", add_ten}, NULL, 169},
    {"-abs(-x)", {"negative", skip}, NULL, 3},
    {"-(-(-x))", {"negative", skip}, NULL, 3}, // the id of a replaced value stands for its replacement
    {"concat(split(x, 2))", {"split", swap}, NULL, 5},
    {"-x + x", {"negative", use_a_table}, NULL, 10},
    {"-x", {"negative", use_a_table}, NULL, 7},
    {"-x", {"negative", try_to_keep}, NULL, 7},
    {"f32(i32(concat(split(x, 2))) + sum(i32(pad(x, pads=[1, 1], mode='edge')), 0))", {NULL, rebuild}, NULL, 19},
    {"x + mean(x)", {"mean", add_ten}, NULL, 17},
    {"x + mean(x)", {"mean", add_ten}, "decompose,user_mine,fuse", 7},
    {"x + mean(x)", {"sum", add_ten}, "decompose,user_mine,fuse", 12},
    {"-x", {"negative", add_ten}, "decompose,fuse", -3},
    {"-x", {"negative", add_ten}, "user_mine,user_mine", 17},
    {"-(-(-x))", {"negative", skip}, "fixpoint(user_mine,dce)", 3},
    {"-x", {"executor", add_ten}, "decompose,fuse,user_mine", 7},
    {"-x", {"negative", add_ten}, "decompose,fuse,inside(user_mine)", 7},
};

START_TEST(a_pass_replaces_results_where_the_pipeline_names_it) {
    float y[2];
    ASSERT_OK(run(cases[_i].expression, cases[_i].edit, cases[_i].pipeline, y), error);
    ck_assert_float_eq(y[0], cases[_i].first);
}

static void misuse(jit_graph *graph, const jit_operator *op, jit_id *results, int how) {
    jit_id x = results[0], later = op->results[0]->users[0]->results[0]->id;
    const jit_spec spec = {JIT_F32, 1, {2}};
    const jit_host_op host = {sizeof host, "theirs", .output_count = 1, .outputs = &spec, .native = abort};
    const jit_attr shift = jit_attr_value("shift", how == 8 ? jit_graph_apply(graph, "argmax", &x, 1, NULL, 0) : 0);
    switch (how) {
    case 0: results[0] = JIT_NONE; break;
    case 1: results[0] = later; break;
    case 2: results[0] = jit_exp(graph, later); break;
    case 3: results[0] = jit_sum(graph, x, 0, 0); break;
    case 4: results[0] = jit_astype(graph, x, JIT_F64); break;
    case 5: results[0] = jit_graph_input(graph, "more", JIT_F32, 1, spec.shape); break;
    case 6: jit_graph_output(graph, "more", x); break;
    case 7: results[0] = jit_graph_apply_host(graph, &host, &x, 1); break;
    case 8: results[0] = jit_graph_apply(graph, "roll", &x, 1, &shift, 1); break;
    default: results[0] = jit_graph_apply_foreign(graph, "theirs", &x, 1, &spec, 1);
    }
}

static const char *const complaints[] = {
    "the replacement is JIT_NONE",
    "the replacement comes after the operator",
    "exp: operand 0 comes after the operator",
    "the replacement is f32[()], but the result f32[2]",
    "the replacement is f64[2]",
    "cannot add an input or an output",
    "cannot add an input or an output",
    "theirs only if the engine has it",
    "cannot compute an attribute",
    "theirs only if the engine has it",
};

static int misuse_number;

static void misuse_by_number(jit_graph *graph, const jit_operator *op, jit_id *results) {
    misuse(graph, op, results, misuse_number);
}

START_TEST(misuse_is_an_error_that_names_the_pass) {
    misuse_number = _i;
    ck_assert_int_ne(run("tanh(-x)", (Edit){"negative", misuse_by_number}, NULL, (float[2]){0}), JIT_OK);
    ASSERT_CONTAINS(error.message, "pass user_mine: ");
    ASSERT_CONTAINS(error.message, complaints[_i]);
}

START_TEST(a_pass_may_fail) {
    ck_assert_int_eq(run("-x", (Edit){"negative", NULL}, NULL, (float[2]){0}), JIT_ERR_HOST);
    ASSERT_CONTAINS(error.message, "pass user_mine: f.jit:2:10: negative: not today");
}

static const struct {
    jit_pass pass;
    const char *words;
} bad_passes[] = {
    {{.name = "user_a", .visit = visit}, "pass->size is 0"},
    {{sizeof(jit_pass), .visit = visit}, "pass->name is NULL"},
    {{sizeof(jit_pass), .name = "user_a"}, "pass->visit is NULL"},
    {{sizeof(jit_pass), "fuse", .visit = visit}, "must be user_"},
    {{sizeof(jit_pass), "user_a/b", .visit = visit}, "not 'user_a/b'"},
    {{sizeof(jit_pass), "user_mine", .visit = visit}, "already a pass named"},
};

START_TEST(a_bad_pass_is_refused) {
    jit_options *options = jit_options_create();
    ASSERT_OK(jit_options_add_pass(options, &(jit_pass){sizeof(jit_pass), "user_mine", NULL, visit}, &error), error);
    ck_assert_int_eq(jit_options_add_pass(options, &bad_passes[_i].pass, &error), JIT_ERR_ARGUMENT);
    ASSERT_CONTAINS(error.message, bad_passes[_i].words);
    jit_options_destroy(options);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_pass_replaces_results_where_the_pipeline_names_it, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, misuse_is_an_error_that_names_the_pass, 0, COUNT_OF(complaints));
    tcase_add_test(tests, a_pass_may_fail);
    tcase_add_loop_test(tests, a_bad_pass_is_refused, 0, COUNT_OF(bad_passes));
}
