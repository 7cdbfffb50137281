// What every test program shares. It defines add_tests, and main.c runs them.
#pragma once

#include "lib/base/arena.h"

#include <check.h>

#undef fail // Check has an old macro with the name of our function

// Fresh for each test and released after it.
extern Arena *test_arena;

void add_tests(TCase *tests);

#define ASSERT_OK(call, error) ck_assert_msg((call) == JIT_OK, "%s", (error).message)
#define ASSERT_CONTAINS(text, part) ck_assert_msg(strstr(text, part) != NULL, "\"%s\" lacks \"%s\"", text, part)
