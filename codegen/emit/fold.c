#include "codegen/emit/fold.h"

#include "codegen/elementwise.h"
#include "codegen/emit/memory.h"

static LLVMValueRef combine_parts(OpCode op, Vec like, LLVMValueRef a, LLVMValueRef b) {
    Vec operands[] = {{like.module, like.dtype, like.lanes, 1, {a}}, {like.module, like.dtype, like.lanes, 1, {b}}};
    return emit_elementwise(op, like.dtype, operands).part[0];
}

Vec fold_parts(OpCode op, Vec x) {
    for (int gap = 1; gap < x.parts; gap *= 2)
        for (int i = 0; i + gap < x.parts; i += 2 * gap) x.part[i] = combine_parts(op, x, x.part[i], x.part[i + gap]);
    x.parts = 1;
    return x;
}

// Halves each run of 2 * `half` lanes. Two vectors then fit in one; a lone one keeps its results where they were.
static LLVMValueRef fold_halves(const Emitter *e, OpCode op, Vec like, LLVMValueRef a, LLVMValueRef b_or_null,
                                int half) {
    int low[MAX_LANES], high[MAX_LANES];
    for (int lane = 0; lane < like.lanes; lane++) {
        low[lane] = b_or_null ? lane / half * 2 * half + lane % half : lane;
        high[lane] = low[lane] ^ half;
    }
    LLVMValueRef b = b_or_null ? b_or_null : a, lows = shuffle(e, a, b, low, like.lanes);
    return combine_parts(op, like, lows, shuffle(e, a, b, high, like.lanes));
}

Vec fold_lanes(const Emitter *e, OpCode op, Vec rows) {
    int count = rows.parts, firsts[MAX_PARTS] = {0};
    for (int half = rows.lanes / 2; half; half /= 2) {
        for (int i = 0; i < rows.parts; i += 2)
            rows.part[i / 2] = fold_halves(e, op, rows, rows.part[i], rows.parts > 1 ? rows.part[i + 1] : NULL, half);
        rows.parts = (rows.parts + 1) / 2;
    }
    for (int row = 0; row < count; row++) firsts[row] = row * rows.lanes / count;
    rows.lanes = count > 2 ? count : 2;
    rows.part[0] = shuffle(e, rows.part[0], rows.part[0], firsts, rows.lanes);
    return rows;
}
