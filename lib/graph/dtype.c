#include "lib/graph/dtype.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int size, fraction_bits;
} dtypes[] = {
    [JIT_BOOL] = {"bool", 1, 0}, [JIT_I8] = {"i8", 1, 0},    [JIT_I16] = {"i16", 2, 0},   [JIT_I32] = {"i32", 4, 0},
    [JIT_I64] = {"i64", 8, 0},   [JIT_U8] = {"u8", 1, 0},    [JIT_U16] = {"u16", 2, 0},   [JIT_U32] = {"u32", 4, 0},
    [JIT_U64] = {"u64", 8, 0},   [JIT_F16] = {"f16", 2, 10}, [JIT_BF16] = {"bf16", 2, 7}, [JIT_F32] = {"f32", 4, 23},
    [JIT_F64] = {"f64", 8, 52},
};

int dtype_size(jit_dtype dtype) { return dtypes[dtype].size; }
const char *dtype_name(jit_dtype dtype) { return dtypes[dtype].name; }

jit_dtype dtype_named(const char *name) {
    for (int dtype = FIRST_DTYPE; dtype <= LAST_DTYPE; dtype++)
        if (!strcmp(dtypes[dtype].name, name)) return (jit_dtype)dtype;
    return 0;
}

// A half is a sign, 15 - f exponent bits and f fraction bits.
static int half_bias(int fraction_bits) { return (1 << (14 - fraction_bits)) - 1; }
static int half_infinity(int fraction_bits) { return 0x7FFF >> fraction_bits << fraction_bits; }

static double decode_half(uint16_t bits, int fraction_bits) {
    int magnitude = bits & 0x7FFF, infinity = half_infinity(fraction_bits);
    int exponent = magnitude >> fraction_bits ? magnitude >> fraction_bits : 1;
    int significand = magnitude - ((exponent - 1) << fraction_bits);
    double value = magnitude > infinity    ? NAN
                   : magnitude == infinity ? INFINITY
                                           : ldexp(significand, exponent - half_bias(fraction_bits) - fraction_bits);
    return bits >> 15 ? -value : value;
}

static uint16_t encode_half(double value, int fraction_bits) {
    int sign = signbit(value) ? 0x8000 : 0, infinity = half_infinity(fraction_bits), bias = half_bias(fraction_bits);
    if (isnan(value)) return (uint16_t)(sign | infinity | 1 << (fraction_bits - 1));
    double magnitude = fabs(value);
    if (magnitude >= ldexp(2, bias)) return (uint16_t)(sign | infinity);
    int exponent = magnitude < ldexp(1, 1 - bias) ? 1 - bias : ilogb(magnitude);
    // The significand's leading 1 adds to the exponent field, and so does a carry out of the rounding.
    int significand = (int)roundeven(ldexp(magnitude, fraction_bits - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction_bits) + significand));
}

static Scalar wrap(Scalar value, jit_dtype dtype) {
    int spare = 64 - 8 * dtype_size(dtype);
    value.u <<= spare;
    return dtype_in(dtype, SIGNED_INTEGERS) ? (Scalar){.i = value.i >> spare} : (Scalar){.u = value.u >> spare};
}

#define READ(T, place) (*(T *)memcpy(&(T){0}, place, sizeof(T)))
#define WRITE(T, place, value) memcpy(place, &(T){(T)(value)}, sizeof(T))

Scalar scalar_load(jit_dtype dtype, const void *place) {
    switch (dtype) {
    case JIT_BOOL: return (Scalar){.u = READ(uint8_t, place) != 0};
    case JIT_I8: return (Scalar){.i = READ(int8_t, place)};
    case JIT_I16: return (Scalar){.i = READ(int16_t, place)};
    case JIT_I32: return (Scalar){.i = READ(int32_t, place)};
    case JIT_U8: return (Scalar){.u = READ(uint8_t, place)};
    case JIT_U16: return (Scalar){.u = READ(uint16_t, place)};
    case JIT_U32: return (Scalar){.u = READ(uint32_t, place)};
    case JIT_F16:
    case JIT_BF16: return (Scalar){.f = decode_half(READ(uint16_t, place), dtypes[dtype].fraction_bits)};
    case JIT_F32: return (Scalar){.f = READ(float, place)};
    default: return READ(Scalar, place);
    }
}

void scalar_store(jit_dtype dtype, void *place, Scalar value) {
    switch (dtype) {
    case JIT_BOOL: WRITE(uint8_t, place, value.u != 0); break;
    case JIT_I8:
    case JIT_U8: WRITE(uint8_t, place, value.u); break;
    case JIT_I16:
    case JIT_U16: WRITE(uint16_t, place, value.u); break;
    case JIT_I32:
    case JIT_U32: WRITE(uint32_t, place, value.u); break;
    case JIT_F16:
    case JIT_BF16: WRITE(uint16_t, place, encode_half(value.f, dtypes[dtype].fraction_bits)); break;
    case JIT_F32: WRITE(float, place, value.f); break;
    default: WRITE(uint64_t, place, value.u);
    }
}

static Scalar saturate(double value, jit_dtype dtype) {
    bool is_signed = dtype_in(dtype, SIGNED_INTEGERS);
    int bits = 8 * dtype_size(dtype) - is_signed;
    uint64_t largest = UINT64_MAX >> (64 - bits);
    double past_largest = ldexp(1, bits);
    if (isnan(value)) return (Scalar){.u = 0};
    if (value >= past_largest) return (Scalar){.u = largest};
    if (!is_signed) return (Scalar){.u = value > 0 ? (uint64_t)value : 0};
    return value <= -past_largest ? (Scalar){.u = ~largest} : (Scalar){.i = (int64_t)value};
}

// Rounding to odd keeps enough of a 64-bit integer in a double that rounding it again, to fewer bits, is as one
// rounding.
static double integer_to_float(Scalar value, jit_dtype from, jit_dtype to) {
    bool negative = dtype_in(from, SIGNED_INTEGERS) && value.i < 0;
    uint64_t magnitude = negative ? -value.u : value.u;
    if (to != JIT_F64 && magnitude >> 53 && magnitude & 0x7FF) magnitude = (magnitude & ~(uint64_t)0x7FF) | 0x800;
    return negative ? -(double)magnitude : (double)magnitude;
}

Scalar scalar_convert(Scalar value, jit_dtype from, jit_dtype to) {
    bool from_float = dtype_in(from, FLOATS);
    if (to == JIT_BOOL) return (Scalar){.u = from_float ? value.f != 0 : value.u != 0};
    if (dtype_in(to, INTEGERS)) return from_float ? saturate(value.f, to) : wrap(value, to);
    if (!from_float) value.f = integer_to_float(value, from, to);
    uint64_t rounded = 0;
    scalar_store(to, &rounded, value);
    return scalar_load(to, &rounded);
}
