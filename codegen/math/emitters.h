// The emitters that ops.def names. Unless it says otherwise, an emitter never sees f16 or bf16: they arrive as f32.
#pragma once

#include "codegen/math/formula.h"

typedef Vec Unary(Vec x);
typedef Vec Binary(Vec x, Vec y);
typedef Vec Ternary(Vec x, Vec y, Vec z);
typedef Vec Conversion(Vec x, jit_dtype to);

// arithmetic.c
Unary emit_identity, emit_abs, emit_negative, emit_sign, emit_reciprocal, emit_sqrt, emit_rsqrt, emit_relu;
Unary emit_floor, emit_ceil, emit_round, emit_trunc;
Binary emit_add, emit_subtract, emit_multiply, emit_divide, emit_maximum, emit_minimum;
Binary emit_hypot, emit_copysign, emit_nextafter;
Ternary emit_fma;

// logic.c
Unary emit_isnan, emit_isinf, emit_isfinite, emit_signbit, emit_logical_not, emit_bitwise_invert;
Binary emit_equal, emit_not_equal, emit_less, emit_less_equal, emit_greater, emit_greater_equal;
Binary emit_logical_and, emit_logical_or, emit_logical_xor, emit_bitwise_and, emit_bitwise_or, emit_bitwise_xor;
Binary emit_bitwise_left_shift, emit_bitwise_right_shift;
Ternary emit_where;

// cast.c
Conversion emit_astype;

// division.c
Binary emit_floor_divide, emit_trunc_divide, emit_remainder, emit_fmod;

// power.c
Binary emit_pow;

// exponential.c
Unary emit_exp, emit_exp2, emit_expm1, emit_sinh, emit_cosh, emit_tanh, emit_sigmoid;
// e^x for x <= 40 in f32 and 600 in f64, to about 2 ULP, in fewer instructions than emit_exp.
Vec bounded_exp(Vec x);

// logarithm.c
Unary emit_log, emit_log1p, emit_log2, emit_log10, emit_asinh, emit_acosh, emit_atanh, emit_softplus;
Binary emit_logaddexp;
// The logarithm of an f32, with the precision of an f64.
Vec log_in_f64(Vec x);

// trigonometry.c
Unary emit_sin, emit_cos, emit_tan, emit_asin, emit_acos, emit_atan;
Binary emit_atan2;

// activation.c
Unary emit_erf, emit_gelu, emit_gelu_tanh, emit_silu, emit_mish;
