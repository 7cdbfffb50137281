// Rewrite rules of your own, written as .jit text. docs/passes.md says what a pattern matches.
#ifndef JITFUSE_RULES_H
#define JITFUSE_RULES_H

#include <jitfuse/types.h>

typedef struct jit_rule {
    size_t size;
    const char *name;        // for errors and $JITFUSE_LOG_REWRITES
    const char *pattern;     // "def pattern(x): return x * sigmoid(x)"
    const char *replacement; // "def replacement(x): return silu(x)": as many parameters, and a result of the same type

    // May be NULL. It sees what the pattern's parameters matched, with every size known; `data` is NULL except for a
    // constant. It returns NULL to accept the match, or a static string that says why not. Any thread may call it.
    const char *(*verify)(void *context, const jit_tensor *arguments, size_t argument_count);
    void *context; // must stay valid while the engine lives
} jit_rule;

// Applies to this engine's graphs that are compiled from now on. Where several rules match, the oldest goes first.
JIT_API jit_status jit_engine_add_rule(jit_engine *engine, const jit_rule *rule, jit_error *error);

#endif
