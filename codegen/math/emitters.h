// The emitters that ops.def names. Unless it says otherwise, an emitter never sees f16 or bf16: they arrive as f32.
#pragma once

#include "codegen/math/formula.h"

typedef Vec Unary(Vec x);
typedef Vec Binary(Vec x, Vec y);
typedef Vec Ternary(Vec x, Vec y, Vec z);
typedef Vec Conversion(Vec x, jit_dtype to);

#define UNARY(name) Unary name;
#define BINARY(name) Binary name;
#define TERNARY(name) Ternary name;
#define CONVERSION(name) Conversion name;
#define NO_CODE
#define OP(id, emitter, ...) emitter
#include "lib/graph/ops.def"
#undef OP
#undef NO_CODE
#undef CONVERSION
#undef TERNARY
#undef BINARY
#undef UNARY

// e^x for x <= 40 in f32 and 600 in f64, to about 2 ULP, in fewer instructions than emit_exp.
Vec bounded_exp(Vec x);
// The logarithm of an f32, with the precision of an f64.
Vec log_in_f64(Vec x);
// The logarithm of an f64 to about 64 bits. The low part means nothing unless the high one is finite.
Twofold twofold_log(Vec x);
// e^x to well within 1 ULP, so that a result which an f64 can hold is exact. The low part must be small.
Vec exp_of_twofold(Twofold x);
