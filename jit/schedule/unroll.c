// Unrolls a short loop that would otherwise be the vector loop, so that the next loop fills the lanes.
#include "jit/schedule/vectorize.h"

enum {
    MAX_UNROLLED_EXPRS = 512,
    MAX_UNROLLED_ACCESSES = 96,
    MAX_PAIRED_EXTENT = 64,
    LEAST_PAIRED_WORK = 1 << 18, // each extent is a kernel of its own, so it must repay a compile
};

static int combine(Nest *nest, const Expr *accumulator, int a, int b) {
    if (a == NONE || b == NONE) return a == NONE ? b : a;
    int both = nest_apply(nest, accumulator->op, a, b);
    nest->exprs.items[both].origin = accumulator->origin;
    return both;
}

// Combines the terms in the very order of a reduction along the lanes, so that unrolling changes no bit.
static int combine_as_lanes(const Target *target, Nest *nest, const Expr *accumulator, const int *terms, int count) {
    int lanes = target->vector_bytes / (int)max64(dtype_size(accumulator->dtype), 4);
    int totals[MAX_PAIRED_EXTENT], done = 0;
    for (int lane = 0; lane < MAX_PAIRED_EXTENT; lane++) totals[lane] = NONE;
    for (; done + ROW_PARTS * lanes <= count; done += ROW_PARTS * lanes)
        for (int lane = 0, at = done; lane < lanes; lane++, at++) {
            int low = combine(nest, accumulator, terms[at], terms[at + lanes]);
            int high = combine(nest, accumulator, terms[at + 2 * lanes], terms[at + 3 * lanes]);
            totals[lane] = combine(nest, accumulator, totals[lane], combine(nest, accumulator, low, high));
        }
    for (; done < count; done++) totals[done % lanes] = combine(nest, accumulator, totals[done % lanes], terms[done]);
    for (int half = lanes / 2; half; half /= 2)
        for (int lane = 0; lane < half; lane++)
            totals[lane] = combine(nest, accumulator, totals[lane], totals[lane + half]);
    return totals[0];
}

static Access access_at_step(const Nest *nest, const Expr *expr, int loop, int step) {
    if (expr->access == NONE) return (Access){0};
    Access access = *expr_access(nest, expr);
    access.at.offset += step * access.at.stride[loop];
    memmove(&access.at.stride[loop], &access.at.stride[loop + 1], (size_t)(MAX_LOOPS - 1 - loop) * sizeof(int64_t));
    return access;
}

// Across the steps of a reduced loop, an accumulator's terms are only collected, and it takes them after the last.
static void unroll(const Target *target, Nest *nest, int loop) {
    Nest *unrolled = nest_with_loops_of(nest);
    nest_keep_loops(unrolled, ~bit(loop));
    int steps = (int)nest->loops[loop].extent, *renamed = NEW(nest->arena, int, nest->exprs.count);
    int *all_terms = NEW(nest->arena, int, nest->exprs.count *steps);
    for (int step = 0; step < steps; step++)
        for (int i = 0, *terms = all_terms; i < nest->exprs.count; i++, terms += steps) {
            const Expr *expr = &nest->exprs.items[i];
            Access access = access_at_step(nest, expr, loop, step);
            if (!nest->loops[loop].is_reduced || (expr->kind != EXPR_ACCUMULATE && expr->kind != EXPR_STORE_TOTAL)) {
                renamed[i] = nest_import(unrolled, expr, renamed, expr->access == NONE ? NULL : &access);
                continue;
            }
            terms[step] = renamed[expr->operand[0]];
            if (step < steps - 1) continue;
            renamed[i] = expr->kind == EXPR_ACCUMULATE
                             ? nest_accumulate(unrolled, expr, combine_as_lanes(target, unrolled, expr, terms, steps))
                             : nest_store_total(unrolled, access.buffer, &access.at, terms[step]);
        }
    *nest = *unrolled;
    coalesce_loops(&nest, 1, 0, nest->loop_count);
}

static bool has_long_loop(const Nest *nest, int except) {
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (loop != except && nest->loops[loop].extent > MAX_TINY_EXTENT) return true;
    return false;
}

// Whether the loop reduces every row of one operand against every row of another, as for distances. Each row is then
// used so often that laying it across the lanes costs nothing, and no lanes are left to fold.
static bool pairs_rows(const Nest *nest, int loop) {
    if (loop != nest_first_reduced(nest) || loop != nest->loop_count - 1 || nest_work(nest) < LEAST_PAIRED_WORK)
        return false;
    EACH (access, nest->accesses)
        if (access->at.stride[loop] && nest_reuse(nest, affine_loops(nest, &access->at)) < LEAST_REUSE) return false;
    return nest->loops[loop].extent <= MAX_PAIRED_EXTENT;
}

static bool should_unroll(const Nest *nest, int loop) {
    if (loop == NONE || !has_long_loop(nest, loop)) return false;
    int64_t steps = nest->loops[loop].extent;
    bool fits =
        steps <= MAX_TINY_EXTENT ? steps * nest->accesses.count <= MAX_UNROLLED_ACCESSES : pairs_rows(nest, loop);
    return fits && steps * nest->exprs.count <= MAX_UNROLLED_EXPRS;
}

// A tiny loop along which a store is contiguous leaves gaps in any other vector loop, as when planes become pixels.
static int loop_to_unroll(const Nest *nest) {
    EACH (expr, nest->exprs)
        for (int loop = 0; expr->kind == EXPR_STORE && loop < nest_first_reduced(nest); loop++)
            if (expr_access(nest, expr)->at.stride[loop] == 1 && should_unroll(nest, loop)) return loop;
    int loop = cheapest_loop(nest);
    return should_unroll(nest, loop) ? loop : NONE;
}

bool unroll_short_loops(Scheduler *s) {
    bool unrolled = false;
    EACH (group, s->groups) {
        Nest *nest = (*group)->nests.items[0];
        if (nest->lanes || nest->is_sequential || nest->stands_alone) continue;
        for (int loop; (loop = loop_to_unroll(nest)) != NONE; unrolled = true) unroll(s->target, nest, loop);
    }
    return unrolled;
}
