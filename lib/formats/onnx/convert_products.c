// ONNX's matrix products, and the recurrent layers that are made of them.
#include "lib/formats/onnx/converters.h"

// Swaps the last two axes, and leaves a vector as it is.
static Value *transposed(Value *x) {
    if (x->type.rank >= 2) return DO(MATRIX_TRANSPOSE, x);
    Value *axes = indices_below(rank_of(x));
    Value *outer = part_of(axes, 0, 0, -2);
    Value *inner = DO(FLIP, part_of(axes, 0, -2, INT64_MAX));
    return DO_WITH(PERMUTE_DIMS, x, LATE_ATTR("axes", DO(CONCAT, outer, inner)));
}

static bool is_held_by(jit_dtype dtype, double factor) {
    return scalar_convert(scalar_convert((Scalar){.f = factor}, JIT_F64, dtype), dtype, JIT_F64).f == factor;
}

// alpha and beta are f32 whatever the operands are. Halves that are scaled go through f32 and are rounded once, since
// their product alone may overflow. Integers go through f64, unless they can hold both factors and so stay exact.
Value *convert_gemm(const Conversion *c) {
    Value *a = input_of(c, 0), *b = input_of(c, 1), *bias = input_of(c, 2);
    jit_dtype dtype = a->type.dtype;
    double alpha = real_or(c, "alpha", 1), beta = real_or(c, "beta", 1);
    if (b->type.rank >= 0 && b->type.rank != 2)
        return refuse_node(c, JIT_ERR_SHAPE, "B must be a matrix, not %s", show(&b->type).text);
    if (int_or(c, "transA", 0)) a = transposed(a);
    if (int_or(c, "transB", 0)) b = DO(MATRIX_TRANSPOSE, b);
    if (beta == 0) bias = NULL;
    if (alpha != 1 || (bias && beta != 1)) {
        a = widened(a);
        b = widened(b);
        bias = widened(bias);
    }
    Value *y = DO(MATMUL, a, b);
    if (dtype_in(dtype, INTEGERS) && !(is_held_by(dtype, alpha) && (!bias || is_held_by(dtype, beta)))) {
        y = as_dtype(y, JIT_F64);
        bias = as_dtype(bias, JIT_F64);
    }
    y = scaled(y, alpha);
    return as_dtype(bias ? plus(y, scaled(bias, beta)) : y, dtype);
}

Value *convert_grouped_matmul(const Conversion *c) {
    Value *y = apply_to_inputs(c, ATTRS(attr_of(c, "transB", "transposed")));
    return input_of(c, 3) ? plus(y, DO(TAKE, input_of(c, 3), input_of(c, 2))) : y;
}

// RNN, GRU and LSTM. A bias or a state that is omitted is a 0, which fills its shape.
Value *convert_recurrence(const Conversion *c) {
    enum { BIAS = 3, LENGTHS, HIDDEN, CELL, PEEPHOLES };
    Arena *arena = c->graph->arena;
    bool is_lstm = c->code == OP_LSTM;
    ValueList operands = {0};
    for (int i = 0; i <= (is_lstm ? CELL : HIDDEN); i++)
        if (i != LENGTHS) PUSH(arena, &operands, input_of(c, i) ? input_of(c, i) : number_like(input_of(c, 0), 0));
    if (input_of(c, LENGTHS)) PUSH(arena, &operands, input_of(c, LENGTHS));
    if (is_lstm && input_of(c, PEEPHOLES)) PUSH(arena, &operands, input_of(c, PEEPHOLES));
    if (c->node->opset < 7) ignore_attr(c, "output_sequence");
    const Op *op = &ops[c->code];
    Attr *attrs = NEW(arena, Attr, op->attr_count);
    for (int i = 0; i < op->attr_count; i++) {
        const char *name = op->attrs[i].name;
        attrs[i] = strcmp(name, "batch_first") ? attr_of(c, name, name) : BOOL_ATTR(name, flag_or(c, "layout", false));
    }
    return all_outputs(c, APPLY_WITH(c->graph, c->code, operands.items, operands.count, attrs, op->attr_count));
}
