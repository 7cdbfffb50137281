// The environment variables that look inside a host, and profiles.
#include "test/support/api.h"
#include "test/support/folder.h"

#include <dlfcn.h>
#include <stdlib.h>

static const char text[] = "def f(x: f32[64]):\n  t = exp(-(-x))\n  y = t * x\n  return y";

static const char *only_file(const char *folder, const char *pattern) {
    Paths paths = paths_matching(folder, pattern);
    ck_assert_msg(paths.count == 1, "%d files match %s", paths.count, pattern);
    return file_contents(paths.items[0]).data;
}

static const char *stderr_of_compiling(void) {
    const char *path = arena_printf(test_arena, "%s/stderr", temporary_folder());
    ck_assert_ptr_nonnull(freopen(path, "w", stderr));
    program_of(text, "");
    fflush(stderr);
    Text printed = file_contents(path);
    return text_string(&printed);
}

START_TEST(every_stage_goes_to_a_folder) {
    const char *folder = arena_printf(test_arena, "%s/new/dumps", temporary_folder());
    setenv("JITFUSE_DUMP_DIR", folder, 1);
    setenv("JITFUSE_VERIFY", "1", 1);
    program_of(text, "");
    ASSERT_CONTAINS(only_file(folder, "*-graph.jit"), "negative");
    ASSERT_CONTAINS(only_file(folder, "*-decompose.jit"), "exp");
    ASSERT_CONTAINS(only_file(folder, "*-nests.txt"), "after tile:");
    ASSERT_CONTAINS(only_file(folder, "*-plan.txt"), "step 0");
    ASSERT_CONTAINS(only_file(folder, "*-kernels.ll"), "define");
    ASSERT_CONTAINS(only_file(folder, "*-kernels.s"), "exp_multiply_");
    Paths graphs = paths_matching(folder, "*.jit");
    EACH (path, graphs) parsed(NULL, file_contents(*path).data);
}

START_TEST(only_a_variable_makes_the_library_print) {
    ck_assert_str_eq(stderr_of_compiling(), "");
    setenv("JITFUSE_LOG_REWRITES", "1", 1);
    const char *trace = stderr_of_compiling();
    ASSERT_CONTAINS(trace, "jitfuse: test.jit:2:11: negative: ");
    ASSERT_CONTAINS(trace, " applied\n");
    setenv("JITFUSE_DUMP_DIR", "/dev/null/dumps", 1);
    const char *complaints = stderr_of_compiling();
    ASSERT_CONTAINS(complaints, "Not a directory");
}

static void run_three_times(jit_program *program) {
    float *x = ramp(64);
    for (int i = 0; i < 3; i++) MUST(run_on, program, TENSORS(F32(x, 64), F32(x, 64)));
}

static int occurrences(const char *whole, const char *part) {
    int count = 0;
    for (const char *at = whole; (at = strstr(at, part)); at++) count++;
    return count;
}

START_TEST(a_profile_has_a_row_for_each_kernel_and_a_trace_an_event_for_each_launch) {
    jit_graph *graph = new_graph(NULL);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 1, INTS(64));
    jit_graph_output(graph, "y", jit_abs(graph, jit_graph_name(graph, jit_sin(graph, x), "a\"\\\n\xFF\xC3\xA9")));
    jit_program *program = compiled(graph, options_of("profile=on fuse=off"));
    ck_assert_str_eq(dump_of(program, "trace"), "{\"traceEvents\": [\n]}\n");
    run_three_times(program);
    ck_assert_int_eq(occurrences(dump_of(program, "profile"), "        3 "), 2);
    const char *trace = dump_of(program, "trace");
    ck_assert_int_eq(occurrences(trace, "\"ph\": \"X\""), 6);
    ck_assert_int_eq(occurrences(trace, "{\"name\": \"a\\u0022\\u005c\\u000a\\ufffd\xC3\xA9 = sin\""), 3);
}

// The product has 2^24 multiply-adds. No core does 256 of those in a nanosecond, and its time is far above the sum's.
START_TEST(a_profile_starts_with_the_costliest_ops_beside_their_floors) {
    jit_program *program = program_of("def f(x: f32[256, 256], v: f32[4]):\n  scores = matmul(x, x)\n"
                                      "  y = tanh(scores)\n  small = v + 1.0\n  return y, small",
                                      "profile=on threads=1");
    float *x = ramp(1 << 16), *y = ramp(1 << 16), v[4] = {0};
    for (int run = 0; run < 20; run++)
        MUST(run_on, program, TENSORS(F32(x, 256, 256), F32(v, 4), F32(y, 256, 256), F32(v, 4)));
    char *end = strchr(dump_of(program, "profile"), '%');
    double time = strtod(end + 1, &end), floor = strtod(end, &end);
    ck_assert_msg(!strncmp(end, "  scores = matmul\n", strlen("  scores = matmul\n")), "%s", end);
    ck_assert_double_gt(floor, 20 * (1 << 24) / 256e3);
    ck_assert_double_lt(floor, 100 * time);
    ASSERT_CONTAINS(end, "small = add\n\nshare");
}

START_TEST(a_profile_is_saved_when_its_program_is_destroyed) {
    const char *folder = temporary_folder();
    setenv("JITFUSE_PROFILE_DIR", folder, 1);
    jit_program *program = NULL;
    MUST(jit_compile_graph, parsed(NULL, text), NULL, &program);
    run_three_times(program);
    jit_program_destroy(program);
    ASSERT_CONTAINS(only_file(folder, "*-profile.txt"), "t = exp, y = multiply");
    ck_assert_int_eq(occurrences(only_file(folder, "*-trace.json"), "\"dur\""), 3);
}

static bool names_the_kernel(const void *bytes, size_t size) { return memmem(bytes, size, "exp_multiply_", 13); }

// These are the records of "JIT Compilation Interface" in gdb's manual.
START_TEST(gdb_learns_each_kernels_name) {
    const struct {
        uint32_t version, action;
        const struct {
            const void *next, *previous, *object;
            uint64_t size;
        } *relevant, *first;
    } *descriptor = dlsym(RTLD_DEFAULT, "__jit_debug_descriptor");
    setenv("JITFUSE_ANNOUNCE", "gdb", 1);
    run_three_times(program_of(text, ""));
    ck_assert(descriptor && descriptor->first && names_the_kernel(descriptor->first->object, descriptor->first->size));
}

// Runs exp(x) under this name in a new engine, and returns how many kernels that compiled.
static int64_t compiled_for(const char *name) {
    jit_engine *engine = NULL;
    jit_graph *graph = NULL;
    jit_program *program = NULL;
    jit_error failure;
    const char *source = arena_printf(test_arena, "def f(x: f32[64]):\n  %s = exp(x)\n  return %s", name, name);
    ASSERT_OK(jit_engine_create(&engine, &failure), failure);
    ASSERT_OK(jit_graph_parse(engine, "f.jit", source, strlen(source), &graph, &failure), failure);
    ASSERT_OK(jit_compile_graph(graph, NULL, &program, &failure), failure);
    int64_t compiled = jit_program_counter(program, "kernels_compiled");
    jit_program_destroy(program);
    jit_graph_destroy(graph);
    jit_engine_destroy(engine);
    return compiled;
}

START_TEST(the_disk_cache_ignores_names_unless_a_debugger_would_show_them) {
    setenv("JITFUSE_CACHE_DIR", temporary_folder(), 1);
    ck_assert_int_eq(compiled_for("first"), 1);
    ck_assert_int_eq(compiled_for("second"), 0);
    setenv("JITFUSE_ANNOUNCE", "gdb", 1);
    ck_assert_int_eq(compiled_for("first"), 0);
    ck_assert_int_eq(compiled_for("second"), 1);
}

START_TEST(perf_learns_each_kernels_name) {
    const char *folder = temporary_folder();
    setenv("JITDUMPDIR", folder, 1);
    setenv("JITFUSE_ANNOUNCE", "perf", 1);
    run_three_times(program_of(text, ""));
    Paths dumps = paths_matching(folder, ".debug/jit/*/jit-*.dump");
    ck_assert_int_eq(dumps.count, 1);
    Text dump = file_contents(dumps.items[0]);
    ck_assert(names_the_kernel(dump.data, dump.size));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_stage_goes_to_a_folder);
    tcase_add_test(tests, only_a_variable_makes_the_library_print);
    tcase_add_test(tests, a_profile_has_a_row_for_each_kernel_and_a_trace_an_event_for_each_launch);
    tcase_add_test(tests, a_profile_starts_with_the_costliest_ops_beside_their_floors);
    tcase_add_test(tests, a_profile_is_saved_when_its_program_is_destroyed);
    tcase_add_test(tests, gdb_learns_each_kernels_name);
    tcase_add_test(tests, the_disk_cache_ignores_names_unless_a_debugger_would_show_them);
    tcase_add_test(tests, perf_learns_each_kernels_name);
}
