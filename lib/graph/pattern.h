// Patterns describe a value by the operators that make it:
//
//     PAT(OP_ADD, AS(PRODUCT, PAT(OP_MULTIPLY, ANY(A), ANY(B))), WHEN(is_row))
//
// A slot that is captured twice must hold the same value both times. The two operands of a commutative op match in
// either order.
#pragma once

#include "lib/graph/graph.h"

enum { MAX_CAPTURES = 32 };

// Every field that is set must hold.
typedef struct Pattern {
    const Op *op;
    const struct Pattern *const *operands; // one for each; NULL accepts any. No attribute may then be late
    int operand_count;
    bool (*test)(const Value *value);
    bool (*test_with)(const Value *value, const void *data);
    const void *data;
    bool captures;
    int slot;
    const struct Pattern *also; // of the same value
} Pattern;

typedef struct {
    Value *root;
    Value *at[MAX_CAPTURES];
    const void *data; // of the rule that is being tried
} Match;

#define PATTERN_LIST(...) ((const Pattern *const[]){__VA_ARGS__})
#define PAT(code, ...)                                                                                                 \
    (&(const Pattern){.op = &ops[code],                                                                                \
                      .operands = PATTERN_LIST(__VA_ARGS__),                                                           \
                      .operand_count = COUNT_OF(PATTERN_LIST(__VA_ARGS__))})
#define MADE_BY(code) (&(const Pattern){.op = &ops[code]})
#define WHEN(predicate) (&(const Pattern){.test = (predicate)})
#define WHEN_WITH(predicate, argument) (&(const Pattern){.test_with = (predicate), .data = (argument)})
#define AS(index, pattern) (&(const Pattern){.captures = true, .slot = (index), .also = (pattern)})
#define ANY(index) AS(index, NULL)

// `match` starts with no captures, and still has none after a failure.
bool pattern_match(const Pattern *pattern, Value *value, Match *match);
