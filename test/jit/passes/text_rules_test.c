// Rules written as .jit text: what they match, and what is refused when they are added.
#include "jit/passes/passes.h"
#include "jit/passes/text_rules.h"
#include "test/support/graph_text.h"
#include "test/support/test.h"

#define SILU "def p(x):\n  return x * sigmoid(x)", "def r(x):\n  return silu(x)"
#define DOUBLE "def p(x):\n  return x * 2", "def r(x):\n  return x + x"
#define LOG_SOFTMAX "def p(x):\n  return log(softmax(x, axis=-1))", "def r(x):\n  return log_softmax(x, axis=-1)"
#define SQUARE "def p(a: f32[K, K]):\n  return a @ a", "def r(a):\n  return exp(a)"
#define DROP_B "def p(a, b):\n  return a - b", "def r(a, b):\n  return a"

static const struct {
    const char *pattern, *replacement, *expression, *operators;
} cases[] = {
    {SILU, "x * sigmoid(x) + sigmoid(d) * d", "silu silu add"},
    {SILU, "h * sigmoid(h)", "silu"},
    {SILU, "x * sigmoid(d)", "sigmoid multiply"},
    {DOUBLE, "2 * i", "add"},
    {DOUBLE, "x * 2.0 * 2.0", "add add"},
    {DOUBLE, "x * 3.0", "multiply"},
    {LOG_SOFTMAX, "log(softmax(d, axis=1))", "log_softmax"},
    {LOG_SOFTMAX, "log(softmax(d, axis=0))", "softmax log"},
    {SQUARE, "x @ x", "exp"},
    {SQUARE, "d @ d", "matmul"},
    {SQUARE, "h @ h", "matmul"},
    {DROP_B, "x - x[0:1]", ""},
    {DROP_B, "x[0:1] - x", "slice subtract"},
    {"def p(a, b):\n  return a + b", "def r(a, b):\n  return b + a", "x + d", "add"},
};

START_TEST(rewrites_what_matches) {
    TextRule text = {.name = "mine", .pattern = cases[_i].pattern, .replacement = cases[_i].replacement};
    RuleList rules = {0};
    jit_error error;
    ASSERT_OK(compile_text_rule(test_arena, &text, NULL, &rules, &error), error);
    Graph *graph = graph_from("def f(x: f32[4, 4], d: f32[N, 4], h: f16[4, 4], i: i8[4]):\n  y = %s\n  return y",
                              cases[_i].expression);
    apply_rules(&(RuleSet){rules.items, rules.count}, graph, &(PassContext){0});
    ASSERT_OK(run_pipeline("dce", graph, &(PassContext){.verifies = true}, &error), error);
    ck_assert_str_eq(operators_of(graph), cases[_i].operators);
}

#define SAME "def r(x):\n  return x"

static const char *const bad_rules[][3] = {
    {"def p(x):\n  return exp(x", SAME, "mine.pattern:2:"},
    {"def p(x):\n  return exp(x)", "def r(x):\n  return epx(x)", "mine.replacement:2:10: unknown op 'epx'"},
    {"def p(x, y):\n  return x + y", SAME, "the pattern has 2 parameters, but the replacement 1"},
    {"def p(x, y):\n  return -x", "def r(x, y):\n  return y", "the pattern does not use y"},
    {"def p(x):\n  return x", SAME, "must return the one result of an operator"},
    {"def p(x):\n  return -x, x", SAME, "must return the one result of an operator"},
    {"def p(x):\n  return -x", "def r(x):\n  return x, x", "returns 2 values"},
    {"def p(x):\n  return isnan(x)", SAME, "the replacement gives f32[...], but the pattern bool[...]"},
    {"def p(x):\n  return reshape(x, shape=shape(x))", SAME, "computed attribute"},
    {"def p(x):\n  return x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x", SAME, "limit of 32"},
};

START_TEST(a_bad_rule_is_explained) {
    TextRule text = {.name = "mine", .pattern = bad_rules[_i][0], .replacement = bad_rules[_i][1]};
    jit_error error;
    ck_assert_int_ne(compile_text_rule(test_arena, &text, NULL, &(RuleList){0}, &error), JIT_OK);
    ASSERT_CONTAINS(error.message, bad_rules[_i][2]);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, rewrites_what_matches, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, a_bad_rule_is_explained, 0, COUNT_OF(bad_rules));
}
