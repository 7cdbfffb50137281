#include "lib/base/arguments.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

jit_status copy_sized(const char *name, const void *given, void *copy, size_t size, jit_error *error) {
    memset(copy, 0, size);
    if (!given) return fail(error, JIT_ERR_ARGUMENT, "%s is NULL", name);
    size_t given_size = *(const size_t *)given;
    if (given_size < size || given_size > 16 * size)
        return fail(error, JIT_ERR_ARGUMENT, "%s->size is %zu; set it to the struct's size, %zu", name, given_size,
                    size);
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return fail(error, JIT_ERR_UNSUPPORTED, "%s uses a field that this version of jitfuse lacks", name);
    memcpy(copy, given, size);
    return JIT_OK;
}

jit_status check_count(const char *side, const void *array, size_t given, int wanted, jit_error *error) {
    if (given != (size_t)wanted)
        return fail(error, JIT_ERR_ARGUMENT, "%s_count is %zu, but the program has %d %s%s", side, given, wanted, side,
                    wanted == 1 ? "" : "s");
    return given && !array ? fail(error, JIT_ERR_ARGUMENT, "%ss is NULL", side) : JIT_OK;
}

jit_status blame(jit_error *error, jit_status status, const char *subject, ...) {
    if (!error || status == JIT_OK) return status;
    char words[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, subject);
    vsnprintf(words, sizeof words, subject, arguments);
    va_end(arguments);
    return fail(error, status, "%s: %s", words, error->message);
}
