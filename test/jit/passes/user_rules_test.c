// Users' rules through the public API. Most rules here change the result, which shows whether they fired.
#include "lib/base/list.h"
#include "test/support/test.h"

#include <jitfuse/jitfuse.h>
#include <malloc.h>

static jit_error error;

static jit_engine *new_engine(void) {
    jit_engine *engine = NULL;
    ASSERT_OK(jit_engine_create(&engine, &error), error);
    return engine;
}

static void add_rule(jit_engine *engine, const char *pattern, const char *replacement) {
    ASSERT_OK(
        jit_engine_add_rule(engine, &(jit_rule){sizeof(jit_rule), "mine", pattern, replacement, NULL, NULL}, &error),
        error);
}

static jit_program *compile(jit_engine *engine, const char *expression, const jit_options *options) {
    const char *text = arena_printf(test_arena, "def f(x: f32[N]):\n  return %s", expression);
    jit_graph *graph = NULL;
    jit_program *program = NULL;
    ASSERT_OK(jit_graph_parse(engine, "f.jit", text, strlen(text), &graph, &error), error);
    ASSERT_OK(jit_compile_graph(graph, options, &program, &error), error);
    jit_graph_destroy(graph);
    return program;
}

// The first result for an input of `length` threes. Destroys the program.
static float result_of(jit_program *program, int64_t length) {
    float x[] = {3, 3, 3, 3}, y[4];
    ASSERT_OK(jit_program_run(program, &(jit_tensor){x, &length, NULL, 1, JIT_F32}, 1,
                              &(jit_tensor){y, &length, NULL, 1, JIT_F32}, 1, &error),
              error);
    jit_program_destroy(program);
    return y[0];
}

START_TEST(a_rule_reaches_only_later_programs_of_its_engine) {
    jit_engine *engine = new_engine();
    jit_program *earlier = compile(engine, "-x", NULL);
    add_rule(engine, "def p(x): return -x", "def r(x): return x * 10");
    add_rule(engine, "def p(x): return -x", "def r(x): return x * 100");
    jit_program *later = compile(engine, "-x", NULL);
    jit_engine_destroy(engine);
    ck_assert_float_eq(result_of(earlier, 2), -3);
    ck_assert_float_eq(result_of(later, 2), 30);
    ck_assert_float_eq(result_of(compile(NULL, "-x", NULL), 2), -3);
}

static const struct {
    const char *pattern, *replacement, *expression, *option, *value;
    float result;
} cases[] = {
    {"softmax(x, axis=-1)", "x", "softmax(x, axis=0)", "fuse", "on", 3}, // composites are still whole
    {"-x", "x", "-x", "fuse", "off", 3},
    {"-x", "x", "-x", "passes", "rules,decompose,fuse", 3},
    {"-x", "x", "-x", "passes", "decompose,fuse", -3},
    {"x * sqrt(f32(4.0))", "x", "x * sqrt(f32(4.0))", "fuse", "on", 3}, // both sides are folded
    {"-x", "-(x + 1)", "-x", "fuse", "on", -4},                         // a replacement is not rewritten again
    {"-x", "sum(x)", "-x", "fuse", "on", -3},                           // it must have the pattern's shape
    {"-x", "reshape(x, x.shape)", "-x", "fuse", "on", 3},
    {"-x", "reshape(x, shape(x))", "-x", "fuse", "on", -3}, // it is too late to compute an attribute
    {"-x", "roll(x, argmax(x))", "-x", "fuse", "on", -3},
};

START_TEST(rules_run_once_before_decomposition) {
    jit_engine *engine = new_engine();
    jit_options *options = jit_options_create();
    ASSERT_OK(jit_options_set(options, cases[_i].option, cases[_i].value, &error), error);
    add_rule(engine, arena_printf(test_arena, "def p(x): return %s", cases[_i].pattern),
             arena_printf(test_arena, "def r(x): return %s", cases[_i].replacement));
    ck_assert_float_eq(result_of(compile(engine, cases[_i].expression, options), 2), cases[_i].result);
    jit_options_destroy(options);
    jit_engine_destroy(engine);
}

// A replacement's names and places are made for each plan, in memory that is freed once the plan is ready.
START_TEST(an_error_in_a_replacement_names_its_place) {
    mallopt(M_PERTURB, '#');
    jit_engine *engine = new_engine();
    add_rule(engine, "def p(x): return -x", "def r(x):\n  picked = take(x, i64(x))\n  return picked");
    jit_program *program = compile(engine, "-x", NULL);
    const jit_tensor x = {(float[]){3, 3}, (int64_t[]){2}, NULL, 1, JIT_F32};
    ck_assert_int_eq(jit_program_run(program, &x, 1, &x, 1, &error), JIT_ERR_INDEX);
    ASSERT_CONTAINS(error.message, "mine.replacement:2:12: picked = take: index 3");
    jit_program_destroy(program);
    jit_engine_destroy(engine);
}

// The example of docs/passes.md.
static const char *divisor_is_constant(void *context, const jit_tensor *arguments, size_t count) {
    (void)context, (void)count;
    return arguments[1].data ? NULL : "the divisor is not a constant";
}

START_TEST(the_documented_rule_trades_a_division_for_a_multiply) {
    jit_engine *engine = new_engine();
    jit_rule rule = {.size = sizeof rule,
                     .name = "divide-by-constant",
                     .pattern = "def pattern(x, c): return x / c",
                     .replacement = "def replacement(x, c): return x * reciprocal(c)",
                     .verify = divisor_is_constant};
    ASSERT_OK(jit_engine_add_rule(engine, &rule, &error), error);
    ck_assert_float_ne(3.0F * (1.0F / 7.0F), 3.0F / 7.0F);
    ck_assert_float_eq(result_of(compile(engine, "x / 7.0", NULL), 2), 3.0F * (1.0F / 7.0F));
    ck_assert_float_eq(result_of(compile(engine, "x / (x + 4.0)", NULL), 2), 3.0F / 7.0F);
    jit_engine_destroy(engine);
}

static const char *is_long_enough(void *shortest, const jit_tensor *arguments, size_t count) {
    ck_assert(count == 2 && !arguments[0].data && arguments[0].rank == 1 && arguments[1].dtype == JIT_F32);
    ck_assert_float_eq(*(const float *)arguments[1].data, 5);
    return arguments[0].shape[0] >= *(const int *)shortest ? NULL : "too short";
}

START_TEST(the_verdict_sees_each_plans_sizes) {
    jit_engine *engine = new_engine();
    jit_rule rule = {sizeof rule,    "mine",   "def p(a, b): return a - b", "def r(a, b): return a + b",
                     is_long_enough, &(int){3}};
    ASSERT_OK(jit_engine_add_rule(engine, &rule, &error), error);
    ck_assert_float_eq(result_of(compile(engine, "x - 5.0", NULL), 2), -2);
    ck_assert_float_eq(result_of(compile(engine, "x - 5.0", NULL), 3), 8);
    jit_engine_destroy(engine);
}

#define SUM_OVER "def p(x, axes: i64[None]): return sum(x, axis=axes, keepdims=True)"
#define MAX_OVER "def r(x, axes): return max(x, axis=axes, keepdims=True)"
#define ROLL_TWICE "def p(x, k: i64[()]): return roll(roll(x, k), k)"

static const struct {
    const char *pattern, *replacement, *expression;
    float result;
} captures[] = {
    {SUM_OVER, MAX_OVER, "x + sum(x, axis=0, keepdims=True)", 6},
    {SUM_OVER, MAX_OVER, "x + sum(x[:, None], axis=1, keepdims=True)[0]", 6},
    {SUM_OVER, MAX_OVER, "x + sum(x, keepdims=True)", 9}, // it has no axis to capture
    {SUM_OVER, MAX_OVER, "x + sum(x, axis=0)", 9},        // other attributes must still be equal
    {"def p(x, axes: i64[2]): return sum(x, axis=axes, keepdims=True)", MAX_OVER, "x + sum(x, 0, True)", 9},
    {"def p(x, e: f64[()]): return layer_norm(x, eps=e)", "def r(x, e): return x * astype(e, x.dtype)",
     "layer_norm(x, eps=0.25)", 0.75F},
    {"def p(x, e: i64[()]): return layer_norm(x, eps=e)", "def r(x, e): return x", "layer_norm(x, eps=0.25)", 0},
    {"def p(x, s: f64[()]): return resize(x, scales=s)", "def r(x, s): return x * astype(s, x.dtype)",
     "resize(x, scales=[1.0078125])", 3.0234375F},
    {"def p(x, s: f64[None]): return resize(x, scales=s)", "def r(x, s): return x * astype(s, x.dtype)",
     "resize(x, scales=[1.0078125])", 3.0234375F},
    {ROLL_TWICE, "def r(x, k): return x * astype(k, x.dtype)", "roll(roll(x, 5), 5)", 15},
    {ROLL_TWICE, "def r(x, k): return x * astype(k, x.dtype)", "roll(roll(x, 5), 4)", 3},
    {"def p(x: f32[8], k: i64[()]): return softmax(x, axis=k)", "def r(x, k): return log_softmax(x, axis=k)", "x", 3},
    {"def pattern(x: f32[M, N], eps: f64[()]): return rms_norm(x, eps=eps)", // the example of docs/passes.md
     "def replacement(x: f32[M, N], eps): return x * rsqrt(sum(x * x, axis=1, keepdims=True) / N + f32(eps))",
     "rms_norm(x[None], eps=7.0)[0]", 0.75F},
    {"def p(x: f32[N]): return -x", "def r(x: f32[N]): return x * N", "-x", 6}, // a size
};

START_TEST(a_pattern_captures_attributes_and_sizes) {
    jit_engine *engine = new_engine();
    add_rule(engine, captures[_i].pattern, captures[_i].replacement);
    ck_assert_float_eq(result_of(compile(engine, captures[_i].expression, NULL), 2), captures[_i].result);
    jit_engine_destroy(engine);
}

static const char *shift_is_even(void *context, const jit_tensor *arguments, size_t count) {
    (void)context, (void)count;
    return *(const int64_t *)arguments[1].data % 2 ? "the shift is odd" : NULL;
}

START_TEST(the_verdict_sees_a_captured_attribute) {
    jit_engine *engine = new_engine();
    jit_rule rule = {sizeof rule, "mine", ROLL_TWICE, "def r(x, k): return -x", .verify = shift_is_even};
    ASSERT_OK(jit_engine_add_rule(engine, &rule, &error), error);
    ck_assert_float_eq(result_of(compile(engine, "roll(roll(x, 4), 4)", NULL), 2), -3);
    ck_assert_float_eq(result_of(compile(engine, "roll(roll(x, 5), 5)", NULL), 2), 3);
    jit_engine_destroy(engine);
}

static jit_status infer_same(void *context, const jit_spec *inputs, size_t input_count, jit_spec *outputs,
                             size_t output_count, jit_error *failure) {
    (void)context, (void)input_count, (void)output_count, (void)failure;
    outputs[0] = inputs[0];
    return JIT_OK;
}

static void write_answer(float *out) { *out = 42; }

START_TEST(a_replacement_may_be_a_host_op) {
    jit_engine *engine = new_engine();
    jit_host_op op = {.size = sizeof op,
                      .name = "answer",
                      .output_count = 1,
                      .infer = infer_same,
                      .native = (void (*)(void))write_answer,
                      .arguments = &(jit_native_argument){.kind = JIT_NATIVE_DATA, .tensor = 1},
                      .argument_count = 1};
    ASSERT_OK(jit_engine_add_host_op(engine, &op, &error), error);
    add_rule(engine, "def p(x): return tanh(exp(x))", "def r(x): return answer(x)");
    ck_assert_float_eq(result_of(compile(engine, "tanh(exp(x)) + x", NULL), 1), 45);
    jit_engine_destroy(engine);
}

#define NEGATE "def p(x): return -x"

static const struct {
    jit_rule rule;
    const char *words;
} bad_rules[] = {
    {{.name = "mine", .pattern = NEGATE, .replacement = NEGATE}, "rule->size is 0"},
    {{sizeof(jit_rule), .pattern = NEGATE, .replacement = NEGATE}, "rule->name is NULL"},
    {{sizeof(jit_rule), "mine", .replacement = NEGATE}, "rule->pattern is NULL"},
    {{sizeof(jit_rule), "mine", .pattern = NEGATE}, "rule->replacement is NULL"},
    {{sizeof(jit_rule), "mine", NEGATE, .replacement = ""}, "mine.replacement"},
    {{sizeof(jit_rule), "mine", NEGATE, .replacement = "def r(x): return epx(x)"}, "mine.replacement:1:18: unknown op"},
    {{sizeof(jit_rule), "mine", "def p(x, e): return layer_norm(x, eps=e)", .replacement = "def r(x, e): return x"},
     "e captures an attribute, so it needs a type"},
};

START_TEST(a_bad_rule_is_refused) {
    ck_assert_int_ne(jit_engine_add_rule(NULL, &bad_rules[_i].rule, &error), JIT_OK);
    ASSERT_CONTAINS(error.message, bad_rules[_i].words);
}

START_TEST(each_allocation_may_fail) {
    jit_engine *engine = new_engine();
    jit_rule rule = {sizeof rule, "mine", NEGATE, .replacement = "def r(x): return x"};
    jit_status status = JIT_ERR_MEMORY;
    for (long nth = 1; status != JIT_OK; nth++) {
        heap_fail_at(nth);
        status = jit_engine_add_rule(engine, &rule, &error);
        ck_assert_int_eq(status, heap_fail_at(0) ? JIT_OK : JIT_ERR_MEMORY);
    }
    ck_assert_float_eq(result_of(compile(engine, "-x", NULL), 1), 3);
    jit_engine_destroy(engine);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_rule_reaches_only_later_programs_of_its_engine);
    tcase_add_loop_test(tests, rules_run_once_before_decomposition, 0, COUNT_OF(cases));
    tcase_add_test(tests, an_error_in_a_replacement_names_its_place);
    tcase_add_test(tests, the_documented_rule_trades_a_division_for_a_multiply);
    tcase_add_test(tests, the_verdict_sees_each_plans_sizes);
    tcase_add_loop_test(tests, a_pattern_captures_attributes_and_sizes, 0, COUNT_OF(captures));
    tcase_add_test(tests, the_verdict_sees_a_captured_attribute);
    tcase_add_test(tests, a_replacement_may_be_a_host_op);
    tcase_add_loop_test(tests, a_bad_rule_is_refused, 0, COUNT_OF(bad_rules));
    tcase_add_test(tests, each_allocation_may_fail);
}
