// Joins groups into one kernel, in which their nests run as consecutive stages under common outer loops.
//
// A softmax, for example, needs a row's maximum before it can exponentiate that row, so its nests cannot merge. They
// can still share the loop over rows, and then each row stays in cache from one stage to the next. Sharing a loop is
// legal if no dependence crosses from one of its iterations to another. Whether to join is then the estimator's
// choice: it saves traffic if a chunk fits in cache, but may leave short runs of memory, or too few chunks for threads.
// Groups with a contraction follow fixed rules instead, which protect its tiles.
#include "jit/schedule/cost/choice.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/transform/combine.h"
#include "jit/schedule/transform/transforms.h"

// Limits: on the size of a kernel, and on what a matrix product may give up to share one (see check_dropped_loops).
enum { MAX_STAGES = 16, MOST_PRIVATE_BATCH = 16, MANY_PRODUCT_ROWS = 256 };

// One of the two groups in a join, with the loops that would remain shared, in their new order.
typedef struct {
    Group *group;
    int order[MAX_LOOPS], count;
    uint64_t kept;
} JoinSide;

static void keep_loop(JoinSide *side, int loop) {
    side->order[side->count++] = loop;
    side->kept |= bit(loop);
}

static int common_twin(const Group *later, const AccessPairs *pairs, int loop) {
    int twin = twin_loop(later, pairs->items[0], loop);
    EACH (pair, *pairs) {
        if (twin == NONE || twin_loop(later, *pair, loop) != twin) return NONE;
        if (is_dependence(*pair) &&
            !(is_digit(pair->earlier_nest, pair->earlier, loop) && is_digit(pair->later_nest, pair->later, twin)))
            return NONE;
    }
    return twin;
}

static bool drops(const JoinSide *side, int loop) { return loop < side->group->shared && !(side->kept & bit(loop)); }

static bool has_weights(const Scheduler *s, const Nest *product) {
    return buffer_at(s, product->accesses.items[1].buffer)->is_constant;
}

static bool has_many_rows(const Nest *product) {
    return nest_reuse(product, affine_loops(product, &product->accesses.items[1].at)) >= MANY_PRODUCT_ROWS;
}

// Returns why a matrix product forbids the join, or NULL. Its row loops must stay shared, so that they can be tiled.
// Its column loop may become private to the stage, as in attention, unless the right operand is a weight: such a
// product may have few rows, and then only its columns can be divided among threads. A product with many rows gives
// up sharing its columns to have its left operand made in the same chunk. A batch may become private too, if it is
// small or one of weights: the points of a Winograd convolution, or the blocks of a quantized matrix.
static const char *check_dropped_loops(const Scheduler *s, const JoinSide *side, bool is_consumer) {
    EACH (each, side->group->nests) {
        const Nest *nest = *each;
        int64_t batch = 1;
        for (int loop = 0; nest->kind == STAGE_CONTRACT && loop < side->group->shared; loop++) {
            if (!drops(side, loop) || nest->loops[loop].extent == 1) continue;
            if (nest->loops[loop].role == LOOP_ACROSS) return "is needed across the rows of a matrix product";
            if (nest->loops[loop].role == LOOP_PLAIN && sums_down_columns(nest))
                return "is needed across a batch of products that sum down columns";
            if (nest->loops[loop].role == LOOP_VECTOR && has_weights(s, nest) && !(is_consumer && has_many_rows(nest)))
                return "is needed in whole rows, and a product with weights runs in tiles of columns";
            if (nest->loops[loop].role == LOOP_PLAIN) batch *= nest->loops[loop].extent;
            if (batch > MOST_PRIVATE_BATCH && !has_weights(s, nest))
                return "is needed across a large batch of matrix products";
        }
    }
    return NULL;
}

static bool has_product_loop(const JoinSide *side, int kept, LoopRole role) {
    EACH (nest, side->group->nests)
        if ((*nest)->kind == STAGE_CONTRACT && (*nest)->loops[side->order[kept]].role == role) return true;
    return false;
}

static const char *check_product_pair(const Scheduler *s, const JoinSide *a, const JoinSide *b) {
    for (int kept = 0; kept < a->count; kept++)
        if ((has_product_loop(a, kept, LOOP_VECTOR) && has_product_loop(b, kept, LOOP_ACROSS)) ||
            (has_product_loop(a, kept, LOOP_ACROSS) && has_product_loop(b, kept, LOOP_VECTOR)))
            return "has rows in one product that are columns in another";
    const char *refusal = check_dropped_loops(s, a, false);
    return refusal ? refusal : check_dropped_loops(s, b, true);
}

// Moves the loops that stay shared to the front of each nest. The others become private to each stage.
static void narrow(JoinSide *side) {
    EACH (each, side->group->nests) {
        Nest *nest = *each;
        int count = side->count;
        for (int loop = 0; loop < nest->loop_count; loop++)
            if (!(side->kept & bit(loop))) side->order[count++] = loop;
        nest_reorder_loops(nest, side->order, count);
        coalesce_loops(&nest, 1, side->count, nest->loop_count);
        nest_sort_loops(nest, side->count);
    }
    side->group->shared = side->count;
}

static void join_sides(Arena *arena, JoinSide a, JoinSide b) {
    narrow(&a);
    narrow(&b);
    EACH (nest, b.group->nests) PUSH(arena, &a.group->nests, *nest);
}

// It coalesces the group's loops, so it is for copies.
static KernelEstimate estimate_group(const Scheduler *s, Group *group) {
    int64_t tiles[MAX_LOOPS] = {0};
    coalesce_group(group);
    bool is_in_order = will_share_segments(group);
    if (!is_in_order) choose_tiles(s, group, tiles);
    return estimate_kernel(s, group, is_in_order ? NULL : tiles);
}

// Returns why two kernels are better than one, or NULL.
static const char *check_profit(const Scheduler *s, JoinSide a, JoinSide b, const char *name) {
    const Target *target = s->target;
    Scheduler trial = begin_trial(s);
    KernelEstimate first = estimate_group(&trial, group_copy(trial.arena, a.group));
    KernelEstimate second = estimate_group(&trial, group_copy(trial.arena, b.group));
    a.group = group_copy(trial.arena, a.group);
    b.group = group_copy(trial.arena, b.group);
    join_sides(trial.arena, a, b);
    KernelEstimate joined = estimate_group(&trial, a.group);
    double together = end_trial(&trial, expected_nanoseconds(target, joined));
    double apart = expected_nanoseconds(target, first) + expected_nanoseconds(target, second);
    if (!choose_whether(s, "end the kernel at", name, together,
                        apart + target->machine->loading_nanoseconds / target->machine->runs_per_compile))
        return NULL;
    if (joined.nanoseconds < (first.nanoseconds + second.nanoseconds) * (1 - target->machine->doubt))
        return "is needed whole, and takes long enough to share among threads";
    return "is needed across more elements than stay in cache";
}

static const char *shared_name(const Scheduler *s, const AccessPairs *pairs) {
    const char *name = buffer_at(s, pairs->items[0].earlier->buffer)->name;
    return name ? name : "an intermediate value";
}

// Whether it works on constants alone, and so can run once, and what it then keeps is no larger than they are.
static bool is_worth_precomputing(const Scheduler *s, const Group *group) {
    EACH (nest, group->nests)
        if (!reads_only_constants(s, *nest) || widens(s, *nest)) return false;
    return true;
}

static const char *try_to_join(Scheduler *s, Group *earlier, Group *later, const AccessPairs *pairs) {
    if (earlier->nests.items[0]->stands_alone || later->nests.items[0]->stands_alone)
        return "is packed or updated as a whole";
    if (earlier->nests.count + later->nests.count > MAX_STAGES) return "comes from a kernel that has enough stages";
    bool has_product = contracts(earlier) || contracts(later);
    if (!has_product && is_worth_precomputing(s, earlier) && !is_worth_precomputing(s, later))
        return "is computed once, from constants";
    EACH (pair, *pairs) align_loops(earlier, later, *pair);
    JoinSide a = {.group = earlier}, b = {.group = later};
    for (int loop = 0; loop < earlier->shared; loop++) {
        int twin = common_twin(later, pairs, loop);
        if (twin == NONE || b.kept & bit(twin)) continue;
        keep_loop(&a, loop);
        keep_loop(&b, twin);
    }
    // Groups with no dependence gain only from reading a buffer together.
    if (!is_dependence(pairs->items[0]) && (!a.count || has_product)) return "is read in another order";
    const char *refusal = has_product ? check_product_pair(s, &a, &b) : check_profit(s, a, b, shared_name(s, pairs));
    if (!refusal) join_sides(s->arena, a, b);
    return refusal;
}

static const char *join(Scheduler *s, Group *earlier, Group *later) {
    AccessPairs pairs = related_accesses(s->arena, earlier, later);
    if (!pairs.count) return "it shares no work with the kernels before it";
    const char *refusal = try_to_join(s, earlier, later, &pairs);
    coalesce_group(earlier);
    if (!refusal) return NULL;
    coalesce_group(later);
    return arena_printf(s->arena, "%s %s", shared_name(s, &pairs), refusal);
}

void join_groups(Scheduler *s) { combine_groups(s, join); }
