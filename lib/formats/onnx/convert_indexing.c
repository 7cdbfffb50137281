// ONNX's operators that read or write at computed positions.
#include "lib/formats/onnx/converters.h"

// ---- Scatters

static Value *scattered(const Conversion *c, Value *x, Value *updates, const char *reduction) {
    Attr attrs[] = {STRING_ATTR("reduction", reduction),
                    c->code == OP_SCATTER_ND ? (Attr){0} : attr_of(c, "axis", "axis")};
    return formula_apply(c->code, VALUES(x, input_of(c, 1), updates), attrs, c->code == OP_SCATTER_ND ? 1 : 2);
}

static Value *high_half(Value *x) { return as_dtype(DO(BITWISE_RIGHT_SHIFT, x, number_like(x, 32)), JIT_I64); }
static Value *low_half(Value *x) { return as_dtype(as_dtype(x, JIT_U32), JIT_I64); }

// A sum must not overflow. Floats are summed in f64, and integers as two halves, which long division then joins.
static Value *scattered_mean(const Conversion *c) {
    Value *x = input_of(c, 0), *updates = input_of(c, 2);
    jit_dtype dtype = x->type.dtype, wide = dtype_in(dtype, FLOATS) ? JIT_F64 : dtype == JIT_U64 ? JIT_U64 : JIT_I64;
    if (dtype == JIT_BOOL || updates->type.dtype != dtype)
        return refuse_node(c, JIT_ERR_DTYPE, "a mean needs numbers of one dtype");
    Value *counts = scattered(c, filled_like(x, JIT_I64, 1), filled_like(updates, JIT_I64, 1), "add");
    x = as_dtype(x, wide);
    updates = as_dtype(updates, wide);
    if (wide == JIT_F64) return as_dtype(over(scattered(c, x, updates, "add"), as_dtype(counts, wide)), dtype);
    Value *high = scattered(c, high_half(x), high_half(updates), "add");
    Value *low = scattered(c, low_half(x), low_half(updates), "add");
    low = DO(FLOOR_DIVIDE, plus(low, scaled(DO(REMAINDER, high, counts), 0x1p32)), counts);
    return as_dtype(plus(scaled(DO(FLOOR_DIVIDE, high, counts), 0x1p32), low), dtype);
}

// On bools, add is or and mul is and.
Value *convert_scatter(const Conversion *c) {
    static const char *const names[] = {"none", "add", "mul", "max", "min", "mean"};
    static const char *const on_bools[] = {"none", "max", "min", "max", "min"};
    int reduction = choice_of(c, "reduction", names, COUNT_OF(names));
    if (reduction == COUNT_OF(on_bools)) return scattered_mean(c);
    bool is_bool = input_of(c, 0)->type.dtype == JIT_BOOL;
    return scattered(c, input_of(c, 0), input_of(c, 2), (is_bool ? on_bools : names)[reduction]);
}

// ---- Marking positions

Value *convert_one_hot(const Conversion *c) {
    Value *is_hot = DO_WITH(ONE_HOT, as_dtype(input_of(c, 0), JIT_I64),
                            LATE_ATTR("depth", as_dtype(input_of(c, 1), JIT_I64)), attr_of(c, "axis", "axis"));
    Value *values = DO_WITH(RESHAPE, input_of(c, 2), INT_ATTR("shape", 2));
    Value *off = part_of(values, 0, 0, 1);
    return DO(WHERE, is_hot, part_of(values, 0, 1, 2), off);
}

// Before opset 13 it covers the axis and all those after it.
Value *convert_hardmax(const Conversion *c) {
    bool flattens = c->node->opset < 13;
    int64_t given = int_or(c, "axis", flattens ? 1 : -1);
    Value *x = flattens ? DO_WITH(FLATTEN, input_of(c, 0), INT_ATTR("start_dim", given)) : input_of(c, 0);
    Attr axis = INT_ATTR("axis", flattens ? -1 : given);
    Value *is_hot = DO_WITH(ONE_HOT, DO_WITH(ARGMAX, x, axis), LATE_ATTR("depth", DO_WITH(SIZE, x, axis)), axis);
    return as_dtype(shaped_like(is_hot, input_of(c, 0)), input_of(c, 0)->type.dtype);
}

Value *convert_eye_like(const Conversion *c) {
    Value *x = input_of(c, 0);
    if (x->type.rank >= 0 && x->type.rank != 2)
        return refuse_node(c, JIT_ERR_SHAPE, "needs a matrix, not %s", show(&x->type).text);
    Attr k = attr_of(c, "k", "k");
    return DO_WITH(TRIU, DO_WITH(TRIL, filled_like(x, dtype_or(c, "dtype", x->type.dtype), 1), k), k);
}

Value *convert_reverse_sequence(const Conversion *c) {
    int time = flag_or(c, "time_axis", false);
    if (flag_or(c, "batch_axis", true) == time) return refuse_node(c, JIT_ERR_FORMAT, "batch_axis equals time_axis");
    Value *x = DO_WITH(FLATTEN, with_axis_at(input_of(c, 0), -1), INT_ATTR("start_dim", 2));
    Value *lengths = with_sizes(input_of(c, 1), size_along(x, !time));
    lengths = with_axis_at(as_dtype(lengths, JIT_I64), time);
    Value *step = with_axis_at(indices_below(size_along(x, time)), !time);
    Value *mirrored = minus(shifted(lengths, -1), step), *source = DO(WHERE, DO(LESS, step, lengths), mirrored, step);
    x = formula_apply(OP_TAKE_ALONG_AXIS, VALUES(x, with_axis_at(source, -1)), ATTRS(INT_ATTR("axis", time)));
    return shaped_like(x, input_of(c, 0));
}
