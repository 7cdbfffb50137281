// The options of a program, and the environment variables that let a user look inside one without rebuilding its host.
#pragma once

#include "jit/inspect/debug.h"

#include <jitfuse/options.h>

struct jit_options {
    Arena *arena;
    jit_engine *engine; // NULL for the graph's
    int64_t threads;    // 0 for as many as there are CPUs
    bool fuse, profile, map_file;
    uint32_t given; // a bit for each named option that the host has set
    const Target *target;
    const char *outputs, *replace_defaults, *constant_inputs, *passes, *cache_dir; // each may be NULL
    PassManager user_passes;
    int64_t cache_bytes, max_plans;
    jit_threads host_threads; // each is zeroed unless the host has given it
    jit_allocator allocator;
    jit_cancel cancel;

    DebugSettings debug; // from the environment alone
};

// A copy in `arena` of `given`, or of the defaults for NULL, completed from the environment.
jit_options options_resolve(Arena *arena, const jit_options *given);

// For a saved program's own options, which yield to the host's.
jit_status options_set_unless_given(jit_options *options, const char *name, const char *value, jit_error *error);

// The variable's value, or NULL if it is unset or empty.
const char *environment(const char *name);
