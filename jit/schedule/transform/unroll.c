// Fully unrolls short loops that would make poor vector loops.
//
// In an array of RGB pixels, the contiguous axis has 3 elements, so vectorizing it would leave most lanes idle. Once
// that loop is unrolled, the loop over pixels fills the lanes. One choice covers the whole executor, so that nests
// which could merge are unrolled alike and can still merge afterwards: the longest loop to unroll. Each candidate is
// tried on copies of the nests.
#include "jit/schedule/transform/unroll.h"

#include "jit/schedule/cost/choice.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/nest/neighbours.h"
#include "jit/schedule/transform/shape.h"
#include "jit/schedule/transform/transforms.h"
#include "jit/schedule/transform/vectorize.h"

// Limits on code size, and on the number of kernels: each unrolled extent compiles its own.
enum {
    MAX_UNROLLED_EXPRS = 512,
    MAX_UNROLLED_SIZE = 1200, // in instructions, for a loop that is not tiny
    MAX_TINY_EXTENT = QUAD,   // such extents have their own kernels in any case
    MAX_PAIRED_EXTENT = 64,
};

static int combine(Nest *nest, const Expr *accumulator, int a, int b) {
    if (a == NONE || b == NONE) return a == NONE ? b : a;
    int both = nest_apply(nest, accumulator->op, a, b);
    nest->exprs.items[both].origin = accumulator->origin;
    return both;
}

// Combines the terms in exactly the order that a vectorized reduction would use, so that a row's sum has the same bits
// whether or not it is unrolled.
static int combine_as_lanes(int lanes, Nest *nest, const Expr *accumulator, const int *terms, int count) {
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

// Whether the loop reduces each row of one operand against each row of another, as in pairwise distances. Every load is
// then hoisted or broadcast, so the unrolled code stays small.
static bool pairs_rows(const Nest *nest, int loop) {
    if (!reduces_only(nest, loop)) return false;
    EACH (access, nest->accesses)
        if (access->at.stride[loop] && nest_reuse(nest, affine_loops(nest, &access->at)) <= MAX_TINY_EXTENT)
            return false;
    return true;
}

// If the loop is reduced, the terms of each accumulator are collected and combined after the last copy. A scan needs
// every partial total, so it combines each term at once.
void unroll_loop(const Target *target, Nest *nest, int loop) {
    Nest *unrolled = nest_with_loops_of(nest);
    nest_keep_loops(unrolled, ~bit(loop));
    int steps = (int)nest->loops[loop].extent, *renamed = NEW(nest->arena, int, nest->exprs.count);
    bool is_sequential = nest_is_sequential(nest);
    int lanes = row_lanes(target, nest), *all_terms = NEW(nest->arena, int, nest->exprs.count *steps);
    for (int step = 0; step < steps; step++)
        for (int i = 0, *terms = all_terms; i < nest->exprs.count; i++, terms += steps) {
            const Expr *expr = &nest->exprs.items[i];
            Access access = access_at_step(nest, expr, loop, step);
            if (!nest->loops[loop].is_reduced || (expr->kind != EXPR_ACCUMULATE && expr->kind != EXPR_STORE_TOTAL)) {
                renamed[i] = nest_import(unrolled, expr, renamed, expr->access == NONE ? NULL : &access);
                continue;
            }
            terms[step] = renamed[expr->operand[0]];
            if (is_sequential) {
                int before = step ? renamed[i] : nest_constant(unrolled, expr->dtype, expr->value);
                renamed[i] = combine(unrolled, expr, before, terms[step]);
                continue;
            }
            if (step < steps - 1) continue;
            renamed[i] = expr->kind == EXPR_ACCUMULATE
                             ? nest_accumulate(unrolled, expr, combine_as_lanes(lanes, unrolled, expr, terms, steps))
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

static bool fits_unrolled(const Nest *nest, int loop) {
    int64_t steps = nest->loops[loop].extent, accesses = 0;
    if (steps > MAX_PAIRED_EXTENT || steps * nest->exprs.count > MAX_UNROLLED_EXPRS) return false;
    if (pairs_rows(nest, loop)) return true;
    EACH (access, nest->accesses) accesses += access->at.stride[loop] ? steps : 1;
    return accesses <= MAX_UNROLLED_ACCESSES &&
           (steps <= MAX_TINY_EXTENT || (steps <= MAX_BUILT_IN_STRIDE && steps * nest_size(nest) <= MAX_UNROLLED_SIZE));
}

// Whether some access that moves in a long loop walks this one most closely. Any other vector loop would then reach
// that memory with gaps.
static bool is_innermost_in_memory(const Nest *nest, int loop) {
    EACH (access, nest->accesses) {
        bool is_closest = access->buffer != NONE && access->at.stride[loop], is_long = false;
        EACH_BIT (other, affine_loops(nest, &access->at) & ~bit(loop)) {
            is_closest &= abs64(access->at.stride[other]) >= abs64(access->at.stride[loop]);
            is_long |= nest->loops[other].extent > MAX_TINY_EXTENT;
        }
        if (is_closest && is_long) return true;
    }
    return false;
}

static bool has_access_along(const Nest *nest, uint64_t loops) {
    EACH (access, nest->accesses)
        if (!(loops & ~affine_loops(nest, &access->at))) return true;
    return false;
}

// Whether the loop's few steps all reduce the same rows, as when a few vectors multiply a matrix. Heads that share a
// mask do not count, since each also has rows of its own.
static bool shares_rows(const Nest *nest, int loop) {
    if (nest->loops[loop].is_reduced || nest->loops[loop].extent > MAX_TINY_EXTENT) return false;
    EACH (access, nest->accesses) {
        uint64_t loops = affine_loops(nest, &access->at);
        if (loops & nest_row_loops(nest) && loops & ~nest_row_loops(nest) && !has_access_along(nest, loops | bit(loop)))
            return true;
    }
    return false;
}

// A sum keeps its order only if it has one reduced loop, which combine_as_lanes reproduces. A scan's order is kept by
// unrolling its one reduced loop, and nothing else.
static bool may_unroll(const Nest *nest, int loop) {
    if (nest->lanes || nest->stands_alone || !fits_unrolled(nest, loop) || !has_long_loop(nest, loop)) return false;
    if ((nest_row_loops(nest) & bit(loop) || nest_is_sequential(nest)) && !reduces_only(nest, loop)) return false;
    return nest_row_loops(nest) & bit(loop) || is_innermost_in_memory(nest, loop) || shares_rows(nest, loop) ||
           (nest->loops[loop].is_reduced && nest->loops[loop].extent <= MAX_TINY_EXTENT && reduces_only(nest, loop));
}

// Unrolls the innermost loop that it may, until none of at most `longest` steps is left. Returns the instructions of
// the nest if it now has an extent built in that is not tiny, and otherwise 0.
static int64_t unroll_up_to(const Target *target, Nest *nest, int64_t longest) {
    bool is_special = false;
    for (int loop = nest->loop_count - 1; loop >= 0; loop--) {
        if (nest->loops[loop].extent > longest || !may_unroll(nest, loop)) continue;
        is_special |= nest->loops[loop].extent > MAX_TINY_EXTENT;
        unroll_loop(target, nest, loop);
        loop = nest->loop_count;
    }
    return is_special ? nest_size(nest) : 0;
}

// Unrolling may leave two nests with the same loops, so they get another chance to merge. Returns the share of the
// extra compile that each run bears.
static double unroll_and_merge(Scheduler *s, int64_t longest) {
    int64_t instructions = 0;
    EACH (group, s->groups) instructions += unroll_up_to(s->target, (*group)->nests.items[0], longest);
    merge_nests(s);
    return instructions ? compile_nanoseconds(s->target, instructions) : 0;
}

// No candidate spares the transfers, which hide some of what tells them apart.
static double estimate_nests(const Scheduler *s) {
    double nanoseconds = 0;
    EACH (group, s->groups)
        if (!(*group)->nests.items[0]->lanes) nanoseconds += vectorized_nanoseconds(s, (*group)->nests.items[0]);
    double transfers = s->external_bytes * cycles_per_byte(s->target, s->external_bytes);
    return overlapped(s->target->machine, nanoseconds, to_nanoseconds(s->target, transfers));
}

static double estimate_unrolled(const Scheduler *s, int64_t longest) {
    Scheduler trial = begin_trial(s);
    trial.groups = (GroupList){0};
    EACH (group, s->groups) PUSH(trial.arena, &trial.groups, group_copy(trial.arena, *group));
    double compile = unroll_and_merge(&trial, longest);
    return end_trial(&trial, compile + estimate_nests(&trial));
}

static bool has_unit_stride(const Nest *nest, int loop) {
    EACH (access, nest->accesses)
        if (access->buffer != NONE && abs64(access->at.stride[loop]) == 1) return true;
    return false;
}

// A numerical rule: in a row of several loops, a tiny one that is contiguous is always unrolled. That changes the order
// of summation, so it cannot be left to an estimate, which depends on the number of rows.
static void unroll_within_row(const Target *target, Nest *nest) {
    for (int loop = nest->loop_count - 1; loop >= 0; loop--) {
        if (!(nest_row_loops(nest) & bit(loop)) || reduces_only(nest, loop) ||
            nest->loops[loop].extent > MAX_TINY_EXTENT || !fits_unrolled(nest, loop) || !has_unit_stride(nest, loop))
            continue;
        unroll_loop(target, nest, loop);
        loop = nest->loop_count;
    }
}

// Returns a mask with the bit extent - 1 for each loop that could be unrolled, if those inside it were. A loop that
// seldom runs is no candidate, so that small tensors of changing lengths share their kernels.
static uint64_t short_extents(const Target *target, const Nest *nest) {
    uint64_t extents = 0, inner = 0;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        int64_t extent = nest->loops[loop].extent;
        if (extent <= MAX_TINY_EXTENT) extents |= bit((int)extent - 1);
        bool is_frequent = extent <= MAX_TINY_EXTENT || repays_own_code(target, nest_work(nest) / extent);
        if (is_frequent && may_unroll(nest, loop)) inner |= bit((int)extent - 1);
    }
    return inner ? inner | (extents & ~((inner & -inner) - 1)) : 0;
}

static bool is_batch_of_products(const Nest *nest) {
    if (nest->kind != STAGE_CONTRACT) return false;
    const Access *operands = nest->accesses.items;
    return affine_loops(nest, &operands[0].at) & affine_loops(nest, &operands[1].at) &
           (bit(nest_first_reduced(nest)) - 1);
}

void unroll_short_loops(Scheduler *s) {
    uint64_t extents = 0, allowed = UINT64_MAX;
    EACH (group, s->groups) {
        unroll_within_row(s->target, (*group)->nests.items[0]);
        extents |= short_extents(s->target, (*group)->nests.items[0]);
        // A limit on the number of kernels: in attention, the length of rows often changes between calls.
        if (is_batch_of_products((*group)->nests.items[0])) allowed = bit(MAX_TINY_EXTENT) - 1;
    }
    if (!(extents & allowed)) return;
    Candidate candidates[MAX_PAIRED_EXTENT + 1] = {{"no loop", 0, estimate_nests(s)}};
    int count = 1;
    EACH_BIT (below, extents & allowed)
        candidates[count++] = (Candidate){"loops up to", below + 1, estimate_unrolled(s, below + 1)};
    int taken = choose_candidate(s, "unroll", NULL, candidates, count);
    if (taken) unroll_and_merge(s, candidates[taken].number);
}
