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

Vec fold_lanes(const Emitter *e, OpCode op, Vec x) {
    for (int half = x.lanes / 2; half; half /= 2) {
        int partners[MAX_LANES];
        for (int lane = 0; lane < x.lanes; lane++) partners[lane] = lane ^ half;
        x.part[0] = combine_parts(op, x, x.part[0], shuffle(e, x.part[0], x.part[0], partners, x.lanes));
    }
    return x;
}
