#include "scope.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const OrtApi *ort;

typedef struct Owned {
    struct Owned *older;
    void (*release)(void *);
    void *resource;
    max_align_t memory[];
} Owned;

OrtStatus *scope_close(Scope *scope) {
    for (Owned *owned = scope->owned, *older; owned; owned = older) {
        older = owned->older;
        if (owned->release) owned->release(owned->resource);
        free(owned);
    }
    return scope->status;
}

_Noreturn static void unwind(Scope *scope, OrtStatus *status) {
    scope->status = status;
    longjmp(scope->unwind, 1);
}

void scope_fail(Scope *scope, OrtErrorCode code, const char *format, ...) {
    char message[sizeof(jit_error)];
    int prefix = sprintf(message, "jitfuse: ");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + prefix, sizeof message - (size_t)prefix, format, arguments);
    va_end(arguments);
    unwind(scope, ort->CreateStatus(code, message));
}

void check_ort(Scope *scope, OrtStatus *status) {
    if (status) unwind(scope, status);
}

// Not ORT_EP_FAIL, on which Python would go on with the CPU provider alone.
void check_jit(Scope *scope, jit_status status, const jit_error *error) {
    bool is_bad_input = status == JIT_ERR_ARGUMENT || status == JIT_ERR_SHAPE || status == JIT_ERR_INDEX;
    if (status != JIT_OK) scope_fail(scope, is_bad_input ? ORT_INVALID_ARGUMENT : ORT_FAIL, "%s", error->message);
}

static Owned *add_owned(Scope *scope, size_t bytes, void (*release)(void *), void *resource) {
    Owned *owned = calloc(1, sizeof(Owned) + bytes);
    if (!owned && release) release(resource);
    if (!owned) scope_fail(scope, ORT_FAIL, "out of memory");
    *owned = (Owned){scope->owned, release, resource};
    return scope->owned = owned;
}

void *scope_alloc(Scope *scope, size_t count, size_t size) {
    return add_owned(scope, count * size, NULL, NULL)->memory;
}
void scope_own(Scope *scope, void (*release)(void *), void *resource) { add_owned(scope, 0, release, resource); }

static void destroy_graph(void *graph) { jit_graph_destroy(graph); }

jit_graph *scope_new_graph(Scope *scope) {
    jit_graph *graph = jit_graph_create();
    if (!graph) scope_fail(scope, ORT_FAIL, "out of memory");
    scope_own(scope, destroy_graph, graph);
    return graph;
}
