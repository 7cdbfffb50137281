// Finds an op's emitter in the op table, and makes f16 and bf16 compute in f32 and round once.
#include "codegen/elementwise.h"

#include "codegen/math/emitters.h"

#include <assert.h>

// At most one is set.
typedef struct {
    Unary *unary;
    Binary *binary;
    Ternary *ternary;
    Conversion *conversion;
} OpEmitter;

#define UNARY(name) .unary = name
#define BINARY(name) .binary = name
#define TERNARY(name) .ternary = name
#define CONVERSION(name) .conversion = name
#define NO_CODE .unary = NULL
#define OP(id, emitter, ...) [OP_##id] = {emitter},
static const OpEmitter emitters[OP_COUNT] = {
#include "lib/graph/ops.def"
};
#undef OP

static jit_dtype working_dtype(OpCode code, jit_dtype dtype) {
    bool takes_halves = code == OP_IDENTITY || code == OP_WHERE || code == OP_NEXTAFTER || code == OP_FMA;
    return dtype_in(dtype, HALVES) && !takes_halves ? JIT_F32 : dtype;
}

Vec emit_elementwise(OpCode code, jit_dtype result, const Vec *operands) {
    const OpEmitter *emitter = &emitters[code];
    if (emitter->conversion) return emitter->conversion(operands[0], result);
    Vec x[MAX_VEC_OPERANDS] = {0};
    for (int i = 0; i < ops[code].arity; i++) x[i] = emit_astype(operands[i], working_dtype(code, operands[i].dtype));
    if (emitter->unary) return emit_astype(emitter->unary(x[0]), result);
    if (emitter->binary) return emit_astype(emitter->binary(x[0], x[1]), result);
    assert(emitter->ternary);
    return emit_astype(emitter->ternary(x[0], x[1], x[2]), result);
}
