#include "lib/formats/onnx/narrow.h"

#include "lib/graph/composites/formula.h"

#include <math.h>

static const NarrowType narrow_types[] = {
    {"FLOAT8E4M3FN", 17, 8, JIT_F32, -448, 448, 3, 7, NAN_AT_TOP},
    {"FLOAT8E4M3FNUZ", 18, 8, JIT_F32, -240, 240, 3, 8, NAN_FOR_NEG_ZERO},
    {"FLOAT8E5M2", 19, 8, JIT_F32, -57344, 57344, 2, 15, AS_IN_IEEE},
    {"FLOAT8E5M2FNUZ", 20, 8, JIT_F32, -57344, 57344, 2, 16, NAN_FOR_NEG_ZERO},
    {"UINT4", 21, 4, JIT_U8, .lowest = 0, .highest = 15},
    {"INT4", 22, 4, JIT_I8, .lowest = -8, .highest = 7},
    {"FLOAT4E2M1", 23, 4, JIT_F32, -6, 6, 1, 1, NO_SPECIALS},
    {"FLOAT8E8M0", 24, 8, JIT_F32, 0x1p-127, 0x1p127, 0, 127, NAN_AT_TOP},
    {"UINT2", 25, 2, JIT_U8, .lowest = 0, .highest = 3},
    {"INT2", 26, 2, JIT_I8, .lowest = -2, .highest = 1},
};

const NarrowType *narrow_type(int64_t data_type) {
    for (const NarrowType *type = narrow_types; type < narrow_types + COUNT_OF(narrow_types); type++)
        if (type->data_type == data_type) return type;
    return NULL;
}

const NarrowType *narrow_type_of(const Map *types, const Value *value) {
    uintptr_t key = (uintptr_t)value;
    return types ? map_get(types, &key, sizeof key) : NULL;
}

Value *noted_as(Map *types, Value *value, const NarrowType *type) {
    if (!value || !type) return value;
    Arena *arena = value->producer->graph->arena;
    uintptr_t *key = COPY(arena, uintptr_t, &(uintptr_t){(uintptr_t)value}, 1);
    *map_slot(arena, types, key, sizeof *key) = (void *)type;
    return value;
}

// ---- Decoding

static bool keeps_rows(const NarrowType *type, const Type *shape) {
    return shape->rank && size_at(shape, shape->rank - 1) * type->bits % 8 == 0;
}

Type packed_type(const NarrowType *type, const Type *shape) {
    if (!keeps_rows(type, shape)) return FIXED_TYPE(JIT_U8, ceil_div(type_elements(shape) * type->bits, 8));
    Type packed = *shape;
    packed.dtype = JIT_U8;
    packed.dim[shape->rank - 1] = dim_of(size_at(shape, shape->rank - 1) * type->bits / 8);
    return packed;
}

Value *bit_field(Value *bytes, int bits, int index) {
    Value *x = index ? DO(BITWISE_RIGHT_SHIFT, bytes, number_like(bytes, index * bits)) : bytes;
    return (index + 1) * bits < 8 ? DO(BITWISE_AND, x, number_like(bytes, (1 << bits) - 1)) : x;
}

// The fields of `bits` bits in u8 `bytes`, lowest first, along a last axis that is so many times longer. The shape must
// be static.
static Value *bit_fields(Value *bytes, int bits) {
    if (!bytes || bits == 8) return bytes;
    int count = 8 / bits, rank = bytes->type.rank;
    Type result = bytes->type;
    result.dim[rank - 1] = dim_mul(result.dim[rank - 1], count);
    Value *column = rank < JIT_MAX_RANK ? with_new_axes(bytes, rank, 1)
                                        : with_shape(bytes, &SHAPE(type_count(&bytes->type), dim_of(1)));
    Value *fields[8];
    for (int i = 0; i < count; i++) fields[i] = bit_field(column, bits, i);
    return column ? with_shape(joined(fields, count, column->type.rank - 1), &result) : NULL;
}

static double float_of_code(const NarrowType *type, int code) {
    if (!type->fraction_bits) return code == 255 ? NAN : ldexp(1, code - type->bias);
    int sign = 1 << (type->bits - 1), one = 1 << type->fraction_bits;
    int exponent = code % sign / one, fraction = code % one;
    if (code == sign && type->specials == NAN_FOR_NEG_ZERO) return NAN;
    double size = ldexp(exponent ? one + fraction : fraction, (exponent ? exponent : 1) - type->bias) / one;
    if (size > type->highest) size = type->specials == AS_IN_IEEE && !fraction ? INFINITY : NAN;
    return code & sign ? -size : size;
}

// Flipping the sign bit and subtracting it extends the sign.
Value *decoded_codes(Value *codes, const NarrowType *type) {
    if (!codes || type->carrier == JIT_U8) return codes;
    if (type->carrier == JIT_I8) {
        Value *x = as_dtype(codes, JIT_I8), *sign = number_like(x, -type->lowest);
        return minus(DO(BITWISE_XOR, x, sign), sign);
    }
    Graph *graph = codes->producer->graph;
    Tensor table = tensor_create(graph->arena, &FIXED_TYPE(type->carrier, 1 << type->bits));
    for (int code = 0; code < 1 << type->bits; code++)
        tensor_set(&table, code, (Scalar){.f = float_of_code(type, code)});
    return DO(TAKE, graph_constant(graph, &table), as_dtype(codes, JIT_I32));
}

Value *decoded_tensor(Value *bytes, const NarrowType *type, const Type *shape) {
    Value *codes = bit_fields(bytes, type->bits);
    if (!keeps_rows(type, shape)) codes = with_shape(sliced(codes, 0, 0, type_elements(shape), 1), shape);
    return decoded_codes(codes, type);
}

// ---- Rounding

// The greatest power of two that is at most |x|, for an f32 or f64 that is normal.
static Value *binade(Value *x) {
    if (!x) return NULL;
    Attr to_bits = DTYPE_ATTR("dtype", x->type.dtype == JIT_F64 ? JIT_I64 : JIT_I32);
    Value *exponent =
        DO(BITWISE_AND, DO_WITH(BITCAST, x, to_bits), DO_WITH(BITCAST, number_like(x, INFINITY), to_bits));
    return DO_WITH(BITCAST, exponent, DTYPE_ATTR("dtype", x->type.dtype));
}

static Value *rounded_to_fraction(Value *x, const NarrowType *type, bool saturates) {
    double least_normal = ldexp(1, 1 - type->bias);
    Value *spacing =
        scaled(clipped(binade(x), least_normal, exp2(logb(type->highest))), ldexp(1, -type->fraction_bits));
    Value *y = times(DO(ROUND, over(x, spacing)), spacing);
    if (type->specials == NAN_FOR_NEG_ZERO) y = plus(y, number_like(y, 0));
    if (type->specials == NO_SPECIALS) y = DO(WHERE, DO(ISNAN, y), number_like(y, type->highest), y);
    if (saturates || type->specials == NO_SPECIALS) return clipped(y, type->lowest, type->highest);
    return DO(WHERE, DO(GREATER, DO(ABS, y), number_like(y, type->highest)),
              scaled(y, type->specials == AS_IN_IEEE ? INFINITY : NAN), y);
}

// In f64, where the lowest power is normal.
static Value *rounded_to_power(Value *x, const NarrowType *type, bool saturates, PowerRounding rounding) {
    Value *size = DO(ABS, as_dtype(x, JIT_F64)), *within = clipped(size, type->lowest, type->highest);
    Value *y = binade(within);
    if (rounding != ROUND_DOWN) {
        Value *rises = rounding == ROUND_UP ? DO(GREATER, within, y) : DO(GREATER_EQUAL, within, scaled(y, 1.5));
        y = DO(WHERE, rises, scaled(y, 2), y);
    }
    return DO(WHERE, DO(EQUAL, within, saturates ? within : size), y, number_like(y, NAN));
}

Value *narrowed(Value *x, const NarrowType *type, bool saturates, PowerRounding rounding) {
    if (!x) return NULL;
    if (type->carrier != JIT_F32) {
        Value *byte = as_dtype(dtype_in(x->type.dtype, FLOATS) ? as_dtype(x, JIT_I32) : x, JIT_U8);
        return decoded_codes(DO(BITWISE_AND, byte, number_like(byte, (1 << type->bits) - 1)), type);
    }
    x = as_dtype(x, x->type.dtype == JIT_F64 ? JIT_F64 : JIT_F32); // an integer that f32 rounds is out of range anyway
    return as_dtype(type->fraction_bits ? rounded_to_fraction(x, type, saturates)
                                        : rounded_to_power(x, type, saturates, rounding),
                    type->carrier);
}
