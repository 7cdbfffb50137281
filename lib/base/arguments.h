// Checks on what callers pass to the public API. Each error names the argument.
#pragma once

#include "lib/base/error.h"

// The macro names the status itself, so that a static analyzer can see that a NULL argument always returns.
#define REQUIRE(argument, error)                                                                                       \
    do {                                                                                                               \
        if (!(argument)) {                                                                                             \
            fail(error, JIT_ERR_ARGUMENT, "%s is NULL", #argument);                                                    \
            return JIT_ERR_ARGUMENT;                                                                                   \
        }                                                                                                              \
    } while (0)

// Copies a public struct whose first field is its size. A larger struct from a later version is accepted if it uses
// none of the new fields. No such struct has grown yet; when one does, this must accept its older sizes too.
jit_status copy_sized(const char *name, const void *given, void *copy, size_t size, jit_error *error);

// For the array and the count of a program's inputs or outputs; `side` is "input" or "output".
jit_status check_count(const char *side, const void *array, size_t given, int wanted, jit_error *error);

// Puts "<subject>: " before the error's message, and returns `status`.
__attribute__((format(printf, 3, 4))) jit_status blame(jit_error *error, jit_status status, const char *subject, ...);
