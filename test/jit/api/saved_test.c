// Saving and loading programs: what comes back, what is compiled again, and what is refused.
#include "build_digest.h"
#include "lib/base/file.h"
#include "lib/formats/saved/layout.h"
#include "lib/graph/op.h"
#include "test/support/api.h"
#include "test/support/folder.h"

#include <stdlib.h>

static const char layer[] = "def layer(x: f32[N, 40]):\n"
                            "  w = sin(astype(iota([40, 48], axis=0) * 48 + iota([40, 48], axis=1), f32))\n"
                            "  return softmax(matmul(x, w), axis=1)";
enum { MOST_ROWS = 9, INPUTS = 40, OUTPUTS = 48, SIDE = 256 };

static const char *new_path(void) { return arena_printf(test_arena, "%s/test.jitfuse", temporary_folder()); }

static const char *saved(jit_program *program) {
    const char *path = new_path();
    MUST(jit_program_save, program, path);
    return path;
}

static void destroy_program(void *program) { jit_program_destroy(program); }

// A new engine has no kernel and no precomputed tensor that could stand in for the file's.
static jit_options *options_in(jit_engine *engine, const char *settings) {
    jit_options *options = options_of(settings);
    MUST(jit_options_set_engine, options, engine);
    return options;
}

static jit_program *loaded_in(jit_engine *engine, const char *path, const char *settings) {
    jit_program *program = NULL;
    MUST(jit_program_load, path, options_in(engine, settings), &program);
    arena_defer(test_arena, destroy_program, program);
    return program;
}

static jit_program *loaded(const char *path, const char *settings) { return loaded_in(new_engine(), path, settings); }

static void assert_same_bits(jit_program *first, jit_program *second, int64_t rows) {
    float a[MOST_ROWS * OUTPUTS], b[MOST_ROWS * OUTPUTS], *x = ramp(rows * INPUTS);
    MUST(run_on, first, TENSORS(F32(x, rows, INPUTS), F32(a, rows, OUTPUTS)));
    MUST(run_on, second, TENSORS(F32(x, rows, INPUTS), F32(b, rows, OUTPUTS)));
    ck_assert_mem_eq(a, b, (size_t)rows * OUTPUTS * sizeof(float));
}

static jit_program *prepared(const char *settings, int64_t low, int64_t high) {
    jit_program *program = program_of(layer, settings);
    MUST(jit_program_prepare, program, &((jit_dim_range){"N", low, high}), 1);
    return program;
}

// The second program shares the first one's packed weight, so it never runs the kernel that packs it.
START_TEST(prepared_sizes_compile_nothing_and_keep_their_bits) {
    const char *settings = _i ? "fuse=off" : "";
    jit_program *first = prepared(settings, 1, MOST_ROWS),
                *program = loaded(saved(prepared(settings, 1, MOST_ROWS)), "");
    for (int rows = 1; rows <= MOST_ROWS; rows++) assert_same_bits(first, program, rows);
    ck_assert_int_eq(jit_program_counter(program, "kernels_compiled"), 0);
    ck_assert_int_eq(jit_program_counter(program, "launches"), jit_program_counter(first, "launches"));
}

START_TEST(other_sizes_compile_and_saving_again_keeps_all_code) {
    jit_program *original = prepared("", 1, 1), *program = loaded(saved(original), "");
    assert_same_bits(original, program, MOST_ROWS);
    ck_assert_int_gt(jit_program_counter(program, "kernels_compiled"), 0);
    program = loaded(saved(program), "");
    assert_same_bits(original, program, 1);
    assert_same_bits(original, program, MOST_ROWS);
    ck_assert_int_eq(jit_program_counter(program, "kernels_compiled"), 0);
}

static jit_program *product_with_weight(jit_engine *engine, float first) {
    float *weight = ramp((int64_t)SIDE * SIDE);
    weight[0] = first;
    jit_graph *graph = new_graph(engine);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 2, INTS(8, SIDE));
    jit_graph_output(graph, "y", jit_matmul(graph, x, jit_graph_constant(graph, &F32(weight, SIDE, SIDE))));
    return compiled(graph, NULL);
}

static float first_weight_of(jit_program *program) {
    static float x[8 * SIDE] = {1}, y[8 * SIDE];
    MUST(run_on, program, TENSORS(F32(x, 8, SIDE), F32(y, 8, SIDE)));
    return y[0];
}

// A loaded weight is known by its block's checksum, which must name it as reading it would.
START_TEST(a_loaded_weight_shares_its_packed_copy_only_with_an_equal_one) {
    jit_engine *engine = new_engine();
    const char *path = saved(product_with_weight(engine, 7));
    int64_t packed = jit_engine_counter(engine, "precomputed_bytes");
    ck_assert_int_gt(packed, 0);
    ck_assert_float_eq(first_weight_of(loaded_in(engine, path, "")), 7);
    ck_assert_int_eq(jit_engine_counter(engine, "precomputed_bytes"), packed);
    ck_assert_float_eq(first_weight_of(loaded_in(engine, saved(product_with_weight(NULL, 9)), "")), 9);
}

static bool is_mapped(const char *path) {
    char line[4096];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && !found && fgets(line, sizeof line, maps)) found = strstr(line, path) != NULL;
    ck_assert(maps && !fclose(maps));
    return found;
}

START_TEST(the_file_itself_is_mapped_only_on_request) {
    const char *path = saved(product_with_weight(NULL, 7));
    loaded(path, "");
    ck_assert(!is_mapped(path));
    jit_program *program = loaded(path, "map_file=on");
    ck_assert(is_mapped(path));
    MUST(jit_program_save, product_with_weight(NULL, 9), path);
    ck_assert_float_eq(first_weight_of(loaded(saved(program), "")), 7);
    REFUSED(JIT_ERR_ARGUMENT, "map_file", jit_compile_graph, parsed(NULL, layer), options_of("map_file=on"), &program);
}

START_TEST(the_hosts_options_win) {
    const char *path = saved(prepared("fuse=off", 4, 4));
    jit_program *fused = prepared("", 4, 4), *program = loaded(path, "fuse=on");
    assert_same_bits(fused, program, 4);
    ck_assert_int_eq(jit_program_counter(program, "launches"), jit_program_counter(fused, "launches"));
}

START_TEST(code_for_another_cpu_is_compiled_again) {
#ifdef __x86_64__
    const char *path = saved(prepared("target=aarch64", 2, 2));
#else
    const char *path = saved(prepared("target=x86-64-v3", 2, 2));
#endif
    Text file = file_contents(path);
    ck_assert_ptr_nonnull(memmem(file.data, file.size, "\177ELF", 4));
    jit_program *program = loaded(path, "");
    assert_same_bits(prepared("", 2, 2), program, 2);
    ck_assert_int_gt(jit_program_counter(program, "kernels_compiled"), 0);
}

static void write_sealed(const char *path, Text file) {
    SavedHeader *header = (SavedHeader *)file.data;
    size_t end = sizeof *header + header->block_count * sizeof(SavedBlock) + header->description_size;
    header->checksum = digest_of(file.data + CHECKED_FROM, end - CHECKED_FROM);
    MUST(file_write, test_arena, path, &((Bytes){file.data, file.size}), 1);
}

// Kernels are tiled for the saving machine's caches, whose sizes come just before the count of kernels.
START_TEST(a_machine_with_other_caches_plans_as_the_file_says) {
    static const char text[] = "def f(x: f32[N, 512], w: f32[512, 512]):\n  return matmul(x, w)";
    const char *path = saved(program_of(text, ""));
    Text file = file_contents(path);
    memcpy(file.data + file.size - 4 * sizeof(int64_t), INTS(1 << 10, 4 << 10, 16 << 10), 3 * sizeof(int64_t));
    write_sealed(path, file);
    char *plans[2];
    jit_program *programs[] = {program_of(text, ""), loaded(path, "")};
    for (int i = 0; i < 2; i++)
        MUST(jit_program_dump, programs[i], "plan", TENSORS(F32(NULL, 512, 512), F32(NULL, 512, 512)), 2, &plans[i]);
    ck_assert(strcmp(plans[0], plans[1]) != 0);
    for (int i = 0; i < 2; i++) jit_string_destroy(plans[i]);
}

START_TEST(the_code_of_another_build_may_have_any_form) {
    jit_program *original = prepared("", 2, 2);
    const char *path = saved(original);
    Text file = file_contents(path);
    const SavedHeader *header = (SavedHeader *)file.data;
    char *end = file.data + sizeof *header + header->block_count * sizeof(SavedBlock) + header->description_size;
    char *build = memmem(file.data, file.size, BUILD_DIGEST, strlen(BUILD_DIGEST));
    memset(build, 'x', (size_t)(end - build));
    write_sealed(path, file);
    assert_same_bits(original, loaded(path, ""), 2);
}

static bool has_choice(const AttrSpec *spec, const char *choice) {
    return strstr(arena_printf(test_arena, "|%s|", spec->choices), arena_printf(test_arena, "|%s|", choice));
}

// An attribute that came later must be optional, since old files lack it.
static void assert_op_takes(const char *name, char *attrs) {
    const Op *op = op_named(NULL, name);
    ck_assert_msg(op, "the op %s is gone", name);
    bool *is_listed = NEW(test_arena, bool, op->attr_count);
    for (char *choices; (choices = strsep(&attrs, " "));) {
        const char *attr = strsep(&choices, "=");
        int i = 0;
        while (i < op->attr_count && strcmp(op->attrs[i].name, attr) != 0) i++;
        ck_assert_msg(i < op->attr_count, "%s has lost %s", name, attr);
        is_listed[i] = true;
        for (const char *choice; (choice = strsep(&choices, "|"));)
            ck_assert_msg(has_choice(&op->attrs[i], choice), "%s has lost %s=%s", name, attr, choice);
    }
    for (int i = 0; i < op->attr_count; i++)
        ck_assert_msg(is_listed[i] || !op->attrs[i].required, "%s now requires %s", name, op->attrs[i].name);
}

START_TEST(every_name_that_a_file_may_hold_is_still_known) {
    Text names = file_contents(SOURCE_DIR "/test/data/kept_names.txt");
    for (char *rest = names.data, *line; (line = strsep(&rest, "\n"));) {
        const char *first = strsep(&line, " ");
        if (!strcmp(first, "passes"))
            for (const char *pass; (pass = strsep(&line, " "));) MUST(jit_options_set, options_of(""), "passes", pass);
        else if (*first && *first != '#')
            assert_op_takes(first, line);
    }
}

START_TEST(every_graph_of_the_tests_comes_back_as_it_was) {
    static const char *const patterns[] = {"test/fuzz/seeds/*.jit", "test/data/*.jit", "test/data/[gls]*.onnx"};
    Paths paths = paths_matching(SOURCE_DIR, patterns[_i]);
    ck_assert_int_gt(paths.count, 0);
    EACH (path, paths) {
        jit_graph *graph = NULL;
        MUST(jit_graph_load, NULL, *path, &graph);
        jit_program *program = compiled(graph, options_of("target=aarch64"));
        jit_graph_destroy(graph);
        const char *first = saved(program);
        jit_program *copy = loaded(first, "target=aarch64");
        ck_assert_str_eq(dump_of(copy, "graph"), dump_of(program, "graph"));
        Text before = file_contents(first), after = file_contents(saved(copy));
        ck_assert(before.size == after.size && !memcmp(before.data, after.data, before.size));
    }
}

START_TEST(reading_only_the_graph_runs_none_of_the_code) {
    jit_graph *graph = NULL;
    MUST(jit_graph_load, new_engine(), saved(prepared("", 2, 2)), &graph);
    jit_program *program = compiled(graph, NULL);
    jit_graph_destroy(graph);
    assert_same_bits(prepared("", 2, 2), program, 2);
    ck_assert_int_eq(jit_program_counter(program, "kernels_from_disk"), 0);
}

static float halve(float x) { return x / 2; }

static jit_engine *engine_with_halve(const char *name) {
    jit_engine *engine = new_engine();
    MUST(jit_engine_add_scalar_op, engine, name, (void (*)(void))halve, JIT_F32, &((jit_dtype){JIT_F32}), 1);
    return engine;
}

// The format has its own meaning for some of these names.
START_TEST(the_users_ops_are_found_by_name) {
    const char *name = (const char *[]){"user_halve", "constant", "loop"}[_i];
    jit_graph *graph = new_graph(engine_with_halve(name));
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 1, INTS(2));
    jit_graph_output(graph, "y", jit_graph_apply(graph, name, &x, 1, NULL, 0));
    const char *path = saved(compiled(graph, NULL)), *words = arena_printf(test_arena, "with the op '%s'", name);
    jit_program *program = NULL;
    REFUSED(JIT_ERR_ARGUMENT, words, jit_program_load, path, NULL, &program);
    float y[2];
    program = loaded_in(engine_with_halve(name), path, "");
    MUST(run_on, program, TENSORS(F32(FLOATS_OF(3, 8), 2), F32(y, 2)));
    ASSERT_FLOATS(y, 1.5F, 4);
    ck_assert_int_eq(jit_program_counter(program, "kernels_compiled"), 0);
}

static jit_status do_nothing(void *context, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                             size_t output_count, jit_error *error) {
    (void)context, (void)inputs, (void)input_count, (void)outputs, (void)output_count, (void)error;
    return JIT_OK;
}

START_TEST(a_save_that_fails_leaves_the_old_file) {
    jit_graph *graph = new_graph(NULL);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 1, INTS(2));
    jit_host_op op = {sizeof op, "nameless", .output_count = 1, .outputs = &(jit_spec){JIT_F32, 1, {2}},
                      .run = do_nothing};
    jit_graph_output(graph, "y", jit_graph_apply_host(graph, &op, &x, 1));
    const char *path = saved(program_of(layer, ""));
    REFUSED(JIT_ERR_UNSUPPORTED, "nameless: it cannot be saved", jit_program_save, compiled(graph, NULL), path);
    REFUSED(JIT_ERR_IO, "absent/a.jitfuse", jit_program_save, loaded(path, ""), "absent/a.jitfuse");
}

START_TEST(rules_and_constant_inputs_must_be_given_again) {
    jit_engine *engine = new_engine();
    jit_rule rule = {sizeof rule, "my-rule", "def p(x): return exp(x)", "def r(x): return x", NULL, NULL};
    MUST(jit_engine_add_rule, engine, &rule);
    const char *path = saved(compiled(parsed(engine, layer), options_of("constant_inputs=x")));
    jit_program *program = NULL;
    REFUSED(JIT_ERR_ARGUMENT, "with the rule 'my-rule'", jit_program_load, path, NULL, &program);
    REFUSED(JIT_ERR_ARGUMENT, "constant input 'x'", jit_program_load, path, options_in(engine, ""), &program);
    loaded_in(engine, path, "constant_inputs=x");
}

static bool is_refused(const char *bytes, size_t size, const char *words) {
    jit_graph *graph = NULL;
    jit_error error;
    jit_status status = jit_graph_parse(NULL, "a.jitfuse", bytes, size, &graph, &error);
    jit_graph_destroy(graph);
    return status != JIT_OK && strstr(error.message, words);
}

static bool is_refused_with_flip(Text file, int64_t at) {
    file.data[at] ^= 0x10;
    bool refused = is_refused(file.data, file.size, "a.jitfuse");
    file.data[at] ^= 0x10;
    return refused;
}

START_TEST(any_truncation_or_flipped_bit_is_refused) {
    Text file = file_contents(saved(program_of("def f(x: f32[N]):\n  return x * 3.0 + 1.0", "")));
    ASSERT_EACH(i, (int64_t)file.size, is_refused(file.data, (size_t)i, "truncated"));
    ASSERT_EACH(i, (int64_t)file.size, is_refused_with_flip(file, i));
    ck_assert(is_refused(file.data, file.size + 1, "damaged"));
    ((SavedHeader *)file.data)->version++;
    ck_assert(is_refused(file.data, file.size, "format version 2, and this jitfuse reads up to 1"));
}

START_TEST(each_allocation_may_fail) {
    const char *path = saved(program_of("def f(x: f32[3]):\n  return x * 3.0", "")), *copy = new_path();
    for (long nth = 1, left = 0; !left; nth++) {
        jit_program *program = NULL;
        jit_error error;
        jit_options *options = options_in(new_engine(), "");
        heap_fail_at(nth);
        jit_status status = jit_program_load(path, options, &program, &error);
        if (status == JIT_OK) status = jit_program_save(program, copy, &error);
        left = heap_fail_at(0);
        jit_program_destroy(program);
        ck_assert_msg(status == JIT_OK || (status == JIT_ERR_MEMORY && !left), "%ld: %s", nth, error.message);
    }
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, prepared_sizes_compile_nothing_and_keep_their_bits, 0, 2);
    tcase_add_test(tests, other_sizes_compile_and_saving_again_keeps_all_code);
    tcase_add_test(tests, a_loaded_weight_shares_its_packed_copy_only_with_an_equal_one);
    tcase_add_test(tests, the_file_itself_is_mapped_only_on_request);
    tcase_add_test(tests, the_hosts_options_win);
    tcase_add_test(tests, code_for_another_cpu_is_compiled_again);
    tcase_add_test(tests, a_machine_with_other_caches_plans_as_the_file_says);
    tcase_add_test(tests, the_code_of_another_build_may_have_any_form);
    tcase_add_test(tests, every_name_that_a_file_may_hold_is_still_known);
    tcase_add_loop_test(tests, every_graph_of_the_tests_comes_back_as_it_was, 0, 3);
    tcase_add_test(tests, reading_only_the_graph_runs_none_of_the_code);
    tcase_add_loop_test(tests, the_users_ops_are_found_by_name, 0, 3);
    tcase_add_test(tests, a_save_that_fails_leaves_the_old_file);
    tcase_add_test(tests, rules_and_constant_inputs_must_be_given_again);
    tcase_add_test(tests, any_truncation_or_flipped_bit_is_refused);
    tcase_add_test(tests, each_allocation_may_fail);
}
