// Products whose weights are stored in fewer bits: the values on each target, and that no wide copy is kept.
#include "codegen/target.h"
#include "lib/formats/jit.h"
#include "lib/reference/interpreter.h"
#include "test/support/agreement.h"
#include "test/support/api.h"
#include "test/support/placement.h"

enum { COLUMNS = 1003, DEPTH = 128, MAX_INPUTS = 3 };

static const char *const target_names[] = {"x86-64-v2",      "x86-64-v3", "x86-64-v3+vnni", "x86-64-v4",
                                           "x86-64-v4+vnni", "aarch64",   "aarch64+dot"};

static const struct {
    const char *weights, *product;
    int bits; // for each weight, with its share of the scales
} formats[] = {
    {"w: f16[128, 1003], s: f32[1]", "x @ f32(w) * s", 16},
    {"w: bf16[1003, 128], s: f32[1]", "x @ f32(w).T * s", 16},
    {"w: i8[128, 1003], s: f32[1003]", "x @ (f32(w) * s)", 8},
    {"w: i8[1003, 4, 32], s: f16[1003, 4, 1]", "x @ reshape(f32(w) * f32(s), [1003, 128]).T", 9},
    {"w: u8[1003, 4, 16], s: f32[1003, 4, 1]",
     "x @ reshape((f32(concat(w & 15, w >> 4, axis=2)) - 8.0) * s, [1003, 128]).T", 5},
    {"w: u8[1003, 4, 16, 1], s: f32[1003, 4, 1, 1]",
     "x @ reshape((f32(concat(w & 15, w >> 4, axis=3)) - 8.0) * s, [1003, 128]).T", 5},
    {"w: i8[1003, 2, 16], s: f32[1003, 2, 1]",
     "x @ reshape(f32(concat(w & 3, (w >> 2) & 3, (w >> 4) & 3, w >> 6, axis=2)) * s, [1003, 128]).T", 3},
    {"w: u8[1003, 2, 32], s: f32[16]", "x @ reshape(take(s, concat(w & 15, w >> 4, axis=2)), [1003, 128]).T", 4},
};
static const int row_counts[] = {1, 3, 50};

static bool runs_here(const char *name) {
    const Target *target = NULL;
    MUST(target_named, name, &target);
    return target->runs_here;
}

// Fills `tensors` with the inputs, and after them the reference's result. Returns the number of inputs.
static int run_reference(const char *text, void (*fill)(Tensor *, Random *), Tensor *tensors) {
    Graph *graph = NULL;
    MUST(parse_jit, test_arena, "case.jit", text, strlen(text), NULL, &graph);
    Random random = {1};
    int count = graph->parameters.count;
    for (int i = 0; i < count; i++) {
        tensors[i] = random_tensor(test_arena, &random, &graph->parameters.items[i]->outputs->type, SMALL_VALUES);
        if (dtype_size(tensors[i].type.dtype) == 1) fill(&tensors[i], &random);
    }
    MUST(reference_run, test_arena, graph, tensors, tensors + count, NULL);
    return count;
}

static jit_program *run_and_compare(const char *text, const char *settings, const Tensor *values, int inputs,
                                    Tolerance tolerance) {
    jit_program *program = program_of(text, settings);
    Tensor actual = random_tensor(test_arena, &(Random){2}, &values[inputs].type, SMALL_VALUES);
    jit_tensor tensors[MAX_INPUTS + 1];
    for (int i = 0; i <= inputs; i++) {
        const Tensor *value = i < inputs ? &values[i] : &actual;
        tensors[i] =
            (jit_tensor){value->data, copy_sizes(test_arena, &value->type), NULL, value->type.rank, value->type.dtype};
    }
    MUST(run_on, program, tensors);
    const char *problem = disagreement(test_arena, &actual, &values[inputs], tolerance, NULL);
    ck_assert_msg(!problem, "%s: %s", settings, problem);
    return program;
}

static void fill_with_any_bytes(Tensor *tensor, Random *random) {
    for (int64_t i = 0; i < type_elements(&tensor->type); i++)
        ((uint8_t *)tensor->data)[i] = (uint8_t)random_below(random, 256);
}

START_TEST(weights_are_decoded_and_never_stored_wide) {
    int format = _i / COUNT_OF(row_counts), rows = row_counts[_i % COUNT_OF(row_counts)];
    const char *text = arena_printf(test_arena, "def f(x: f32[%d, 128], %s):\n  return %s", rows,
                                    formats[format].weights, formats[format].product);
    Tensor values[MAX_INPUTS + 1];
    int inputs = run_reference(text, fill_with_any_bytes, values);
    int64_t weights = (int64_t)COLUMNS * DEPTH;
    for (int is_constant = 0; is_constant <= 1; is_constant++) {
        jit_program *program = run_and_compare(text, is_constant ? "threads=1 constant_inputs=w,s" : "threads=1",
                                               values, inputs, (Tolerance){256, .floor = 64 * SMALL_MAGNITUDE});
        ck_assert_int_le(jit_program_counter(program, "precomputed_bytes"), weights * formats[format].bits / 8 * 9 / 8);
        ck_assert_int_lt(jit_program_counter(program, "intermediate_bytes"), weights * 3);
    }
}

START_TEST(a_long_prompt_leaves_no_wide_copy_behind) {
    const char *text = "def f(x: f32[300, 128], w: i8[128, 40], s: f32[40]):\n  return x @ (f32(w) * s)";
    Tensor values[MAX_INPUTS + 1];
    int inputs = run_reference(text, fill_with_any_bytes, values);
    jit_program *program =
        run_and_compare(text, "constant_inputs=w,s", values, inputs, (Tolerance){256, .floor = 64 * SMALL_MAGNITUDE});
    ck_assert_int_le(jit_program_counter(program, "precomputed_bytes"), 128L * 40);
}

// Runs of 255 beside runs of -128 are what a saturating instruction gets wrong.
static void fill_with_extremes(Tensor *tensor, Random *random) {
    static const uint8_t extremes[] = {0x80, 0xff, 0x80, 0xff, 0x7f, 0};
    for (int64_t i = 0; i < type_elements(&tensor->type); i++)
        ((uint8_t *)tensor->data)[i] = extremes[random_below(random, COUNT_OF(extremes))];
}

static const char *integer_product(int signs, int rows, int depth) {
    return arena_printf(test_arena, "def f(x: %c8[%d, %d], w: %c8[%d, 53]):\n  return i32(x) @ i32(w)", "ui"[signs & 1],
                        rows, depth, "iu"[signs >> 1], depth);
}

START_TEST(integer_products_are_exact) {
    static const int shapes[][2] = {{1, 64}, {31, 1100}, {7, 70}, {20, 33}};
    const char *text = integer_product(_i % 4, shapes[_i / 4][0], shapes[_i / 4][1]);
    Tensor values[MAX_INPUTS + 1];
    int inputs = run_reference(text, fill_with_extremes, values);
    for (int i = 0; i < COUNT_OF(target_names); i++)
        for (int is_constant = 0; is_constant <= 1 && runs_here(target_names[i]); is_constant++)
            run_and_compare(
                text, arena_printf(test_arena, "target=%s%s", target_names[i], is_constant ? " constant_inputs=w" : ""),
                values, inputs, (Tolerance){0});
}

static const struct {
    const char *dtype, *other_dims, *weights, *product;
} products_of_fields[] = {
    {"i8", "3, 1, 2, 16", "u8[3, 77, 1, 16]", "contract(i32(x), i32(concat(w & 15, w >> 4, axis=2)), axis=[-2, -1])"},
    {"u8", "1, 4, 300", "u8[40, 1, 300]",
     "contract(i32(x), i32(concat(w & 3, (w >> 2) & 3, (w >> 4) & 3, w >> 6, axis=1)), axis=[-2, -1])"},
    {"i8", "1, 4, 300", "u8[40, 1, 300]",
     "contract(i32(x), i32(concat(w & 3, (w >> 2) & 3, (w >> 4) & 3, w >> 6, axis=1)), axis=[-2, -1])"},
    {"i8", "1400", "u8[90, 700, 1]", "i32(x) @ reshape(i32(concat(w & 15, w >> 4, axis=2)), [90, 1400]).T"},
    {"i8", "35, 2, 1", "u8[35, 1, 50]", "contract(f32(x), f32(concat(w & 15, w >> 4, axis=1)), axis=[1, 2])"},
};

START_TEST(fields_of_a_byte_are_taken_apart_in_registers) {
    int form = _i / COUNT_OF(row_counts);
    const char *text =
        arena_printf(test_arena, "def f(x: %s[%d, %s], w: %s):\n  return %s", products_of_fields[form].dtype,
                     row_counts[_i % COUNT_OF(row_counts)], products_of_fields[form].other_dims,
                     products_of_fields[form].weights, products_of_fields[form].product);
    Tensor values[MAX_INPUTS + 1];
    int inputs = run_reference(text, _i % COUNT_OF(row_counts) == 1 ? fill_with_extremes : fill_with_any_bytes, values);
    for (int i = 0; i < COUNT_OF(target_names); i++) {
        if (!runs_here(target_names[i])) continue;
        const char *settings = arena_printf(test_arena, "target=%s constant_inputs=w", target_names[i]);
        jit_program *program = run_and_compare(text, settings, values, inputs, (Tolerance){0});
        ck_assert_int_le(jit_program_counter(program, "precomputed_bytes"), 2 * type_bytes(&values[1].type));
        ASSERT_CONTAINS(dump_of(program, "nests:lower"), "fields a byte");
    }
}

START_TEST(each_target_multiplies_bytes_with_its_own_instruction) {
    static const struct {
        int target, signs;
        const char *instruction;
    } cases[] = {{0, 0, "\tpmaddwd"}, {1, 0, "vpmaddwd"}, {2, 0, "vpdpbusd"}, {2, 1, "vpdpwssd"}, {3, 0, "vpmaddwd"},
                 {4, 0, "vpdpbusd"},  {4, 3, "vpdpbusd"}, {6, 1, "sdot"},     {6, 2, "udot"}};
    const char *settings = arena_printf(test_arena, "target=%s", target_names[cases[_i].target]);
    ASSERT_CONTAINS(dump_of(program_of(integer_product(cases[_i].signs, 64, 256), settings), "asm"),
                    cases[_i].instruction);
}

START_TEST(fields_are_multiplied_as_bytes) {
    static const char *const instructions[] = {"\tpmaddubsw", "vpmaddubsw", "vpdpbusd", "vpmaddubsw",
                                               "vpdpbusd",    "mla",        "sdot"};
    const char *text =
        arena_printf(test_arena, "def f(x: i8[5, %s], w: %s):\n  return %s", products_of_fields->other_dims,
                     products_of_fields->weights, products_of_fields->product);
    const char *settings = arena_printf(test_arena, "target=%s constant_inputs=w", target_names[_i]);
    ASSERT_CONTAINS(dump_of(program_of(text, settings), "asm"), instructions[_i]);
}

static const struct {
    const char *table, *index;
    bool is_checked;
} look_ups[] = {
    {"f32[16]", "w & 15", false},     {"i32[16]", "w >> 4", false},     {"f32[5]", "(i8(w) >> 2) & 3", false},
    {"f32[11]", "i64(w) & 9", false}, {"f64[16]", "w >> 4", false},     {"f32[256]", "w", false},
    {"f32[16]", "i8(w) >> 4", true},  {"f32[256]", "i32(i8(w))", true},
};

static const char *look_up(int i) {
    return arena_printf(test_arena, "def f(w: u8[203], t: %s):\n  return take(t, %s)", look_ups[i].table,
                        look_ups[i].index);
}

START_TEST(only_an_index_that_may_be_out_of_range_is_checked) {
    Tensor values[MAX_INPUTS + 1];
    int inputs = run_reference(look_up(_i), fill_with_any_bytes, values);
    for (int i = 0; i < COUNT_OF(target_names); i++) {
        if (!runs_here(target_names[i])) continue;
        const char *settings = arena_printf(test_arena, "target=%s", target_names[i]);
        jit_program *program = run_and_compare(look_up(_i), settings, values, inputs, (Tolerance){0});
        ck_assert_int_eq(strstr(dump_of(program, "plan"), "checked_index") != NULL, look_ups[_i].is_checked);
    }
}

START_TEST(a_small_table_is_permuted) {
    static const char *const cases[][2] = {
        {"target=x86-64-v3", "vperm"}, {"target=x86-64-v4", "vperm"}, {"target=aarch64", "tbl"}};
    for (int i = 0; i < 3; i++) ASSERT_CONTAINS(dump_of(program_of(look_up(i), cases[_i][0]), "asm"), cases[_i][1]);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, only_an_index_that_may_be_out_of_range_is_checked, 0, COUNT_OF(look_ups));
    tcase_add_loop_test(tests, a_small_table_is_permuted, 0, 3);
    tcase_add_loop_test(tests, weights_are_decoded_and_never_stored_wide, 0, COUNT_OF(formats) * COUNT_OF(row_counts));
    tcase_add_test(tests, a_long_prompt_leaves_no_wide_copy_behind);
    tcase_add_loop_test(tests, integer_products_are_exact, 0, 16);
    tcase_add_loop_test(tests, fields_of_a_byte_are_taken_apart_in_registers, 0,
                        COUNT_OF(products_of_fields) * COUNT_OF(row_counts));
    tcase_add_loop_test(tests, each_target_multiplies_bytes_with_its_own_instruction, 0, 9);
    tcase_add_loop_test(tests, fields_are_multiplied_as_bytes, 0, COUNT_OF(target_names));
}
