// Cuts long reductions into segments, whose partial totals a further nest reduces, and so on.
//
// The tree that this makes depends only on the reduced extents and the shape of the vectors. It keeps a sum as accurate
// as a pairwise one, and gives threads something to share when there are few rows, without their number ever changing a
// result.
#include "jit/schedule/transform/transforms.h"
#include "jit/schedule/transform/vectorize.h"

enum {
    MAX_TERMS = 32,        // that one lane of an accumulator takes in a row
    MAX_EXACT_TERMS = 512, // the same for a row's max or integer sum, where only sharing the work matters
    LEAST_SHARED_SPAN = 1 << 15,
    MOST_SEGMENTED_ROWS = 1024, // more are chunks enough, and their partial totals could outgrow the inputs
    MAX_FINISHING_WORK = 1 << 17,
};

static int64_t terms_allowed(const Nest *nest, bool along_lanes) {
    EACH (expr, nest->exprs)
        if (expr->kind == EXPR_ACCUMULATE && dtype_in(expr->dtype, FLOATS) &&
            (expr->op == OP_ADD || expr->op == OP_MULTIPLY))
            return MAX_TERMS;
    return along_lanes ? MAX_EXACT_TERMS : MAX_TERMS; // across lanes, each term is another stream from memory
}

// Leaves only a segment's worth of the innermost loops reduced. Returns how many loops are no longer reduced.
static int cut_reduced_loops(Nest *nest) {
    int first = nest_first_reduced(nest), vector = nest_loop_with_role(nest, LOOP_VECTOR), loop = nest->loop_count - 1;
    int64_t room = terms_allowed(nest, vector >= first), width = 1;
    for (; loop >= first; loop--) {
        width = loop == vector ? nest->lanes * max64(nest->parts, 1) : 1;
        int64_t terms = ceil_div(nest->loops[loop].extent, width);
        if (terms > room) break;
        room /= terms;
    }
    if (loop < first) return 0;
    if (room * width > 1) nest_tile_loop(nest, loop, room * width);
    for (int i = first; i <= loop; i++) nest->loops[i].is_reduced = false;
    return loop + 1 - first;
}

// Redirects the nest's totals to temporaries, and returns the nest that reduces those. The segments are `count` loops
// from `first` on.
static Nest *reduce_partial_totals(Scheduler *s, Nest *nest, int first, int count) {
    uint64_t kept = bit(first + count) - 1;
    Nest *final = nest_with_loops_of(nest);
    for (int loop = first; loop < first + count; loop++) final->loops[loop].is_reduced = true;
    int vector = nest_loop_with_role(nest, LOOP_VECTOR);
    if (vector >= first) final->loops[first + count - 1].role = LOOP_VECTOR;
    EACH (store, nest->exprs) {
        if (store->kind != EXPR_STORE_TOTAL) continue;
        const Expr *accumulator = &nest->exprs.items[store->operand[0]];
        Access *total = &nest->accesses.items[store->access], partial = {.writes = true};
        partial.buffer = add_buffer_over(s, nest, kept, accumulator, &partial.at);
        int term = nest_load(final, partial.buffer, accumulator->dtype, &partial.at);
        nest_store_total(final, total->buffer, &total->at, nest_accumulate(final, accumulator, term));
        *total = partial;
    }
    nest_keep_loops(final, kept);
    coalesce_loops(&final, 1, first, final->loop_count);
    return final;
}

// The elements from the start of a reduction to its end, with those that its vectors take in between.
static int64_t span_of(const Nest *nest) {
    int64_t span = 1;
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (nest->loops[loop].is_reduced || nest->loops[loop].role == LOOP_VECTOR) span *= nest->loops[loop].extent;
    return span;
}

static bool can_segment(const Nest *nest) { return nest->kind == STAGE_GENERAL && !nest->is_sequential; }

static void segment_group(Scheduler *s, Group *group, GroupList *groups);

// A lone long reduction deals out its segments as chunks, in the order of memory.
static bool share_segments(Scheduler *s, Group *group, GroupList *groups) {
    Nest *nest = group->nests.items[0];
    if (group->nests.count > 1 || !can_segment(nest) || span_of(nest) < LEAST_SHARED_SPAN) return false;
    if (nest_work(nest) / span_of(nest) > MOST_SEGMENTED_ROWS) return false;
    int first = nest_first_reduced(nest), count = cut_reduced_loops(nest);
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
            int first = nest_first_reduced(nest), count = can_segment(nest) ? cut_reduced_loops(nest) : 0;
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

// What little is left after a shared reduction is not worth a launch: the last thread to finish does it.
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
