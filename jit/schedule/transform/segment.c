// Cuts each long reduction into segments. The original nest computes one partial total per segment, and a new nest
// reduces those totals. The new nest is cut again if it is still too long, so the reduction becomes a tree.
//
// This keeps the rounding error close to that of pairwise summation, and lets threads share a reduction with few rows.
// The tree depends only on the reduced extents and the vector shape, so the number of threads never changes a result.
#include "jit/schedule/transform/hoist.h"
#include "jit/schedule/transform/shape.h"
#include "jit/schedule/transform/transforms.h"

// Numerical rules, since they shape the tree.
enum {
    MAX_TERMS = 32,        // the most terms that one lane of an accumulator adds in sequence
    MAX_EXACT_TERMS = 512, // the same for a max or an integer sum, which have no rounding error
};
// Numerical rules, since they fix an order of summation. Hardware prefetchers follow only so many streams.
enum { MOST_STREAMS = 16, STREAM_GAP = 1024 };

// Limits on which thread adds up what. The tree is the same on either side of them.
enum {
    LEAST_SHARED_SPAN = 1 << 15,
    MOST_SEGMENTED_ROWS = 1024, // with more rows, threads have enough chunks, and partial totals could get large
    MAX_FINISHING_WORK = 1 << 17,
};

// Whether each of many terms comes from a row of its own, too far from the last one to be part of the same stream.
static bool has_many_streams(const Nest *nest) {
    int last = nest->loop_count - 1, vector = nest_loop_with_role(nest, LOOP_VECTOR);
    if (vector == NONE || nest->loops[last].extent <= MOST_STREAMS) return false;
    EACH (expr, nest->exprs) {
        const int64_t *stride = expr->kind == EXPR_LOAD ? expr_access(nest, expr)->at.stride : NULL;
        if (stride && stride[vector] == 1 && abs64(stride[last]) * dtype_size(expr->dtype) >= STREAM_GAP) return true;
    }
    return false;
}

static int64_t terms_allowed(const Nest *nest, bool along_lanes) {
    if (!along_lanes && has_many_streams(nest)) return MOST_STREAMS;
    EACH (expr, nest->exprs)
        if (rounds_by_order(expr)) return MAX_TERMS;
    return along_lanes ? MAX_EXACT_TERMS : MAX_TERMS;
}

// Finds as many of the innermost iterations as make one segment, tiling a loop if necessary. The outer reduced loops
// are the loops over segments. Returns how many of those there are.
static int cut_reduced_loops(const Target *target, Nest *nest) {
    int first = nest_first_reduced(nest), vector = nest_loop_with_role(nest, LOOP_VECTOR), loop = nest->loop_count - 1;
    int64_t room = terms_allowed(nest, vector >= first || nest_row_loops(nest)), width = 1;
    for (; loop >= first; loop--) {
        width = loop == vector ? nest->lanes * max64(nest->parts, 1) : 1;
        if (is_row_across_lanes(nest, loop)) width = (int64_t)row_lanes(target, nest) * ROW_PARTS;
        int64_t terms = ceil_div(nest->loops[loop].extent, width);
        if (terms > room) break;
        room /= terms;
    }
    if (loop < first) return 0;
    if (room * width > 1) nest_tile_loop(nest, loop, room * width);
    return loop + 1 - first;
}

// Makes the nest store its totals in temporaries, and returns a new nest that reduces them into the original
// destinations. The `count` loops from `first` on are the loops over segments.
static Nest *reduce_partial_totals(Scheduler *s, Nest *nest, int first, int count) {
    bool is_along_lanes = nest_loop_with_role(nest, LOOP_VECTOR) >= first;
    Nest *final = defer_totals(s, nest, bit(first + count) - bit(first));
    if (is_along_lanes) final->loops[first + count - 1].role = LOOP_VECTOR;
    coalesce_loops(&final, 1, first, final->loop_count);
    return final;
}

// The number of elements that the reduced loops and the vector loop cover together.
static int64_t span_of(const Nest *nest) {
    int64_t span = 1;
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (nest->loops[loop].is_reduced || nest->loops[loop].role == LOOP_VECTOR) span *= nest->loops[loop].extent;
    return span;
}

static bool can_segment(const Nest *nest) { return nest->kind == STAGE_GENERAL && !nest_is_sequential(nest); }

bool will_share_segments(const Group *group) {
    const Nest *nest = group->nests.items[0];
    return group->nests.count == 1 && nest_first_reduced(nest) < nest->loop_count && can_segment(nest) &&
           span_of(nest) >= LEAST_SHARED_SPAN && nest_work(nest) / span_of(nest) <= MOST_SEGMENTED_ROWS;
}

static void segment_group(Scheduler *s, Group *group, GroupList *groups);

// If the group is a single long reduction, makes its segments the kernel's chunks, so that threads share them in memory
// order. Returns whether it did.
static bool share_segments(Scheduler *s, Group *group, GroupList *groups) {
    Nest *nest = group->nests.items[0];
    if (!will_share_segments(group)) return false;
    int first = nest_first_reduced(nest), count = cut_reduced_loops(s->target, nest);
    if (!count) return false;
    Group *final = group_of(reduce_partial_totals(s, nest, first, count));
    nest_sort_loops(nest, 0);
    group->shared = first + count;
    PUSH(s->arena, groups, group);
    final->reason = "it adds up the partial totals of a long reduction";
    segment_group(s, final, groups);
    return true;
}

static void segment_in_stages(Scheduler *s, Group *group) {
    Group staged = {0};
    EACH (each, group->nests)
        for (Nest *nest = *each, *final; nest; nest = final) {
            int first = nest_first_reduced(nest), count = can_segment(nest) ? cut_reduced_loops(s->target, nest) : 0;
            final = count ? reduce_partial_totals(s, nest, first, count) : NULL;
            nest_sort_loops(nest, group->shared);
            PUSH(s->arena, &staged.nests, nest);
        }
    group->nests = staged.nests;
}

static int64_t group_work(const Group *group) {
    int64_t work = 0;
    EACH (nest, group->nests) work += nest_work(*nest);
    return work;
}

// Whether the group should become finishing stages of the previous kernel. A small amount of work after a reduction
// does not justify its own launch, so the last thread to finish the reduction does it.
static bool finishes(const Group *group, const Group *previous) {
    assert(previous->nests.count > 0);
    bool follows_totals = false;
    EACH (expr, previous->nests.items[0]->exprs) follows_totals |= expr->kind == EXPR_STORE_TOTAL;
    int64_t work = group_work(group);
    return follows_totals && work <= MAX_FINISHING_WORK && work * 16 <= group_work(previous) &&
           !group->nests.items[0]->stands_alone && previous->nests.items[0]->kind == STAGE_GENERAL;
}

static void segment_group(Scheduler *s, Group *group, GroupList *groups) {
    Group *previous = groups->count ? groups->items[groups->count - 1] : NULL;
    if (previous && finishes(group, previous)) {
        segment_in_stages(s, group);
        EACH (nest, group->nests) {
            nest_sort_loops(*nest, 0);
            PUSH(s->arena, &previous->finish, *nest);
        }
    } else if (!share_segments(s, group, groups)) {
        segment_in_stages(s, group);
        PUSH(s->arena, groups, group);
    }
}

void segment_reductions(Scheduler *s) {
    GroupList groups = {0};
    EACH (group, s->groups) segment_group(s, *group, &groups);
    s->groups = groups;
}
