// The host's own code in a graph: scalar functions, callbacks, and native functions called through libffi.
#include "test/support/api.h"

#include <cblas.h>
#include <math.h>

#define ADDRESS(function) ((void (*)(void))(function))

// ---- Scalar functions

static const char scaled[] = "def f(x: f64[N], n: i32[N]):\n  return scale(x + 1.0, n) * 0.5";
static double times(double x, int32_t n) { return x * n; }

START_TEST(a_scalar_function_fuses_and_belongs_to_its_engine) {
    double (*const functions[])(double, int32_t) = {ldexp, times};
    jit_engine *shared = new_engine();
    for (int f = 0; f < 2; f++) {
        jit_engine *engine = new_engine();
        MUST(jit_engine_add_scalar_op, engine, "scale", ADDRESS(functions[f]), JIT_F64, (jit_dtype[]){JIT_F64, JIT_I32},
             2);
        jit_options *options = options_of("");
        MUST(jit_options_set_engine, options, shared); // so both kernels meet in one cache
        jit_program *program = compiled(parsed(engine, scaled), options);
        double x[19], y[19];
        int32_t n[19];
        for (int i = 0; i < 19; i++) x[i] = i, n[i] = i - 9;
        MUST(run_on, program, TENSORS(TENSOR(JIT_F64, x, 19), TENSOR(JIT_I32, n, 19), TENSOR(JIT_F64, y, 19)));
        ASSERT_EACH(i, 19, y[i] == functions[f](x[i] + 1, n[i]) / 2);
        ck_assert_int_eq(jit_program_counter(program, "launches"), 1);
    }
    jit_graph *graph = NULL;
    ck_assert_int_ne(jit_graph_parse(NULL, "f.jit", scaled, strlen(scaled), &graph, NULL), JIT_OK);
}

START_TEST(a_bad_scalar_function_is_refused) {
    const jit_dtype doubles[9] = {JIT_F64};
    void (*function)(void) = ADDRESS(cbrt);
    REFUSED(JIT_ERR_ARGUMENT, "already an op named 'exp'", jit_engine_add_scalar_op, NULL, "exp", function, JIT_F64,
            doubles, 1);
    REFUSED(JIT_ERR_ARGUMENT, "identifier", jit_engine_add_scalar_op, NULL, "a b", function, JIT_F64, doubles, 1);
    REFUSED(JIT_ERR_ARGUMENT, "1 to 8 arguments", jit_engine_add_scalar_op, NULL, "f", function, JIT_F64, doubles, 9);
    REFUSED(JIT_ERR_DTYPE, "f32 or f64", jit_engine_add_scalar_op, NULL, "f", function, JIT_F16, doubles, 1);
}

// ---- Callbacks

typedef struct {
    int runs;
    int64_t input_stride, output_stride;
    const char *failure;
} Log;

static jit_status one_shorter(void *context, const jit_spec *inputs, size_t input_count, jit_spec *outputs,
                              size_t output_count, jit_error *error) {
    (void)context, (void)input_count, (void)output_count;
    *outputs = *inputs;
    if (inputs->shape[0] > 0) outputs->shape[0]--;
    snprintf(error->message, sizeof error->message, "it needs an element");
    return inputs->shape[0] ? JIT_OK : JIT_ERR_SHAPE;
}

static jit_status run_differences(void *context, const jit_tensor *inputs, size_t input_count,
                                  const jit_tensor *outputs, size_t output_count, jit_error *error) {
    Log *log = context;
    *log = (Log){log->runs + 1, inputs->strides[0], outputs->strides[0], log->failure};
    ck_assert(input_count == 1 && output_count == 1);
    const float *x = inputs->data;
    float *y = outputs->data;
    for (int64_t i = outputs->shape[0] - 1; i >= 0; i--) // backwards, which would go wrong in place
        y[i * log->output_stride] = x[(i + 1) * log->input_stride] - x[i * log->input_stride];
    if (log->failure) snprintf(error->message, sizeof error->message, "%s", log->failure);
    return log->failure ? JIT_ERR_IO : JIT_OK;
}

static jit_host_op differences(Log *log) {
    return (jit_host_op){sizeof(jit_host_op), "differences",        log,
                         .output_count = 1,   .infer = one_shorter, .run = run_differences};
}

static jit_program *program_using(jit_host_op op, const char *body) {
    jit_engine *engine = new_engine();
    MUST(jit_engine_add_host_op, engine, &op);
    return compiled(parsed(engine, arena_printf(test_arena, "def f(x: f32[N]):\n  %s", body)), NULL);
}

START_TEST(kernels_fuse_around_host_ops) {
    Log log = {0};
    jit_program *program = program_using(differences(&log), "return -differences(differences(x * x * x)) / 6.0");
    float y[8];
    for (int64_t n = 2; n < 10; n++) {
        MUST(run_on, program, TENSORS(F32(ramp(n), n), F32(y, n - 2)));
        ASSERT_EACH(i, n - 2, y[i] == (float)(-i - 1));
    }
    ck_assert_int_eq(jit_program_counter(program, "launches"), 2);
    REFUSED(JIT_ERR_HOST, "differences: it needs an element", run_on, program, TENSORS(F32(y, 1), F32(y, 0)));
}

START_TEST(a_host_op_sees_strides_only_if_it_takes_them) {
    Log log = {0};
    jit_host_op op = differences(&log);
    op.takes_strides = _i;
    float y[5] = {0};
    MUST(run_on, program_using(op, "return differences(x)"),
         TENSORS(STRIDED(F32(FLOATS_OF(1, 2, 4, 8) + 3, 4), -1), STRIDED(F32(y, 3), 2)));
    ASSERT_FLOATS(y, -4, 0, -2, 0, -1);
    ck_assert(_i ? log.input_stride == -1 && log.output_stride == 2 : log.input_stride == 1 && log.output_stride == 1);
}

START_TEST(a_host_op_never_sees_its_output_overlap_its_input) {
    Log log = {0};
    float x[] = {1, 2, 4, 8};
    MUST(run_on, program_using(differences(&log), "return differences(x)"), TENSORS(F32(x, 4), F32(x, 3)));
    ASSERT_FLOATS(x, 1, 2, 4, 8);
}

START_TEST(every_application_runs_in_every_run) {
    Log log = {0};
    jit_program *program = program_using(
        differences(&log),
        "unused = differences(x)\n  return differences(x) + differences(x) + differences(f32([1.0, 3.0]))");
    ck_assert_int_eq(log.runs, 0);
    float y[2];
    for (int run = 1; run <= 2; run++) {
        MUST(run_on, program, TENSORS(F32(ramp(3), 3), F32(y, 2)));
        ck_assert_int_eq(log.runs, 4 * run);
    }
    ASSERT_FLOATS(y, 4, 4);
}

static void note(char *notes, int8_t mark) { notes[strlen(notes)] = (char)mark; }

START_TEST(host_ops_run_in_the_graphs_order) {
    char notes[4] = "";
    jit_graph *graph = new_graph(NULL);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 1, INTS(1));
    jit_id operands[] = {jit_exp(graph, x), x, jit_sin(graph, x)}, results[3];
    for (int i = 0; i < 3; i++) {
        const jit_native_argument arguments[] = {{.kind = JIT_NATIVE_CONTEXT},
                                                 {JIT_NATIVE_NUMBER, JIT_I8, .number = 'a' + i}};
        jit_host_op op = {sizeof op,
                          "note",
                          notes,
                          .output_count = 1,
                          .outputs = &(jit_spec){JIT_F32, 1, {1}},
                          .native = ADDRESS(note),
                          .arguments = arguments,
                          .argument_count = 2};
        results[i] = jit_graph_apply_host(graph, &op, &operands[i], 1);
    }
    jit_graph_output(graph, "y", jit_add(graph, results[2], results[0]));
    MUST(run_on, compiled(graph, NULL), TENSORS(F32(ramp(1), 1), F32(ramp(1), 1)));
    ck_assert_str_eq(notes, "abc");
}

START_TEST(a_host_ops_failure_is_the_runs_error) {
    Log log = {.failure = "100%s lost"};
    jit_program *program = program_using(differences(&log), "d = differences(x)\n  return differences(d)");
    float y[1];
    const jit_tensor *tensors = TENSORS(F32(ramp(3), 3), F32(y, 1));
    REFUSED(JIT_ERR_HOST, "test.jit:2:7: d = differences: 100%s lost", run_on, program, tensors);
    ck_assert_int_eq(log.runs, 1);
    log.failure = "";
    REFUSED(JIT_ERR_HOST, "the host's callback failed", run_on, program, tensors);
    log.failure = NULL;
    MUST(run_on, program, tensors);
}

static jit_status run_program(void *program, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                              size_t output_count, jit_error *error) {
    return jit_program_run(program, inputs, input_count, outputs, output_count, error);
}

START_TEST(a_host_op_may_run_a_program_and_have_several_outputs) {
    jit_graph *graph = new_graph(NULL);
    jit_spec specs[] = {{JIT_F32, 1, {jit_graph_dim(graph, "N")}}, {JIT_F32, 0, {0}}};
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 1, specs->shape);
    jit_host_op op = {sizeof op,         "inner",          program_of("def f(x: f32[N]):\n  return x * x, sum(x)", ""),
                      .output_count = 2, .outputs = specs, .run = run_program};
    jit_id squares = jit_graph_apply_host(graph, &op, &x, 1);
    jit_graph_output(graph, "y", jit_add(graph, squares, jit_graph_result(graph, squares, 1)));
    float y[4];
    MUST(run_on, compiled(graph, NULL), TENSORS(F32(ramp(4), 4), F32(y, 4)));
    ASSERT_FLOATS(y, 6, 7, 10, 15);
}

// ---- Native functions

START_TEST(cblas_sgemm_needs_no_wrapper) {
    enum { A, B, C };
    enum { K = 3, N = 2 };
    jit_graph *graph = new_graph(NULL);
    int64_t rows = jit_graph_dim(graph, "M");
    jit_id a = jit_graph_input(graph, "a", JIT_F32, 2, INTS(rows, K));
    jit_id operands[] = {jit_negative(graph, a), jit_graph_input(graph, "b", JIT_F32, 2, INTS(K, N))};
    const jit_native_argument arguments[] = {
        {JIT_NATIVE_NUMBER, JIT_I32, .number = CblasRowMajor},
        {JIT_NATIVE_NUMBER, JIT_I32, .number = CblasNoTrans},
        {JIT_NATIVE_NUMBER, JIT_I32, .number = CblasNoTrans},
        {JIT_NATIVE_DIM, JIT_I32, A, .axis = 0},
        {JIT_NATIVE_DIM, JIT_I32, B, .axis = -1},
        {JIT_NATIVE_DIM, JIT_I32, A, .axis = 1},
        {JIT_NATIVE_NUMBER, JIT_F32, .number = -0.5},
        {JIT_NATIVE_DATA, .tensor = A},
        {JIT_NATIVE_STRIDE, JIT_I32, A, .axis = 0},
        {JIT_NATIVE_DATA, .tensor = B},
        {JIT_NATIVE_STRIDE, JIT_I32, B, .axis = 0},
        {JIT_NATIVE_NUMBER, JIT_F32, .number = 0},
        {JIT_NATIVE_DATA, .tensor = C},
        {JIT_NATIVE_STRIDE, JIT_I32, C, .axis = 0},
    };
    jit_host_op sgemm = {sizeof sgemm,
                         "sgemm",
                         .output_count = 1,
                         .outputs = &(jit_spec){JIT_F32, 2, {rows, N}},
                         .native = ADDRESS(cblas_sgemm),
                         .arguments = arguments,
                         .argument_count = COUNT_OF(arguments)};
    jit_graph_output(graph, "c", jit_graph_apply_host(graph, &sgemm, operands, 2));
    jit_program *program = compiled(graph, NULL);
    float c[4];
    MUST(run_on, program, TENSORS(F32(ramp(6), 2, K), F32(ramp(6), K, N), F32(c, 2, N)));
    ASSERT_FLOATS(c, 5, 6.5f, 14, 20);
    MUST(run_on, program, TENSORS(F32(ramp(3), 1, K), STRIDED(F32(ramp(6), K, N), 1, K), F32(c, 1, N)));
    ASSERT_FLOATS(c, 2.5f, 7);
}

static int count_to(const int *status, int8_t count, float *y) {
    *y = count;
    return *status;
}

START_TEST(a_native_function_may_fail_and_never_gets_a_cut_size) {
    int status = 0;
    const jit_native_argument arguments[] = {
        {.kind = JIT_NATIVE_CONTEXT}, {JIT_NATIVE_DIM, JIT_I8, .tensor = 0}, {JIT_NATIVE_DATA, .tensor = 1}};
    jit_host_op op = {sizeof op,
                      "count",
                      &status,
                      .output_count = 1,
                      .outputs = &(jit_spec){JIT_F32, 1, {1}},
                      .native = ADDRESS(count_to),
                      .arguments = arguments,
                      .argument_count = 3,
                      .returns_status = 1};
    jit_program *program = program_using(op, "return count(x)");
    float *x = ramp(128), y = 0;
    MUST(run_on, program, TENSORS(F32(x, 127), F32(&y, 1)));
    ck_assert_float_eq(y, 127);
    REFUSED(JIT_ERR_HOST, "argument 1 does not fit", run_on, program, TENSORS(F32(x, 128), F32(&y, 1)));
    status = -3;
    REFUSED(JIT_ERR_HOST, "count: it returned -3", run_on, program, TENSORS(F32(x, 1), F32(&y, 1)));
}

static jit_status apply_to_vector(jit_host_op op, jit_error *error) {
    jit_graph *graph = new_graph(NULL);
    jit_graph_apply_host(graph, &op, (jit_id[]){jit_graph_input(graph, "x", JIT_F32, 1, INTS(4))}, 1);
    return jit_graph_status(graph, error);
}

#define OP(...) ((jit_host_op){sizeof(jit_host_op), "f", .output_count = 1, __VA_ARGS__})
#define DECLARING(...) OP(.run = run_program, .outputs = &(jit_spec){__VA_ARGS__})
#define PASSING(...)                                                                                                   \
    OP(.infer = one_shorter, .native = ADDRESS(count_to), .argument_count = 1,                                         \
       .arguments = &(jit_native_argument){__VA_ARGS__})

START_TEST(a_bad_definition_names_the_field) {
    REFUSED(JIT_ERR_ARGUMENT, "op->size is 0", apply_to_vector, (jit_host_op){0});
    REFUSED(JIT_ERR_ARGUMENT, "op->name is NULL", apply_to_vector, (jit_host_op){.size = sizeof(jit_host_op)});
    REFUSED(JIT_ERR_ARGUMENT, "op->outputs and op->infer", apply_to_vector, OP(.run = run_program));
    REFUSED(JIT_ERR_ARGUMENT, "op->run and op->native", apply_to_vector, OP(.infer = one_shorter));
    REFUSED(JIT_ERR_ARGUMENT, "op->outputs[0] has rank 17", apply_to_vector, DECLARING(JIT_F32, 17, {0}));
    REFUSED(JIT_ERR_SHAPE, "dim 0 of op->outputs[0]", apply_to_vector, DECLARING(JIT_F32, 1, {JIT_DYNAMIC}));
    REFUSED(JIT_ERR_DTYPE, "output 0: 0 is not a dtype", apply_to_vector, DECLARING(.rank = 0));
    REFUSED(JIT_ERR_ARGUMENT, "op->arguments[0]", apply_to_vector, PASSING(JIT_NATIVE_DIM, .dtype = JIT_F16));
    REFUSED(JIT_ERR_ARGUMENT, "tensor 2 of 2", apply_to_vector, PASSING(JIT_NATIVE_DATA, .tensor = 2));
    REFUSED(JIT_ERR_SHAPE, "axis 1 of a tensor of rank 1", apply_to_vector,
            PASSING(JIT_NATIVE_DIM, JIT_I32, .axis = 1));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, host_ops_run_in_the_graphs_order);
    tcase_add_test(tests, a_scalar_function_fuses_and_belongs_to_its_engine);
    tcase_add_test(tests, a_bad_scalar_function_is_refused);
    tcase_add_test(tests, kernels_fuse_around_host_ops);
    tcase_add_test(tests, a_host_op_never_sees_its_output_overlap_its_input);
    tcase_add_test(tests, every_application_runs_in_every_run);
    tcase_add_test(tests, a_host_ops_failure_is_the_runs_error);
    tcase_add_test(tests, a_host_op_may_run_a_program_and_have_several_outputs);
    tcase_add_test(tests, cblas_sgemm_needs_no_wrapper);
    tcase_add_test(tests, a_native_function_may_fail_and_never_gets_a_cut_size);
    tcase_add_test(tests, a_bad_definition_names_the_field);
    tcase_add_loop_test(tests, a_host_op_sees_strides_only_if_it_takes_them, 0, 2);
}
