#include "test/support/test.h"

Arena *test_arena;

static void create_arena(void) { test_arena = arena_create(NULL); }
static void release_arena(void) { arena_release(test_arena); }

int main(void) {
    TCase *tests = tcase_create("all");
    tcase_add_checked_fixture(tests, create_arena, release_arena);
    tcase_set_timeout(tests, 300); // only to end a hang: no test judges speed
    add_tests(tests);
    Suite *suite = suite_create("jitfuse");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
