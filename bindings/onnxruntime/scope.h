// Nearly every call into ONNX Runtime can fail. A scope owns what one of our callbacks allocates, and the first failure
// unwinds to it, so the code in between needs no check per line.
#pragma once

#include <jitfuse/jitfuse.h>
#include <onnxruntime_c_api.h>
#include <setjmp.h>
#include <stdbool.h>

enum { API_VERSION = 23 }; // the oldest that can compile nodes; newer ONNX Runtimes still serve it

extern const OrtApi *ort; // set when the plugin is registered

typedef struct {
    jmp_buf unwind;
    OrtStatus *volatile status;
    struct Owned *volatile owned;
} Scope;

// The whole body of a callback: runs `call`, which may use `scope`, and returns its failure or NULL.
#define RETURN_SCOPED(call)                                                                                            \
    do {                                                                                                               \
        Scope scope[1];                                                                                                \
        scope->status = NULL;                                                                                          \
        scope->owned = NULL;                                                                                           \
        if (!setjmp(scope->unwind)) (call);                                                                            \
        return scope_close(scope);                                                                                     \
    } while (0)

OrtStatus *scope_close(Scope *scope);

__attribute__((format(printf, 3, 4))) _Noreturn void scope_fail(Scope *scope, OrtErrorCode code, const char *format,
                                                                ...);
void check_ort(Scope *scope, OrtStatus *status);
void check_jit(Scope *scope, jit_status status, const jit_error *error);
// ORT(GetDimensionsCount, shape, &rank), where there is a `scope`.
#define ORT(function, ...) check_ort(scope, ort->function(__VA_ARGS__))

void *scope_alloc(Scope *scope, size_t count, size_t size); // zeroed
#define NEW(T, count) ((T *)scope_alloc(scope, count, sizeof(T)))
// Calls release(resource) when the scope closes, newest first.
void scope_own(Scope *scope, void (*release)(void *), void *resource);
jit_graph *scope_new_graph(Scope *scope);

// Declares `items` and `count`, and fills them through one of ONNX Runtime's pairs of getters.
#define READ_LIST(T, items, count, get_count, get_items, owner)                                                        \
    size_t count = 0;                                                                                                  \
    ORT(get_count, owner, &(count));                                                                                   \
    const T **items = NEW(const T *, count); /* NOLINT(bugprone-macro-parentheses): T is a type */                     \
    ORT(get_items, owner, items, count)
