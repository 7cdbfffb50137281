// Programs whose sizes depend on data, through the C API.
#include "test/support/api.h"

#include <math.h>

static const char positive[] = "def f(x: f32[N]):\n"
                               "  at = nonzero(x > 0.0)\n"
                               "  return take(x * 2.0, at[0])";

// A loop that stacks, and that a count of its own data ends.
static const char halving[] = "def turn(i, goes_on, x):\n"
                              "  large = take(x, nonzero(x > 1.0)[0])\n"
                              "  return size(large) > 0, x * 0.5, sum(large)\n"
                              "def f(x: f32[N]):\n"
                              "  ended, last, sums = loop(turn, 1000000000, any(x), x, stacked=1, conditional=True)\n"
                              "  return sums";

typedef struct {
    float elements[16];
    int64_t count, stride;
} Received;

static jit_status provide(void *context, jit_tensor *outputs, size_t count) {
    Received *received = context;
    received->count = outputs->shape[0];
    outputs->data = received->elements;
    outputs->strides = received->stride ? &received->stride : NULL;
    return count == 1 && received->count <= 8 ? JIT_OK : JIT_ERR_LIMIT;
}

START_TEST(the_provider_gives_the_outputs_in_any_layout) {
    jit_program *program = program_of(positive, "");
    ck_assert_int_eq(jit_program_counter(program, "phases"), 2);
    Received got = {.stride = 2};
    MUST(jit_program_run_with_provider, program, &F32(FLOATS_OF(1, -2, 3, 0), 4), 1, provide, &got);
    ck_assert_int_eq(got.count, 2);
    ASSERT_FLOATS(got.elements, 2, 0, 6, 0);
    MUST(jit_program_run_with_provider, program, &F32(FLOATS_OF(-1), 1), 1, provide, &got);
    ck_assert_int_eq(got.count, 0);
    REFUSED(JIT_ERR_LIMIT, "the provider", jit_program_run_with_provider, program, &F32(ramp(20), 20), 1, provide,
            &got);
    REFUSED(JIT_ERR_ARGUMENT, "input 'x'", jit_program_run_with_provider, program, &F32(NULL, 4), 1, provide, &got);
}

START_TEST(outputs_that_are_given_must_fit_and_may_be_inputs) {
    jit_program *program = program_of(positive, "");
    float *x = FLOATS_OF(-1, 2, -3, 4);
    jit_spec spec;
    MUST(jit_program_output_specs, program, &F32(x, 4), 1, &spec, 1);
    ck_assert_int_eq(spec.shape[0], 2);
    REFUSED(JIT_ERR_SHAPE, "dim 0 is 3, but must be 2", run_on, program, TENSORS(F32(x, 4), F32(x, 3)));
    ASSERT_FLOATS(x, -1, 2, -3, 4);
    MUST(run_on, program, TENSORS(F32(x, 4), F32(x + 1, 2)));
    ASSERT_FLOATS(x, -1, 4, 8, 4);
}

START_TEST(a_call_is_refused_unless_the_size_is_given) {
    jit_call *call;
    REFUSED(JIT_ERR_UNSUPPORTED, "at = nonzero: a size depends on data", jit_call_create, program_of(positive, ""),
            &call);
    jit_program *program = program_of("def f(x: f32[3]):\n  return nonzero(x, size=1)", "");
    int64_t first = -1;
    call = new_call(program);
    MUST(bind_to, call, program, TENSORS(F32(FLOATS_OF(0, 5, 6), 3), TENSOR(JIT_I64, &first, 1, 1)));
    MUST(jit_call_run, call, NULL, NULL);
    ck_assert_int_eq(first, 1);
}

START_TEST(a_dump_goes_as_far_as_the_data_allow) {
    jit_program *program = program_of(positive, "");
    char *text;
    MUST(jit_program_dump, program, "plan", &F32(_i ? ramp(4) : NULL, 4), 1, &text);
    ASSERT_CONTAINS(text, "# phase 2 of 2, since a size of nonzero depends on data");
    ASSERT_CONTAINS(text, _i ? "routine find_true" : "takes the inputs' data");
    jit_string_destroy(text);
}

static jit_status log_first(void *context, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                            size_t output_count, jit_error *error) {
    (void)input_count, (void)output_count, (void)error;
    *(float *)context = 10 * *(float *)context + *(float *)inputs->data;
    *(float *)outputs->data = 0;
    return JIT_OK;
}

START_TEST(host_ops_keep_their_order_across_phases) {
    float log = 0, y;
    jit_host_op op = {sizeof op,       "log_first", &log, .output_count = 1, .outputs = &(jit_spec){.dtype = JIT_F32},
                      .run = log_first};
    jit_engine *engine = new_engine();
    MUST(jit_engine_add_host_op, engine, &op);
    const char *text = "def f(x: f32[N]):\n"
                       "  a = log_first(x)\n"
                       "  b = log_first(take(x, nonzero(x > 1.0)[0]))\n"
                       "  return log_first(x + 2.0)[None]";
    MUST(run_on, compiled(parsed(engine, text), NULL), TENSORS(F32(FLOATS_OF(1, 2), 2), F32(&y, 1)));
    ck_assert_float_eq(log, 123);
}

START_TEST(a_host_ops_result_may_decide_a_shape) {
    float log = 0;
    jit_host_op op = {sizeof op,       "log_first", &log, .output_count = 1, .outputs = &(jit_spec){.dtype = JIT_F32},
                      .run = log_first};
    jit_engine *engine = new_engine();
    MUST(jit_engine_add_host_op, engine, &op);
    jit_program *program = compiled(parsed(engine, "def f(x: f32[N]):\n  return x[:i64(log_first(x)) + 2]"), NULL);
    Received got = {0};
    MUST(jit_program_run_with_provider, program, &F32(FLOATS_OF(7, 8, 9), 3), 1, provide, &got);
    ck_assert_int_eq(got.count, 2);
    ASSERT_FLOATS(got.elements, 7, 8);
    ck_assert_float_eq(log, 7);
}

static int32_t is_set(void *flag) { return *(bool *)flag; }

START_TEST(a_driven_loop_ends_or_can_be_cancelled) {
    static bool stops;
    jit_options *options = options_of("");
    MUST(jit_options_set_cancel, options,
         &(jit_cancel){.size = sizeof(jit_cancel), .context = &stops, .requested = is_set});
    jit_program *program = compiled(parsed(NULL, halving), options);
    Received got = {0};
    MUST(jit_program_run_with_provider, program, &F32(FLOATS_OF(8, 3), 2), 1, provide, &got);
    ck_assert_int_eq(got.count, 4);
    ASSERT_FLOATS(got.elements, 11, 5.5F, 2, 0);
    stops = true;
    REFUSED(JIT_ERR_CANCELLED, "cancel", jit_program_run_with_provider, program, &F32(FLOATS_OF(INFINITY, 3), 2), 1,
            provide, &got);
}

START_TEST(each_allocation_may_fail) {
    jit_graph *graph = parsed(NULL, halving);
    const jit_options *options = options_of("threads=1");
    int refusals = 0;
    for (long nth = 0, left = 0; !left; nth += 1 + nth / 16) {
        jit_program *program = NULL;
        Received got = {0};
        jit_error error;
        heap_fail_at(nth);
        jit_status status = jit_compile_graph(graph, options, &program, &error);
        if (status == JIT_OK)
            status = jit_program_run_with_provider(program, &F32(FLOATS_OF(8, 3), 2), 1, provide, &got, &error);
        left = heap_fail_at(0);
        jit_program_destroy(program);
        ck_assert_msg(status == JIT_OK || status == JIT_ERR_MEMORY, "allocation %ld: %s", nth, error.message);
        if (status == JIT_OK) ASSERT_FLOATS(got.elements, 11, 5.5F, 2, 0);
        refusals += status != JIT_OK;
    }
    ck_assert_int_gt(refusals, 30);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_provider_gives_the_outputs_in_any_layout);
    tcase_add_test(tests, outputs_that_are_given_must_fit_and_may_be_inputs);
    tcase_add_test(tests, a_call_is_refused_unless_the_size_is_given);
    tcase_add_loop_test(tests, a_dump_goes_as_far_as_the_data_allow, 0, 2);
    tcase_add_test(tests, host_ops_keep_their_order_across_phases);
    tcase_add_test(tests, a_host_ops_result_may_decide_a_shape);
    tcase_add_test(tests, a_driven_loop_ends_or_can_be_cancelled);
    tcase_add_test(tests, each_allocation_may_fail);
}
