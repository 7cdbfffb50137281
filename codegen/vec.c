// LLVM's instructions, applied to each part of a Vec.
#include "codegen/vec.h"

#include <assert.h>

LLVMTypeRef element_type(Module *module, jit_dtype dtype) {
    switch (dtype) {
    case JIT_BOOL: return LLVMInt1TypeInContext(module->context);
    case JIT_F32: return LLVMFloatTypeInContext(module->context);
    case JIT_F64: return LLVMDoubleTypeInContext(module->context);
    default: return LLVMIntTypeInContext(module->context, 8 * (unsigned)dtype_size(dtype));
    }
}

LLVMTypeRef vec_type(Vec x) { return LLVMVectorType(element_type(x.module, x.dtype), (unsigned)x.lanes); }

static LLVMValueRef element_constant(Module *module, jit_dtype dtype, Scalar value) {
    LLVMTypeRef type = element_type(module, dtype);
    if (dtype == JIT_F32 || dtype == JIT_F64) return LLVMConstReal(type, value.f);
    uint64_t bits = 0; // every target is little-endian
    scalar_store(dtype, &bits, value);
    return LLVMConstInt(type, bits, false);
}

Vec vec_constant(Module *module, jit_dtype dtype, int lanes, int parts, Scalar value) {
    assert(lanes <= MAX_LANES && parts <= MAX_PARTS);
    LLVMValueRef elements[MAX_LANES] = {element_constant(module, dtype, value)};
    for (int lane = 1; lane < lanes; lane++) elements[lane] = elements[0];
    LLVMValueRef vector = LLVMConstVector(elements, (unsigned)lanes);
    return (Vec){module, dtype, lanes, parts, {vector, vector, vector, vector}};
}

bool vec_is_float_constant(Vec x, double *value) {
    if (!LLVMIsConstant(x.part[0])) return false;
    LLVMValueRef first = LLVMGetAggregateElement(x.part[0], 0);
    if (!first || !LLVMIsAConstantFP(first)) return false;
    LLVMBool inexact = false;
    *value = LLVMConstRealGetDouble(first, &inexact);
    Vec uniform = vec_constant(x.module, x.dtype, x.lanes, x.parts, (Scalar){.f = *value});
    for (int p = 0; p < x.parts; p++)
        if (x.part[p] != uniform.part[p]) return false; // LLVM keeps one copy of each constant
    return true;
}

Vec vec_binary(LLVMOpcode opcode, Vec x, Vec y) {
    for (int p = 0; p < x.parts; p++) x.part[p] = LLVMBuildBinOp(x.module->builder, opcode, x.part[p], y.part[p], "");
    return x;
}

Vec vec_cast(LLVMOpcode opcode, Vec x, jit_dtype to) {
    x.dtype = to;
    LLVMTypeRef type = vec_type(x);
    for (int p = 0; p < x.parts; p++) x.part[p] = LLVMBuildCast(x.module->builder, opcode, x.part[p], type, "");
    return x;
}

Vec vec_compare_floats(LLVMRealPredicate predicate, Vec x, Vec y) {
    for (int p = 0; p < x.parts; p++) x.part[p] = LLVMBuildFCmp(x.module->builder, predicate, x.part[p], y.part[p], "");
    x.dtype = JIT_BOOL;
    return x;
}

Vec vec_compare_integers(LLVMIntPredicate predicate, Vec x, Vec y) {
    for (int p = 0; p < x.parts; p++) x.part[p] = LLVMBuildICmp(x.module->builder, predicate, x.part[p], y.part[p], "");
    x.dtype = JIT_BOOL;
    return x;
}

Vec vec_select(Vec condition, Vec x, Vec y) {
    for (int p = 0; p < x.parts; p++)
        x.part[p] = LLVMBuildSelect(x.module->builder, condition.part[p], x.part[p], y.part[p], "");
    return x;
}

Vec vec_intrinsic(const char *name, const Vec *operands, int count) {
    assert(count <= MAX_VEC_OPERANDS);
    Vec result = operands[0];
    LLVMTypeRef type = vec_type(result);
    for (int p = 0; p < result.parts; p++) {
        LLVMValueRef arguments[MAX_VEC_OPERANDS];
        for (int i = 0; i < count; i++) arguments[i] = operands[i].part[p];
        result.part[p] = call_intrinsic(result.module, name, &type, 1, arguments, count);
    }
    return result;
}

static int lane_count(LLVMValueRef vector) { return (int)LLVMGetVectorSize(LLVMTypeOf(vector)); }

// The shuffle mask first, first + 1, ..., modulo `period`.
static LLVMValueRef consecutive_lanes(Module *module, int first, int count, int period) {
    LLVMValueRef *indices = NEW(module->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++) indices[i] = element_constant(module, JIT_I32, (Scalar){.i = (first + i) % period});
    return LLVMConstVector(indices, (unsigned)count);
}

LLVMValueRef take_lanes(Module *module, LLVMValueRef vector, int first, int count) {
    if (first == 0 && count == lane_count(vector)) return vector;
    LLVMValueRef mask = consecutive_lanes(module, first, count, lane_count(vector));
    return LLVMBuildShuffleVector(module->builder, vector, LLVMGetPoison(LLVMTypeOf(vector)), mask, "");
}

LLVMValueRef join_lanes(Module *module, LLVMValueRef *vectors, int count) {
    for (; count > 1; count /= 2) {
        int lanes = 2 * lane_count(vectors[0]);
        LLVMValueRef mask = consecutive_lanes(module, 0, lanes, lanes);
        for (int i = 0; i < count; i += 2)
            vectors[i / 2] = LLVMBuildShuffleVector(module->builder, vectors[i], vectors[i + 1], mask, "");
    }
    return vectors[0];
}

Vec vec_in_pieces(int lanes, jit_dtype result, const Vec *operands, int count, PieceEmitter emit, const void *context) {
    assert(count <= MAX_VEC_OPERANDS);
    Vec whole = operands[0];
    whole.dtype = result;
    int piece_count = whole.lanes > lanes ? whole.lanes / lanes : 1;
    for (int p = 0; p < whole.parts; p++) {
        LLVMValueRef pieces[MAX_LANES] = {0};
        for (int piece = 0; piece < piece_count; piece++) {
            LLVMValueRef arguments[MAX_VEC_OPERANDS];
            for (int i = 0; i < count; i++)
                arguments[i] = take_lanes(whole.module, operands[i].part[p], piece * lanes, lanes);
            pieces[piece] = emit(whole.module, arguments, context);
        }
        whole.part[p] = take_lanes(whole.module, join_lanes(whole.module, pieces, piece_count), 0, whole.lanes);
    }
    return whole;
}
