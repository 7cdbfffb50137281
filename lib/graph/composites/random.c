// Random numbers as pure functions of a key. Element i comes from output i of SplitMix64, started at the key. That is
// a hash of key + (i + 1) GAMMA, with no state to pass along, so it fuses like any map and threads cannot change it.
// Only random_key has an effect.
#include "lib/graph/composites/formula.h"
#include "lib/graph/splitmix.h"

#include <math.h>

jit_status infer_random_key(Node *node) {
    make_unknown_output(node, JIT_U64, 0);
    return has_late_attr(node) ? fail_at(node, JIT_ERR_ARGUMENT, "seed must be a constant") : JIT_OK;
}

jit_status infer_random(Node *node) {
    const Type *key = input_type(node, 0);
    jit_dtype dtype = (jit_dtype)int_attr(node, "dtype");
    TRY(check_dtype(node, 0, INTEGERS));
    if (!may_broadcast_to(key, &(Type){0}))
        return fail_at(node, JIT_ERR_SHAPE, "the key must have rank 0, not be %s", show(key).text);
    if (!dtype_in(dtype, FLOATS))
        return fail_at(node, JIT_ERR_DTYPE, "dtype must be a float, not %s", dtype_name(dtype));
    return make_output_of_shape(node, dtype, 0);
}

static Value *word_like(Value *x, uint64_t word) {
    return x ? graph_scalar(x->producer->graph, JIT_U64, (Scalar){.u = word}) : NULL;
}
static Value *shifted_right(Value *x, int bits) { return DO(BITWISE_RIGHT_SHIFT, x, word_like(x, (uint64_t)bits)); }
static Value *xor_shifted(Value *x, int bits) { return DO(BITWISE_XOR, x, shifted_right(x, bits)); }

// Word `which` of the `count` that each element of the result has to itself.
static Value *random_word(const Node *node, uint64_t which, uint64_t count) {
    const Type *type = &node->outputs->type;
    Value *index = as_dtype(with_shape(positions(node->graph, 1, 0, type_count(type)), type), JIT_U64);
    Value *start = as_dtype(node_input(node, 0), JIT_U64);
    start = plus(start, word_like(start, (which + 1) * SPLITMIX_GAMMA));
    Value *x = plus(times(index, word_like(index, count * SPLITMIX_GAMMA)), start);
    x = xor_shifted(x, 30);
    x = xor_shifted(times(x, word_like(x, SPLITMIX_FIRST)), 27);
    return xor_shifted(times(x, word_like(x, SPLITMIX_SECOND)), 31);
}

// The word's top bits as a fraction below 1. Every target converts i32 by vectors, but few do so for wider integers.
static Value *fraction(Value *word, int bits) {
    Value *whole = as_dtype(shifted_right(word, 64 - bits), bits < 32 ? JIT_I32 : JIT_I64);
    return scaled(as_dtype(whole, bits < 32 ? JIT_F32 : JIT_F64), ldexp(1, -bits));
}

// With as many bits as the dtype holds, nothing rounds up to 1.
DEFINITION(random_uniform) {
    static const int digits[] = {[JIT_BF16] = 8, [JIT_F16] = 11, [JIT_F32] = 24, [JIT_F64] = 53};
    return fraction(random_word(node, 0, 1), digits[node->outputs->type.dtype]);
}

// Box and Muller's sqrt(-2 log u) cos(2 pi v), with u kept off 0. Short of f64, one word gives both.
DEFINITION(random_normal) {
    bool is_double = node->outputs->type.dtype == JIT_F64;
    int bits = is_double ? 53 : 31;
    Value *first = random_word(node, 0, 1 + is_double);
    Value *second = is_double ? random_word(node, 1, 2) : DO(BITWISE_LEFT_SHIFT, first, word_like(first, 32));
    Value *radius = DO(SQRT, scaled(DO(LOG, shifted(fraction(first, bits), ldexp(0.5, -bits))), -2));
    return times(radius, DO(COS, scaled(fraction(second, bits), 2 * M_PI)));
}
