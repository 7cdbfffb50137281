// The operators that ONNX Runtime's quantizer writes. Each is a standard operator between DequantizeLinear and
// QuantizeLinear, so it is imported as those three, and the passes then find the integer products among them.
#include "lib/formats/onnx/microsoft/converters.h"

// A zero point that is omitted is 0.
static Value *dequantized(const Conversion *c, int first, int64_t axis) {
    Value *operands[] = {required_input(c, first), required_input(c, first + 1), input_of(c, first + 2)};
    return formula_apply(OP_DEQUANTIZE, operands, operands[2] ? 3 : 2, ATTRS(INT_ATTR("axis", axis)));
}

// By the scale at `first` and the zero point after it, which by default is 0 in the dtype of `like`.
static Value *quantized(const Conversion *c, Value *y, int first, Value *like) {
    Value *zero_point = input_of(c, first + 1) ? input_of(c, first + 1) : number_like(like, 0);
    return DO(QUANTIZE, y, required_input(c, first), zero_point);
}

// QLinearFoo is Foo. Its operands come in threes, with a scale and a zero point, and the result's two follow them. But
// Concat has those two first, and Where starts with its condition.
Value *convert_qlinear(const Conversion *c) {
    const char *op_type = c->node->op_type + strlen("QLinear");
    bool is_concat = c->code == OP_CONCAT, is_where = c->code == OP_WHERE;
    bool is_binary = is_where || c->code == OP_ADD || c->code == OP_MULTIPLY;
    int first = is_concat ? 2 : is_where, end = is_concat ? c->node->input_count : first + (is_binary ? 6 : 3);
    ValueList operands = {0};
    if (is_where) PUSH(c->graph->arena, &operands, input_of(c, 0));
    for (int i = first; i < end; i += 3) PUSH(c->graph->arena, &operands, dequantized(c, i, 0));
    refuse_if_on(c, "channels_last");
    // Softmax tells which opset's meaning its axis has, but has the later default in all.
    int64_t opset = int_or(c, "opset", STANDARD_OPSET);
    Value *y =
        convert_as(c, op_type, attr_of(c, "axis", NULL).kind ? opset : STANDARD_OPSET, operands.items, operands.count);
    return quantized(c, y, is_concat ? 0 : end, input_of(c, first));
}

// The bias is in the units of the integer sums. Without a scale for the result, that stays in floats.
Value *convert_qgemm(const Conversion *c) {
    enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, BIAS, Y_SCALE };
    Value *a = dequantized(c, A, 0), *b = dequantized(c, B, !int_or(c, "transB", 0)), *bias = input_of(c, BIAS);
    Value *unit = scaled(times(input_of(c, A_SCALE), input_of(c, B_SCALE)), real_or(c, "alpha", 1));
    Value *y = convert_as(c, "Gemm", STANDARD_OPSET, VALUES(a, b, bias ? times(as_dtype(bias, JIT_F32), unit) : NULL));
    return input_of(c, Y_SCALE) ? quantized(c, y, Y_SCALE, input_of(c, A)) : y;
}

// ---- Products whose results are floats

Value *dequantized_product(Quantized a, Quantized b, Value *bias) {
    Value *a_zero = a.zero_point ? a.zero_point : number_like(a.integers, 0);
    Value *b_zero = b.zero_point ? b.zero_point : number_like(b.integers, 0);
    Value *sums = as_dtype(DO(MATMUL_INTEGER, a.integers, b.integers, a_zero, b_zero), JIT_F32);
    if (!sums) return NULL;
    bool lacks_rows = a.integers->type.rank == 1 && b.scale->type.rank > 1;
    Value *b_scale = lacks_rows ? DO_WITH(SQUEEZE, b.scale, INT_ATTR("axis", -2)) : b.scale;
    Value *y = times(sums, times(widened(a.scale), widened(b_scale)));
    return y ? as_dtype(with_bias(y, bias), b.scale->type.dtype) : NULL;
}

Value *convert_matmul_integer_to_float(const Conversion *c) {
    return dequantized_product(quantized_inputs(c, 0, 2, 4), quantized_inputs(c, 1, 3, 5), input_of(c, 6));
}

Value *convert_dynamic_quantize_matmul(const Conversion *c) {
    return dequantized_product(quantized_by_range(input_of(c, 0)), quantized_inputs(c, 1, 2, 3), input_of(c, 4));
}

// ---- DynamicQuantizeLSTM

// From [directions, depth, gates], with a scale for each direction or for each gate of each.
static Value *lstm_weight(const Conversion *c, int index, int scale) {
    Value *weight = input_of(c, index), *sizes = DO(STACK, size_along(weight, 0), integer(c, 1), integer(c, -1));
    Value *zero_point = as_dtype(with_sizes(required_input(c, scale + 1), sizes), JIT_F32);
    Value *steps = minus(as_dtype(weight, JIT_F32), zero_point);
    return DO(MATRIX_TRANSPOSE, times(steps, with_sizes(required_input(c, scale), sizes)));
}

// ONNX Runtime also rounds the input and each step's state to 8 bits. Here they stay floats.
Value *convert_dynamic_quantize_lstm(const Conversion *c) {
    enum { W = 1, R = 2, W_SCALE = 8, R_SCALE = 10 };
    Value *operands[W_SCALE];
    for (int i = 0; i < COUNT_OF(operands); i++) operands[i] = input_of(c, i);
    operands[W] = lstm_weight(c, W, W_SCALE);
    operands[R] = lstm_weight(c, R, R_SCALE);
    return convert_as(c, "LSTM", STANDARD_OPSET, operands, COUNT_OF(operands));
}
