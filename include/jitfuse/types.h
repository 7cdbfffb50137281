// The plain data of the jitfuse API. No number or layout in this file ever changes, but later versions may add
// dtypes and statuses.
#ifndef JITFUSE_TYPES_H
#define JITFUSE_TYPES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define JIT_API extern "C" __attribute__((visibility("default")))
#else
#define JIT_API __attribute__((visibility("default")))
#endif

#define JIT_MAX_RANK 16
#define JIT_DYNAMIC (-1) // a dim, or a rank, that is unknown until run time

typedef enum jit_dtype {
    JIT_BOOL = 1, // one byte; any value but 0 reads as true
    JIT_I8 = 2,
    JIT_I16 = 3,
    JIT_I32 = 4,
    JIT_I64 = 5,
    JIT_U8 = 6,
    JIT_U16 = 7,
    JIT_U32 = 8,
    JIT_U64 = 9,
    JIT_F16 = 10,
    JIT_BF16 = 11,
    JIT_F32 = 12,
    JIT_F64 = 13,
} jit_dtype;

typedef enum jit_status {
    JIT_OK = 0,
    JIT_ERR_ARGUMENT = 1,    // a bad argument, option or attribute
    JIT_ERR_SHAPE = 2,       // shapes that do not fit
    JIT_ERR_DTYPE = 3,       // a dtype that the op does not take
    JIT_ERR_FORMAT = 4,      // a malformed file or text
    JIT_ERR_UNSUPPORTED = 5, // valid, but beyond this version or this machine
    JIT_ERR_LIMIT = 6,       // past a documented limit
    JIT_ERR_MEMORY = 7,
    JIT_ERR_IO = 8,
    JIT_ERR_INDEX = 9,      // an index tensor points outside its operand
    JIT_ERR_HOST = 10,      // a callback of the host failed
    JIT_ERR_INTERNAL = 11,  // a bug in jitfuse
    JIT_ERR_CANCELLED = 12, // the host asked for it (see jit_cancel), or the process is exiting
} jit_status;

// Owned by the caller and written only on failure. Every function accepts NULL in its place.
typedef struct jit_error {
    jit_status status;
    char message[1020];
} jit_error;

// Strides count elements and may be 0 or negative; NULL means row-major. `data` needs only element alignment.
typedef struct jit_tensor {
    void *data;
    const int64_t *shape, *strides;
    int32_t rank;
    jit_dtype dtype;
} jit_tensor;

// The dtype and shape of a tensor, without its data.
typedef struct jit_spec {
    jit_dtype dtype;
    int32_t rank;
    int64_t shape[JIT_MAX_RANK];
} jit_spec;

typedef struct jit_engine jit_engine;
typedef struct jit_graph jit_graph;
typedef struct jit_options jit_options;
typedef struct jit_program jit_program;
typedef struct jit_call jit_call;

#endif
