// The `gradient` column of ops.def. A rule is given the *seed* of a node's output, which is the gradient of the final
// scalar with respect to it, and builds the share of that which goes to one operand.
#pragma once

#include "lib/graph/gradients/adjoint.h"

struct Pullback {
    const Node *node;    // static, with no late attribute
    int operand;         // a float that depends on a variable
    Value *const *seeds; // one for each output. Some may be NULL, which stands for zeros, but not all
    Adjoint *adjoint;    // of the operand
    int operands_passed; // for a concat, which sees its operands in order: how many it has measured,
    Dim length_passed;   // and their length
    bool declines;       // set by a composite's rule, on any operand, to have its definition differentiated instead
};

// Returns what is to be given to add_share.
typedef Value *Gradient(Pullback *p);

static inline Value *operand_of(const Pullback *p) { return node_input(p->node, p->operand); }

// elementwise.c
Gradient gradient_of_steps, gradient_identity, gradient_abs, gradient_negative, gradient_reciprocal, gradient_sqrt,
    gradient_rsqrt, gradient_exp, gradient_exp2, gradient_expm1, gradient_log, gradient_log1p, gradient_log2,
    gradient_log10, gradient_sin, gradient_cos, gradient_tan, gradient_asin, gradient_acos, gradient_atan,
    gradient_sinh, gradient_cosh, gradient_tanh, gradient_asinh, gradient_acosh, gradient_atanh, gradient_erf,
    gradient_relu, gradient_sigmoid, gradient_silu, gradient_softplus, gradient_gelu, gradient_gelu_tanh, gradient_mish,
    gradient_subtract, gradient_multiply, gradient_divide, gradient_remainder, gradient_fmod, gradient_pow,
    gradient_maximum, gradient_minimum, gradient_atan2, gradient_hypot, gradient_copysign, gradient_nextafter,
    gradient_logaddexp, gradient_where, gradient_fma, gradient_elu, gradient_celu, gradient_selu;

// movement.c
Gradient gradient_reshape, gradient_permute_dims, gradient_slice, gradient_window, gradient_concat,
    gradient_dynamic_slice, gradient_update_slice;

// indexing.c
Gradient gradient_gather, gradient_scatter_nd;

// reductions.c
Gradient gradient_sum, gradient_prod, gradient_of_extreme, gradient_contract, gradient_softmax, gradient_log_softmax,
    gradient_logsumexp;
// The product of the other factors of x, from three folds over all of them: the product of those that are not 0, how
// many are, and the sum of those. That sum is 0, but carries their gradients.
Value *other_factors(Value *x, Value *product, Value *zero_count, Value *zero_sum);

// scans.c
Gradient gradient_cumulative_sum, gradient_cumulative_prod, gradient_of_record, gradient_cumulative_logsumexp;

// convolutions.c
Gradient gradient_conv, gradient_conv_transpose;
