// Our own threads, many callers at once, and fork. CI also runs this file under ThreadSanitizer.
#include "jit/run/cores.h"
#include "test/support/api.h"
#include "test/support/folder.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

static const char doubled[] = "def f(x: f32[N]):\n  return x * 2.0";
enum { LARGE = 1 << 21 };

static int worker_count(void) {
    int count = 0;
    Paths names = paths_matching("/proc/self/task", "*/comm");
    EACH (path, names) {
        char name[32] = "";
        FILE *file = fopen(*path, "re");
        count += file && fgets(name, sizeof name, file) && !strcmp(name, "jitfuse\n");
        if (file) fclose(file);
    }
    return count;
}

static bool doubles(jit_program *program, float *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) x[i] = (float)i;
    bool is_right = run_on(program, TENSORS(F32(x, count), F32(x, count)), NULL) == JIT_OK;
    for (int64_t i = 0; i < count; i++) is_right &= x[i] == (float)(2 * i);
    return is_right;
}

START_TEST(threads_start_only_for_work_that_repays_them) {
    float *x = ramp(LARGE);
    int tasks = paths_matching("/proc/self/task", "*").count;
    ck_assert(doubles(program_of(doubled, "threads=1"), x, LARGE));
    jit_program *program = program_of(doubled, "threads=3");
    ck_assert(doubles(program, x, 100));
    ck_assert_int_eq(paths_matching("/proc/self/task", "*").count, tasks);
    ck_assert(doubles(program, x, LARGE));
    ck_assert_int_eq(worker_count(), 2);
}

START_TEST(the_default_count_follows_affinity) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    ck_assert(doubles(program_of(doubled, ""), ramp(LARGE), LARGE));
    ck_assert_int_eq(worker_count(), 0);
}

START_TEST(the_quota_is_the_least_of_a_group_and_its_ancestors) {
    const char *root = temporary_folder(), *membership = arena_printf(test_arena, "%s/membership", root);
    ck_assert_int_eq(cpu_quota(membership, root), INT_MAX);
    put_file(root, "membership", "0::/pods/one\n");
    put_file(root, "pods/one/cpu.max", "max 100000\n");
    ck_assert_int_eq(cpu_quota(membership, root), INT_MAX);
    put_file(root, "pods/cpu.max", "250000 100000\n");
    ck_assert_int_eq(cpu_quota(membership, root), 3);
    put_file(root, "membership", "5:cpuset:/pods\n4:cpu,cpuacct:/docker/unmounted\n");
    put_file(root, "cpu/cpu.cfs_period_us", "100000\n");
    put_file(root, "cpu/cpu.cfs_quota_us", "-1\n");
    ck_assert_int_eq(cpu_quota(membership, root), INT_MAX);
    put_file(root, "cpu/cpu.cfs_quota_us", "50000\n");
    ck_assert_int_eq(cpu_quota(membership, root), 1);
}

enum { CALLERS = 8, ROUNDS = 12, LONGEST = 1 << 17 };

typedef struct {
    pthread_t thread;
    int number, failures;
    const jit_graph *graphs[2];
    const jit_options *options;
    jit_program *shared;
    float *x;
} Caller;

// The callers' own programs keep loading and unloading the same two kernels.
static void *compile_and_run(void *argument) {
    Caller *caller = argument;
    for (int round = 0; round < ROUNDS; round++) {
        jit_program *own = NULL;
        jit_compile_graph(caller->graphs[round % 2], caller->options, &own, NULL);
        caller->failures += !doubles(own, caller->x, 100 + round);
        jit_program_destroy(own);
        for (int64_t count = LONGEST - round; count; count /= 7)
            caller->failures += !doubles(caller->shared, caller->x, count - caller->number % 2);
    }
    char *profile = NULL;
    caller->failures += jit_program_dump(caller->shared, "profile", NULL, 0, &profile, NULL) != JIT_OK;
    jit_string_destroy(profile);
    return NULL;
}

START_TEST(eight_threads_compile_and_share_a_program) {
    Caller callers[CALLERS],
        model = {
            .graphs = {parsed(NULL, "def f(x: f32[N]):\n  return x + x"),
                       parsed(NULL, "def f(x: f32[N]):\n  return 3.0 * x - x")},
            .options = options_of(arena_printf(test_arena, "threads=2 cache_dir=%s", temporary_folder())),
            .shared = program_of("def f(x: f32[N]):\n  return x * 4.0 - (x + x + min(x))",
                                 "threads=3 max_plans=4 profile=on"),
        };
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = model;
        callers[i].number = i;
        callers[i].x = ramp(LONGEST);
        ck_assert_int_eq(pthread_create(&callers[i].thread, NULL, compile_and_run, &callers[i]), 0);
    }
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(callers[i].thread, NULL);
        ck_assert_int_eq(callers[i].failures, 0);
    }
}

// ThreadSanitizer cannot follow a child that starts threads. AddressSanitizer's allocator, unlike libc's, stays locked
// in the child if another thread was in it at the fork. qemu 7 aborts when such a child starts a thread.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__) && !defined(UNDER_QEMU)
#define CAN_FORK_BESIDE_THREADS
START_TEST(a_forked_child_compiles_and_runs_on_threads_of_its_own) {
    jit_program *program = program_of(doubled, "threads=2");
    float *x = ramp(LARGE);
    ck_assert(doubles(program, x, LARGE) && worker_count() == 1);
    pid_t child = fork();
    if (!child)
        _exit(!(doubles(program, x, LARGE) && worker_count() == 1 &&
                doubles(program_of("def f(x: f32[N]):\n  return 3.0 * x - x", "threads=2"), x, LARGE)));
    int status = -1;
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
    ck_assert(doubles(program, x, LARGE));
}
#endif

void add_tests(TCase *tests) {
    tcase_add_test(tests, threads_start_only_for_work_that_repays_them);
    tcase_add_test(tests, the_default_count_follows_affinity);
    tcase_add_test(tests, the_quota_is_the_least_of_a_group_and_its_ancestors);
    tcase_add_test(tests, eight_threads_compile_and_share_a_program);
#ifdef CAN_FORK_BESIDE_THREADS
    tcase_add_test(tests, a_forked_child_compiles_and_runs_on_threads_of_its_own);
#endif
}
