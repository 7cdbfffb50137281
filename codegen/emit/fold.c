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

// A tree would have a shorter chain of dependences, but its totals of positive terms could step down.
Vec scan_lanes(const Emitter *e, OpCode op, Vec *total, Vec terms) {
    Vec totals = terms;
    for (int lane = 0; lane < terms.lanes; lane++) {
        int picks[MAX_LANES];
        for (int i = 0; i < terms.lanes; i++) picks[i] = lane;
        LLVMValueRef term = shuffle(e, terms.part[0], terms.part[0], picks, terms.lanes);
        total->part[0] = combine_parts(op, terms, total->part[0], term);
        for (int i = 0; i < terms.lanes; i++) picks[i] = i < lane ? i : terms.lanes + i;
        totals.part[0] = shuffle(e, totals.part[0], total->part[0], picks, terms.lanes);
    }
    return totals;
}
