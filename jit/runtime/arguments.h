// Checks on what callers pass to the public API. Each error names the argument.
#pragma once

#include "lib/base/error.h"
#include "lib/graph/type.h"

// The status is spelled out so that an analyzer sees that nothing runs on with a NULL.
#define REQUIRE(argument, error)                                                                                       \
    do {                                                                                                               \
        if (!(argument)) {                                                                                             \
            fail(error, JIT_ERR_ARGUMENT, "%s is NULL", #argument);                                                    \
            return JIT_ERR_ARGUMENT;                                                                                   \
        }                                                                                                              \
    } while (0)

// Copies a struct that starts with its own size. One from a later version is accepted if it uses nothing new.
// Every such struct still has its first layout: once one gains a field, its older sizes must be accepted here too.
jit_status copy_sized(const char *name, const void *given, void *copy, size_t size, jit_error *error);

// For the array and the count of a program's inputs or outputs; `side` is "input" or "output".
jit_status check_count(const char *side, const void *array, size_t given, int wanted, jit_error *error);

// Checks the dtype, the rank, and that no dim is below `lowest_dim` and the size does not overflow. A `lowest_dim`
// below 0 allows a rank of JIT_DYNAMIC too. The error is a bare cause, for the caller to put a name before.
jit_status make_type(jit_dtype dtype, int32_t rank, const int64_t *shape, int64_t lowest_dim, Type *type,
                     jit_error *error);

// Named dims become JIT_DYNAMIC.
jit_spec spec_of(const Type *type);

// Puts "<subject>: " before the error's message, and returns `status`.
__attribute__((format(printf, 3, 4))) jit_status blame(jit_error *error, jit_status status, const char *subject, ...);
