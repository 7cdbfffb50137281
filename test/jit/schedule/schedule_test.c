// What the scheduler makes of typical graphs: how many launches, how much memory between them, and the right values.
#include "lib/formats/jit.h"
#include "lib/reference/interpreter.h"
#include "test/support/agreement.h"
#include "test/support/api.h"
#include "test/support/placement.h"
#include "test/support/poison.h"
#include "test/support/test.h"

#include <fenv.h>
#include <jitfuse/jitfuse.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_TENSORS = 8 };

typedef struct {
    const char *parameters, *body;
    int launches;
    int64_t intermediate_bytes; // at most
} Case;

static const Case cases[] = {
    // Views
    {"a: f32[70, 90], b: f32[90, 70]", "return (a + b.T) * 0.5", 1, 0},
    {"x: f64[3, 41, 50]", "return permute_dims(x, [2, 0, 1])", 1, 0},
    {"x: u8[2, 9, 31, 3]", "return permute_dims(astype(x, f32) / [1.0, 2.0, 3.0], [0, 3, 1, 2])", 1, 0},
    {"x: f32[3, 50, 33]", "return permute_dims(tanh(x), [1, 2, 0])", 1, 0},
    {"x: f32[6, 4, 35]", "return reshape(permute_dims(exp(x), [1, 0, 2]), [2, 420]) + 1.0", 1, 0},
    {"x: f32[6, 10]", "return reshape(exp(x), [10, 6])[1:, ::-1]", 1, 0},
    {"x: f32[9, 64], c: f32[9, 64]", "return x * c + concat([-x[:, 32:], x[:, :32]], axis=1)", 1, 0},
    {"x: f32[9, 64]", "return reshape(stack([-x[:, 1::2], x[:, ::2]], axis=2), [9, 64]) * x", 1, 0},
    {"x: f32[40, 50]", "t = exp(x); return t[1:-1, 2:] + t[1:-1, :-2] + t[2:, 1:-1] + t[:-2, 1:-1]", 1, 0},
    {"x: f32[2, 12, 33, 9]", "return permute_dims(relu(x), [0, 2, 3, 1])", 1, 0},
    {"x: f32[3, 20, 21]", "return permute_dims(astype(x * 9.0, i8), [1, 2, 0])", 1, 0},
    // Work on a smaller domain
    {"x: f32[40, 50], s: f32[40, 1]", "return x * sigmoid(s)", 1, 0},
    {"x: f32[40, 50], s: f32[50]", "return x * sigmoid(s)", 1, 0},
    {"x: f32[4000, 50], s: f32[50]", "return x * sigmoid(s)", 2, 4096},
    // Reductions
    {"x: f32[30, 100]", "return softmax(x * 0.5, axis=-1)", 1, 0},
    {"x: f32[300, 3]", "return softmax(x, axis=-1)", 1, 0},
    {"x: f32[4, 20, 70]", "return softmax(x, axis=1)", 1, 0},
    {"x: f32[21, 20000]", "return softmax(x, axis=0)", 1, 0},
    {"x: f32[3, 5000]", "return log_softmax(x, axis=-1)", 1, 0},
    {"x: f32[100, 30]", "return softmax(x.T, axis=-1)", 1, 0},
    {"x: f16[7, 300]",
     "d = x - mean(x, axis=-1, keepdims=True); return d / sqrt(mean(d * d, axis=-1, keepdims=True) + 1.0)", 1, 0},
    {"x: f32[2, 6, 50]",
     "g = reshape(x, [2, 3, 100]); return reshape(g - mean(g, axis=2, keepdims=True), [2, 6, 50]) * x[:1, :, :1]", 1,
     0},
    {"x: f32[300000]", "return mean(x * x)", 1, 4096},
    {"x: f32[1, 100000]", "return log_softmax(x, axis=-1)", 3, 4096},
    {"x: f32[9000, 40]", "d = x - mean(x, axis=0); return d / sqrt(mean(d * d, axis=0))", 3, 9000 * 40 * 4 / 8},
    {"a: f32[200, 1, 35], b: f32[170, 35]", "return sum((a - b) * (a - b), axis=-1)", 1, 0},
    {"x: f32[8, 5, 50]", "return sum(x, axis=[0, 2]), max(x, axis=[0, 2])", 1, 0},
    {"a: f64[403, 1100], x: f64[1100]", "return tanh(a @ x)", 1, 32768},
    {"y: f32[300], a: f32[300, 90]", "return y @ a", 1, 0},
    {"x: f32[20, 77]", "return argmax(x, axis=1)", 1, 0},
    {"x: f32[20, 77]", "return cumulative_sum(softmax(x, axis=1), axis=1)", 1, 0},
    {"x: f32[3, 8300]", "return argmax(x, axis=1), argmin(round(x), axis=1)", 1, 1024},
    {"x: i8[8192, 5]", "return argmax(x, axis=0)", 1, 1024},
    // Short loops that are widened
    {"x: f32[600, 6], s: f32[6]", "return x * sigmoid(s) + astype(iota(shape=[6]), f32)", 1, 0},
    {"x: f32[600, 5]", "return sum(x, axis=0), max(x, axis=0)", 1, 0},
    {"x: f32[2, 90, 8, 5]", "return x - mean(x, axis=[1, 3], keepdims=True)", 1, 0},
    // Very many short rows
    {"x: f32[8200, 6]", "return softmax(x, axis=1)", 1, 0},
    {"x: f32[8200, 21]", "return softmax(x, axis=1)", 1, 0},
    {"x: f64[8201, 7], b: f64[7]", "return x * b, argmax(x, axis=1)", 1, 0},
    {"x: f16[2, 9, 4099]", "return permute_dims(relu(x), [0, 2, 1])", 1, 0},
    {"x: u8[8199, 5], keep: bool[8199, 5]", "return where(keep, x, 3).T, (x > x[:, :1]) & keep", 1, 0},
    {"x: f32[8195, 7]", "return cumulative_sum(softmax(x, axis=1), axis=1)", 1, 0},
    {"x: f16[50, 3]", "return cumulative_sum(x[:, ::-1], axis=1) * x", 1, 0},
    {"x: f32[70, 11]", "return x[:, 0] * x[:, 2] + x[:, 5] - x[:, 10]", 1, 0},
    // Only the elements that are picked are computed.
    {"x: f32[50, 300]", "return take_along_axis(log_softmax(x, axis=1), argmin(x, axis=1, keepdims=True), axis=1)", 1,
     0},
    // Products. A right operand that is not constant is read in place, or else takes a launch to pack.
    {"x: f32[2, 25, 40], w: f32[40, 70], b: f32[70]", "return relu(x @ w + b)", 1, 48 * 128 * 4},
    {"x: f64[13, 40], w: f64[70, 40]", "return x @ w.T", 2, 48 * 96 * 8},
    {"x: f64[101, 600], w: f64[600, 128]", "return x @ w / 64.0", 2, 608 * 128 * 8},
    {"x: f16[9, 40], w: f16[40, 70]", "return x @ w + x[::-1] @ w", 2, 3 * 9 * 40 * 4},
    {"x: f32[8, 300], w: f32[300, 1001]", "return x @ w / 16.0", 1, 0},
    {"x: f32[3001, 8], y: f32[3001, 16]", "return x.T @ y / 256.0", 1, 0},
    {"x: f32[40], w: f32[70, 40]", "return w @ x", 1, 0},
    {"x: i32[9, 40], w: i32[40, 70]", "return x @ w", 1, 0},
    {"q: f32[2, 3, 200, 16], k: f32[2, 3, 200, 16], v: f32[2, 3, 200, 16]",
     "return softmax(q @ k.mT * 0.25, axis=-1) @ v", 2, 6 * 200 * 200 * 4 / 2},
};

static void destroy_program(void *program) { jit_program_destroy(program); }

static jit_program *compile(const char *text) {
    jit_error error;
    jit_graph *graph = NULL;
    jit_program *program = NULL;
    ASSERT_OK(jit_graph_parse(NULL, "case.jit", text, strlen(text), &graph, &error), error);
    ASSERT_OK(jit_compile_graph(graph, NULL, &program, &error), error);
    jit_graph_destroy(graph);
    arena_defer(test_arena, destroy_program, program);
    return program;
}

static const char *text_of(const char *parameters, const char *body) {
    char *text = arena_printf(test_arena, "def f(%s):\n %s\n", parameters, body);
    for (char *end = strchr(text, ';'); end; end = strchr(end, ';')) *end = '\n';
    return text;
}

static void check_values(jit_program *program, const Graph *graph, Random *random, bool is_dense) {
    int inputs = graph->parameters.count, outputs = graph->results.count;
    Tensor values[MAX_TENSORS];
    Placement *places[MAX_TENSORS];
    jit_tensor tensors[MAX_TENSORS];
    jit_error error;
    for (int i = 0; i < inputs; i++)
        values[i] = random_tensor(test_arena, random, &graph->parameters.items[i]->outputs->type, SMALL_VALUES);
    ASSERT_OK(reference_run(test_arena, graph, values, values + inputs, NULL, &error), error);
    for (int i = 0; i < inputs + outputs; i++) {
        places[i] = place(test_arena, random, &values[i].type, is_dense, 0);
        if (i < inputs) placement_write(places[i], &values[i]);
        tensors[i] = placed_tensor(places[i]);
    }
    ASSERT_OK(jit_program_run(program, tensors, (size_t)inputs, tensors + inputs, (size_t)outputs, &error), error);
    for (int i = inputs; i < inputs + outputs; i++) {
        Tensor actual = placement_read(test_arena, places[i]);
        Tolerance tolerance = {actual.type.dtype == JIT_F16 ? 4 : 256, .floor = SMALL_MAGNITUDE};
        const char *problem = disagreement(test_arena, &actual, &values[i], tolerance, NULL);
        ck_assert_msg(!problem, "%s", problem);
    }
}

static bool raises_invalid(const char *text, const jit_allocator *allocator) {
    jit_options *options = options_of("threads=1");
    MUST(jit_options_set_allocator, options, allocator);
    jit_program *program = compiled(parsed(NULL, text), options);
    size_t inputs = jit_program_input_count(program), count = inputs + jit_program_output_count(program);
    jit_tensor tensors[MAX_TENSORS];
    Random random = {0};
    for (size_t i = 0; i < count; i++) {
        const jit_spec *spec =
            &(i < inputs ? jit_program_input(program, i) : jit_program_output(program, i - inputs))->spec;
        Type type = fixed_type(spec->dtype, spec->rank, spec->shape);
        tensors[i] = (jit_tensor){random_tensor(test_arena, &random, &type, SMALL_VALUES).data, spec->shape, NULL,
                                  spec->rank, spec->dtype};
    }
    feclearexcept(FE_INVALID);
    MUST(run_on, program, tensors);
    return fetestexcept(FE_INVALID);
}

// Such arithmetic would change no result, but on subnormals it would take many times as long.
START_TEST(no_arithmetic_reads_what_nothing_wrote) {
    const char *text = text_of(cases[_i].parameters, cases[_i].body);
    ck_assert_int_eq(raises_invalid(text, &poisoning_allocator), raises_invalid(text, &zeroing_allocator));
}

// An underflow is what makes Intel's CPUs take a slow path.
START_TEST(the_exponential_of_a_masked_score_does_not_underflow) {
    static const char *const ops_of_scores[] = {"exp", "exp2", "sigmoid"};
    const char *text = arena_printf(test_arena, "def f(x: f32[4]):\n  return %s(x)", ops_of_scores[_i]);
    jit_program *program = program_of(text, "threads=1");
    float x[] = {-INFINITY, -1e4f, -1e9f, -3.4e38f};
    feclearexcept(FE_UNDERFLOW);
    MUST(run_on, program, TENSORS(F32(x, 4), F32(x, 4)));
    ck_assert(!fetestexcept(FE_UNDERFLOW));
    ASSERT_FLOATS(x, 0, 0, 0, 0);
}

START_TEST(schedules_as_expected) {
    const char *text = text_of(cases[_i].parameters, cases[_i].body);
    jit_program *program = compile(text);
    ck_assert_int_eq(jit_program_counter(program, "launches"), cases[_i].launches);
    ck_assert_int_le(jit_program_counter(program, "intermediate_bytes"), cases[_i].intermediate_bytes);
    Graph *graph = NULL;
    jit_error error;
    ASSERT_OK(parse_jit(test_arena, "case.jit", text, strlen(text), NULL, &graph, &error), error);
    Random random = {(uint64_t)_i};
    for (int trial = 0; trial < 3; trial++) check_values(program, graph, &random, trial == 0);
}

// Runs a graph of one f32 matrix, whose result has `result_count` elements along one axis.
static const float *run_on_matrix(jit_program *program, float *data, int64_t rows, int64_t columns,
                                  int64_t result_count) {
    jit_tensor input = {data, (int64_t[]){rows, columns}, NULL, 2, JIT_F32};
    jit_tensor output = {NEW(test_arena, float, result_count), &result_count, NULL, 1, JIT_F32};
    jit_error error;
    ASSERT_OK(jit_program_run(program, &input, 1, &output, 1, &error), error);
    return output.data;
}

START_TEST(a_row_has_the_same_bits_among_any_number_of_rows) {
    static const int64_t lengths[] = {2, 4, 5, 100, 1025, 40000, 140000};
    int64_t length = lengths[_i];
    jit_program *program =
        compile(text_of("x: f32[R, N]", "return sum(x * x - mean(x, axis=1, keepdims=True), axis=1)"));
    float *data = NEW(test_arena, float, 33 * length);
    for (int64_t i = 0; i < 33 * length; i++) data[i] = sinf((float)i);
    const float *many = run_on_matrix(program, data, 33, length, 33);
    for (int64_t rows = 1; rows <= 5; rows++)
        ck_assert_mem_eq(run_on_matrix(program, data, rows, length, rows), many, (size_t)rows * sizeof(float));
}

// After a layer the channels are innermost, so the positions are no longer a row.
START_TEST(an_image_pools_to_the_same_bits_in_any_batch) {
    enum { IMAGES = 19 };
    static const int shapes[][2] = {{2, 2}, {3, 40}, {16, 7}, {17, 2}, {40, 23}};
    int channels = shapes[_i][0], side = shapes[_i][1];
    int64_t length = (int64_t)channels * side * side;
    const char *body = arena_printf(test_arena,
                                    "y = max_pool(reshape(x, [-1, %d, %d, %d]), kernel_shape=[1, 1])\n"
                                    "    return reshape(mean(y * 1.5, axis=[2, 3]), [-1])",
                                    channels, side, side);
    jit_program *program = compile(text_of("x: f32[R, N]", body));
    float *data = NEW(test_arena, float, length *IMAGES);
    for (int64_t i = 0; i < length * IMAGES; i++) data[i] = sinf((float)i);
    ck_assert_mem_eq(run_on_matrix(program, data, 1, length, channels),
                     run_on_matrix(program, data, IMAGES, length, (int64_t)IMAGES * channels),
                     channels * sizeof(float));
}

// Many short rows are unrolled, or get code with no inner loop.
START_TEST(a_short_row_has_the_same_bits_among_very_many) {
    enum { ROWS = 40000, FEW = 7 };
    int64_t length = (int64_t[]){5, 8, 11, 16, 18, 44, 57}[_i];
    jit_program *program = compile(text_of("x: f32[R, N]", "return sum(x, axis=1)"));
    float *data = NEW(test_arena, float, ROWS *length);
    for (int64_t i = 0; i < ROWS * length; i++) data[i] = sinf((float)i);
    ck_assert_mem_eq(run_on_matrix(program, data, FEW, length, FEW), run_on_matrix(program, data, ROWS, length, ROWS),
                     FEW * sizeof(float));
}

// Among many pairs of rows, the sum is unrolled.
START_TEST(a_pair_of_rows_has_the_same_bits_among_very_many) {
    enum { ROWS = 300, FEW = 2 };
    int64_t length = (int64_t[]){3, 13, 32, 45, 64}[_i];
    jit_program *program = compile(text_of("x: f32[R, N]", "return reshape(sum(x[:, None] * x, axis=2), [-1])"));
    float *data = NEW(test_arena, float, ROWS *length);
    for (int64_t i = 0; i < ROWS * length; i++) data[i] = sinf((float)i);
    const float *many = run_on_matrix(program, data, ROWS, length, (int64_t)ROWS * ROWS);
    ck_assert_mem_eq(run_on_matrix(program, data, FEW, length, (int64_t)FEW * FEW), many, FEW * sizeof(float));
}

START_TEST(an_index_is_checked_where_every_position_gives_the_same) {
    static const char *const sources[] = {"x[:1, 0]", "broadcast_to(exp(x[0, 0]), [100])"};
    jit_program *program =
        compile(text_of("x: f32[1, 1]", arena_printf(test_arena, "return take(%s, astype(x[0], i64))", sources[_i])));
    jit_tensor input = {(float[]){100}, (int64_t[]){1, 1}, NULL, 2, JIT_F32};
    jit_tensor output = {(float[1]){0}, (int64_t[]){1}, NULL, 1, JIT_F32};
    ck_assert_int_eq(jit_program_run(program, &input, 1, &output, 1, NULL), JIT_ERR_INDEX);
}

// Adding the same number over and over is the worst case: every rounding errs the same way.
START_TEST(a_long_sum_is_as_accurate_as_a_pairwise_one) {
    static const struct {
        int axis;
        int64_t rows, columns;
    } sums[] = {{1, 2, 3000017}, {0, 300007, 20}, {0, 2000003, 3}, {0, 1000, 2000}};
    int64_t rows = sums[_i].rows, columns = sums[_i].columns, terms = sums[_i].axis ? columns : rows;
    jit_program *program =
        compile(text_of("x: f32[R, N]", arena_printf(test_arena, "return sum(x, axis=%d)", sums[_i].axis)));
    float *data = NEW(test_arena, float, rows *columns);
    for (int64_t i = 0; i < rows * columns; i++) data[i] = 0.1F;
    const float *totals = run_on_matrix(program, data, rows, columns, rows * columns / terms);
    double exact = (double)0.1F * (double)terms;
    for (int64_t i = 0; i < rows * columns / terms; i++)
        ck_assert_double_eq_tol(totals[i], exact, exact * log2((double)terms) * 0x1p-24);
}

// Sizes fall into a few classes, and only a new class compiles.
START_TEST(a_sweep_of_sizes_compiles_few_kernels) {
    static const char *const graphs[][2] = {
        {"x: f32[R, N], bias: f32[N], skip: f32[R, N], gamma: f32[N], beta: f32[N]",
         "return layer_norm(x + bias + skip, gamma, beta)"},
        {"x: f32[4, 12, R, N], keep: bool[4, 1, 1, N]", "return softmax(where(keep, x * 0.125, -10000.0), axis=-1)"},
    };
    jit_program *program = compile(text_of(graphs[_i][0], graphs[_i][1]));
    jit_error error;
    ASSERT_OK(jit_program_prepare(program, (jit_dim_range[]){{"R", 0, 600}, {"N", 128, 128}}, 2, &error), error);
    ASSERT_OK(jit_program_prepare(program, (jit_dim_range[]){{"R", 128, 128}, {"N", 0, 600}}, 2, &error), error);
    ck_assert_int_ge(jit_program_counter(program, "kernels_compiled"), 1);
    ck_assert_int_le(jit_program_counter(program, "kernels_compiled"), 12);
}

void add_tests(TCase *tests) {
    setenv("JITFUSE_VERIFY", "1", 1);
    tcase_add_loop_test(tests, no_arithmetic_reads_what_nothing_wrote, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, the_exponential_of_a_masked_score_does_not_underflow, 0, 3);
    tcase_add_loop_test(tests, schedules_as_expected, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, a_row_has_the_same_bits_among_any_number_of_rows, 0, 7);
    tcase_add_loop_test(tests, an_image_pools_to_the_same_bits_in_any_batch, 0, 5);
    tcase_add_loop_test(tests, a_short_row_has_the_same_bits_among_very_many, 0, 7);
    tcase_add_loop_test(tests, a_pair_of_rows_has_the_same_bits_among_very_many, 0, 5);
    tcase_add_loop_test(tests, an_index_is_checked_where_every_position_gives_the_same, 0, 2);
    tcase_add_loop_test(tests, a_long_sum_is_as_accurate_as_a_pairwise_one, 0, 4);
    tcase_add_loop_test(tests, a_sweep_of_sizes_compiles_few_kernels, 0, 2);
}
