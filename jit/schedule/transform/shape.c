#include "jit/schedule/transform/shape.h"

#include "jit/schedule/cost/cost.h"
#include "jit/schedule/nest/neighbours.h"

// Limits on code size. Quad accesses, and tails on targets without masked accesses, emit one memory operation per lane.
enum { MOST_SEPARATE_LANES = 16 };
enum { MOST_SIZE_EMITTED_TWICE = 1000 }; // a larger body is emitted only once, as the masked tail loop

static bool goes_lane_by_lane(const Target *target, const Nest *nest, const uint64_t *dependences, const Expr *expr,
                              int loop) {
    if (expr->access == NONE || permutes_table(target, expr, !expr_access(nest, expr)->at.stride[loop])) return false;
    bool is_gathered = expr->kind == EXPR_LOAD && expr->operand_count && dependences[expr->operand[0]] & bit(loop);
    return is_gathered || expr_size(nest, expr, loop) == LANE_BY_LANE_SIZE;
}

static int64_t reuse_of(const Nest *nest, const Access *access) {
    return access->buffer == NONE ? INT64_MAX : nest_reuse(nest, affine_loops(nest, &access->at));
}

// The loop's largest stride among the stores. If none depends on it, the other accesses that reach the most elements
// decide: a few rows times a large matrix then read that matrix once.
static int64_t jump_of(const Nest *nest, int loop) {
    int64_t jump[2] = {0, 0}, least_reuse = INT64_MAX - 1;
    EACH (access, nest->accesses) least_reuse = min64(least_reuse, reuse_of(nest, access));
    EACH (expr, nest->exprs) {
        const Access *access = expr_access(nest, expr);
        if (!access || (expr->kind != EXPR_STORE && reuse_of(nest, access) > least_reuse)) continue;
        int64_t *longest = &jump[expr->kind == EXPR_STORE];
        *longest = max64(*longest, abs64(access->at.stride[loop]));
    }
    return jump[1] ? jump[1] : jump[0];
}

void order_loops(Nest *nest, int vector) {
    int order[MAX_LOOPS];
    bool is_sequential = nest_is_sequential(nest);
    int64_t jumps[MAX_LOOPS];
    if (vector != NONE) nest->loops[vector].role = LOOP_VECTOR;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        jumps[loop] = is_sequential ? 0 : jump_of(nest, loop);
        int place = loop;
        for (; place > 0 && jumps[order[place - 1]] < jumps[loop]; place--) order[place] = order[place - 1];
        order[place] = loop;
    }
    nest_reorder_loops(nest, order, nest->loop_count);
    nest_sort_loops(nest, 0);
}

int row_lanes(const Target *target, const Nest *nest) {
    return target->vector_bytes / (int)max64(nest_accumulator_size(nest), 4);
}

// The element size that decides the number of lanes: that of the widest float arithmetic, or else of the widest value.
// If there are accumulators, only they count, so that the order of a sum does not depend on what is fused with it.
static int leading_element_size(const Nest *nest, const uint64_t *dependences, int vector) {
    int64_t accumulator = 0, floats = 0, any = 1;
    EACH (expr, nest->exprs) {
        if (vector != NONE && !(dependences[expr - nest->exprs.items] & bit(vector))) continue;
        int size = dtype_size(expr->dtype);
        if (expr->kind == EXPR_ACCUMULATE) accumulator = max64(accumulator, max64(size, 4));
        if (expr->kind == EXPR_APPLY && dtype_in(expr->dtype, FLOATS)) floats = max64(floats, max64(size, 4));
        any = max64(any, size);
    }
    return (int)(accumulator ? accumulator : floats ? floats : any);
}

// Limits how many vectors are interleaved. More parts hide latency, but need more registers and more compile time, so
// larger bodies get fewer.
static int most_parts(const Target *target, int64_t code, int accesses) {
    if (code > MOST_SIZE_EMITTED_TWICE || accesses > 32) return 0;
    if (code > 300 || accesses > 16) return 1;
    return code <= 60 || (code <= 150 && target->vector_registers > 16) ? 4 : 2;
}

void choose_vector_shape(const Target *target, Nest *nest) {
    const uint64_t *dependences = nest_dependences(nest);
    int vector = nest_loop_with_role(nest, LOOP_VECTOR), size = leading_element_size(nest, dependences, vector);
    nest->lanes = target->vector_bytes / size;
    // A long row spends little of its time in a tail that cannot be masked, and most such tails are shifted.
    bool is_long = vector != NONE && nest->loops[vector].extent >= (int64_t)MAX_STAGE_PARTS * nest->lanes;
    if (size < target->narrowest_masked_bytes && !is_long) nest->lanes = (int)min64(nest->lanes, MOST_SEPARATE_LANES);
    if (vector == NONE || nest->loops[vector].extent <= QUAD) {
        nest->lanes = (int)min64(nest->lanes, QUAD);
        return;
    }
    if (nest_row_loops(nest) & bit(vector)) {
        nest->parts = ROW_PARTS;
        return;
    }
    int64_t code = 0, scattered = 0, in_quads = 0;
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = &nest->exprs.items[i];
        if (!(dependences[i] & bit(vector))) continue;
        bool is_wide = goes_lane_by_lane(target, nest, dependences, expr, vector);
        bool is_in_quad = is_wide && moves_in_a_quad(nest, expr, vector);
        code += is_in_quad ? SHUFFLED_SIZE : expr_size(nest, expr, vector);
        scattered += is_wide && !is_in_quad;
        in_quads += is_in_quad;
    }
    if (in_quads) nest->lanes = (int)min64(nest->lanes, MOST_SEPARATE_LANES);
    if (nest->loops[vector].is_reduced) {
        nest->parts = in_quads || nest_is_sequential(nest) ? 1 : ROW_PARTS;
        return;
    }
    // Lane-by-lane accesses get no faster with more lanes or parts, and their code grows with both.
    if (2 * scattered * LANE_BY_LANE_SIZE > code) nest->lanes = (int)min64(nest->lanes, QUAD);
    if (nest_row_loops(nest)) code *= 2; // the body is emitted again for the end of the row
    nest->parts = scattered || in_quads ? scattered <= 2 && code <= MOST_SIZE_EMITTED_TWICE
                                        : most_parts(target, code, nest->accesses.count);
}
