// astype between all dtypes, in vector code and with one rounding.
//
// A conversion that must pass through a wider float first rounds "to odd": it truncates, and sets the last bit if
// anything was lost. The final rounding then sees which side of a tie the value was on.
#include "codegen/math/emitters.h"
#include "lib/base/arithmetic.h"

static bool has_f16_conversions(Vec x) { return x.module->target->isa != ISA_SSE4; }

// Before AVX-512, LLVM converts 64-bit integers one lane at a time.
static bool has_64_bit_conversions(Vec x) {
    return x.module->target->isa == ISA_AVX512 || x.module->target->isa == ISA_NEON;
}

static Vec resize_integer(Vec x, jit_dtype to) {
    if (x.dtype == JIT_BOOL || dtype_size(to) > dtype_size(x.dtype))
        return vec_cast(is_signed(x) ? LLVMSExt : LLVMZExt, x, to);
    return vec_cast(dtype_size(to) < dtype_size(x.dtype) ? LLVMTrunc : LLVMBitCast, x, to);
}

// Two casts, with LLVM's `half` between them. It appears nowhere else, since LLVM does its arithmetic lane by lane.
static Vec through_half(LLVMOpcode first, Vec x, LLVMOpcode second, jit_dtype to) {
    LLVMTypeRef half = LLVMVectorType(LLVMHalfTypeInContext(x.module->context), (unsigned)x.lanes);
    for (int p = 0; p < x.parts; p++) x.part[p] = LLVMBuildCast(x.module->builder, first, x.part[p], half, "");
    return vec_cast(second, x, to);
}

static Vec as_f32(Vec bits) { return vec_cast(LLVMBitCast, bits, JIT_F32); }

// (bits >> count), rounded to nearest even
static Vec round_off_bits(Vec bits, int count) {
    Vec odd = keep_bits(shift_right(bits, count), 1);
    return shift_right(add(add_constant(bits, (double)(bit(count - 1) - 1)), odd), count);
}

static Vec f16_to_f32(Vec x) {
    if (has_f16_conversions(x)) return through_half(LLVMBitCast, x, LLVMFPExt, JIT_F32);
    Vec bits = vec_cast(LLVMSExt, x, JIT_I32);
    Vec size = keep_bits(bits, 0x7fff);
    Vec rebias = where(below(size, 0x7c00), splat(bits, (127 - 15) << 23), splat(bits, (255 - 31) << 23));
    Vec normal = as_f32(add(shift_left(size, 13), rebias));
    Vec subnormal = times(vec_cast(LLVMSIToFP, size, JIT_F32), 0x1p-24);
    Vec value = where(below(size, 0x400), subnormal, normal);
    return flip_sign(value, sign_bit(bits));
}

static Vec f32_to_f16(Vec x) {
    if (has_f16_conversions(x)) return through_half(LLVMFPTrunc, x, LLVMBitCast, JIT_F16);
    Vec size = at_most(magnitude(x), 0x1p16); // which becomes infinity
    Vec normal = round_off_bits(add_constant(bits_of(size), -((127 - 15) << 23)), 13);
    Vec subnormal = keep_bits(bits_of(add_constant(size, 0.5)), 0x7ff); // floats near 0.5 are 2^-24 apart, as these are
    Vec bits = where(below(size, 0x1p-14), subnormal, normal);
    bits = where(is_nan(x), splat(bits, 0x7e00), bits);
    return vec_cast(LLVMTrunc, bit_or(bits, shift_right(sign_bit(x), 16)), JIT_F16);
}

// LLVM's own bfloat conversions need a run-time library on some CPUs and flush subnormals on others.
static Vec bf16_to_f32(Vec x) { return as_f32(shift_left(vec_cast(LLVMZExt, x, JIT_I32), 16)); }

static Vec f32_to_bf16(Vec x) {
    Vec bits = bits_of(x);
    Vec rounded = round_off_bits(bits, 16);
    Vec quiet_nan = bit_or(shift_right(bits, 16), splat(bits, 0x40));
    return vec_cast(LLVMTrunc, where(is_nan(x), quiet_nan, rounded), JIT_BF16);
}

static Vec f64_to_odd_f32(Vec x) {
    Vec nearest = vec_cast(LLVMFPTrunc, x, JIT_F32);
    Vec kept = magnitude(vec_cast(LLVMFPExt, nearest, JIT_F64));
    Vec size = magnitude(x);
    Vec truncated = add(bits_of(nearest), vec_cast(LLVMSExt, less(size, kept), JIT_I32));
    return as_f32(bit_or(truncated, vec_cast(LLVMZExt, unequal(size, kept), JIT_I32)));
}

// From f32 or f64 to any float.
static Vec resize_float(Vec x, jit_dtype to) {
    if (x.dtype == to) return x;
    if (!dtype_in(to, HALVES)) return vec_cast(to == JIT_F64 ? LLVMFPExt : LLVMFPTrunc, x, to);
    if (x.dtype == JIT_F64) x = f64_to_odd_f32(x);
    return to == JIT_F16 ? f32_to_f16(x) : f32_to_bf16(x);
}

// Each half becomes the fraction of a float: 2^52 + low, and 2^84 + 2^63 + 2^32 high. Only their sum rounds.
static Vec wide_integer_to_f64(Vec x) {
    if (!is_signed(x)) return vec_cast(LLVMUIToFP, x, JIT_F64);
    if (has_64_bit_conversions(x)) return vec_cast(LLVMSIToFP, x, JIT_F64);
    Vec low = vec_cast(LLVMBitCast, bit_or(keep_bits(x, UINT32_MAX), splat_bits(x, 0x4330000000000000)), JIT_F64);
    Vec high = vec_cast(LLVMBitCast, bit_xor(shift_right(x, 32), splat_bits(x, 0x4530000080000000)), JIT_F64);
    return add(add_constant(high, -(0x1p84 + 0x1p63 + 0x1p52)), low);
}

// Rounds a 64-bit integer that an f64 cannot hold to an odd multiple of 2^11, which it can.
static Vec round_integer_to_odd(Vec x) {
    Vec odd = keep_bits(bit_or(x, add_constant(keep_bits(x, 0x7ff), 0x7ff)), ~(uint64_t)0x7ff);
    Vec size = emit_abs(x);
    return where(is_zero(shift_right(size, 53)), x, odd);
}

static Vec integer_to_float(Vec x, jit_dtype to) {
    if (bit_width(x) == 64) return resize_float(wide_integer_to_f64(to == JIT_F64 ? x : round_integer_to_odd(x)), to);
    if (bit_width(x) < 32)
        x = resize_integer(x, JIT_I32);
    else if (dtype_in(to, HALVES))
        return resize_float(integer_to_float(x, JIT_F64), to);
    return resize_float(vec_cast(is_signed(x) ? LLVMSIToFP : LLVMUIToFP, x, to == JIT_F64 ? JIT_F64 : JIT_F32), to);
}

// x is in the range of `to`.
static Vec truncate_to_integer(Vec x, jit_dtype to) {
    if (dtype_size(to) < 4) return resize_integer(vec_cast(LLVMFPToSI, x, JIT_I32), to);
    if (dtype_size(to) == 4 || has_64_bit_conversions(x))
        return vec_cast(dtype_in(to, SIGNED_INTEGERS) ? LLVMFPToSI : LLVMFPToUI, x, to);
    Vec whole = emit_trunc(resize_float(x, JIT_F64));
    Vec high = emit_floor(times(whole, 0x1p-32));
    Vec low = sub(whole, times(high, 0x1p32));
    Vec high_bits = shift_left(bits_of(add_constant(high, rounding_shift(high))), 32);
    return resize_integer(bit_or(high_bits, keep_bits(bits_of(add_constant(low, rounding_shift(low))), UINT32_MAX)),
                          to);
}

static Vec saturate_to_integer(Vec x, jit_dtype to) {
    Vec result = x;
    result.dtype = to;
    LLVMTypeRef types[] = {vec_type(result), vec_type(x)};
    const char *name = is_signed(result) ? "llvm.fptosi.sat" : "llvm.fptoui.sat";
    for (int p = 0; p < x.parts; p++) result.part[p] = call_intrinsic(x.module, name, types, 2, &x.part[p], 1);
    return result;
}

static LLVMValueRef call_conversion(Module *module, LLVMValueRef *operands, const void *name) {
    return call_intrinsic(module, name, NULL, 0, operands, 1);
}

// x86's own conversion gives the lowest integer for whatever does not fit, so two masks mend it.
static Vec f32_to_i32_on_x86(Vec x) {
    bool is_wide = x.module->target->isa == ISA_AVX2 && x.lanes > 4;
    Vec integer = vec_in_pieces(is_wide ? 8 : 4, JIT_I32, &x, 1, call_conversion,
                                is_wide ? "llvm.x86.avx.cvtt.ps2dq.256" : "llvm.x86.sse2.cvttps2dq");
    integer = bit_xor(integer, vec_cast(LLVMSExt, less_equal(splat(x, 0x1p31), x), JIT_I32));
    return bit_and(integer, vec_cast(LLVMSExt, vec_compare_floats(LLVMRealORD, x, x), JIT_I32));
}

// NEON's conversion saturates, but x86 would get llvm.fptosi.sat one lane at a time.
static Vec float_to_integer(Vec x, jit_dtype to) {
    Isa isa = x.module->target->isa;
    if (isa == ISA_NEON && dtype_size(to) == dtype_size(x.dtype)) return saturate_to_integer(x, to);
    if (isa != ISA_AVX512 && x.dtype == JIT_F32 && to == JIT_I32) return f32_to_i32_on_x86(x);
    bool has_sign = dtype_in(to, SIGNED_INTEGERS);
    int value_bits = 8 * dtype_size(to) - has_sign;
    double limit = ldexp(1, value_bits);
    Vec number = has_sign ? at_least(where(is_nan(x), splat(x, 0), x), -limit) : larger(x, splat(x, 0));
    if (value_bits <= fraction_bits(x)) return truncate_to_integer(at_most(number, limit - 1), to);
    double largest = limit - ldexp(1, value_bits - fraction_bits(x) - 1);
    Vec integer = truncate_to_integer(at_most(number, largest), to);
    return where(below(number, limit), integer, splat_bits(integer, UINT64_MAX >> (64 - value_bits)));
}

Vec emit_reinterpret(Vec x, jit_dtype to) { return vec_cast(LLVMBitCast, x, to); }

Vec emit_astype(Vec x, jit_dtype to) {
    if (x.dtype == to) return x;
    if (x.dtype == JIT_F16) x = f16_to_f32(x);
    if (x.dtype == JIT_BF16) x = bf16_to_f32(x);
    if (to == JIT_BOOL) return unequal(x, splat(x, 0));
    if (dtype_in(to, FLOATS)) return is_float(x) ? resize_float(x, to) : integer_to_float(x, to);
    return is_float(x) ? float_to_integer(x, to) : resize_integer(x, to);
}
