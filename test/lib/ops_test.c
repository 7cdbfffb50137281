// Inference errors, and the composites and scalar rules that ONNX's cases do not reach.
#include "lib/graph/composites/formula.h"
#include "lib/graph/registry.h"
#include "lib/reference/interpreter.h"
#include "lib/reference/specialize.h"
#include "test/support/test.h"

#include <math.h>

#define NUMBERS_OF(...) (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__}))
#define LIST_OF(key, ...) INTS_ATTR(key, ((int64_t[]){__VA_ARGS__}), COUNT_OF(((int64_t[]){__VA_ARGS__})))
#define VECTOR(dtype, ...) vector(dtype, NUMBERS_OF(__VA_ARGS__))
#define GIVES(value, ...) gives(value, NUMBERS_OF(__VA_ARGS__))

static Graph *graph;

static void new_graph(void) { graph = graph_create(test_arena, "test"); }

static Value *vector(jit_dtype dtype, const double *numbers, int count) {
    Tensor tensor = tensor_create(test_arena, &FIXED_TYPE(dtype, count));
    for (int i = 0; i < count; i++) tensor_set(&tensor, i, scalar_convert((Scalar){.f = numbers[i]}, JIT_F64, dtype));
    return graph_constant(graph, &tensor);
}

static Value *matrix(const char *name, int64_t rows, int64_t columns) {
    return graph_parameter(graph, name, &FIXED_TYPE(JIT_F32, rows, columns));
}

static void gives(Value *value, const double *expected, int count) {
    Tensor result;
    jit_error error;
    graph_result(graph, "y", as_dtype(value, JIT_F64));
    ASSERT_OK(reference_run(test_arena, graph, NULL, &result, NULL, &error), error);
    ck_assert_int_eq(type_elements(&result.type), count);
    for (int i = 0; i < count; i++) ck_assert_double_eq(tensor_get(&result, i).f, expected[i]);
    new_graph();
}

static void fails(const Value *value, const char *message) {
    ck_assert_ptr_null(value);
    ASSERT_CONTAINS(graph->error.message, message);
    new_graph();
}

START_TEST(inference_names_the_op_and_the_cause) {
    fails(plus(matrix("a", 2, 3), matrix("b", 2, 4)), "add: shapes do not broadcast: f32[2, 3] and f32[2, 4]");
    fails(plus(matrix("a", 2, 3), VECTOR(JIT_I8, 1)), "dtypes differ: f32[2, 3] and i8[1]");
    fails(DO(EXP, VECTOR(JIT_I8, 1)), "takes f16, bf16, f32, f64");
    fails(DO(MATMUL, matrix("a", 2, 3), matrix("b", 4, 2)), "inner sizes differ");
    fails(DO_WITH(SUM, matrix("a", 2, 3), INT_ATTR("axis", 2)), "axis 2 is out of range");
    fails(DO_WITH(RESHAPE, matrix("a", 2, 3), LIST_OF("shape", 4, -1)), "6 elements");
    fails(DO_WITH(RESHAPE, matrix("a", 2, 3), LIST_OF("shape", INT64_MAX, 4)), "overflows");
    fails(DO_WITH(TILE, matrix("a", 2, 3), LIST_OF("repetitions", INT64_MAX)), "overflows");
    fails(DO_WITH(SPLIT, matrix("a", 2, 3), LIST_OF("sizes", 1, 2)), "do not add up");
    ASSERT_CONTAINS(op_unknown_message(test_arena, NULL, "sofmax"), "softmax");
}

START_TEST(named_dims_may_be_one_but_must_agree) {
    int64_t n = graph_named_dim(graph, "N");
    Value *a = matrix("a", n, n);
    Value *sum = plus(a, matrix("b", n, graph_named_dim(graph, "M")));
    ck_assert(type_equal(&sum->type, &FIXED_TYPE(JIT_F32, n, JIT_DYNAMIC)));
    jit_error error;
    Tensor inputs[] = {{.type = FIXED_TYPE(JIT_F32, 3, 3)}, {.type = FIXED_TYPE(JIT_F32, 4, 1)}};
    ck_assert_int_eq(graph_check_inputs(test_arena, graph, inputs, &error), JIT_ERR_SHAPE);
    ASSERT_CONTAINS(error.message, "input 'b': dim 0 (N) is 4, but 3 in input 'a'");
}

START_TEST(layers_keep_what_is_known_of_an_image) {
    int64_t n = graph_named_dim(graph, "N"), height = graph_named_dim(graph, "H");
    Value *x = graph_parameter(graph, "x", &FIXED_TYPE(JIT_F32, n, 3, height, 9));
    Value *weight = graph_parameter(graph, "w", &FIXED_TYPE(JIT_F32, 8, 3, 3, 3));
    x = formula_apply(OP_CONV, VALUES(x, weight), ATTRS(INT_ATTR("strides", 2)));
    ck_assert(type_equal(&x->type, &FIXED_TYPE(JIT_F32, n, 8, JIT_DYNAMIC, 4)));
    x = DO_WITH(MAX_POOL, x, INT_ATTR("kernel_shape", 2));
    x = DO_WITH(RESIZE, x, FLOATS_ATTR("scales", ((double[]){1, 1, 2, 2.5}), 4));
    ck_assert(type_equal(&x->type, &FIXED_TYPE(JIT_F32, n, 8, JIT_DYNAMIC, 7)));
    Value *size = graph_parameter(graph, "size", &(Type){.dtype = JIT_I64});
    x = DO_WITH(RESIZE, x, LATE_ATTR("sizes", size), INT_ATTR("axes", 2));
    x = DO_WITH(EINSUM, x, STRING_ATTR("equation", "...hw->w..."));
    ck_assert(type_equal(&x->type, &FIXED_TYPE(JIT_F32, 7, n, 8)));
}

START_TEST(only_values_that_reach_an_attribute_decide_shapes) {
    Value *x = matrix("x", JIT_DYNAMIC, 2), *k = graph_parameter(graph, "k", &(Type){.dtype = JIT_I64});
    DO_WITH(RESHAPE, x, LATE_ATTR("shape", DO(STACK, k, DO(SIZE, x))));
    const bool *decides = graph_deciding_parameters(test_arena, graph);
    ck_assert(!decides[0] && decides[1]);
}

static Value *padded(const char *mode) {
    return DO_WITH(PAD, VECTOR(JIT_I32, 1, 2, 3), LIST_OF("pads", 5, 4), STRING_ATTR("mode", mode));
}

START_TEST(composites_follow_their_definitions) {
    GIVES(padded("reflect"), 2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3);
    GIVES(padded("symmetric"), 2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1);
    GIVES(padded("wrap"), 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1);
    GIVES(DO_WITH(ROLL, VECTOR(JIT_I8, 1, 2, 3), INT_ATTR("shift", -4)), 2, 3, 1);
    GIVES(DO(ARGMAX, VECTOR(JIT_F32, 9, NAN, NAN)), 1);
    GIVES(DO(VAR, VECTOR(JIT_F64, 1e12, 1e12 + 2)), 1);
    GIVES(DO(ANY, VECTOR(JIT_F16, 0, 0.5)), 1);
    GIVES(DO(ALL, VECTOR(JIT_F16, 0, 0.5)), 0);
}

START_TEST(no_op_takes_a_name_that_is_left_to_users) {
    for (int code = 0; code < OP_COUNT; code++) ck_assert(strncmp(ops[code].name, "user_", strlen("user_")) != 0);
}

START_TEST(integers_never_trap) {
    GIVES(DO(FLOOR_DIVIDE, VECTOR(JIT_I64, -7, 7, -0x1p63), VECTOR(JIT_I64, 2, 0, -1)), -4, 0, -0x1p63);
    GIVES(DO(REMAINDER, VECTOR(JIT_I64, -7, 7, -0x1p63), VECTOR(JIT_I64, 2, 0, -1)), 1, 0, 0);
    GIVES(DO(BITWISE_RIGHT_SHIFT, VECTOR(JIT_I8, -8, 8), VECTOR(JIT_I8, 100, -1)), -1, 0);
}

static double scale_by(float x, int8_t exponent) { return ldexp(x, exponent); }

START_TEST(a_users_function_is_called_with_its_own_signature) {
    Registry *registry = registry_create(test_arena);
    ScalarFunction function = {(void (*)(void))scale_by, JIT_F64, {JIT_F32, JIT_I8}, 2};
    ck_assert_int_eq(registry_add_function(test_arena, registry, "scale_by", &function, NULL), JIT_OK);
    ck_assert_int_eq(registry_add_function(test_arena, registry, "exp", &function, NULL), JIT_ERR_ARGUMENT);
    const Op *op = op_named(registry, "scale_by");
    GIVES(first_output(graph_add(graph, op, VALUES(VECTOR(JIT_F32, 3), VECTOR(JIT_I8, -1, 2)), NULL, 0)), 1.5, 12);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, new_graph, NULL);
    tcase_add_test(tests, inference_names_the_op_and_the_cause);
    tcase_add_test(tests, named_dims_may_be_one_but_must_agree);
    tcase_add_test(tests, layers_keep_what_is_known_of_an_image);
    tcase_add_test(tests, only_values_that_reach_an_attribute_decide_shapes);
    tcase_add_test(tests, composites_follow_their_definitions);
    tcase_add_test(tests, no_op_takes_a_name_that_is_left_to_users);
    tcase_add_test(tests, integers_never_trap);
    tcase_add_test(tests, a_users_function_is_called_with_its_own_signature);
}
