// jit_call, and the host's own threads, allocator and scratch.
#include "lib/base/locks.h"
#include "test/support/api.h"

#include <stdlib.h>

// Unfused, it has several steps and intermediates; each step is worth dealing to threads.
static const char centered[] = "def f(x: f32[R, 512]):\n  t = x + x\n  return t - min(t, axis=1, keepdims=True)";
enum { ROWS = 600, WIDTH = 512, COUNT = ROWS * WIDTH };

static float *x, *y;

static jit_status bind_rows(jit_call *call, int64_t rows, jit_error *error) {
    return jit_call_bind(call, &F32(x, rows, WIDTH), 1, &F32(y, rows, WIDTH), 1, error);
}

static jit_program *centering(const jit_options *options) {
    x = ramp(COUNT), y = ramp(COUNT);
    return compiled(parsed(NULL, centered), options);
}

static void check_and_clear(int64_t rows) {
    ASSERT_EACH(i, rows * WIDTH, y[i] == (float)(i % WIDTH * 2));
    memset(y, 0, sizeof(float[COUNT]));
}

START_TEST(a_call_takes_new_pointers_or_keeps_the_last) {
    jit_call *call = new_call(program_of("def f(x: f32[N]):\n  y = x * 2.0\n  return y", ""));
    REFUSED(JIT_ERR_ARGUMENT, "call is not bound", jit_call_run, call, NULL, NULL);
    MUST(jit_call_bind, call, &F32(NULL, 2), 1, &F32(NULL, 2), 1);
    REFUSED(JIT_ERR_ARGUMENT, "input 'x': its data is NULL", jit_call_run, call, NULL, NULL);
    float out[2], *in = ramp(4);
    MUST(jit_call_run, call, (const void *[]){in}, (void *[]){out});
    ASSERT_FLOATS(out, 0, 2);
    MUST(jit_call_run, call, (const void *[]){in + 2}, NULL);
    ASSERT_FLOATS(out, 4, 6);
    REFUSED(JIT_ERR_SHAPE, "output 'y'", jit_call_bind, call, &F32(in, 3), 1, &F32(out, 2), 1);
    REFUSED(JIT_ERR_ARGUMENT, "call is not bound", jit_call_run, call, NULL, NULL);
}

START_TEST(a_changed_shape_value_needs_a_new_binding) {
    jit_program *program = program_of("def f(x: f32[2, 2], a: i64[1]):\n  return sum(x, axis=a)", "");
    jit_call *call = new_call(program);
    int64_t axis = 0;
    float out[2];
    const jit_tensor *tensors = TENSORS(F32(ramp(4), 2, 2), TENSOR(JIT_I64, &axis, 1), F32(out, 2));
    MUST(bind_to, call, program, tensors);
    axis = 1;
    REFUSED(JIT_ERR_ARGUMENT, "input 'a': its value decides a shape and has changed", jit_call_run, call, NULL, NULL);
    MUST(bind_to, call, program, tensors);
    MUST(jit_call_run, call, NULL, NULL);
    ASSERT_FLOATS(out, 1, 5);
}

START_TEST(a_bound_call_allocates_nothing_and_takes_no_lock) {
    jit_call *call = new_call(centering(options_of("fuse=off threads=1")));
    MUST(bind_rows, call, ROWS);
    for (LockName name = 0; name < LOCK_COUNT; name++) lock(name); // taking one again would hang
    heap_fail_at(1);
    MUST(jit_call_run, call, NULL, NULL);
    ck_assert_int_eq(heap_fail_at(0), 1);
    for (LockName name = 0; name < LOCK_COUNT; name++) unlock(name);
    check_and_clear(ROWS);
}

START_TEST(nothing_compiles_after_preparing) {
    jit_program *program = centering(options_of("max_plans=2"));
    MUST(jit_program_prepare, program, &(jit_dim_range){"R", 0, 40}, 1);
    int64_t prepared = jit_engine_counter(NULL, "kernels_compiled");
    jit_call *call = new_call(program);
    for (int64_t rows = 0; rows <= 40; rows++) {
        MUST(bind_rows, call, rows);
        MUST(jit_call_run, call, NULL, NULL);
        check_and_clear(rows);
    }
    ck_assert_int_eq(jit_engine_counter(NULL, "kernels_compiled"), prepared);
    REFUSED(JIT_ERR_ARGUMENT, "no dim named 'S'", jit_program_prepare, program, &(jit_dim_range){"S", 0, 1}, 1);
    REFUSED(JIT_ERR_ARGUMENT, "range of R is 2 to 1", jit_program_prepare, program, &(jit_dim_range){"R", 2, 1}, 1);
    REFUSED(JIT_ERR_SHAPE, "dim 0 (R) has no size", jit_program_prepare, program, NULL, 0);
    REFUSED(JIT_ERR_LIMIT, "combinations", jit_program_prepare, program, &(jit_dim_range){"R", 0, INT64_MAX}, 1);
}

// ---- Memory

typedef struct {
    int allocations, live;
    bool is_exhausted;
    size_t skew; // of every address from its alignment
} Ledger;

static void *allocate(void *context, size_t bytes, size_t alignment) {
    Ledger *ledger = context;
    void *memory = NULL;
    if (ledger->is_exhausted || posix_memalign(&memory, alignment, bytes + ledger->skew)) return NULL;
    ledger->allocations++, ledger->live++;
    return (char *)memory + ledger->skew;
}

static void release(void *context, void *memory) {
    Ledger *ledger = context;
    ledger->live--;
    free((char *)memory - ledger->skew);
}

static jit_program *centering_with(Ledger *ledger) {
    jit_options *options = options_of("fuse=off");
    MUST(jit_options_set_allocator, options, &(jit_allocator){sizeof(jit_allocator), ledger, allocate, release});
    return centering(options);
}

START_TEST(tensor_memory_comes_from_the_hosts_allocator) {
    Ledger ledger = {.is_exhausted = true};
    jit_call *call = NULL;
    MUST(jit_call_create, centering_with(&ledger), &call);
    REFUSED(JIT_ERR_MEMORY, "out of memory", bind_rows, call, ROWS);
    ledger = (Ledger){.skew = 16};
    REFUSED(JIT_ERR_HOST, "ignored its alignment of 64", bind_rows, call, ROWS);
    ledger.skew = ledger.allocations = 0;
    for (int64_t rows = ROWS; rows > ROWS - 3; rows--) {
        MUST(bind_rows, call, rows);
        MUST(jit_call_run, call, NULL, NULL);
        check_and_clear(rows);
    }
    jit_call_destroy(call);
    ck_assert(ledger.allocations == 1 && ledger.live == 0);
}

START_TEST(the_hosts_scratch_block_replaces_ours) {
    static Ledger ledger;
    jit_call *call = new_call(centering_with(&ledger));
    MUST(jit_call_set_scratch, call, NULL, 0);
    MUST(bind_rows, call, ROWS - 1);
    size_t size = jit_call_scratch_size(call);
    char *block = NEW(test_arena, char, size + 2) + 1;
    REFUSED(JIT_ERR_ARGUMENT, "the scratch block is too small", jit_call_run, call, NULL, NULL);
    REFUSED(JIT_ERR_ARGUMENT, arena_printf(test_arena, "its size is %zu, and %zu is needed", size - 1, size),
            jit_call_set_scratch, call, block, size - 1);
    MUST(jit_call_set_scratch, call, block, size);
    for (int round = 0; round < 2; round++) {
        memset(block, 0xFF, size);
        MUST(jit_call_run, call, NULL, NULL);
        check_and_clear(ROWS - 1);
    }
    ck_assert(!block[-1] && !block[size] && !ledger.allocations);
    MUST(bind_rows, call, ROWS);
    REFUSED(JIT_ERR_ARGUMENT, "the scratch block is too small", jit_call_run, call, NULL, NULL);
}

// ---- Threads

static void backwards(void *most, void (*task)(void *, size_t), void *argument, size_t count) {
    if (count > *(size_t *)most) *(size_t *)most = count;
    while (count--) task(argument, count);
}

START_TEST(work_goes_to_the_hosts_parallel_for) {
    size_t of_program = 0, of_call = 0;
    jit_options *options = options_of("fuse=off");
    MUST(jit_options_set_threads, options, &(jit_threads){sizeof(jit_threads), &of_program, 2, backwards});
    jit_call *call = new_call(centering(options));
    MUST(bind_rows, call, ROWS);
    of_program = 0; // compiling has used them too
    MUST(jit_call_run, call, NULL, NULL);
    check_and_clear(ROWS);
    MUST(jit_call_set_threads, call, &(jit_threads){sizeof(jit_threads), &of_call, 3, backwards});
    MUST(jit_call_run, call, NULL, NULL);
    check_and_clear(ROWS);
    ck_assert(of_program == 2 && of_call == 3);
}

START_TEST(the_host_may_run_the_parts_itself) {
    jit_call *call = new_call(centering(options_of(_i ? "fuse=off" : "")));
    MUST(jit_call_set_threads, call, &(jit_threads){sizeof(jit_threads), .count = 7});
    MUST(bind_rows, call, ROWS);
    size_t steps = 0;
    for (size_t parts = 1; parts <= 7; parts += 3) {
        MUST(jit_call_begin, call, NULL, NULL, &steps);
        for (size_t step = 0; step < steps; step++)
            for (size_t part = parts; part--;) MUST(jit_call_run_part, call, step, part, parts);
        check_and_clear(ROWS);
    }
    MUST(jit_call_run_part, call, steps - 1, 0, 2);
    ck_assert_msg(y[1] == 2 && y[COUNT - 1] == 0, "a part is only a part");
    REFUSED(JIT_ERR_ARGUMENT, "step is 9", jit_call_run_part, call, 9, 0, 1);
    REFUSED(JIT_ERR_ARGUMENT, "part is 2 of 2", jit_call_run_part, call, 0, 2, 2);
    REFUSED(JIT_ERR_ARGUMENT, "part_count is 8, but the call has 7", jit_call_run_part, call, 0, 0, 8);
}

START_TEST(a_host_may_have_more_threads_than_we_use) {
    enum { THREADS = 384 };
    jit_call *call = new_call(centering(NULL));
    MUST(jit_call_set_threads, call, &(jit_threads){sizeof(jit_threads), .count = THREADS});
    MUST(bind_rows, call, ROWS);
    size_t steps = 0;
    MUST(jit_call_begin, call, NULL, NULL, &steps);
    for (size_t step = 0; step < steps; step++)
        for (size_t part = 0; part < THREADS; part++) MUST(jit_call_run_part, call, step, part, THREADS);
    check_and_clear(ROWS);
}

// The parts of this sum count their chunks, so that the last one knows to add up the totals.
START_TEST(an_abandoned_run_does_not_spoil_the_next) {
    enum { TERMS = 1 << 20 };
    jit_call *call = new_call(program_of("def f(x: f32[N]):\n  return sum(x * 0.0 + 1.0)", ""));
    float total = 0;
    MUST(jit_call_set_threads, call, &(jit_threads){sizeof(jit_threads), .count = 2});
    MUST(jit_call_bind, call, &F32(ramp(TERMS), TERMS), 1, &(jit_tensor){&total, .dtype = JIT_F32}, 1);
    size_t steps = 0;
    MUST(jit_call_begin, call, NULL, NULL, &steps);
    MUST(jit_call_run_part, call, 0, 0, 2);
    MUST(jit_call_run, call, NULL, NULL);
    ASSERT_FLOATS(&total, TERMS);
}

START_TEST(a_call_whose_block_cannot_grow_is_unbound) {
    static Ledger ledger;
    jit_options *options = options_of("threads=1");
    MUST(jit_options_set_allocator, options, &(jit_allocator){sizeof(jit_allocator), &ledger, allocate, release});
    jit_call *call = new_call(centering(options));
    MUST(bind_rows, call, ROWS);
    ledger.is_exhausted = true;
    REFUSED(JIT_ERR_MEMORY, "out of memory", jit_call_set_threads, call,
            &(jit_threads){sizeof(jit_threads), .count = 8});
    REFUSED(JIT_ERR_ARGUMENT, "call is not bound", jit_call_run, call, NULL, NULL);
}

START_TEST(parts_run_only_after_begin) {
    jit_call *call = new_call(centering(NULL));
    MUST(bind_rows, call, 1);
    REFUSED(JIT_ERR_ARGUMENT, "jit_call_begin", jit_call_run_part, call, 0, 0, 1);
    size_t steps = 0;
    MUST(jit_call_begin, call, NULL, NULL, &steps);
    MUST(bind_rows, call, ROWS);
    REFUSED(JIT_ERR_ARGUMENT, "jit_call_begin", jit_call_run_part, call, 0, 0, 1);
}

START_TEST(new_pointers_may_overlap_only_where_that_needs_no_copy) {
    jit_program *program = program_of("def f(x: f32[2, 2], y: f32[2, 2]):\n  return x.T + y, y * 2.0", "");
    jit_call *call = new_call(program);
    MUST(bind_to, call, program, TENSORS(F32(NULL, 2, 2), F32(NULL, 2, 2), F32(NULL, 2, 2), F32(NULL, 2, 2)));
    float a[] = {1, 2, 3, 4}, b[] = {10, 20, 30, 40}, z[4];
    const void *inputs[] = {a, b};
    REFUSED(JIT_ERR_ARGUMENT, "input 'x': an output would overwrite it", jit_call_run, call, inputs, (void *[]){a, z});
    REFUSED(JIT_ERR_ARGUMENT, "input 'x': an output would overwrite it", jit_call_run, call, NULL, NULL);
    REFUSED(JIT_ERR_ARGUMENT, "overlap", jit_call_run, call, inputs, (void *[]){z, z});
    MUST(jit_call_run, call, inputs, (void *[]){z, b});
    ASSERT_FLOATS(z, 11, 23, 32, 44);
    ASSERT_FLOATS(b, 20, 40, 60, 80);
}

static void *allocate_counted(void *live, size_t bytes, size_t alignment) {
    size_t *memory = aligned_alloc(alignment, (bytes + 2 * alignment - 1) / alignment * alignment);
    *(size_t *)live += *memory = bytes;
    return (char *)memory + alignment;
}

static void release_counted(void *live, void *memory) {
    size_t *header = (size_t *)((char *)memory - 64);
    *(size_t *)live -= *header;
    free(header);
}

// Reversing in place takes a copy of the input, which lives in the block.
START_TEST(a_large_block_is_kept_only_between_large_runs) {
    enum { LARGE = 20 << 20 };
    static size_t live;
    jit_options *options = options_of("");
    MUST(jit_options_set_allocator, options,
         &(jit_allocator){sizeof(jit_allocator), &live, allocate_counted, release_counted});
    jit_program *program = compiled(parsed(NULL, "def f(x: f32[N]):\n  return x[::-1]"), options);
    float *data = NEW(test_arena, float, LARGE);
    static const struct {
        int64_t count;
        bool keeps;
    } runs[] = {{LARGE, false}, {100, false}, {LARGE, false}, {LARGE, true}, {LARGE, true}, {100, false}};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        MUST(run_on, program, TENSORS(F32(data, runs[i].count), F32(data, runs[i].count)));
        ck_assert_int_eq(live >= LARGE, runs[i].keeps);
    }
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, new_pointers_may_overlap_only_where_that_needs_no_copy);
    tcase_add_test(tests, a_large_block_is_kept_only_between_large_runs);
    tcase_add_test(tests, a_call_takes_new_pointers_or_keeps_the_last);
    tcase_add_test(tests, a_changed_shape_value_needs_a_new_binding);
    tcase_add_test(tests, a_bound_call_allocates_nothing_and_takes_no_lock);
    tcase_add_test(tests, nothing_compiles_after_preparing);
    tcase_add_test(tests, tensor_memory_comes_from_the_hosts_allocator);
    tcase_add_test(tests, the_hosts_scratch_block_replaces_ours);
    tcase_add_test(tests, work_goes_to_the_hosts_parallel_for);
    tcase_add_test(tests, a_host_may_have_more_threads_than_we_use);
    tcase_add_test(tests, an_abandoned_run_does_not_spoil_the_next);
    tcase_add_test(tests, a_call_whose_block_cannot_grow_is_unbound);
    tcase_add_test(tests, parts_run_only_after_begin);
    tcase_add_loop_test(tests, the_host_may_run_the_parts_itself, 0, 2);
}
