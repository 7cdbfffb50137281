#include "codegen/emit/fold.h"

#include "codegen/elementwise.h"
#include "codegen/emit/memory.h"
#include "codegen/math/formula.h"

static LLVMValueRef combine_parts(OpCode op, Vec like, LLVMValueRef a, LLVMValueRef b) {
    Vec operands[] = {{like.module, like.dtype, like.lanes, 1, {a}}, {like.module, like.dtype, like.lanes, 1, {b}}};
    return emit_elementwise(op, like.dtype, operands).part[0];
}

static Vec part_of(Vec x, int part) { return (Vec){x.module, x.dtype, x.lanes, 1, {x.part[part]}}; }

// Without AVX-512, x86 needs five instructions for each maximum. For four parts it is quicker to find the NaNs and the
// sign of a zero apart: the result is negative only if every operand is.
static Vec x86_maximum_of_four(Vec total, Vec x) {
    Vec top[2], signs[2], has_nan[2];
    for (int i = 0; i < 2; i++) {
        Vec a = part_of(x, 2 * i), b = part_of(x, 2 * i + 1), bits = bits_of(a);
        top[i] = larger(a, b);
        signs[i] = bit_and(bits, bits_of(b));
        has_nan[i] = vec_compare_floats(LLVMRealUNO, a, b);
    }
    Vec sign = bit_and(signs[0], signs[1]);
    sign = bit_and(sign, bits_of(total));
    Vec result = bits_of(larger(larger(top[0], top[1]), total)); // which passes on a NaN of the total's
    result = bit_and(result, bit_or(sign, splat_bits(sign, UINT64_MAX >> (65 - bit_width(x)))));
    return from_bits(bit_or(result, vec_cast(LLVMSExt, bit_or(has_nan[0], has_nan[1]), result.dtype)), x);
}

Vec fold_parts(OpCode op, Vec total, Vec x) {
    Isa isa = x.module->target->isa;
    if (op == OP_MAXIMUM && dtype_in(x.dtype, FLOATS) && x.parts == 4 && (isa == ISA_SSE4 || isa == ISA_AVX2))
        return x86_maximum_of_four(total, x);
    for (int gap = 1; gap < x.parts; gap *= 2)
        for (int i = 0; i + gap < x.parts; i += 2 * gap) x.part[i] = combine_parts(op, x, x.part[i], x.part[i + gap]);
    total.part[0] = combine_parts(op, x, total.part[0], x.part[0]);
    return total;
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
