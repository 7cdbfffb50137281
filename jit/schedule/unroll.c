// Unrolls loops of 2 to 4 steps that would otherwise be the vector loop, so that the next loop fills the lanes.
#include "jit/schedule/vectorize.h"

enum { MAX_UNROLLED_EXPRS = 512, MAX_UNROLLED_ACCESSES = 96 };

// Copies one expression for one step of the loop. Across the steps of a reduced loop, an accumulator's terms are
// combined first, and accumulated after the last.
static int copy_step(Nest *to, const Nest *from, int loop, int64_t step, int index, const int *renamed) {
    const Expr *expr = &from->exprs.items[index];
    Access access = {0};
    if (expr->access != NONE) {
        access = *expr_access(from, expr);
        access.at.offset += step * access.at.stride[loop];
        memmove(&access.at.stride[loop], &access.at.stride[loop + 1], (size_t)(MAX_LOOPS - 1 - loop) * sizeof(int64_t));
    }
    bool is_last = step == from->loops[loop].extent - 1;
    if (from->loops[loop].is_reduced && expr->kind == EXPR_ACCUMULATE) {
        int term = renamed[expr->operand[0]];
        if (step) term = nest_apply(to, expr->op, renamed[index], term);
        if (step) to->exprs.items[term].origin = expr->origin;
        return is_last ? nest_accumulate(to, expr, term) : term;
    }
    if (from->loops[loop].is_reduced && expr->kind == EXPR_STORE_TOTAL)
        return is_last ? nest_store_total(to, access.buffer, &access.at, renamed[expr->operand[0]]) : NONE;
    return nest_import(to, expr, renamed, expr->access == NONE ? NULL : &access);
}

static void unroll(Nest *nest, int loop) {
    Nest *unrolled = nest_with_loops_of(nest);
    nest_keep_loops(unrolled, ~bit(loop));
    int *renamed = NEW(nest->arena, int, nest->exprs.count);
    for (int64_t step = 0; step < nest->loops[loop].extent; step++)
        for (int i = 0; i < nest->exprs.count; i++) renamed[i] = copy_step(unrolled, nest, loop, step, i, renamed);
    *nest = *unrolled;
    coalesce_loops(&nest, 1, 0, nest->loop_count);
}

static bool has_long_loop(const Nest *nest) {
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (nest->loops[loop].extent > MAX_TINY_EXTENT) return true;
    return false;
}

static bool should_unroll(const Nest *nest, int loop) {
    if (loop == NONE || nest->loops[loop].extent > MAX_TINY_EXTENT) return false;
    // The order of a row's sum may depend on its length, and on nothing else.
    if (nest->loops[loop].is_reduced && nest->reduces_rows && nest_first_reduced(nest) == loop &&
        (loop == nest->loop_count - 1 || !nest->loops[loop + 1].is_reduced))
        return true;
    int64_t steps = nest->loops[loop].extent;
    return has_long_loop(nest) && steps * nest->exprs.count <= MAX_UNROLLED_EXPRS &&
           steps * nest->accesses.count <= MAX_UNROLLED_ACCESSES;
}

// A tiny loop along which a store is contiguous leaves gaps in any other vector loop, as when planes become pixels.
static int loop_to_unroll(const Nest *nest) {
    EACH (expr, nest->exprs)
        for (int loop = 0; expr->kind == EXPR_STORE && loop < nest_first_reduced(nest); loop++)
            if (expr_access(nest, expr)->at.stride[loop] == 1 && should_unroll(nest, loop)) return loop;
    int loop = cheapest_loop(nest);
    return should_unroll(nest, loop) ? loop : NONE;
}

bool unroll_tiny_loops(Scheduler *s) {
    bool unrolled = false;
    EACH (group, s->groups) {
        Nest *nest = (*group)->nests.items[0];
        if (nest->lanes || nest->is_sequential || nest->stands_alone) continue;
        for (int loop; (loop = loop_to_unroll(nest)) != NONE; unrolled = true) unroll(nest, loop);
    }
    return unrolled;
}
