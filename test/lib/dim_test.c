// Dims against plain integers: wherever the guards hold, a computation on symbols gives what it gives on numbers.
#include "lib/base/arithmetic.h"
#include "lib/graph/dim.h"
#include "test/support/random.h"
#include "test/support/test.h"

enum { SYMBOLS = 3, STEPS = 14, VALUES = SYMBOLS + STEPS };
enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, MINIMUM, IS_EQUAL, OPERATIONS };

static Dim on_dims(int operation, Dim a, Dim b) {
    switch (operation) {
    case ADD: return dim_add(a, b);
    case SUBTRACT: return dim_sub(a, b);
    case MULTIPLY: return dim_less(1000, dim_max(a, dim_sub(0, a))) ? a : dim_mul(a, b);
    case DIVIDE: return dim_less(0, b) ? dim_div(a, b) : a;
    case REMAINDER: return dim_less(0, b) ? dim_mod(a, b) : a;
    case MINIMUM: return dim_min(a, b);
    default: return dim_equal(a, b) ? dim_add(a, 1) : b;
    }
}

static int64_t on_numbers(int operation, int64_t a, int64_t b) {
    switch (operation) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return abs64(a) > 1000 ? a : a * b;
    case DIVIDE: return b > 0 ? floor_div(a, b) : a;
    case REMAINDER: return b > 0 ? a - b * floor_div(a, b) : a;
    case MINIMUM: return min64(a, b);
    default: return a == b ? a + 1 : b;
    }
}

typedef struct {
    int operation, a, b; // a `b` below 0 is the number -b
} Instruction;

// The number of other sizes that passed the guards, or -1 if one of them gave a wrong value.
static int try_random_program(Random *random) {
    Symbols *symbols = symbols_create(test_arena);
    Instruction program[VALUES];
    Dim dims[VALUES];
    for (int i = 0; i < SYMBOLS; i++) dims[i] = symbols_add(symbols, "n", i, random_below(random, 7));
    for (int i = SYMBOLS; i < VALUES; i++) {
        Instruction *step = &program[i];
        step->operation = random_below(random, OPERATIONS);
        step->a = random_below(random, i);
        step->b = random_below(random, i + 4) - 4;
        dims[i] = on_dims(step->operation, dims[step->a], step->b < 0 ? dim_of(-step->b) : dims[step->b]);
    }
    symbols_seal(symbols);
    int64_t *values = NEW(test_arena, int64_t, symbols_value_count(symbols));
    int passed = 0;
    for (int sizes = 0; sizes < 7 * 7 * 7; sizes++) {
        int64_t numbers[VALUES] = {sizes % 7, sizes / 7 % 7, sizes / 49};
        if (!symbols_evaluate(symbols, numbers, values)) continue;
        passed++;
        for (int i = SYMBOLS; i < VALUES; i++) {
            const Instruction *step = &program[i];
            numbers[i] = on_numbers(step->operation, numbers[step->a], step->b < 0 ? -step->b : numbers[step->b]);
            if (dim_evaluate(dims[i], values) != numbers[i]) return -1;
            if (dim_evaluate(dim_simplified(dims[i]), values) != numbers[i]) return -1;
        }
    }
    return passed;
}

START_TEST(sizes_that_pass_the_guards_give_the_same_values) {
    enum { PROGRAMS = 2000 };
    Random random = {1};
    int reuses = 0, passed = 1, program = 0;
    for (; program < PROGRAMS && passed > 0; program++) reuses += passed = try_random_program(&random);
    ck_assert_msg(passed > 0, "program %d gives %d", program, passed);
    ck_assert_int_gt(reuses, 10 * PROGRAMS);
}
END_TEST

static const char *text_of(Dim dim) {
    Text text = {.arena = test_arena};
    dim_print(&text, dim);
    return text.data;
}

static const char *guards_of(const Symbols *symbols) {
    Text text = {.arena = test_arena};
    symbols_print(&text, symbols);
    const char *first = strstr(text_string(&text), "# guard");
    return first ? first : "";
}

START_TEST(the_sizes_of_a_reshape_cancel_with_no_guard) {
    Symbols *symbols = symbols_create(test_arena);
    Dim batch = symbols_add(symbols, "B", 0, 3), past = symbols_add(symbols, "P", 1, 5), total = dim_add(past, 1);
    Dim elements = dim_mul(dim_mul(total, 384), batch);
    ck_assert_str_eq(text_of(elements), "384*B*(P + 1)");
    ck_assert_str_eq(text_of(dim_div(elements, dim_mul(batch, 32))), "12*P + 12");
    ck_assert(dim_equal(dim_mod(elements, dim_mul(total, batch)), 0));
    ck_assert(dim_less(0, total));
    ck_assert_str_eq(guards_of(symbols), "");
}
END_TEST

START_TEST(an_equality_puts_one_symbol_in_terms_of_the_others) {
    Symbols *symbols = symbols_create(test_arena);
    Dim past = symbols_add(symbols, "P", 0, 5), total = symbols_add(symbols, "T", 1, 6), twice = dim_mul(total, 2);
    ck_assert(!dim_surely_equal(total, dim_add(past, 1)));
    ck_assert(dim_equal(total, dim_add(past, 1)));
    ck_assert_str_eq(text_of(dim_simplified(twice)), "2*P + 2");
    ck_assert(dim_less(twice, 100));
    ck_assert_str_eq(guards_of(symbols), "# guard: P <= 48\n# guard: P - T == -1\n");
}
END_TEST

START_TEST(an_expression_that_grows_too_large_becomes_a_number) {
    Symbols *symbols = symbols_create(test_arena);
    Dim size = symbols_add(symbols, "N", 0, 3), dim = size;
    for (int i = 0; i < 100; i++) dim = dim_div(dim_mul(dim, dim_add(dim, 1)), 4);
    ck_assert(dim_is_number(dim));
    ck_assert_int_eq(dim_size(dim), 3);
    ck_assert_int_eq(dim_size(dim_mul(size, INT64_MAX)), INT64_MAX);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, sizes_that_pass_the_guards_give_the_same_values);
    tcase_add_test(tests, the_sizes_of_a_reshape_cancel_with_no_guard);
    tcase_add_test(tests, an_equality_puts_one_symbol_in_terms_of_the_others);
    tcase_add_test(tests, an_expression_that_grows_too_large_becomes_a_number);
}
