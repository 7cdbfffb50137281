// The verifier accepts a correct kernel, and names each way of breaking it.
#include "jit/schedule/nest/verify.h"
#include "test/support/test.h"

enum { ROWS = 4, COLUMNS = 10, INPUT = 0, OUTPUT = 1, TOTALS = 2 };
enum { LOAD, ACCUMULATE, STORE_TOTAL };   // the expressions of `sum`
enum { ELEMENT, TOTAL, QUOTIENT, STORE }; // and of `divide`

static Scheduler scheduler;
static Group *group;
static Nest *sum, *divide;

static Nest *nest_over_rows(bool reduces) {
    Nest *nest = nest_create(test_arena);
    nest_add_loop(nest, ROWS, false);
    nest->loops[nest_add_loop(nest, COLUMNS, reduces)].role = LOOP_VECTOR;
    nest->lanes = 4;
    return nest;
}

// x / sum(x, axis=1, keepdims=True), as two stages that share the loop over rows.
static void build_kernel(void) {
    static const Node executor = {.input_count = 1, .output_count = 1};
    scheduler = (Scheduler){test_arena, .executor = &executor};
    add_buffer(&scheduler, JIT_F32, (int64_t)ROWS * COLUMNS, "x");
    add_buffer(&scheduler, JIT_F32, (int64_t)ROWS * COLUMNS, "y");
    add_buffer(&scheduler, JIT_F32, ROWS, "totals");
    Affine element = {.stride = {COLUMNS, 1}}, row = {.stride = {1}};
    sum = nest_over_rows(true);
    int term = nest_load(sum, INPUT, JIT_F32, &element);
    nest_store_total(sum, TOTALS, &row, nest_accumulate(sum, &(Expr){.op = OP_ADD}, term));
    divide = nest_over_rows(false);
    int x = nest_load(divide, INPUT, JIT_F32, &element), total = nest_load(divide, TOTALS, JIT_F32, &row);
    nest_store(divide, OUTPUT, &element, nest_apply(divide, OP_DIVIDE, x, total));
    group = group_of(sum);
    PUSH(test_arena, &group->nests, divide);
    PUSH(test_arena, &scheduler.groups, group);
}

static const char *verdict(void) {
    static const AddressRange external[] = {{0, ROWS * COLUMNS - 1}, {0, ROWS * COLUMNS - 1}};
    static jit_error error;
    return verify_nests(&scheduler, external, true, &error) ? error.message : "correct";
}

static Expr *expr(Nest *nest, int index) { return &nest->exprs.items[index]; }
static Access *access_of(Nest *nest, int index) { return &nest->accesses.items[expr(nest, index)->access]; }

static void expect(const char *wanted) {
    const char *found = verdict();
    ASSERT_CONTAINS(found, wanted);
}

#define AFTER(change, wanted) (build_kernel(), (change), expect(wanted))

START_TEST(a_correct_kernel_passes) {
    AFTER((void)0, "correct");
    AFTER(nest_tile_loop(divide, 1, 4), "correct"); // the short last tile stays inside the row
}

START_TEST(broken_expressions_are_found) {
    AFTER(expr(divide, QUOTIENT)->operand[1] = QUOTIENT, "group 0, nest 1: expression 2: an operand is not defined");
    AFTER(expr(divide, QUOTIENT)->operand_count = 1, "wrong number of operands");
    AFTER(expr(divide, QUOTIENT)->dtype = JIT_F64, "its result has the wrong dtype");
    AFTER(expr(divide, QUOTIENT)->op = OP_LESS, "its result has the wrong dtype");
    AFTER(expr(divide, QUOTIENT)->op = OP_BITWISE_AND, "does not apply to such elements");
    AFTER(expr(divide, QUOTIENT)->access = 0, "wrong access");
    AFTER(expr(sum, ACCUMULATE)->dtype = JIT_F64, "an operand has the wrong dtype");
    AFTER(nest_apply(divide, OP_ADD, STORE, STORE), "an operand has no value");
    AFTER(expr(sum, STORE_TOTAL)->operand[0] = LOAD, "not an accumulator");
    AFTER(nest_apply(sum, OP_ADD, ACCUMULATE, LOAD), "reads a running total");
    AFTER(sum->loops[1].is_reduced = false, "no loop is reduced");
}

START_TEST(broken_loops_are_found) {
    AFTER(divide->loops[1].extent = 0, "a loop is empty");
    AFTER(divide->loops[0].extent = ROWS - 1, "a shared loop has another extent");
    AFTER(group->shared = 2, "a shared loop is reduced");
    AFTER(group->shared = 3, "lacks a shared loop");
    AFTER(divide->loops[0].role = LOOP_VECTOR, "was not tiled");
    AFTER(nest_add_loop(sum, 1, false), "reduced loops do not come last");
    AFTER(nest_add_loop(divide, 1, false), "the vector loop is neither");
    AFTER(divide->loops[nest_add_loop(divide, 1, false)].role = LOOP_VECTOR, "two vector loops");
    AFTER(divide->loops[1].role = LOOP_ACROSS, "has an across loop");
    AFTER(divide->lanes = 0, "not vectorized");
    AFTER(divide->kind = STAGE_TRANSPOSE, "does not end with its across and vector loops");
    AFTER((nest_tile_loop(divide, 1, 4), divide->loops[1].extent = 2), "do not add up");
    AFTER((nest_tile_loop(divide, 1, 4), nest_move_loop(divide, 2, 1)), "not inside its loop over tiles");
}

START_TEST(broken_accesses_are_found) {
    AFTER(access_of(sum, LOAD)->at.offset = 1, "elements 1 to 40 of in0, which has 0 to 39");
    AFTER(access_of(sum, LOAD)->at.stride[1] = -1, "elements -9 to 30 of in0");
    AFTER((nest_tile_loop(divide, 1, 4), divide->loops[2].total++), "elements 0 to 40 of in0");
    AFTER(buffer_at(&scheduler, TOTALS)->elements--, "of tmp0, which has 0 to 2");
    AFTER(buffer_at(&scheduler, TOTALS)->dtype = JIT_I32, "tmp0 has another dtype");
    AFTER(access_of(sum, LOAD)->buffer = TOTALS + 1, "does not exist");
    AFTER(access_of(sum, LOAD)->writes = true, "other direction");
    AFTER(access_of(divide, STORE)->buffer = INPUT, "writes an input");
    AFTER(access_of(divide, STORE)->at.stride[0] = 0, "several iterations write the same element");
    AFTER((access_of(sum, STORE_TOTAL)->at.stride[1] = 1, buffer_at(&scheduler, TOTALS)->elements = 99),
          "depends on a reduced loop");
}

START_TEST(broken_data_flow_is_found) {
    AFTER((group->nests.items[0] = divide, group->nests.items[1] = sum), "tmp0 that no earlier nest writes");
    AFTER((buffer_at(&scheduler, TOTALS)->elements++, access_of(divide, TOTAL)->at.offset = 1), "no earlier nest");
    AFTER(access_of(divide, TOTAL)->at.stride[0] = 0, "another chunk writes");
    AFTER(divide->loops[1].extent--, "some elements of out0 are never written");

    build_kernel();
    group->nests.count = 1;
    PUSH(test_arena, &group->finish, divide);
    expect("correct");
    buffer_at(&scheduler, TOTALS)->is_scratch = true;
    expect("scratch0, which another chunk wrote");
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_correct_kernel_passes);
    tcase_add_test(tests, broken_expressions_are_found);
    tcase_add_test(tests, broken_loops_are_found);
    tcase_add_test(tests, broken_accesses_are_found);
    tcase_add_test(tests, broken_data_flow_is_found);
}
