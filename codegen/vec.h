// A Vec is one to four LLVM vectors of one type. Each operation emits its instruction for every part in turn, so a
// formula is written once and comes out interleaved. The operands of an operation have equal lanes and parts.
#pragma once

#include "codegen/module.h"
#include "lib/graph/dtype.h"

enum { MAX_PARTS = 4, MAX_LANES = 64, MAX_VEC_OPERANDS = 3 };

typedef struct {
    Module *module;
    jit_dtype dtype;
    int lanes; // a power of two from 2 to MAX_LANES: a part may be narrower or wider than a register
    int parts;
    LLVMValueRef part[MAX_PARTS];
} Vec;

// In registers bool is i1, and f16 and bf16 are their bits in an i16.
LLVMTypeRef element_type(Module *module, jit_dtype dtype);
LLVMTypeRef vec_type(Vec x); // of one part
Vec vec_constant(Module *module, jit_dtype dtype, int lanes, int parts, Scalar value);
// Whether every lane is one known f32 or f64, and which.
bool vec_is_float_constant(Vec x, double *value);

Vec vec_binary(LLVMOpcode opcode, Vec x, Vec y);
Vec vec_cast(LLVMOpcode opcode, Vec x, jit_dtype to);
Vec vec_compare_floats(LLVMRealPredicate predicate, Vec x, Vec y);
Vec vec_compare_integers(LLVMIntPredicate predicate, Vec x, Vec y);
Vec vec_select(Vec condition, Vec x, Vec y);
// An intrinsic that is overloaded on its result alone, which has the type of the first operand.
Vec vec_intrinsic(const char *name, const Vec *operands, int count);

// Lanes `first` to `first + count` of an LLVM vector; past its end, its lanes repeat.
LLVMValueRef take_lanes(Module *module, LLVMValueRef vector, int first, int count);
// `count` vectors of one type end to end, where `count` is a power of two. Overwrites `vectors`.
LLVMValueRef join_lanes(Module *module, LLVMValueRef *vectors, int count);

// For what exists at one width only, such as a target's intrinsic: splits or pads the operands to `lanes` lanes, calls
// `emit` on each piece and puts the results together again.
typedef LLVMValueRef (*PieceEmitter)(Module *module, LLVMValueRef *operands, const void *context);
Vec vec_in_pieces(int lanes, jit_dtype result, const Vec *operands, int count, PieceEmitter emit, const void *context);
