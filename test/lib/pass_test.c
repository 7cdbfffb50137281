// The visitor, patterns, rewrite rules and the pass manager.
#include "lib/base/text.h"
#include "lib/graph/rewrite.h"
#include "lib/graph/visitor.h"
#include "test/support/graph_text.h"
#include "test/support/test.h"

#define TWO_CALLS "def body(p):\n  return -(-p)\ndef f(x: f32[4]):\n  return executor(body, exp(executor(body, x)))"

static void log_op(void *log, Node *node) { text_printf(log, "%s ", node->op->name); }
static void log_parameter(void *log, Node *node) { text_printf(log, "<%s> ", node->outputs->name); }
static void log_constant(void *log, Node *node) { text_printf(log, "%g ", tensor_get(node->constant, 0).f); }

static const char *visited(const Graph *graph, bool enters_executors) {
    Text log = {.arena = test_arena};
    visit_graph(test_arena, graph, &(Visitor){log_parameter, log_constant, log_op, &log, enters_executors});
    return text_string(&log);
}

START_TEST(visitor_reaches_live_nodes_once_and_deepest_first) {
    Graph *graph = graph_from("def f(x: f32[4], y: f32[4], unused: f32[4]):\n"
                              "  dead = sin(x)\n  a = cos(y)\n  b = exp(x * 2.0)\n  return a + b * b");
    ck_assert_str_eq(visited(graph, false), "<x> 2 multiply exp multiply <y> cos add ");
}

START_TEST(visitor_counts_host_ops_as_outputs) {
    Graph *graph = graph_from("def f(x: f32[4]):\n  unused = on_host(sin(x))\n  return exp(x)");
    ck_assert_str_eq(visited(graph, false), "<x> sin on_host exp ");
}

START_TEST(visitor_enters_a_shared_body_once) {
    ck_assert_str_eq(visited(graph_from(TWO_CALLS), false), "<x> executor exp executor ");
    ck_assert_str_eq(visited(graph_from(TWO_CALLS), true), "<x> <p> negative negative executor exp executor ");
}

enum { A, B, INNER };

static bool is_vector(const Value *value) { return value->type.rank == 1; }

static bool matches(const Pattern *pattern, const char *expression, Match *match) {
    Graph *graph = graph_from("def f(x: f32[4], y: f32[4, 4]):\n  return %s", expression);
    *match = (Match){0};
    return pattern_match(pattern, node_input(graph->results.items[0], 0), match);
}

START_TEST(patterns_test_and_capture) {
    const Pattern *pattern = PAT(OP_SUBTRACT, AS(INNER, PAT(OP_EXP, ANY(A))), AS(B, WHEN(is_vector)));
    Match match;
    ck_assert(matches(pattern, "exp(y) - x", &match));
    ck_assert_str_eq(match.at[A]->name, "y");
    ck_assert_str_eq(match.at[B]->name, "x");
    ck_assert(node_is(match.at[INNER]->producer, OP_EXP));
    ck_assert(!matches(pattern, "x - exp(y)", &match));
    ck_assert(!matches(pattern, "log(y) - x", &match));
    ck_assert(!matches(pattern, "exp(x) - y", &match));
    ck_assert(!match.at[A] && !match.at[INNER]);
}

START_TEST(a_late_mismatch_revises_an_early_operand_order) {
    const Pattern *pattern = PAT(OP_SUBTRACT, PAT(OP_MULTIPLY, ANY(A), ANY(B)), ANY(A));
    Match match;
    ck_assert(matches(pattern, "x * y - y", &match));
    ck_assert_str_eq(match.at[B]->name, "x");
    ck_assert(!matches(pattern, "x * x - y", &match));
}

static Verdict verify_unshared(const Match *match) { return ACCEPT_IF(has_one_use(match->at[INNER]), "it is shared"); }

static Value *rewrite_to_a(const Match *match) { return match->at[A]; }

static Value *rewrite_to_negation(const Match *match) {
    return APPLY(match->root->producer->graph, OP_NEGATIVE, match->at[A]);
}

static bool break_a_type(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass, (void)context;
    node_input(graph->results.items[0], 0)->type.dtype = JIT_I8;
    return true;
}

static const Rule cancel = {"cancel", PAT(OP_NEGATIVE, AS(INNER, PAT(OP_NEGATIVE, ANY(A)))), verify_unshared,
                            rewrite_to_a, NULL};
static const Rule negate = {"negate", PAT(OP_ABS, ANY(A)), NULL, rewrite_to_negation, NULL};
static const Rule churn = {"churn", PAT(OP_NEGATIVE, ANY(A)), NULL, rewrite_to_negation, NULL};
static const Pass cancel_pass = REWRITE_PASS("cancel", (&(const RuleSet){&cancel, 1}));
static const Pass negate_pass = REWRITE_PASS("negate", (&(const RuleSet){&negate, 1}));
static const Pass churn_pass = REWRITE_PASS("churn", (&(const RuleSet){&churn, 1}));
static const Pass broken_pass = {.name = "broken", .run = break_a_type};
static const Pass *const known[] = {&cancel_pass, &negate_pass, &churn_pass, &broken_pass, NULL};

static void log_pass(void *log, const char *pass, const Graph *graph) {
    text_printf(log, "%s: %s; ", pass, operators_of(graph));
}

static void log_rule(void *log, const char *rule, const Node *node, const char *refusal) {
    text_printf(log, "%s at %s: %s; ", rule, node->outputs->name, refusal ? refusal : "fired");
}

static PassManager manager_of(const char *pipeline) {
    PassManager manager;
    jit_error error;
    ASSERT_OK(pass_manager_parse(test_arena, pipeline, known, &manager, &error), error);
    return manager;
}

static const char *log_of(PassManager manager, Graph *graph, PassContext context) {
    Text log = {.arena = test_arena};
    context.observer = &log;
    context.verifies = true;
    jit_error error;
    ASSERT_OK(pass_manager_run(&manager, graph, &context, &error), error);
    return text_string(&log);
}

START_TEST(the_trace_shows_rewrites_and_refusals) {
    Graph *graph = graph_from("def f(x: f32[4]):\n  a = -x\n  b = -a\n  c = -(-exp(b))\n  return a, c");
    ck_assert_str_eq(log_of(manager_of("cancel"), graph, (PassContext){.trace = log_rule}),
                     "cancel at b: it is shared; cancel at c: fired; ");
    ck_assert(node_is(node_input(graph->results.items[1], 0)->producer, OP_EXP));
}

START_TEST(a_replacement_keeps_the_name_and_the_origin) {
    Graph *graph = graph_from("def f(x: f32[4]):\n  size = abs(x)\n  return size");
    log_of(manager_of("negate"), graph, (PassContext){0});
    const Value *result = node_input(graph->results.items[0], 0);
    ck_assert_str_eq(operators_of(graph), "negative");
    ck_assert_str_eq(result->name, "size");
    ck_assert_str_eq(result->producer->origin->op, "abs");
}

START_TEST(a_fixpoint_runs_until_no_pass_changes_anything) {
    Graph *graph = graph_from("def f(x: f32[4]):\n  return abs(-x)");
    ck_assert_str_eq(log_of(manager_of(" fixpoint( cancel , negate )"), graph, (PassContext){.after_pass = log_pass}),
                     "cancel: negative abs; negate: negative negative; cancel: negative; negate: negative; "
                     "cancel: negative; fixpoint: negative; ");
}

START_TEST(rules_that_never_settle_still_end) {
    Graph *graph = graph_from("def f(x: f32[4]):\n  return -x");
    log_of(manager_of("fixpoint(churn)"), graph, (PassContext){0});
    ck_assert_str_eq(operators_of(graph), "negative");
}

START_TEST(passes_inside_executors_leave_the_old_body_alone) {
    Graph *original = graph_from(TWO_CALLS), *graph = graph_copy(test_arena, original);
    log_of(manager_of("inside(cancel)"), graph, (PassContext){0});
    ck_assert_str_eq(operators_of(original), "{negative negative} exp {negative negative}");
    ck_assert_str_eq(operators_of(graph), "{negative} exp {negative}"); // the inner one is dead, and waits for dce
    ck_assert_ptr_eq(graph->first->next->body, graph->last->previous->body);
}

START_TEST(a_clone_is_independent) {
    PassManager manager = manager_of("fixpoint(cancel)"), clone = pass_manager_clone(test_arena, &manager);
    clone.items[0].nested.items[0] = negate_pass;
    Graph *graph = graph_from("def f(x: f32[4]):\n  return abs(x)");
    log_of(manager, graph, (PassContext){0});
    ck_assert_str_eq(operators_of(graph), "abs");
    log_of(clone, graph, (PassContext){0});
    ck_assert_str_eq(operators_of(graph), "negative");
}

START_TEST(the_verifier_names_the_pass_that_broke_the_graph) {
    PassManager manager = manager_of("cancel,broken,negate");
    jit_error error;
    Graph *graph = graph_from("def f(x: f32[4]):\n  return exp(x)");
    ck_assert_int_eq(pass_manager_run(&manager, graph, &(PassContext){.verifies = true}, &error), JIT_ERR_INTERNAL);
    ASSERT_CONTAINS(error.message, "after the pass broken: test.jit:2");
}

static const char *const bad_pipelines[][2] = {
    {"", "column 1: expected the name of a pass"},
    {"cancel,", "column 8: expected the name of a pass"},
    {"cance", "unknown pass 'cance'; the passes are cancel, negate, churn, broken, fixpoint(...) and inside(...)"},
    {"fixpoint", "column 9: expected '('"},
    {"inside(cancel", "column 14: expected ',' or ')'"},
    {"cancel(negate)", "column 7: expected ','"},
    {"inside(inside(inside(inside(inside(cancel)))))", "at most 4 deep"},
};

START_TEST(a_bad_pipeline_is_explained) {
    PassManager manager;
    jit_error error;
    ck_assert_int_ne(pass_manager_parse(test_arena, bad_pipelines[_i][0], known, &manager, &error), JIT_OK);
    ASSERT_CONTAINS(error.message, bad_pipelines[_i][1]);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, visitor_reaches_live_nodes_once_and_deepest_first);
    tcase_add_test(tests, visitor_counts_host_ops_as_outputs);
    tcase_add_test(tests, visitor_enters_a_shared_body_once);
    tcase_add_test(tests, patterns_test_and_capture);
    tcase_add_test(tests, a_late_mismatch_revises_an_early_operand_order);
    tcase_add_test(tests, the_trace_shows_rewrites_and_refusals);
    tcase_add_test(tests, a_replacement_keeps_the_name_and_the_origin);
    tcase_add_test(tests, a_fixpoint_runs_until_no_pass_changes_anything);
    tcase_add_test(tests, rules_that_never_settle_still_end);
    tcase_add_test(tests, passes_inside_executors_leave_the_old_body_alone);
    tcase_add_test(tests, a_clone_is_independent);
    tcase_add_test(tests, the_verifier_names_the_pass_that_broke_the_graph);
    tcase_add_loop_test(tests, a_bad_pipeline_is_explained, 0, COUNT_OF(bad_pipelines));
}
