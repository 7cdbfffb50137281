// Weights that are quantized in blocks. A byte holds 8 / bits codes, the first in its lowest bits, and a weight is
// (code - zero point) * scale, with a zero point and a scale for each block.
#include "lib/formats/onnx/microsoft/converters.h"

typedef struct {
    int64_t bits, per_byte, size;
} BlockFormat;

// After a refusal, the format is still one that can be computed with.
static BlockFormat block_format(const Conversion *c, int64_t default_size) {
    int64_t bits = int_or(c, "bits", 4), size = int_or(c, "block_size", default_size);
    if (bits != 2 && bits != 4 && bits != 8)
        refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute 'bits' must be 2, 4 or 8, not %" PRId64, bits);
    else if (size < 16 || size > INT32_MAX || (size & (size - 1)))
        refuse_node(c, JIT_ERR_FORMAT, "attribute 'block_size' must be a power of two from 16 up, not %" PRId64, size);
    else
        return (BlockFormat){bits, 8 / bits, size};
    return (BlockFormat){8, 1, 16};
}

// The codes of each byte, along a new axis.
static Value *codes_of(Value *bytes, BlockFormat format, int64_t axis) {
    Value *codes[4];
    for (int i = 0; i < format.per_byte; i++) codes[i] = bit_field(bytes, (int)format.bits, i);
    return formula_apply(OP_STACK, codes, (int)format.per_byte, ATTRS(INT_ATTR("axis", axis)));
}

// The same in their order, along the last axis.
static Value *codes_in_order(Value *bytes, BlockFormat format) {
    return DO_WITH(FLATTEN, codes_of(bytes, format, -1), INT_ATTR("start_dim", -2));
}

static double middle_code(BlockFormat format) { return (double)bit((int)format.bits - 1); }

// ---- MatMulNBits

enum { ACTIVATIONS, CODES, SCALES, ZERO_POINTS, GROUP_INDICES, BIAS };
enum { INT8_ACCURACY = 4 }; // the level that allows activations of 8 bits; at the others we keep all of f32

// An input in the shape that the attributes imply. Older quantizers wrote it flat.
static Value *input_shaped(const Conversion *c, int index, const char *name, const Type *wanted) {
    Value *x = input_of(c, index);
    Type flat = {wanted->dtype, 1, {type_count(wanted)}};
    if (type_may_equal(&x->type, wanted) || type_may_equal(&x->type, &flat)) return with_shape(x, wanted);
    return refuse_node(c, x->type.dtype == wanted->dtype ? JIT_ERR_SHAPE : JIT_ERR_DTYPE,
                       "%s must be %s for this N, K, bits and block_size, not %s", name, show(wanted).text,
                       show(&x->type).text);
}

// [N, blocks, 1, 1], or one number.
static Value *zero_points(const Conversion *c, BlockFormat format, const Type *scales) {
    Value *given = input_of(c, ZERO_POINTS);
    if (!given) return graph_number(c->graph, JIT_F32, middle_code(format));
    int64_t blocks = size_at(scales, 1);
    bool is_packed = given->type.dtype == JIT_U8;
    Type packed = FIXED_TYPE(JIT_U8, size_at(scales, 0), ceil_div(blocks, format.per_byte));
    given = input_shaped(c, ZERO_POINTS, "zero_points", is_packed ? &packed : scales);
    if (is_packed) given = part_of(codes_in_order(given, format), 1, 0, blocks);
    return with_new_axes(as_dtype(given, JIT_F32), 2, 2);
}

typedef struct {
    Value *codes;          // [N, blocks, codes of a byte, bytes of a block], so that a vector of bytes loads as it lies
    Value *zeros, *scales; // as zero_points
} Weights;

static Weights weights_of(const Conversion *c, BlockFormat format, int64_t columns, int64_t blocks) {
    Type bytes = FIXED_TYPE(JIT_U8, columns, blocks, format.size / format.per_byte);
    Type scales = FIXED_TYPE(input_of(c, ACTIVATIONS)->type.dtype, columns, blocks);
    Weights w = {.codes = codes_of(input_shaped(c, CODES, "B", &bytes), format, 2)};
    w.scales = with_new_axes(widened(input_shaped(c, SCALES, "scales", &scales)), 2, 2);
    w.zeros = zero_points(c, format, &scales);
    return w;
}

// [..., K] as [..., 1, blocks, codes of a byte, bytes of a block], with zeros for what the last block lacks.
static Value *in_blocks(const Conversion *c, Value *x, BlockFormat format, int64_t depth) {
    int64_t blocks = ceil_div(depth, format.size), missing = blocks * format.size - depth;
    if (missing) x = DO_WITH(PAD, x, LIST_ATTR("pads", 0, missing), INT_ATTR("axes", -1));
    Dim inner[] = {dim_of(1), dim_of(blocks), dim_of(format.size / format.per_byte), dim_of(format.per_byte)};
    Value *sizes = graph_sizes(c->graph, &FIXED_TYPE(JIT_I64, COUNT_OF(inner)), inner);
    Value *shape = DO(CONCAT, part_of(DO(SHAPE, x), 0, 0, -1), sizes);
    return DO(MATRIX_TRANSPOSE, with_sizes(x, shape));
}

static Value *product_in_floats(Value *rows, Weights w) {
    Value *decoded = times(minus(as_dtype(w.codes, JIT_F32), w.zeros), w.scales);
    return formula_apply(OP_CONTRACT, VALUES(rows, decoded), ATTRS(LIST_ATTR("axis", -3, -2, -1)));
}

// [N, blocks, 1, 1] as [blocks, N].
static Value *by_block(Value *x) {
    return x && x->type.rank ? DO(MATRIX_TRANSPOSE, DO_WITH(FLATTEN, x, INT_ATTR("start_dim", 1))) : x;
}

// Each block of activations becomes q * step, with q from -127 to 127. A block's sum is then
// step * scale * (sum(q * code) - zero point * sum(q)), and its inner sums are exact.
static Value *product_in_integers(Value *rows, Weights w) {
    Attr over_block = LIST_ATTR("axis", -2, -1);
    rows = DO_WITH(SQUEEZE, rows, INT_ATTR("axis", -4));
    Value *largest = DO_WITH(MAX, DO(ABS, rows), over_block, KEEPDIMS);
    Value *step = DO(DIVIDE, largest, number_like(rows, 127));
    Value *q = as_dtype(DO(ROUND, DO(DIVIDE, rows, step)), JIT_I8); // 0 / 0 becomes 0
    // The offset comes first, so that the blocks' sums, which are too many to store, join the kernel that reads them.
    Value *total = DO_WITH(SUM, with_axis_at(as_dtype(q, JIT_F32), -3), over_block);
    Value *offset = times(by_block(w.zeros), DO(NEGATIVE, total));
    Value *left = with_axis_at(as_dtype(q, JIT_I32), -3);
    Value *right = DO_WITH(PERMUTE_DIMS, as_dtype(w.codes, JIT_I32), LIST_ATTR("axes", 1, 0, 2, 3));
    Value *sums = as_dtype(formula_apply(OP_CONTRACT, VALUES(left, right), ATTRS(over_block)), JIT_F32);
    Value *centred = plus(offset, sums);
    Value *terms = times(times(centred, DO_WITH(SQUEEZE, step, INT_ATTR("axis", -1))), by_block(w.scales));
    return DO_WITH(SUM, terms, INT_ATTR("axis", -2));
}

Value *convert_matmul_nbits(const Conversion *c) {
    Value *x = input_of(c, ACTIVATIONS);
    const Type *type = &x->type;
    BlockFormat format = block_format(c, 0);
    int64_t depth = count_attr(c, "K"), columns = count_attr(c, "N");
    bool may_quantize = int_or(c, "accuracy_level", 0) == INT8_ACCURACY;
    if (input_of(c, GROUP_INDICES)) return refuse_node(c, JIT_ERR_UNSUPPORTED, "input 5, g_idx, is not supported");
    if (type->dtype != JIT_F32 && !dtype_in(type->dtype, HALVES))
        return refuse_node(c, JIT_ERR_DTYPE, "A must be f32, f16 or bf16, not %s", show(type).text);
    if (!type->rank || (type->rank > 0 && !may_be_equal(type->dim[type->rank - 1], dim_of(depth))))
        return refuse_node(c, JIT_ERR_SHAPE, "A is %s, but K is %" PRId64, show(type).text, depth);
    Weights weights = weights_of(c, format, columns, ceil_div(depth, format.size));
    Value *rows = in_blocks(c, widened(x), format, depth);
    Value *y = may_quantize ? product_in_integers(rows, weights) : product_in_floats(rows, weights);
    if (input_of(c, BIAS)) y = plus(y, widened(input_shaped(c, BIAS, "bias", &FIXED_TYPE(type->dtype, columns))));
    return as_dtype(y, type->dtype);
}

// ---- GatherBlockQuantized

enum { TABLE, INDICES }; // and then SCALES and ZERO_POINTS

// Refuses a parameter unless it is shaped as the table, but for this size along the axis.
static void check_blocks(const Conversion *c, int index, const char *name, Type wanted, int axis, int64_t size) {
    const Value *given = input_of(c, index);
    wanted.dim[axis] = dim_of(size);
    if (given && !type_may_equal(&given->type, &wanted))
        refuse_node(c, JIT_ERR_SHAPE, "%s must be %s for this data, bits and block_size, not %s", name,
                    show(&wanted).text, show(&given->type).text);
}

static Value *gathered(const Conversion *c, Value *table, int64_t axis) {
    return taken(table, input_of(c, INDICES), axis);
}

// A table of a narrow type is a formula of its bytes, and gathering from it would keep a byte for each code. So where
// rows are whole bytes, we gather from the table packed again.
static Value *gathered_narrow(const Conversion *c, const NarrowType *narrow, BlockFormat format, int rows) {
    Value *table = input_of(c, TABLE), *bytes = NULL;
    int last = table->type.rank - 1;
    int64_t width = size_at(&table->type, last);
    if (rows == last || width % format.per_byte) return gathered(c, table, rows);
    for (int i = 0; i < format.per_byte; i++) {
        Value *codes = sliced(table, last, i, width / format.per_byte, format.per_byte);
        codes = bit_field(DO_WITH(BITCAST, codes, DTYPE_ATTR("dtype", JIT_U8)), narrow->bits, 0);
        bytes = i ? DO(BITWISE_OR, bytes, scaled(codes, (double)bit(i * narrow->bits))) : codes;
    }
    return decoded_codes(codes_in_order(gathered(c, bytes, rows), format), narrow);
}

// Only the rows that are asked for are decoded. The table has a 4-bit type, or is bytes that hold codes.
Value *convert_gather_block_quantized(const Conversion *c) {
    Type table = input_of(c, TABLE)->type, scales = table;
    const NarrowType *narrow = narrow_input(c, TABLE);
    BlockFormat format = block_format(c, 128);
    int64_t from = int_or(c, "gather_axis", 0), along = int_or(c, "quantize_axis", 1);
    if (narrow ? narrow->bits != format.bits || table.dtype == JIT_F32 : table.dtype != JIT_U8)
        return refuse_node(c, JIT_ERR_DTYPE, "data must be UINT8, or an integer type of %" PRId64 " bits", format.bits);
    if (!type_is_static(&table) || min64(from, along) < -table.rank || max64(from, along) >= table.rank)
        return refuse_node(c, JIT_ERR_SHAPE, "data is %s, but needs a fixed shape with axes %" PRId64 " and %" PRId64,
                           show(&table).text, from, along);
    int rows = (int)(from + table.rank) % table.rank, axis = (int)(along + table.rank) % table.rank;
    if (rows == axis || (!narrow && axis != table.rank - 1))
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "quantize_axis must not be gather_axis, and is the last for UINT8");
    int64_t per_element = narrow ? 1 : format.per_byte;
    int64_t blocks = ceil_div(size_at(&table, axis) * per_element, format.size);
    scales.dtype = input_of(c, SCALES)->type.dtype;
    check_blocks(c, SCALES, "scales", scales, axis, blocks);
    check_blocks(c, ZERO_POINTS, "zero_points", table, axis, ceil_div(blocks, per_element));

    Value *codes = narrow ? gathered_narrow(c, narrow, format, rows) : gathered(c, input_of(c, TABLE), rows);
    Value *zero = gathered(c, input_of(c, ZERO_POINTS), rows);
    if (!narrow) {
        codes = codes_in_order(codes, format);
        zero = zero ? part_of(codes_in_order(zero, format), -1, 0, blocks) : number_like(codes, middle_code(format));
    }
    Value *operands[] = {codes, gathered(c, input_of(c, SCALES), rows), zero};
    return formula_apply(
        OP_DEQUANTIZE, operands, zero ? 3 : 2,
        ATTRS(INT_ATTR("axis", axis < rows ? axis : axis - table.rank), INT_ATTR("block_size", format.size)));
}
