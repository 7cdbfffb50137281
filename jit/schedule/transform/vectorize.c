// The cost model behind vectorization. An access is cheapest when it is contiguous along the vector loop, needs
// shuffles at a small stride, and goes one lane at a time otherwise.
#include "jit/schedule/transform/vectorize.h"

#include "jit/schedule/transform/neighbours.h"

enum { SHUFFLED_COST = 4, LANE_BY_LANE_COST = 12 };
// Quad accesses, and tails on targets without masked accesses, emit one memory operation per lane. This limit on the
// lanes bounds the size of that code.
enum { MOST_SEPARATE_LANES = 16 };
enum { MOST_COST_EMITTED_TWICE = 1000 }; // a costlier body is emitted only once, as the masked tail loop

static int stride_cost(int64_t stride) {
    if (stride == 0) return 0;
    if (abs64(stride) == 1) return 1;
    return stride > 0 && stride <= MAX_SMALL_STRIDE ? SHUFFLED_COST : LANE_BY_LANE_COST;
}

int expr_cost(const Nest *nest, const Expr *expr, int loop) {
    if (expr->kind == EXPR_CONSTANT) return 0;
    if (expr->access == NONE) return (int)max64(ops[expr->op].cost, 1);
    const Access *access = expr_access(nest, expr);
    return access->buffer == NONE || loop == NONE ? 1 : (int)max64(stride_cost(access->at.stride[loop]), 1);
}

int64_t nest_cost(const Nest *nest) {
    int64_t cost = 0;
    EACH (expr, nest->exprs) cost += expr_cost(nest, expr, NONE);
    return cost;
}

static bool may_vectorize(const Nest *nest, int loop) {
    if (nest->is_sequential) return !nest->loops[loop].is_reduced;
    return nest->loops[loop].is_reduced || !nest->reduces_rows || nest_first_reduced(nest) == nest->loop_count;
}

static int access_cost(const Nest *nest, const uint64_t *dependences, const Expr *expr, int loop) {
    const Access *access = expr_access(nest, expr);
    if (access->buffer == NONE) return 0;
    bool is_gathered = expr->kind == EXPR_LOAD && expr->operand_count && dependences[expr->operand[0]] & bit(loop);
    return is_gathered ? LANE_BY_LANE_COST : stride_cost(access->at.stride[loop]);
}

// The cost of the nest's accesses if `loop` is vectorized. Stores weigh more than loads, because a transposing stage
// can fix a strided load. Stores of totals are outside the reduced loops, so they are ignored.
static int64_t memory_cost(const Nest *nest, const uint64_t *dependences, int loop) {
    int64_t cost = 0;
    EACH (expr, nest->exprs) {
        const Access *access = expr_access(nest, expr);
        if (!access || expr->kind == EXPR_STORE_TOTAL) continue;
        bool is_reused = __builtin_popcountll(dependences[expr - nest->exprs.items]) < nest->loop_count;
        int weight = access->writes ? 10 : is_reused ? 1 : 4;
        cost += (int64_t)weight * access_cost(nest, dependences, expr, loop);
    }
    return cost;
}

int cheapest_loop(const Nest *nest) {
    const uint64_t *dependences = nest_dependences(nest);
    int best = NONE;
    int64_t least = INT64_MAX;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        if (!may_vectorize(nest, loop)) continue;
        int64_t cost = memory_cost(nest, dependences, loop);
        if (cost <= least) best = loop;
        least = min64(least, cost);
    }
    return best;
}

// The loop's largest stride among the stores, or among the other accesses if no store depends on it.
static int64_t jump_of(const Nest *nest, int loop) {
    int64_t jump[2] = {0, 0};
    EACH (expr, nest->exprs) {
        const Access *access = expr_access(nest, expr);
        if (!access || access->buffer == NONE) continue;
        int64_t *longest = &jump[expr->kind == EXPR_STORE];
        *longest = max64(*longest, abs64(access->at.stride[loop]));
    }
    return jump[1] ? jump[1] : jump[0];
}

void order_loops(Nest *nest) {
    int order[MAX_LOOPS], vector = cheapest_loop(nest);
    int64_t jumps[MAX_LOOPS];
    if (vector != NONE) nest->loops[vector].role = LOOP_VECTOR;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        jumps[loop] = nest->is_sequential ? 0 : jump_of(nest, loop);
        int place = loop;
        for (; place > 0 && jumps[order[place - 1]] < jumps[loop]; place--) order[place] = order[place - 1];
        order[place] = loop;
    }
    nest_reorder_loops(nest, order, nest->loop_count);
    nest_sort_loops(nest, 0);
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

// Chooses how many vectors to interleave. More parts hide latency, but need more registers and more compile time, so
// larger bodies get fewer.
static int parts_for_cost(const Target *target, int64_t cost, int accesses) {
    if (cost > MOST_COST_EMITTED_TWICE || accesses > 32) return 0;
    if (cost > 300 || accesses > 16) return 1;
    return cost <= 60 || (cost <= 150 && target->vector_registers > 16) ? 4 : 2;
}

void choose_vector_shape(const Target *target, Nest *nest) {
    const uint64_t *dependences = nest_dependences(nest);
    int vector = nest_loop_with_role(nest, LOOP_VECTOR), size = leading_element_size(nest, dependences, vector);
    nest->lanes = target->vector_bytes / size;
    if (size < target->narrowest_masked_bytes) nest->lanes = (int)min64(nest->lanes, MOST_SEPARATE_LANES);
    if (vector == NONE || nest->loops[vector].extent <= MAX_TINY_EXTENT) {
        nest->lanes = (int)min64(nest->lanes, MAX_TINY_EXTENT);
        return;
    }
    if (nest->loops[vector].is_reduced && nest->reduces_rows) {
        nest->parts = ROW_PARTS;
        return;
    }
    int64_t cost = 0, scattered = 0, in_quads = 0;
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = &nest->exprs.items[i];
        if (!(dependences[i] & bit(vector))) continue;
        bool is_wide = expr->access != NONE && access_cost(nest, dependences, expr, vector) == LANE_BY_LANE_COST;
        bool is_in_quad = is_wide && moves_in_a_quad(nest, expr, vector);
        cost += is_in_quad ? SHUFFLED_COST : expr_cost(nest, expr, vector);
        scattered += is_wide && !is_in_quad;
        in_quads += is_in_quad;
    }
    if (in_quads) nest->lanes = (int)min64(nest->lanes, MOST_SEPARATE_LANES);
    if (nest->loops[vector].is_reduced) {
        nest->parts = in_quads ? 1 : ROW_PARTS;
        return;
    }
    // Lane-by-lane accesses get no faster with more lanes or parts, and their code grows with both.
    if (2 * scattered * LANE_BY_LANE_COST > cost) nest->lanes = (int)min64(nest->lanes, MAX_TINY_EXTENT);
    nest->parts = scattered || in_quads ? scattered <= 2 && cost <= MOST_COST_EMITTED_TWICE
                                        : parts_for_cost(target, cost, nest->accesses.count);
}
