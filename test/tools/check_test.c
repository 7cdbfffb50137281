// `jitfuse check` must find a wrong kernel. A C function that is not pure stands in for one.
#include "lib/base/file.h"
#include "test/support/test.h"
#include "tools/model.h"

#include <stdlib.h>
#include <unistd.h>

static int calls, wrong_call;

static float flaky(float x) { return ++calls == wrong_call ? -x : x; }

// The function is called for each of the four elements in turn: fused, unfused, op by op, and by the reference.
static const struct {
    int wrong_call;
    const char *verdict;
} cases[] = {
    {3, ": fused, z differs from unfused at [1, 0]: -5.0, expected 7.0"},
    {10, ":3:9: y = flaky: diverges from the reference at [0, 1]: -4.0, expected 4.0"},
};

START_TEST(a_wrong_element_is_named_with_both_values) {
    static const char text[] = "def f(x: f32[2, 2]):\n"
                               "    doubled = x * 2.0\n"
                               "    y = flaky(doubled)\n"
                               "    z = y + 1.0\n"
                               "    return z\n";
    char folder[] = "/tmp/jitfuse-XXXXXX";
    ck_assert(mkdtemp(folder));
    const char *model = arena_printf(test_arena, "%s/f.jit", folder), *x = arena_printf(test_arena, "%s/x.npy", folder);
    jit_error error;
    ASSERT_OK(file_write(test_arena, model, &(Bytes){text, strlen(text)}, 1, &error), error);
    Tensor input = {FIXED_TYPE(JIT_F32, 2, 2), (float[]){1, 2, 3, 4}, NULL};
    FileToWrite file = tensor_file(test_arena, x, "x", &input);
    ASSERT_OK(file_write(test_arena, x, file.parts, file.part_count, &error), error);
    ASSERT_OK(jit_engine_add_scalar_op(NULL, "flaky", (void (*)(void))flaky, JIT_F32, &input.type.dtype, 1, &error),
              error);

    wrong_call = cases[_i].wrong_call;
    Arguments arguments = {.models = {&model, 1, 1}, .inputs = {&(Pair){"x", x}, 1, 1}};
    jit_status status = check_command(test_arena, &arguments, &error);
    ck_assert(!unlink(model) && !unlink(x) && !rmdir(folder));
    ck_assert_int_eq(status, CHECK_FAILED);
    ASSERT_CONTAINS(error.message, cases[_i].verdict);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_wrong_element_is_named_with_both_values, 0, COUNT_OF(cases));
}
