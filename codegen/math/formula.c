// The helpers of formula.h that are too long to be inline.
#include "codegen/math/formula.h"

#include <string.h>

Vec negate(Vec x) {
    if (!is_float(x)) return sub(splat(x, 0), x);
    for (int p = 0; p < x.parts; p++) x.part[p] = LLVMBuildFNeg(x.module->builder, x.part[p], "");
    return x;
}

Vec at_least(Vec x, double low) {
    if (x.module->target->isa == ISA_NEON) return vec_intrinsic("llvm.maximum", (Vec[]){x, splat(x, low)}, 2);
    return larger(splat(x, low), x);
}

Vec at_most(Vec x, double high) {
    if (x.module->target->isa == ISA_NEON) return vec_intrinsic("llvm.minimum", (Vec[]){x, splat(x, high)}, 2);
    return smaller(splat(x, high), x);
}

Vec mul_add(Vec x, Vec y, Vec z) {
    return x.module->target->has_fma ? vec_intrinsic("llvm.fma", (Vec[]){x, y, z}, 3) : add(mul(x, y), z);
}

// Without FMA, each factor is cut into halves whose products are exact, but for the smallest.
Vec product_minus(Vec x, Vec y, Vec near) {
    Vec sum = negate(near);
    if (x.module->target->has_fma) return mul_add(x, y, sum);
    Vec x_high = from_bits(keep_bits(bits_of(x), UINT64_MAX << 27), x), x_low = sub(x, x_high);
    Vec y_high = from_bits(keep_bits(bits_of(y), UINT64_MAX << 27), y), y_low = sub(y, y_high);
    return mul_add(x_low, y_low, mul_add(x_low, y_high, mul_add(x_high, y_low, mul_add(x_high, y_high, sum))));
}

typedef struct {
    const char *intrinsic;
    const int *immediate;
} Avx512Call;

// The operands of these intrinsics are: x, y, the immediate, what masked lanes get, the mask, and the rounding.
static LLVMValueRef call_avx512(Module *module, LLVMValueRef *operands, const void *context) {
    enum { CURRENT_ROUNDING = 4 };
    const Avx512Call *call = context;
    LLVMTypeRef i32 = element_type(module, JIT_I32);
    LLVMValueRef arguments[6] = {operands[0], operands[1]};
    int count = 2;
    if (call->immediate) arguments[count++] = LLVMConstInt(i32, (unsigned)*call->immediate, false);
    arguments[count++] = operands[0];
    arguments[count++] =
        LLVMConstAllOnes(LLVMIntTypeInContext(module->context, LLVMGetVectorSize(LLVMTypeOf(operands[0]))));
    arguments[count++] = LLVMConstInt(i32, CURRENT_ROUNDING, false);
    return call_intrinsic(module, call->intrinsic, NULL, 0, arguments, count);
}

Vec avx512_binary(const char *instruction, Vec x, Vec y, const int *immediate) {
    Avx512Call call = {
        arena_printf(x.module->arena, "llvm.x86.avx512.mask.%s.%s.512", instruction, x.dtype == JIT_F32 ? "ps" : "pd"),
        immediate};
    return vec_in_pieces(512 / bit_width(x), x.dtype, (Vec[]){x, y}, 2, call_avx512, &call);
}

// Where only 16 registers hold them, LLVM may finish one part before it starts the next, and the CPU then waits for
// each multiply-add. An empty inline assembly that takes all parts, and leaves them where they are, keeps them abreast.
static Vec abreast(Vec x) {
    static const char *const constraints[] = {[2] = "=x,=x,0,1", "=x,=x,=x,0,1,2", "=x,=x,=x,=x,0,1,2,3"};
    const Target *target = x.module->target;
    if (x.parts < 2 || target->vector_registers > 16 || x.lanes * dtype_size(x.dtype) != target->vector_bytes) return x;
    LLVMTypeRef parts[MAX_PARTS] = {vec_type(x), vec_type(x), vec_type(x), vec_type(x)};
    unsigned count = (unsigned)x.parts;
    LLVMTypeRef type =
        LLVMFunctionType(LLVMStructTypeInContext(x.module->context, parts, count, false), parts, count, false);
    LLVMValueRef nothing = LLVMGetInlineAsm(type, "", 0, constraints[count], strlen(constraints[count]), false, false,
                                            LLVMInlineAsmDialectATT, false);
    LLVMValueRef all = LLVMBuildCall2(x.module->builder, type, nothing, x.part, count, "");
    for (unsigned p = 0; p < count; p++) x.part[p] = LLVMBuildExtractValue(x.module->builder, all, p, "");
    return x;
}

// Horner's rule has the fewest instructions; the interleaved parts hide its latency.
Vec scaled_polynomial(Vec x, const Series *series, double scale) {
    const Terms *terms = terms_for(x, series);
    Vec sum = splat(x, scale * terms->at[terms->count - 1]);
    for (int i = terms->count - 2; i >= 0; i--) sum = mul_add(sum, x, splat(x, scale * terms->at[i]));
    return abreast(sum);
}

Vec odd_polynomial(Vec s, const Series *series) {
    Vec z = mul(s, s);
    return mul_add(mul(polynomial(z, series), z), s, s);
}

Vec subtract_multiple(Vec x, Vec n, const Series *pieces) {
    const Terms *terms = terms_for(x, pieces);
    for (int i = 0; i < terms->count; i++) x = mul_add(n, splat(x, -terms->at[i]), x);
    return x;
}
