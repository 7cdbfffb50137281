// Partitioning through the public API, with a small executor of the test's own in the part of the runtime.
#include "test/support/random.h"
#include "test/support/test.h"

#include <jitfuse/jitfuse.h>

static const jit_spec VECTOR = {JIT_U32, 1, {JIT_DYNAMIC}};
static jit_error error;

static jit_id foreign(jit_graph *graph, jit_id a, jit_id b) {
    return jit_graph_apply_foreign(graph, "theirs", (jit_id[]){a, b}, 2, &VECTOR, 1);
}

static jit_partition *partition_of(jit_graph *graph) {
    jit_partition *partition = NULL;
    ASSERT_OK(jit_partition_create(graph, &partition, &error), error);
    jit_graph_destroy(graph);
    return partition;
}

static size_t region_of(const jit_partition *partition, jit_id id) {
    size_t index = 0;
    ASSERT_OK(jit_partition_region_of(partition, id, &index, &error), error);
    return index;
}

START_TEST(regions_end_at_the_runtimes_ops) {
    jit_graph *g = jit_graph_create();
    jit_id x = jit_graph_input(g, "x", JIT_U32, 1, VECTOR.shape), two = jit_graph_scalar(g, JIT_U32, 2);
    jit_id doubled = jit_multiply(g, x, two), before = jit_add(g, doubled, x), theirs = foreign(g, before, x);
    jit_id after = jit_add(g, jit_multiply(g, theirs, two), before), unused = jit_add(g, x, x);
    jit_graph_output(g, "y", after);
    jit_partition *partition = partition_of(g);

    ck_assert_uint_eq(jit_partition_region_count(partition), 2);
    const jit_id ids[] = {x, two, doubled, before, theirs, after, unused};
    const size_t regions[] = {JIT_NO_REGION, JIT_NO_REGION, 0, 0, JIT_NO_REGION, 1, JIT_NO_REGION};
    for (int i = 0; i < COUNT_OF(ids); i++) ck_assert_uint_eq(region_of(partition, ids[i]), regions[i]);
    const jit_region *first = jit_partition_region(partition, 0), *second = jit_partition_region(partition, 1);
    ck_assert(first->input_count == 1 && first->inputs[0] == x);
    ck_assert(first->output_count == 1 && first->outputs[0] == before);
    ck_assert(second->input_count == 2 && second->inputs[0] == theirs && second->inputs[1] == before);
    ck_assert(second->output_count == 1 && second->outputs[0] == after);
    ck_assert_ptr_null(jit_partition_region(partition, 2));

    jit_program *program = NULL;
    ASSERT_OK(jit_compile_graph(first->graph, NULL, &program, &error), error);
    jit_partition_destroy(partition);
    uint32_t in = 7, out = 0;
    const int64_t one = 1;
    ASSERT_OK(jit_program_run(program, &(jit_tensor){&in, &one, NULL, 1, JIT_U32}, 1,
                              &(jit_tensor){&out, &one, NULL, 1, JIT_U32}, 1, &error),
              error);
    ck_assert_uint_eq(out, 21);
    jit_program_destroy(program);
}

// Gemm's product could run before the foreign op and its bias only after. The Sum converts to nothing, and only the
// norm's second result is needed.
START_TEST(an_onnx_node_joins_one_region_whole) {
    jit_graph *g = jit_graph_create();
    const jit_spec matrix = {JIT_F32, 2, {JIT_DYNAMIC, JIT_DYNAMIC}};
    jit_id x = jit_graph_input(g, "x", JIT_F32, 2, matrix.shape), early = jit_exp(g, x);
    jit_id bias = jit_graph_apply_foreign(g, "Conv", &early, 1, &matrix, 1);
    jit_id sum = jit_graph_apply_onnx(g, "Sum", 13, &bias, 1, NULL, 0, 1);
    jit_id gemm = jit_graph_apply_onnx(g, "Gemm", 13, (jit_id[]){early, early, sum}, 3, NULL, 0, 1);
    jit_id norm = jit_graph_apply_onnx(g, "LayerNormalization", 17, (jit_id[]){gemm, x}, 2, NULL, 0, 2);
    jit_graph_output(g, "mean", jit_graph_result(g, norm, 1));
    jit_partition *partition = partition_of(g);
    ck_assert_uint_eq(jit_partition_region_count(partition), 2);
    ck_assert(region_of(partition, sum) == 1 && region_of(partition, gemm) == 1 && region_of(partition, norm) == 1);
    const jit_region *region = jit_partition_region(partition, 0);
    ck_assert(region->output_count == 1 && region->outputs[0] == early);
    jit_partition_destroy(partition);
}

START_TEST(a_region_draws_its_own_keys) {
    jit_graph *g = jit_graph_create();
    jit_id x = jit_graph_input(g, "x", JIT_F32, 1, VECTOR.shape);
    jit_id noise = jit_graph_apply_onnx(g, "RandomUniformLike", 13, &x, 1, NULL, 0, 1);
    jit_id unused = jit_graph_apply(g, "random_key", NULL, 0, NULL, 0);
    jit_graph_output(g, "y", jit_add(g, x, noise));
    jit_partition *partition = partition_of(g);
    ck_assert_uint_eq(jit_partition_region_count(partition), 1);
    ck_assert(region_of(partition, noise) == 0 && region_of(partition, unused) == JIT_NO_REGION);
    const jit_region *region = jit_partition_region(partition, 0);
    ck_assert(region->input_count == 1 && region->inputs[0] == x);
    jit_partition_destroy(partition);
}

// ---- Random graphs, run region by region

enum { VALUES = 40, INPUTS = 3, LENGTH = 3 };
typedef enum { INPUT, ADD, MULTIPLY, SUM_OF_THREE, FOREIGN } Kind;

typedef struct {
    Kind kind;
    int a, b, c; // earlier values
    jit_id id;
    bool is_output, is_known;
    uint32_t expected[LENGTH], actual[LENGTH];
} Slot;

static uint32_t evaluate(Kind kind, uint32_t a, uint32_t b, uint32_t c) {
    return kind == ADD ? a + b : kind == MULTIPLY ? a * b : kind == SUM_OF_THREE ? a + b + c : (a ^ b >> 1) + 1;
}

static jit_id add_slot(jit_graph *g, Kind kind, const jit_id *operands) {
    switch (kind) {
    case INPUT: return jit_graph_input(g, "x", JIT_U32, 1, VECTOR.shape);
    case ADD: return jit_add(g, operands[0], operands[1]);
    case MULTIPLY: return jit_multiply(g, operands[0], operands[1]);
    case SUM_OF_THREE: return jit_graph_apply_onnx(g, "Sum", 13, operands, 3, NULL, 0, 1);
    default: return foreign(g, operands[0], operands[1]);
    }
}

static jit_graph *draw_graph(Random *random, Slot *slots) {
    jit_graph *g = jit_graph_create();
    for (int i = 0; i < VALUES; i++) {
        Slot *slot = &slots[i];
        if (i >= INPUTS)
            *slot = (Slot){.kind = (Kind)(1 + random_below(random, FOREIGN)),
                           .a = i - 1 - random_below(random, INPUTS),
                           .b = random_below(random, i),
                           .c = random_below(random, i)};
        const Slot *a = &slots[slot->a], *b = &slots[slot->b], *c = &slots[slot->c];
        slot->id = add_slot(g, slot->kind, (jit_id[]){a->id, b->id, c->id});
        slot->is_known = slot->kind == INPUT;
        for (int k = 0; k < LENGTH; k++) {
            if (slot->is_known) slot->actual[k] = (uint32_t)random_bits(random);
            slot->expected[k] =
                slot->is_known ? slot->actual[k] : evaluate(slot->kind, a->expected[k], b->expected[k], c->expected[k]);
        }
        slot->is_output = i == VALUES - 1 || one_in(random, 8);
        if (slot->is_output) jit_graph_output(g, "y", slot->id);
    }
    return g;
}

static void run_ready_foreign_ops(Slot *slots) {
    for (Slot *slot = slots; slot < slots + VALUES; slot++) {
        const Slot *a = &slots[slot->a], *b = &slots[slot->b];
        if (slot->kind != FOREIGN || !a->is_known || !b->is_known) continue;
        for (int k = 0; k < LENGTH; k++) slot->actual[k] = evaluate(FOREIGN, a->actual[k], b->actual[k], 0);
        slot->is_known = true;
    }
}

// Inputs must be known by now, and outputs not yet.
static jit_tensor *take_tensors(Slot *slots, const jit_id *ids, size_t count, bool are_known) {
    static const int64_t length = LENGTH;
    jit_tensor *tensors = NEW(test_arena, jit_tensor, count);
    for (size_t i = 0; i < count; i++)
        for (Slot *slot = slots; slot < slots + VALUES; slot++) {
            if (slot->id != ids[i]) continue;
            ck_assert(slot->is_known == are_known);
            slot->is_known = true;
            tensors[i] = (jit_tensor){slot->actual, &length, NULL, 1, JIT_U32};
        }
    return tensors;
}

START_TEST(regions_in_order_compute_the_graph) {
    Slot slots[VALUES] = {0};
    jit_partition *partition = partition_of(draw_graph(&(Random){(uint64_t)_i}, slots));
    for (size_t i = 0; i < jit_partition_region_count(partition); i++) {
        run_ready_foreign_ops(slots);
        const jit_region *region = jit_partition_region(partition, i);
        const jit_tensor *inputs = take_tensors(slots, region->inputs, region->input_count, true);
        const jit_tensor *outputs = take_tensors(slots, region->outputs, region->output_count, false);
        for (size_t k = 0; k < region->output_count; k++)
            ck_assert_uint_eq(region_of(partition, region->outputs[k]), i);
        jit_program *program = NULL;
        ASSERT_OK(jit_compile_graph(region->graph, NULL, &program, &error), error);
        ASSERT_OK(jit_program_run(program, inputs, region->input_count, outputs, region->output_count, &error), error);
        jit_program_destroy(program);
    }
    run_ready_foreign_ops(slots);
    for (Slot *slot = slots; slot < slots + VALUES; slot++)
        if (slot->is_output) ck_assert_mem_eq(slot->actual, slot->expected, sizeof slot->actual);
    jit_partition_destroy(partition);
}

// ---- Failures

#define ASSERT_REFUSED(call, words)                                                                                    \
    do {                                                                                                               \
        ck_assert_int_ne(call, JIT_OK);                                                                                \
        ASSERT_CONTAINS(error.message, words);                                                                         \
    } while (0)

START_TEST(bad_arguments_are_named) {
    jit_graph *g = jit_graph_create(), *other = jit_graph_create(), *parsed = NULL;
    jit_id x = jit_graph_input(g, "x", JIT_U32, 1, VECTOR.shape), stray = jit_graph_scalar(other, JIT_U32, 1);
    jit_graph_output(g, "y", foreign(g, x, x));
    jit_program *program = NULL;
    jit_partition *partition = NULL;
    ASSERT_REFUSED(jit_compile_graph(g, NULL, &program, &error), "theirs: a foreign op cannot be compiled");
    ASSERT_REFUSED(jit_partition_create(NULL, &partition, &error), "graph is NULL");
    ASSERT_REFUSED(jit_partition_create(g, NULL, &error), "partition is NULL");
    jit_graph_apply_foreign(other, "theirs", NULL, 0, &(jit_spec){JIT_F32, 1, {-5}}, 1);
    ASSERT_REFUSED(jit_partition_create(other, &partition, &error), "outputs[0]: dim 0 is -5");
    const char *text = "def f(x: f32[4]):\n  return -x";
    ASSERT_OK(jit_graph_parse(NULL, "f.jit", text, strlen(text), &parsed, &error), error);
    ASSERT_REFUSED(jit_partition_create(parsed, &partition, &error), "have no ids");
    partition = partition_of(g);
    size_t index = 0;
    ASSERT_REFUSED(jit_partition_region_of(partition, stray, &index, &error), "result is not an id");
    ASSERT_REFUSED(jit_partition_region_of(partition, JIT_NONE, &index, &error), "result is not an id");
    ASSERT_REFUSED(jit_partition_region_of(partition, x, NULL, &error), "index is NULL");
    jit_partition_destroy(partition);
    jit_graph_destroy(other);
    jit_graph_destroy(parsed);
}

START_TEST(each_allocation_may_fail) {
    Slot slots[VALUES] = {0};
    jit_graph *g = draw_graph(&(Random){0}, slots);
    jit_partition *partition = NULL;
    for (long nth = 1; !partition; nth++) {
        heap_fail_at(nth);
        jit_status status = jit_partition_create(g, &partition, &error);
        ck_assert_int_eq(status, heap_fail_at(0) ? JIT_OK : JIT_ERR_MEMORY);
    }
    jit_partition_destroy(partition);
    jit_graph_destroy(g);
}

void add_tests(TCase *tests) {
    Seeds seeds = test_seeds(12);
    tcase_add_test(tests, regions_end_at_the_runtimes_ops);
    tcase_add_test(tests, an_onnx_node_joins_one_region_whole);
    tcase_add_test(tests, a_region_draws_its_own_keys);
    tcase_add_loop_test(tests, regions_in_order_compute_the_graph, seeds.first, seeds.end);
    tcase_add_test(tests, bad_arguments_are_named);
    tcase_add_test(tests, each_allocation_may_fail);
}
