// The jitfuse command: what its arguments ask for, and its subcommands.
#pragma once

#include "lib/base/error.h"
#include "lib/base/list.h"

#include <jitfuse/program.h>
#include <stdbool.h>

typedef struct {
    const char *name, *value; // an input's name may be NULL
} Pair;

typedef LIST(Pair) Pairs;
typedef LIST(const char *) Strings;

typedef struct {
    Strings models, outputs; // for `check`, a model may be a folder
    Pairs inputs, expected, dims, settings;
    const char *stage, *trace, *skip;
    double rtol, atol, seconds;
    int min_passed;
    bool json, profile, shapes;
} Arguments;

// The value that --set gives an option, or NULL.
static inline const char *find_setting(const Arguments *arguments, const char *option) {
    EACH (setting, arguments->settings)
        if (!strcmp(setting->name, option)) return setting->value;
    return NULL;
}

// Returns the exit status. Only the Python package's library exports it, for the command that comes with that.
JIT_API int jit_command_main(int argc, char **argv);

typedef jit_status Command(Arena *arena, const Arguments *arguments, jit_error *error);
Command run_command, compile_command, check_command, bench_command, dump_command;

// The status of a check that ran and found a wrong result.
#define CHECK_FAILED JIT_ERR_INTERNAL

jit_status check_folders(Arena *arena, const Arguments *arguments, jit_error *error);

typedef LIST(jit_dim_range) DimRanges;
// Reads the sizes that compile takes, such as "1,8,16..32". Returns false for anything else.
bool read_size_ranges(Arena *arena, const Pair *dim, DimRanges *ranges);
