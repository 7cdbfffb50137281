// Fully unrolls short loops that would make poor vector loops.
//
// In an array of RGB pixels, the contiguous axis has 3 elements, so vectorizing it would leave most lanes idle. Once
// that loop is unrolled, the loop over pixels fills the lanes. Three kinds of loop qualify: tiny ones (up to
// MAX_TINY_EXTENT), narrow ones (up to MAX_NARROW_EXTENT) when there are very many rows, and short reductions over all
// pairs of rows.
#include "jit/schedule/transform/transforms.h"
#include "jit/schedule/transform/vectorize.h"

enum {
    MAX_UNROLLED_EXPRS = 512,
    MAX_UNROLLED_ACCESSES = 96,
    MAX_NARROW_COST = 800,
    LEAST_FILLING_EXTENT = 64,
    MAX_PAIRED_EXTENT = 64,
    LEAST_PAIRED_WORK = 1 << 18, // each extent compiles its own kernel, so the work must justify that
};

static int combine(Nest *nest, const Expr *accumulator, int a, int b) {
    if (a == NONE || b == NONE) return a == NONE ? b : a;
    int both = nest_apply(nest, accumulator->op, a, b);
    nest->exprs.items[both].origin = accumulator->origin;
    return both;
}

// Combines the terms in exactly the order that a vectorized reduction would use, so that a row's sum has the same bits
// whether or not it is unrolled.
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

// Whether the loop reduces each row of one operand against each row of another, as in pairwise distances. Every row is
// then reused so often that transposing the operand is almost free, and unrolling saves a horizontal reduction per
// result.
static bool pairs_rows(const Nest *nest, int loop) {
    if (!reduces_only(nest, loop) || nest_work(nest) < LEAST_PAIRED_WORK) return false;
    EACH (access, nest->accesses)
        if (access->at.stride[loop] && nest_reuse(nest, affine_loops(nest, &access->at)) < LEAST_REUSE) return false;
    return nest->loops[loop].extent <= MAX_PAIRED_EXTENT;
}

// Replaces the loop with one copy of the body for each iteration. If the loop is reduced, the terms of each accumulator
// are collected and combined after the last copy. A scan needs every partial total, so it combines each term at once.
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

// Facts about the whole executor. Every nest is judged by the same ones, so that nests which could merge are unrolled
// alike and can still merge afterwards.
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

// A loop is narrow if it runs very many times and is so short that idle lanes or horizontal reductions would dominate.
static bool is_narrow(Setting setting, const Nest *nest, int loop) {
    int64_t steps = nest->loops[loop].extent, lanes = lanes_of_loads(setting.target, nest);
    if (!setting.takes_narrow || lanes < QUAD || steps > min64(2 * lanes, MAX_NARROW_EXTENT)) return false;
    if (steps % lanes == 0 && !setting.folds_rows) return false;
    if (nest_work(nest) / steps < MANY_ROWS) return false;
    // A row's sum must keep its order, and combine_as_lanes reproduces that order only for a single reduced loop.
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

// A short scan along contiguous memory is unrolled into a map with one result for each step. A scan along another axis
// already vectorizes well.
static int scan_to_unroll(Setting setting, const Nest *nest) {
    int loop = nest->loop_count - 1;
    if (loop < 0 || !reduces_only(nest, loop)) return NONE;
    EACH (access, nest->accesses)
        if (abs64(access->at.stride[loop]) == 1 && should_unroll(setting, nest, loop)) return loop;
    return NONE;
}

// Returns the next loop to unroll, or NONE. It first looks for a short loop along which some access is contiguous, as
// in a conversion between planar and interleaved pixels: any other vector loop would access that memory with gaps.
// Otherwise it considers the loop that would become the vector loop.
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

// Unrolls loops until none qualifies, and returns whether any did. A narrow loop is never unrolled together with
// another loop, because each of its accesses expands to a lot of code.
static bool unroll_all(Setting setting, Nest *nest) {
    bool unrolled = false;
    for (int loop; !nest->moves_quads && (loop = loop_to_unroll(setting, nest)) != NONE; unrolled = true) {
        unroll(setting.target, nest, loop);
        setting.takes_narrow = false;
    }
    return unrolled;
}

// Unrolling a narrow loop pays only if the new vector loop is long. If it is not, this starts over without narrow
// loops.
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
        // Next to a matrix product, rows arrive in panels and their length often changes between calls, so code for one
        // length would seldom be reused.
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
