// Rewrite rules written as .jit text: a function for the pattern, and one with as many parameters for its replacement.
#pragma once

#include "lib/graph/rewrite.h"

typedef LIST(Rule) RuleList;

typedef struct {
    const char *name, *pattern, *replacement;
    // May be NULL. It sees the values that the pattern's parameters matched.
    Verdict (*verify)(void *state, Arena *scratch, Value *const *arguments, int count);
    void *state;
} TextRule;

// Appends one rule for each dtype that the parameters without a type can have. They keep nothing of the texts.
jit_status compile_text_rule(Arena *arena, const TextRule *text, const Registry *registry, RuleList *rules,
                             jit_error *error);
