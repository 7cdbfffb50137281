// ONNX's narrow types: integers of 2 and 4 bits, and floats of 4 and 8. They have no dtype. A tensor of one is a value
// of a wider dtype, its *carrier*, that holds the same numbers, and a constant is a formula of its packed bytes.
#pragma once

#include "lib/graph/graph.h"

typedef enum {
    NO_SPECIALS,      // every code is a number
    NAN_AT_TOP,       // all bits but the sign are set
    NAN_FOR_NEG_ZERO, // the sign alone is set
    AS_IN_IEEE,       // the highest exponent is for infinities and NaNs
} Specials;

typedef struct {
    const char *name;
    int data_type, bits;
    jit_dtype carrier;
    double lowest, highest;
    int fraction_bits, bias; // of a float
    Specials specials;
} NarrowType;

const NarrowType *narrow_type(int64_t data_type); // NULL for any other TensorProto.DataType

// `types` holds the narrow type of each value that has one. If it is NULL, none has.
const NarrowType *narrow_type_of(const Map *types, const Value *value);
Value *noted_as(Map *types, Value *value, const NarrowType *type);

// The u8 tensor that holds a tensor of this shape: its last axis is shorter or, if a row ends within a byte, it is
// flat.
Type packed_type(const NarrowType *type, const Type *shape);
Value *bit_field(Value *bytes, int bits, int index);        // of each u8, counted from its lowest bits
Value *decoded_codes(Value *codes, const NarrowType *type); // from one u8 code for each element
Value *decoded_tensor(Value *bytes, const NarrowType *type, const Type *shape);

typedef enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } PowerRounding;

// As ONNX's Cast: integers wrap, and floats round to nearest even, but for those with no fraction bits.
Value *narrowed(Value *x, const NarrowType *type, bool saturates, PowerRounding rounding);
