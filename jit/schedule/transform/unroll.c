// Unrolls a short loop that would otherwise be the vector loop, so that the next loop fills the lanes.
#include "jit/schedule/transform/transforms.h"
#include "jit/schedule/transform/vectorize.h"

enum {
    MAX_UNROLLED_EXPRS = 512,
    MAX_UNROLLED_ACCESSES = 96,
    MAX_NARROW_COST = 800,
    LEAST_FILLING_EXTENT = 64,
    MAX_PAIRED_EXTENT = 64,
    LEAST_PAIRED_WORK = 1 << 18, // each extent is a kernel of its own, so it must repay a compile
};

static int combine(Nest *nest, const Expr *accumulator, int a, int b) {
    if (a == NONE || b == NONE) return a == NONE ? b : a;
    int both = nest_apply(nest, accumulator->op, a, b);
    nest->exprs.items[both].origin = accumulator->origin;
    return both;
}

// Combines the terms in the very order of a reduction along the lanes, so that unrolling changes no bit of a row's sum.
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

static bool reduces_only(const Nest *nest, int loop) {
    return loop == nest_first_reduced(nest) && loop == nest->loop_count - 1;
}

// Whether the loop reduces every row of one operand against every row of another, as for distances. Each row is then
// used so often that laying it across the lanes costs nothing, and no lanes are left to fold.
static bool pairs_rows(const Nest *nest, int loop) {
    if (!reduces_only(nest, loop) || nest_work(nest) < LEAST_PAIRED_WORK) return false;
    EACH (access, nest->accesses)
        if (access->at.stride[loop] && nest_reuse(nest, affine_loops(nest, &access->at)) < LEAST_REUSE) return false;
    return nest->loops[loop].extent <= MAX_PAIRED_EXTENT;
}

// Across the steps of a reduced loop, an accumulator's terms are only collected, and it takes them after the last.
// A scan takes each at once.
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
            if (nest->is_sequential) {
                int before = step ? renamed[i] : nest_constant(unrolled, expr->dtype, expr->value);
                renamed[i] = combine(unrolled, expr, before, terms[step]);
                continue;
            }
            if (step < steps - 1) continue;
            renamed[i] = expr->kind == EXPR_ACCUMULATE
                             ? nest_accumulate(unrolled, expr, combine_as_lanes(target, unrolled, expr, terms, steps))
                             : nest_store_total(unrolled, access.buffer, &access.at, terms[step]);
        }
    unrolled->moves_quads |= steps > MAX_TINY_EXTENT && !pairs_rows(nest, loop);
    unrolled->reduces_rows &= nest_first_reduced(unrolled) < unrolled->loop_count;
    unrolled->is_sequential = false;
    *nest = *unrolled;
    coalesce_loops(&nest, 1, 0, nest->loop_count);
}

static bool has_long_loop(const Nest *nest, int except) {
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (loop != except && nest->loops[loop].extent > MAX_TINY_EXTENT) return true;
    return false;
}

// What all of an executor's nests have in common, so that those which could merge are unrolled alike.
typedef struct {
    const Target *target;
    bool takes_narrow, folds_rows;
} Setting;

static int64_t lanes_of_loads(const Target *target, const Nest *nest) {
    int64_t size = 4;
    EACH (expr, nest->exprs)
        if (expr->kind == EXPR_LOAD && dtype_size(expr->dtype) == 8) size = 8;
    return target->vector_bytes / size;
}

// Whether there are very many rows of this loop, so short that idle lanes or folds would take most of their time.
static bool is_narrow(Setting setting, const Nest *nest, int loop) {
    int64_t steps = nest->loops[loop].extent, lanes = lanes_of_loads(setting.target, nest);
    if (!setting.takes_narrow || lanes < QUAD || steps > min64(2 * lanes, MAX_NARROW_EXTENT)) return false;
    if (steps % lanes == 0 && !setting.folds_rows) return false;
    if (nest_work(nest) / steps < MANY_ROWS) return false;
    // A row's sum must keep its order, and combine_as_lanes knows only that of a lone loop.
    if (nest->reduces_rows && !reduces_only(nest, loop)) return false;
    return steps * nest_cost(nest) <= MAX_NARROW_COST;
}

static bool should_unroll(Setting setting, const Nest *nest, int loop) {
    if (loop == NONE || !has_long_loop(nest, loop)) return false;
    int64_t steps = nest->loops[loop].extent, accesses = 0;
    EACH (access, nest->accesses) accesses += access->at.stride[loop] ? steps : 1;
    bool fits = (steps <= MAX_TINY_EXTENT || is_narrow(setting, nest, loop)) && accesses <= MAX_UNROLLED_ACCESSES;
    return (fits || pairs_rows(nest, loop)) && steps * nest->exprs.count <= MAX_UNROLLED_EXPRS;
}

// Unless its lanes are already contiguous, a short scan is better as a map with a result for each step.
static int scan_to_unroll(Setting setting, const Nest *nest) {
    int loop = nest->loop_count - 1;
    if (loop < 0 || !reduces_only(nest, loop)) return NONE;
    EACH (access, nest->accesses)
        if (abs64(access->at.stride[loop]) == 1 && should_unroll(setting, nest, loop)) return loop;
    return NONE;
}

// A short loop along which an access is contiguous leaves gaps in any other vector loop, as when planes become pixels
// or pixels planes.
static int loop_to_unroll(Setting setting, const Nest *nest) {
    if (nest->is_sequential) return scan_to_unroll(setting, nest);
    int cheapest = cheapest_loop(nest);
    EACH (expr, nest->exprs)
        for (int loop = 0; expr->access != NONE && loop < nest_first_reduced(nest); loop++) {
            const int64_t *stride = expr_access(nest, expr)->at.stride;
            bool leaves_gaps = expr->kind == EXPR_STORE ||
                               (expr->kind == EXPR_LOAD && cheapest != NONE && stride[cheapest] > MAX_SMALL_STRIDE);
            if (leaves_gaps && stride[loop] == 1 && should_unroll(setting, nest, loop)) return loop;
        }
    return should_unroll(setting, nest, cheapest) ? cheapest : NONE;
}

// Returns whether there were any. A narrow loop is unrolled alone: each of its accesses is much code.
static bool unroll_all(Setting setting, Nest *nest) {
    bool unrolled = false;
    for (int loop; !nest->moves_quads && (loop = loop_to_unroll(setting, nest)) != NONE; unrolled = true) {
        unroll(setting.target, nest, loop);
        setting.takes_narrow = false;
    }
    return unrolled;
}

// Narrow loops are unrolled only if a long loop then takes over the lanes.
static bool unroll_nest(Setting setting, Nest *nest) {
    Nest rolled = *nest; // unrolling builds new lists, so these stay whole
    if (!unroll_all(setting, nest)) return false;
    if (!nest->moves_quads) return true;
    int vector = cheapest_loop(nest);
    if (vector != NONE && nest->loops[vector].extent >= LEAST_FILLING_EXTENT) return true;
    *nest = rolled;
    setting.takes_narrow = false;
    return unroll_all(setting, nest);
}

bool unroll_short_loops(Scheduler *s) {
    Setting setting = {s->target, .takes_narrow = true};
    EACH (group, s->groups) {
        // A product's rows come in panels, and their length often changes from call to call.
        setting.takes_narrow &= !contracts(*group);
        setting.folds_rows |= (*group)->nests.items[0]->reduces_rows;
    }
    bool unrolled = false;
    EACH (group, s->groups) {
        Nest *nest = (*group)->nests.items[0];
        if (!nest->lanes && !nest->stands_alone) unrolled |= unroll_nest(setting, nest);
    }
    return unrolled;
}
