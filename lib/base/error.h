// An error is a code for the program and a sentence for the person. `assert` is for our own bugs.
#pragma once

#include <jitfuse/types.h>

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        jit_status tried = (call);                                                                                     \
        if (tried != JIT_OK) return tried;                                                                             \
    } while (0)

// Fills `error`, unless it is NULL, and returns `status`. The arguments may include the old error->message.
__attribute__((format(printf, 3, 4))) jit_status fail(jit_error *error, jit_status status, const char *format, ...);
