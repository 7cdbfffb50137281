// The disk cache. Each compile has a new engine, which like a new process has no kernel loaded.
#include "test/support/api.h"
#include "test/support/folder.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *folder;

// Compiles and checks a kernel that differs for each `depth`, and returns whether it came from the disk.
static bool is_cached_with(int depth, const char *settings) {
    Text text = {.arena = test_arena};
    text_put(&text, "def f(x: f32[20]):\n  return x");
    for (int i = 0; i <= depth; i++) text_put(&text, " + x");
    jit_program *program = compiled(parsed(new_engine(), text.data), options_of(settings));
    float *x = ramp(20);
    MUST(run_on, program, TENSORS(F32(x, 20), F32(x, 20)));
    ASSERT_EACH(i, 20, x[i] == (float)(i * (depth + 2)));
    int64_t from_disk = jit_program_counter(program, "kernels_from_disk");
    ck_assert_int_eq(from_disk + jit_program_counter(program, "kernels_compiled"), 1);
    return from_disk;
}

static bool is_cached(int depth) { return is_cached_with(depth, "threads=1"); }
static Paths entries(void) { return paths_matching(folder, "*"); }

static void use_new_folder(void) {
    folder = arena_printf(test_arena, "%s/made/on/demand", temporary_folder());
    setenv("JITFUSE_CACHE_DIR", folder, 1);
}

START_TEST(a_kernel_is_compiled_once) {
    ck_assert(!is_cached(0) && is_cached(0) && !is_cached(1) && is_cached(0));
    ck_assert_msg(!is_cached_with(0, "cache_dir="), "an empty option overrides the variable");
    ck_assert_int_eq(entries().count, 2);
}

static float through(float (*function)(float)) {
    jit_engine *engine = new_engine();
    MUST(jit_engine_add_scalar_op, engine, "mine", (void (*)(void))function, JIT_F32, (jit_dtype[]){JIT_F32}, 1);
    float x = 1.5f;
    MUST(run_on, compiled(parsed(engine, "def f(x: f32[1]):\n  return mine(x)"), NULL),
         TENSORS(F32(&x, 1), F32(&x, 1)));
    return x;
}

START_TEST(an_entry_holds_no_address_of_the_process_that_wrote_it) {
    ck_assert_float_eq(through(floorf), 1);
    ck_assert_float_eq(through(ceilf), 2);
    ck_assert_int_eq(entries().count, 1);
}

START_TEST(a_damaged_entry_costs_one_recompile) {
    ck_assert(!is_cached(0));
    const char *path = entries().items[0];
    off_t size = (off_t)file_contents(path).size;
    const off_t places[] = {0, 16, 20, size / 2, size - 1};
    for (int i = 0; i < COUNT_OF(places); i++) {
        ck_assert_int_eq(truncate(path, places[i]), 0);
        ck_assert(!is_cached(0) && is_cached(0));
        int file = open(path, O_WRONLY | O_CLOEXEC);
        ck_assert_int_eq(pwrite(file, &(char){(char)~file_contents(path).data[places[i]]}, 1, places[i]), 1);
        close(file);
        ck_assert(!is_cached(0) && is_cached(0));
    }
}

START_TEST(an_entry_under_another_name_or_open_to_others_is_not_trusted) {
    ck_assert(!is_cached(0));
    const char *first = entries().items[0];
    ck_assert_int_eq(chmod(first, 0666), 0);
    ck_assert(!is_cached(0) && !is_cached(1));
    Paths both = entries();
    ck_assert_int_eq(rename(both.items[!strcmp(both.items[0], first)], first), 0);
    ck_assert(!is_cached(0));
}

START_TEST(a_folder_that_others_can_write_to_is_refused) {
    ck_assert(!is_cached(0));
    ck_assert_int_eq(chmod(folder, _i ? 0770 : 01777), 0);
    jit_program *program = NULL;
    REFUSED(JIT_ERR_IO, "others can write to it", jit_compile_graph, parsed(NULL, "def f(x: f32[1]):\n  return -x"),
            NULL, &program);
}

// A limit on the size of files cuts a write short as a full disk does. Check's own log is a file too, so it pauses.
START_TEST(a_full_disk_leaves_no_part_of_an_entry) {
    jit_graph *graph = parsed(NULL, "def f(x: f32[2]):\n  return -x");
    jit_program *program = NULL;
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, limit.rlim_max});
    jit_compile_graph(graph, NULL, &program, NULL);
    setrlimit(RLIMIT_FSIZE, &limit);
    float x[] = {1, 2};
    MUST(run_on, program, TENSORS(F32(x, 2), F32(x, 2)));
    ASSERT_FLOATS(x, -1, -2);
    ck_assert_int_eq(entries().count, 0);
    jit_program_destroy(program);
}

START_TEST(a_read_only_folder_is_still_read) {
    struct __user_cap_data_struct none[2] = {0}; // or root would write anyway
    ck_assert_int_eq(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, none), 0);
    ck_assert(!is_cached(0));
    chmod(folder, 0500);
    ck_assert(is_cached(0) && !is_cached(1) && !is_cached(1));
    chmod(folder, 0700);
    ck_assert(!is_cached_with(0, "cache_dir=/dev/null/cache"));
}

START_TEST(the_entries_used_longest_ago_make_room) {
    ck_assert(!is_cached(0) && !is_cached(1));
    Paths old = entries();
    size_t bytes = 0;
    EACH (path, old) {
        bytes += file_contents(*path).size;
        ck_assert_int_eq(utimensat(AT_FDCWD, *path, (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
    }
    put_file(folder, "notes.txt", "not ours");
    ck_assert(is_cached(0));
    ck_assert(!is_cached_with(2, arena_printf(test_arena, "cache_bytes=%zu", bytes * 5 / 4)));
    ck_assert(is_cached(2) && is_cached(0) && !is_cached(1));
    ck_assert(!is_cached_with(3, "cache_bytes=0"));
    ck_assert_int_eq(entries().count, 1);
}

enum { WRITERS = 8, KERNELS = 6 };

// Each odd writer dies in the middle of a write, by the signal for a file that grows past its limit.
static void fill_cache(int writer) {
    for (int i = 0; i < KERNELS; i++) is_cached((writer + i) % KERNELS);
    if (writer % 2 == 0) _exit(0);
    jit_graph *graph = parsed(NULL, "def f(x: f32[20]):\n  return x + x + x + x + x + x + x + x");
    jit_program *program = NULL;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){16, 16});
    jit_compile_graph(graph, NULL, &program, NULL);
    _exit(1);
}

START_TEST(eight_processes_of_which_some_are_killed_leave_it_usable) {
    pid_t writers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        writers[i] = fork();
        if (!writers[i]) fill_cache(i);
    }
    for (int i = 0; i < WRITERS; i++) {
        int status = -1;
        waitpid(writers[i], &status, 0);
        ck_assert(i % 2 ? WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ : status == 0);
    }
    ck_assert_int_eq(entries().count, KERNELS + WRITERS / 2);
    for (int i = 0; i < KERNELS; i++) ck_assert(is_cached(i));
    ck_assert(!is_cached(KERNELS) && is_cached(KERNELS));
    ck_assert(!is_cached_with(KERNELS + 1, "cache_bytes=0"));
    ck_assert_msg(!entries().count, "what the dead have left unfinished is trimmed too");
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, use_new_folder, NULL);
    tcase_add_test(tests, a_kernel_is_compiled_once);
    tcase_add_test(tests, an_entry_holds_no_address_of_the_process_that_wrote_it);
    tcase_add_test(tests, a_damaged_entry_costs_one_recompile);
    tcase_add_test(tests, an_entry_under_another_name_or_open_to_others_is_not_trusted);
    tcase_add_test(tests, a_full_disk_leaves_no_part_of_an_entry);
    tcase_add_test(tests, a_read_only_folder_is_still_read);
    tcase_add_test(tests, the_entries_used_longest_ago_make_room);
    tcase_add_test(tests, eight_processes_of_which_some_are_killed_leave_it_usable);
    tcase_add_loop_test(tests, a_folder_that_others_can_write_to_is_refused, 0, 2);
}
