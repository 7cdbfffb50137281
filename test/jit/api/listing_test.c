// Walking graphs and programs through the public API.
#include "lib/base/list.h"
#include "test/support/test.h"

#include <jitfuse/jitfuse.h>

static jit_error error;

static jit_graph *parse(const char *text) {
    jit_graph *graph = NULL;
    ASSERT_OK(jit_graph_parse(NULL, "f.jit", text, strlen(text), &graph, &error), error);
    return graph;
}

// Each of these two destroys its argument.
static jit_listing *listing_of(jit_graph *graph) {
    jit_listing *listing = NULL;
    ASSERT_OK(jit_listing_from_graph(graph, &listing, &error), error);
    jit_graph_destroy(graph);
    return listing;
}

static jit_program *program_of(jit_graph *graph) {
    jit_program *program = NULL;
    ASSERT_OK(jit_compile_graph(graph, NULL, &program, &error), error);
    jit_graph_destroy(graph);
    return program;
}

static const jit_operator *find(const jit_listing *listing, const char *op, int nth) {
    for (size_t i = 0; i < listing->operator_count; i++)
        if (!strcmp(listing->operators[i]->op, op) && !nth--) return listing->operators[i];
    ck_abort_msg("no %s", op);
}

START_TEST(a_built_graph_shows_its_edges_attributes_and_ids) {
    jit_graph *g = jit_graph_create();
    jit_id x = jit_graph_input(g, "x", JIT_F32, 3, (int64_t[]){jit_graph_dim(g, "rows"), JIT_DYNAMIC, 8});
    jit_id square = jit_graph_name(g, jit_multiply(g, x, x), "square");
    jit_graph_output(g, "y", jit_add(g, jit_sum(g, square, -1, 1), jit_graph_scalar(g, JIT_F32, 2)));
    jit_listing *listing = listing_of(g);

    ck_assert_uint_eq(listing->operator_count, 6);
    const jit_operator *multiply = find(listing, "multiply", 0), *sum = find(listing, "sum", 0);
    const jit_result *input = multiply->inputs[1];
    ck_assert(input->id == x && input->producer == listing->operators[0] && !input->data);
    ck_assert(input->user_count == 2 && input->users[0] == multiply && input->users[1] == multiply);
    ck_assert(sum->inputs[0] == multiply->results[0] && sum->inputs[0]->id == square);
    ck_assert(sum->listing == listing && listing->operators[sum->index] == sum);
    ck_assert_str_eq(multiply->name, "square");
    ck_assert_str_eq(find(listing, "result", 0)->name, "y");
    ck_assert_float_eq(*(const float *)find(listing, "constant", 0)->results[0]->data, 2);
    ck_assert(sum->attr_count == 2 && sum->attrs[0].kind == JIT_ATTR_INTS && sum->attrs[0].as.ints[0] == -1);
    ck_assert(!strcmp(sum->attrs[1].name, "keepdims") && sum->attrs[1].as.i == 1);

    int64_t size = 0;
    const char *symbol = NULL;
    ck_assert(!jit_result_dim(input, 0, &size, &symbol, NULL) && size == JIT_DYNAMIC && !strcmp(symbol, "rows"));
    ck_assert(!jit_result_dim(input, 1, &size, &symbol, NULL) && size == JIT_DYNAMIC && !symbol);
    ck_assert(!jit_result_dim(input, -1, &size, NULL, NULL) && size == 8);
    ck_assert_int_eq(jit_result_dim(input, 3, &size, NULL, &error), JIT_ERR_ARGUMENT);
    ASSERT_CONTAINS(error.message, "has no axis 3");
    jit_listing_destroy(listing);
}

START_TEST(a_list_of_floats_is_shown_as_one) {
    jit_listing *listing = listing_of(parse("def f(x: f32[2, 4]): return resize(x, scales=[1.0, 1.5])"));
    const jit_attr *scales = find(listing, "resize", 0)->attrs;
    ck_assert_str_eq(scales->name, "scales");
    ck_assert(scales->kind == JIT_ATTR_FLOATS && scales->count == 2 && scales->as.floats[1] == 1.5F);
    jit_listing_destroy(listing);
}

START_TEST(a_computed_attribute_is_an_input_after_the_operands) {
    jit_listing *listing = listing_of(parse("def f(x: f32[6], to: i64[2]): return reshape(x, to)"));
    const jit_operator *reshape = find(listing, "reshape", 0);
    ck_assert(reshape->operand_count == 1 && reshape->input_count == 2 && reshape->attrs[0].kind == JIT_ATTR_VALUE);
    ck_assert_str_eq(reshape->inputs[1]->name, "to");
    jit_listing_destroy(listing);
}

START_TEST(executors_share_the_listing_of_one_body) {
    jit_listing *listing =
        listing_of(parse("def body(a): return -a\ndef f(x: f32[2]): return executor(body, executor(body, x))"));
    const jit_operator *first = find(listing, "executor", 0);
    ck_assert(first->body_count == 1 && first->bodies[0] == find(listing, "executor", 1)->bodies[0]);
    jit_listing_destroy((jit_listing *)first->bodies[0]); // not the caller's, so nothing happens
    ck_assert_str_eq(find(first->bodies[0], "negative", 0)->inputs[0]->name, "a");
    char *text = NULL;
    ck_assert_int_eq(jit_operator_dump(first, "llvm", &text, &error), JIT_ERR_ARGUMENT);
    ASSERT_CONTAINS(error.message, "has no kernels");
    jit_listing_destroy(listing);
}

static const char two_executors[] = "def f(x: f32[N, 64], w: f32[64, 64]):\n"
                                    "  odds = softmax(x, axis=1)\n"
                                    "  y = odds @ w\n"
                                    "  return y";

START_TEST(a_program_leads_from_an_executor_to_its_body_and_its_code) {
    jit_program *program = program_of(parse(two_executors));
    jit_listing *listing = NULL;
    ck_assert_int_ne(jit_listing_from_program(program, NULL, 0, &listing, &error), JIT_OK); // N is unknown
    const jit_tensor inputs[] = {{NULL, (int64_t[]){5, 64}, NULL, 2, JIT_F32},
                                 {NULL, (int64_t[]){64, 64}, NULL, 2, JIT_F32}};
    ASSERT_OK(jit_listing_from_program(program, inputs, 2, &listing, &error), error);
    ck_assert_int_eq(jit_program_counter(program, "kernels_compiled"), 0);
    jit_program_destroy(program);

    const jit_operator *first = find(listing, "executor", 0), *second = find(listing, "executor", 1);
    ck_assert(first->results[0]->users[0] == second && second->kernel_count > 0);
    const jit_operator *exp = find(first->bodies[0], "exp", 0);
    ck_assert(!strcmp(exp->source_op, "softmax") && !strcmp(exp->name, "odds"));
    int64_t rows = 0;
    ck_assert(!jit_result_dim(exp->results[0], 0, &rows, NULL, NULL) && rows == 5);
    ASSERT_CONTAINS(first->kernels[0], "softmax_for_odds_");
    for (int i = 0; i < 2; i++) {
        char *text = NULL;
        ASSERT_OK(jit_operator_dump(first, i ? "asm" : "llvm", &text, &error), error);
        ck_assert(strstr(text, first->kernels[0]) && !strstr(text, second->kernels[0]));
        jit_string_destroy(text);
    }
    ck_assert_int_eq(jit_operator_dump(first, "plan", &(char *){NULL}, &error), JIT_ERR_ARGUMENT);
    jit_listing_destroy(listing);
}

START_TEST(names_do_not_change_which_kernel_is_used) {
    jit_program *first = program_of(parse("def f(x: f32[99]):\n  one = tanh(x)\n  return one"));
    jit_program *second = program_of(parse("def g(y: f32[99]):\n  two = tanh(y)\n  return two"));
    ck_assert_int_eq(jit_program_counter(first, "kernels_compiled"), 1);
    ck_assert_int_eq(jit_program_counter(second, "kernels_compiled"), 0);
    jit_program_destroy(first);
    jit_program_destroy(second);
}

START_TEST(null_arguments_are_refused) {
    jit_listing *listing = NULL;
    ck_assert_int_eq(jit_listing_from_graph(NULL, &listing, NULL), JIT_ERR_ARGUMENT);
    ck_assert_int_eq(jit_listing_from_program(NULL, NULL, 0, &listing, NULL), JIT_ERR_ARGUMENT);
    ck_assert_int_eq(jit_result_dim(NULL, 0, NULL, NULL, NULL), JIT_ERR_ARGUMENT);
    ck_assert_int_eq(jit_operator_dump(NULL, "llvm", &(char *){NULL}, NULL), JIT_ERR_ARGUMENT);
    jit_listing_destroy(NULL);
}

START_TEST(each_allocation_may_fail) {
    jit_graph *graph = parse("def f(x: f32[4, 8]): return softmax(x)");
    jit_program *program = NULL;
    ASSERT_OK(jit_compile_graph(graph, NULL, &program, &error), error);
    jit_listing *listing = NULL;
    for (long nth = 1; !listing; nth++) {
        heap_fail_at(nth);
        jit_status status = _i ? jit_listing_from_program(program, NULL, 0, &listing, &error)
                               : jit_listing_from_graph(graph, &listing, &error);
        ck_assert_int_eq(status, heap_fail_at(0) ? JIT_OK : JIT_ERR_MEMORY);
    }
    jit_listing_destroy(listing);
    jit_program_destroy(program);
    jit_graph_destroy(graph);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_built_graph_shows_its_edges_attributes_and_ids);
    tcase_add_test(tests, a_list_of_floats_is_shown_as_one);
    tcase_add_test(tests, a_computed_attribute_is_an_input_after_the_operands);
    tcase_add_test(tests, executors_share_the_listing_of_one_body);
    tcase_add_test(tests, a_program_leads_from_an_executor_to_its_body_and_its_code);
    tcase_add_test(tests, names_do_not_change_which_kernel_is_used);
    tcase_add_test(tests, null_arguments_are_refused);
    tcase_add_loop_test(tests, each_allocation_may_fail, 0, 2);
}
