#include "bench/accuracy/exact.h"

#include <math.h>

static long double gate(long double x, long double opening) { return opening == 0 ? -0.0L : x * opening; }
static long double rsqrt_of(long double x) { return 1 / sqrtl(x); }
static long double sigmoid(long double x) { return 1 / (1 + expl(-x)); }
static long double silu(long double x) { return gate(x, sigmoid(x)); }
static long double log_add_exp(long double x, long double y) {
    return x == y ? x + M_LN2l : fmaxl(x, y) + log1pl(expl(-fabsl(x - y)));
}
static long double softplus(long double x) { return log_add_exp(x, 0); }
static long double mish(long double x) { return gate(x, tanhl(softplus(x))); }
static long double gelu(long double x) { return gate(x, erfcl(-x * M_SQRT1_2l) / 2); }
static long double gelu_tanh(long double x) { return gate(x, sigmoid(sqrtl(8 / M_PIl) * (x + 0.044715L * x * x * x))); }

const Exact exact_ops[OP_COUNT] = {
    [OP_RSQRT] = {.unary = rsqrt_of},
    [OP_EXP] = {.unary = expl},
    [OP_EXP2] = {.unary = exp2l},
    [OP_EXPM1] = {.unary = expm1l},
    [OP_LOG] = {.unary = logl},
    [OP_LOG1P] = {.unary = log1pl},
    [OP_LOG2] = {.unary = log2l},
    [OP_LOG10] = {.unary = log10l},
    [OP_SIN] = {.unary = sinl},
    [OP_COS] = {.unary = cosl},
    [OP_TAN] = {.unary = tanl},
    [OP_ASIN] = {.unary = asinl},
    [OP_ACOS] = {.unary = acosl},
    [OP_ATAN] = {.unary = atanl},
    [OP_SINH] = {.unary = sinhl},
    [OP_COSH] = {.unary = coshl},
    [OP_TANH] = {.unary = tanhl},
    [OP_ASINH] = {.unary = asinhl},
    [OP_ACOSH] = {.unary = acoshl},
    [OP_ATANH] = {.unary = atanhl},
    [OP_ERF] = {.unary = erfl},
    [OP_SIGMOID] = {.unary = sigmoid},
    [OP_SILU] = {.unary = silu},
    [OP_SOFTPLUS] = {.unary = softplus},
    [OP_GELU] = {.unary = gelu},
    [OP_GELU_TANH] = {.unary = gelu_tanh},
    [OP_MISH] = {.unary = mish},
    [OP_POW] = {.binary = powl},
    [OP_ATAN2] = {.binary = atan2l},
    [OP_HYPOT] = {.binary = hypotl},
    [OP_LOGADDEXP] = {.binary = log_add_exp},
};
