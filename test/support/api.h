// Short ways to call the public API. Every handle made here is destroyed when the test ends.
#pragma once

#include "lib/base/list.h"
#include "test/support/test.h"

#include <jitfuse/jitfuse.h>
#include <stdbool.h>
#include <stdio.h>

// Both pass the function an error as its last argument.
#define MUST(function, ...)                                                                                            \
    do {                                                                                                               \
        jit_error must;                                                                                                \
        ASSERT_OK(function(__VA_ARGS__, &must), must);                                                                 \
    } while (0)
#define REFUSED(code, words, function, ...)                                                                            \
    do {                                                                                                               \
        jit_error refusal = {0};                                                                                       \
        jit_status returned = function(__VA_ARGS__, &refusal);                                                         \
        ASSERT_CONTAINS(refusal.message, words);                                                                       \
        ck_assert_int_eq(returned, code);                                                                              \
        ck_assert_int_eq(refusal.status, code);                                                                        \
    } while (0)

#define INTS(...) ((int64_t[]){__VA_ARGS__})
#define FLOATS_OF(...) ((float[]){__VA_ARGS__})
#define TENSOR(dtype, data, ...) ((jit_tensor){data, INTS(__VA_ARGS__), NULL, COUNT_OF(INTS(__VA_ARGS__)), dtype})
#define F32(data, ...) TENSOR(JIT_F32, data, __VA_ARGS__)
#define TENSORS(...) ((jit_tensor[]){__VA_ARGS__})
#define STRIDED(tensor, ...) with_strides(tensor, INTS(__VA_ARGS__))
jit_tensor with_strides(jit_tensor tensor, const int64_t *strides);

float *ramp(int64_t count); // 0, 1, 2 and so on
// Asserts once, since each of Check's assertions is a system call.
#define ASSERT_EACH(i, count, condition)                                                                               \
    do {                                                                                                               \
        int64_t i = 0; /* NOLINT(bugprone-macro-parentheses): a declarator */                                          \
        while ((i) < (count) && (condition)) (i)++;                                                                    \
        ck_assert_msg((i) == (count), "%s fails at %ld", #condition, (long)(i));                                       \
    } while (0)
#define ASSERT_FLOATS(actual, ...) assert_floats(actual, FLOATS_OF(__VA_ARGS__), COUNT_OF(FLOATS_OF(__VA_ARGS__)))
void assert_floats(const float *actual, const float *expected, int count);

jit_engine *new_engine(void);
jit_graph *new_graph(jit_engine *engine);
jit_graph *parsed(jit_engine *engine, const char *text);
jit_options *options_of(const char *settings); // "threads=1 fuse=off"
jit_program *compiled(const jit_graph *graph, const jit_options *options);
jit_program *program_of(const char *text, const char *settings);
jit_call *new_call(jit_program *program);

// `tensors` are the inputs and then the outputs.
jit_status run_on(jit_program *program, const jit_tensor *tensors, jit_error *error);
jit_status bind_to(jit_call *call, const jit_program *program, const jit_tensor *tensors, jit_error *error);

const char *dump_of(jit_program *program, const char *stage);
