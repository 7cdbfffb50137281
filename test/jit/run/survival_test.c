// The host outlives whatever it does around us: a small stack, a cancel, a fork or an exit in the middle of a compile.
#include "lib/base/text.h"
#include "test/support/api.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

// x = f(x) + y and a product, `count` times over, with so many different f that nearly each is a new kernel.
static const char *many_kernels(int count) {
    static const char *const functions[] = {"tanh", "sin", "erf", "atan", "sigmoid", "cos", "gelu"};
    Text text = {.arena = test_arena};
    text_put(&text, "def f(x: f32[8, 8], y: f32[8, 8]):\n");
    for (int i = 0; i < count; i++)
        text_printf(&text, "  x = %s(%s(%s(x) + y)) @ y\n", functions[i % 7], functions[i / 7 % 7],
                    functions[i / 49 % 7]);
    text_put(&text, "  return x\n");
    return text.data;
}

static void run_on_stack_of(size_t bytes, void *(*work)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    ck_assert_int_eq(pthread_attr_setstacksize(&attributes, bytes), 0);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, &attributes, work, argument), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

static void *negates_evenly(void *text) {
    jit_program *program = program_of(text, "threads=1");
    float x[] = {1, 2, 3, 4}, y[4];
    MUST(run_on, program, TENSORS(F32(x, 2, 2), F32(y, 2, 2)));
    ASSERT_FLOATS(y, 1, 2, 3, 4);
    ASSERT_CONTAINS(dump_of(program, "asm"), "ret");
    return NULL;
}

START_TEST(a_small_stack_compiles_deep_graphs) {
    static const char *const steps[] = {"  x = 1.0 - x\n", "  x = reshape(reshape(x.T, [4])[::-1], [2, 2])\n"};
    Text text = {.arena = test_arena};
    text_put(&text, "def f(x: f32[2, 2]):\n");
    for (int i = 0; i < 20000; i++) text_put(&text, steps[_i]);
    text_put(&text, "  return ");
    for (int i = 0; i < 2000; i++) text_put(&text, "-");
    text_put(&text, "x\n");
    run_on_stack_of(128 << 10, negates_evenly, text.data);
}

// ---- Cancelling

typedef struct {
    int asked;
    bool stops;
} Button;

static int32_t is_pressed(void *context) {
    Button *button = context;
    button->asked++;
    return button->stops;
}

static jit_options *options_with(Button *button, const char *settings) {
    jit_options *options = options_of(settings);
    MUST(jit_options_set_cancel, options, &(jit_cancel){sizeof(jit_cancel), button, is_pressed});
    return options;
}

START_TEST(a_compile_can_be_cancelled) {
    Button button = {.stops = true};
    jit_program *program = NULL;
    REFUSED(JIT_ERR_CANCELLED, "cancelled", jit_compile_graph, parsed(NULL, many_kernels(300)),
            options_with(&button, ""), &program);
}

// Uncancelled, the large run would take minutes.
START_TEST(a_long_run_can_be_cancelled_and_a_short_one_never_asks) {
    enum { LARGE = 1 << 20 };
    Button button = {0};
    const jit_graph *graph = parsed(NULL, "def f(x: f32[N]):\n  return sum(cos(x[:, None] * x[None, :]), axis=1)");
    jit_program *program = compiled(graph, options_with(&button, _i ? "threads=2" : "threads=1"));
    float *x = NEW(test_arena, float, LARGE), *y = NEW(test_arena, float, LARGE);
    jit_call *large = new_call(program), *small = new_call(program);
    MUST(bind_to, large, program, TENSORS(F32(x, LARGE), F32(y, LARGE)));
    MUST(bind_to, small, program, TENSORS(F32(x, 10), F32(y, 10)));
    button.stops = true;
    REFUSED(JIT_ERR_CANCELLED, "cancelled", jit_call_run, large, NULL, NULL);
    button.asked = 0;
    MUST(jit_call_run, small, NULL, NULL);
    ck_assert(y[9] == 10 && button.asked == 0);
}

// ---- Threads that meet at a cold program

typedef struct {
    jit_program *program;
    pthread_barrier_t start;
    atomic_int failures;
} Race;

static void *run_cold(void *argument) {
    Race *race = argument;
    float x[64] = {0}, y[64];
    pthread_barrier_wait(&race->start);
    race->failures += run_on(race->program, TENSORS(F32(x, 8, 8), F32(y, 8, 8)), NULL) != JIT_OK || y[63] != 8;
    return NULL;
}

START_TEST(threads_that_call_a_cold_program_compile_it_once) {
    enum { THREADS = 8 };
    const jit_graph *graph = parsed(new_engine(), "def f(x: f32[N, 8]):\n  return exp(x) @ cos(x)");
    Race race = {.program = compiled(graph, options_of("threads=1"))};
    pthread_barrier_init(&race.start, NULL, THREADS);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) ck_assert_int_eq(pthread_create(&threads[i], NULL, run_cold, &race), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    ck_assert_int_eq(race.failures, 0);
    ck_assert_int_eq(jit_program_counter(race.program, "plans_made"), 1);
    ck_assert_int_eq(jit_program_counter(race.program, "kernels_compiled"),
                     jit_program_counter(race.program, "kernels"));
}

// ---- Fork and exit. The sanitizers' own runtimes survive neither beside another thread, and qemu 7 aborts when
// such a child starts a thread.

#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__) && !defined(UNDER_QEMU)
#define CAN_LEAVE_THREADS_BEHIND
static void *compile_in_background(void *graph) {
    jit_program *program = NULL;
    jit_compile_graph(graph, NULL, &program, NULL);
    return program;
}

static int status_of(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

static bool computes_anew(const jit_graph *graph) {
    jit_program *program = NULL;
    float x[] = {0};
    return !jit_compile_graph(graph, NULL, &program, NULL) && !run_on(program, TENSORS(F32(x, 1), F32(x, 1)), NULL) &&
           x[0] == 1;
}

// Each round forks and exits a little later in the process's first compiles.
START_TEST(a_process_may_fork_and_exit_while_another_thread_compiles) {
    jit_graph *large = parsed(NULL, many_kernels(60)), *small = parsed(NULL, "def f(x: f32[1]):\n  return cosh(x)");
    pid_t process = fork();
    if (!process) {
        pthread_t thread;
        pthread_create(&thread, NULL, compile_in_background, large);
        usleep(3000 * _i);
        pid_t child = _i % 2 ? fork() : 0;
        if (_i % 2 && !child) _exit(!computes_anew(small));
        exit(child && status_of(child));
    }
    ck_assert_int_eq(status_of(process), 0);
}
#endif

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_small_stack_compiles_deep_graphs, 0, 2);
    tcase_add_test(tests, a_compile_can_be_cancelled);
    tcase_add_loop_test(tests, a_long_run_can_be_cancelled_and_a_short_one_never_asks, 0, 2);
    tcase_add_test(tests, threads_that_call_a_cold_program_compile_it_once);
#ifdef CAN_LEAVE_THREADS_BEHIND
    tcase_add_loop_test(tests, a_process_may_fork_and_exit_while_another_thread_compiles, 0, 24);
#endif
}
