// A host whose locale has a decimal comma reads and dumps what any other does. CTest makes that locale first.
#include "test/support/test.h"
#include "tools/model.h"

#include <locale.h>
#include <stdlib.h>

static const char *dump_in(const char *locale, const char *stage) {
    static const char text[] = "def f(x: f32[500]):\n    return sum(leaky_relu(x * 1.5, 0.25)) + 2.5\n";
    ck_assert_msg(setlocale(LC_NUMERIC, locale), "there is no locale %s", locale);
    jit_graph *graph;
    jit_program *program;
    jit_error error;
    char *dump;
    ASSERT_OK(jit_graph_parse(NULL, "f.jit", text, strlen(text), &graph, &error), error);
    Model model = own_model(test_arena, "f.jit", graph);
    ASSERT_OK(compile_with(test_arena, &model, NULL, &program, &error), error);
    ASSERT_OK(jit_program_dump(program, stage, NULL, 0, &dump, &error), error);
    const char *copy = arena_printf(test_arena, "%s", dump);
    jit_string_destroy(dump);
    return copy;
}

static const char *const stages[] = {"graph", "fused", "dot", "nests", "plan", "llvm", "explain"};

START_TEST(a_decimal_comma_changes_nothing) {
    const char *with_comma = dump_in("de_DE", stages[_i]);
    ck_assert_str_eq(arena_printf(test_arena, "%.1f", 1.5), "1,5");
    ck_assert_msg(!strcmp(with_comma, dump_in("C", stages[_i])), "%.3000s", with_comma);
}

void add_tests(TCase *tests) {
    setenv("LOCPATH", LOCALE_DIR, 1);
    tcase_add_loop_test(tests, a_decimal_comma_changes_nothing, 0, COUNT_OF(stages));
}
