// The vectorization step. It picks each nest's vector loop, and may split two kinds of work off into nests of their
// own:
//
// - Expressions that ignore some outer loop, and so would be recomputed in each of its iterations.
// - Accesses that are strided along the vector loop but contiguous along another. They become transposing stages.
//
// A short contiguous loop may first be widened (widen.c). Each choice is made by trying every candidate on a copy of
// the nest, and estimating what comes of it.
#include "jit/schedule/transform/vectorize.h"

#include "jit/schedule/cost/choice.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/transform/hoist.h"
#include "jit/schedule/transform/shape.h"
#include "jit/schedule/transform/transforms.h"
#include "jit/schedule/transform/widen.h"

static void vectorize(Scheduler *s, Nest *nest, GroupList *groups);

static bool reads_constant(const Scheduler *s, const Nest *nest, const Expr *load) {
    return buffer_at(s, expr_access(nest, load)->buffer)->is_constant;
}

static bool is_precomputed_copy(const Scheduler *s, const Nest *nest) {
    return nest->stands_alone && nest_is_copy(nest) && reads_constant(s, nest, nest->exprs.items);
}

// Ends the trial. A nest that is split off usually becomes another stage of the same kernel, and the temporary that it
// adds stays in the second cache.
static double estimate_trial(const Scheduler *before, Scheduler *s, GroupList groups) {
    const Machine *machine = s->target->machine;
    double cycles = -2 * machine->stage_entry;
    EACH (group, groups) {
        const Nest *nest = (*group)->nests.items[0];
        if (groups.count == 1 || !is_precomputed_copy(s, nest))
            cycles += 2 * machine->stage_entry + nest_cycles(s, nest);
    }
    for (const Buffer *buffer = buffer_at(s, before->buffers.count); buffer < buffer_at(s, s->buffers.count); buffer++)
        cycles += (double)buffer->elements * dtype_size(buffer->dtype) * machine->l2_byte;
    return end_trial(s, to_nanoseconds(s->target, cycles));
}

static void add_shaped(Scheduler *s, Nest *nest, GroupList *groups) {
    choose_vector_shape(s->target, nest);
    PUSH(s->arena, groups, group_of(nest));
}

static double estimate_as_it_is(const Scheduler *s, const Nest *nest) {
    Nest shaped = *nest;
    choose_vector_shape(s->target, &shaped);
    return to_nanoseconds(s->target, nest_cycles(s, &shaped));
}

// ---- Transposes

// For an access with a large stride along the vector loop, returns another loop along which it is contiguous, or NONE.
static int contiguous_loop(const Nest *nest, const Expr *expr) {
    int vector = nest_loop_with_role(nest, LOOP_VECTOR);
    bool is_plain = expr->kind == EXPR_STORE || (expr->kind == EXPR_LOAD && !expr->operand_count);
    if (!is_plain || vector == NONE || nest->loops[vector].extent <= QUAD) return NONE;
    const Affine *at = &expr_access(nest, expr)->at;
    if (abs64(at->stride[vector]) <= MAX_SMALL_STRIDE) return NONE;
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (at->stride[loop] == 1 && nest->loops[loop].extent > QUAD) return loop;
    return NONE;
}

static const Expr *transposable(const Nest *nest, ExprKind kind) {
    EACH (expr, nest->exprs)
        if (expr->kind == kind && contiguous_loop(nest, expr) != NONE) return expr;
    return NULL;
}

// A copy becomes a transposing stage itself. Any other nest gets one for each access that needs it.
static void add_transposed(Scheduler *s, Nest *nest, GroupList *groups) {
    if (nest_is_copy(nest)) {
        int across = contiguous_loop(nest, nest->exprs.items);
        make_transposing(nest, across, square_size(s->target, nest, across));
        PUSH(s->arena, groups, group_of(nest));
        return;
    }
    for (const Expr *load; (load = transposable(nest, EXPR_LOAD));) {
        bool *is_chosen = NEW(s->arena, bool, nest->exprs.count);
        is_chosen[load - nest->exprs.items] = true;
        bool is_constant = reads_constant(s, nest, load);
        Nest *copy = hoist(s, nest, is_chosen, affine_loops(nest, &expr_access(nest, load)->at));
        copy->stands_alone = is_constant; // so that it runs once
        vectorize(s, copy, groups);
    }
    LIST(Nest *) copies = {0};
    for (const Expr *store; (store = transposable(nest, EXPR_STORE));)
        PUSH(s->arena, &copies, defer_store(s, nest, store));
    add_shaped(s, nest, groups);
    EACH (copy, copies) vectorize(s, *copy, groups);
}

static bool should_transpose(const Scheduler *s, const Nest *nest) {
    bool has_load = transposable(nest, EXPR_LOAD);
    if (nest_is_copy(nest) ? !has_load || nest->accesses.items[1].at.stride[nest_loop_with_role(nest, LOOP_VECTOR)] != 1
                           : !has_load && !transposable(nest, EXPR_STORE))
        return false;
    Scheduler trial = begin_trial(s);
    GroupList groups = {0};
    add_transposed(&trial, nest_copy(trial.arena, nest), &groups);
    return choose_whether(s, "transpose for", nest_name(nest), estimate_as_it_is(s, nest),
                          estimate_trial(s, &trial, groups));
}

// ---- Redone work

// A limit: the weights of a sum are decoded in its loop, since a nest of their own could run once and keep them wide.
// Smaller gains than a launch come and go with the tail of a length, and each change of mind would be a compile.
static bool should_hoist(const Scheduler *s, const Nest *nest, const bool *is_chosen, uint64_t loops) {
    Scheduler trial = begin_trial(s);
    GroupList groups = {0};
    Nest *late = nest_copy(trial.arena, nest), *early = hoist(&trial, late, is_chosen, loops);
    if (nest_first_reduced(nest) < nest->loop_count && reads_only_constants(&trial, early) && widens(&trial, early)) {
        end_trial(&trial, 0);
        return false;
    }
    vectorize(&trial, early, &groups);
    add_shaped(&trial, late, &groups);
    return choose_whether(s, "hoist work from", nest_name(nest), estimate_as_it_is(s, nest),
                          estimate_trial(s, &trial, groups) + to_nanoseconds(s->target, s->target->machine->launch));
}

static void hoist_redone_work(Scheduler *s, Nest *nest, GroupList *groups) {
    LIST(uint64_t) refused = {0};
    while (nest->loop_count > 1 && !nest_is_copy(nest)) {
        bool *is_chosen = NEW(s->arena, bool, nest->exprs.count);
        uint64_t loops = find_redone_work(nest, refused.items, refused.count, is_chosen);
        if (!loops) return;
        if (should_hoist(s, nest, is_chosen, loops))
            vectorize(s, hoist(s, nest, is_chosen, loops), groups);
        else
            PUSH(s->arena, &refused, loops);
    }
}

// ---- The vector loop

static void vectorize_along(Scheduler *s, Nest *nest, int vector, GroupList *groups) {
    order_loops(nest, vector);
    hoist_redone_work(s, nest, groups);
    if (should_transpose(s, nest))
        add_transposed(s, nest, groups);
    else
        add_shaped(s, nest, groups);
}

// Whether some access walks the row with gaps, and another loop without, as in Fortran order.
static bool row_lies_across_memory(const Nest *nest, int row) {
    EACH (access, nest->accesses)
        for (int loop = 0; access->buffer != NONE && abs64(access->at.stride[row]) > 1 && loop < nest->loop_count;
             loop++)
            if (access->at.stride[loop] == 1 && nest->loops[loop].extent > QUAD) return true;
    return false;
}

// A row of one loop keeps its order of summation under any vector loop.
static uint64_t legal_loops(const Nest *nest) {
    uint64_t loops = 0, row = nest_row_loops(nest);
    if (is_one_bit(row) && row_lies_across_memory(nest, next_bit(row, 0))) return bit(nest->loop_count) - 1;
    bool is_sequential = nest_is_sequential(nest);
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (!is_sequential || !nest->loops[loop].is_reduced || nest_scans_along(nest, loop)) loops |= bit(loop);
    return row ? row : loops;
}

// The loops worth trying: the one that each access walks most closely, and the longest if all of those are short. An
// access that most loops ignore counts only if no other does.
static uint64_t likely_loops(const Target *target, const Nest *nest, uint64_t legal) {
    // A copy does best to store whole vectors, and transpose what it loads if it must.
    for (int loop = 0; nest_is_copy(nest) && loop < nest->loop_count; loop++)
        if (nest->accesses.items[1].at.stride[loop] == 1 && nest->loops[loop].extent >= target->vector_bytes)
            return bit(loop);
    uint64_t closest = 0;
    int64_t longest_closest = 0;
    int longest = next_bit(legal, 0);
    EACH_BIT (loop, legal)
        if (nest->loops[loop].extent >= nest->loops[longest].extent) longest = loop;
    EACH (access, nest->accesses) {
        uint64_t moves = affine_loops(nest, &access->at), loops = moves & legal;
        if (access->buffer == NONE || !loops || (is_one_bit(moves) && nest->loop_count > 1)) continue;
        int best = next_bit(loops, 0);
        EACH_BIT (loop, loops)
            if (abs64(access->at.stride[loop]) <= abs64(access->at.stride[best])) best = loop;
        closest |= bit(best);
        longest_closest = max64(longest_closest, nest->loops[best].extent);
    }
    return !closest ? legal : longest_closest < target->vector_bytes / 2 ? closest | bit(longest) : closest;
}

// Either a loop, or else a widening.
typedef struct {
    int loop;
    Widening widening;
} Way;

static void vectorize_in(Scheduler *s, Nest *nest, Way way, GroupList *groups) {
    if (way.widening.inner == NONE) {
        vectorize_along(s, nest, way.loop, groups);
        return;
    }
    Helpers helpers = widen(s, nest, way.widening);
    if (helpers.before) vectorize(s, helpers.before, groups);
    vectorize_along(s, nest, nest->loop_count - 1, groups);
    if (helpers.after) vectorize(s, helpers.after, groups);
}

// Widening merges rows, and so keeps a nest out of the kernel of a product that makes them. They are then stored, and
// loaded again by a kernel that must be compiled.
static double parting_nanoseconds(const Scheduler *s, const Nest *nest) {
    double cycles = 0;
    EACH (group, s->groups) {
        const Nest *product = (*group)->nests.items[0];
        EACH (access, nest->accesses) {
            if (product->kind != STAGE_CONTRACT || access->buffer != product->accesses.items[CONTRACTION_RESULT].buffer)
                continue;
            double bytes = (double)bytes_touched(s, nest, access);
            cycles += s->target->machine->launch + 2 * bytes * cycles_per_byte(s->target, s->external_bytes + bytes);
        }
    }
    return cycles > 0 ? to_nanoseconds(s->target, cycles) + compile_nanoseconds(s->target, 0) : 0;
}

static Way choose_way(const Scheduler *s, const Nest *nest) {
    Way ways[MAX_LOOPS + 1] = {{NONE, {.inner = NONE}}};
    Candidate candidates[MAX_LOOPS + 1];
    uint64_t legal = legal_loops(nest),
             likely = !legal || is_one_bit(legal) ? legal : likely_loops(s->target, nest, legal);
    int count = 0;
    for (int loop = nest->loop_count - 1; loop >= 0; loop--) {
        if (!(likely & bit(loop))) continue;
        ways[count] = (Way){loop, {.inner = NONE}};
        candidates[count++] = (Candidate){"loop of", .number = nest->loops[loop].extent};
    }
    Widening widening = find_widening(s->target, nest);
    if (widening.inner != NONE) {
        ways[count] = (Way){NONE, widening};
        candidates[count++] = (Candidate){"widened to", .number = widening.steps * nest->loops[widening.inner].extent};
    }
    if (count < 2) return ways[0];
    for (int i = 0; i < count; i++) {
        Scheduler trial = begin_trial(s);
        GroupList groups = {0};
        vectorize_in(&trial, nest_copy(trial.arena, nest), ways[i], &groups);
        candidates[i].nanoseconds = estimate_trial(s, &trial, groups);
        if (ways[i].widening.inner != NONE) candidates[i].nanoseconds += parting_nanoseconds(s, nest);
    }
    return ways[choose_candidate(s, "vectorize", nest_name(nest), candidates, count)];
}

// ---- Reductions
//
// How a reduction is vectorized fixes its order of summation, which must be the same in any batch. So it is chosen for
// one item of the batch alone.

// A numerical rule: an item with fewer elements, unless it is a row, may have the batch in the lanes.
enum { LEAST_ITEM = 256 };

// The loops over rows, or else those that lie outside all reduced loops in memory.
static uint64_t batch_loops(const Nest *nest) {
    uint64_t all = bit(nest->loop_count) - 1, row = nest_row_loops(nest), reduced = 0, batch = 0;
    if (row) return all & ~row;
    EACH_BIT (loop, all) reduced |= nest->loops[loop].is_reduced ? bit(loop) : 0;
    EACH (access, nest->accesses) {
        if (affine_loops(nest, &access->at) != all) continue;
        int64_t farthest = 0;
        EACH_BIT (loop, reduced) farthest = max64(farthest, abs64(access->at.stride[loop]));
        EACH_BIT (loop, all) batch |= abs64(access->at.stride[loop]) > farthest ? bit(loop) : 0;
        break;
    }
    return nest_reuse(nest, batch) >= LEAST_ITEM ? batch : 0;
}

static Way choose_way_for_any_batch(const Scheduler *s, const Nest *nest) {
    if (is_one_bit(nest_row_loops(nest)) || nest_first_reduced(nest) == nest->loop_count || nest_is_sequential(nest))
        return choose_way(s, nest);
    Scheduler in_cache = *s;
    in_cache.external_bytes = 0;
    uint64_t batch = batch_loops(nest);
    Nest *item = nest_copy(s->arena, nest);
    nest_keep_loops(item, ~batch);
    Way way = choose_way(&in_cache, item);
    int *indices[] = {&way.loop, &way.widening.inner, &way.widening.outer, &way.widening.across};
    EACH_BIT (loop, batch)
        for (int i = 0; i < COUNT_OF(indices); i++) *indices[i] += *indices[i] >= loop;
    return way;
}

static void vectorize(Scheduler *s, Nest *nest, GroupList *groups) {
    if (nest->lanes)
        PUSH(s->arena, groups, group_of(nest));
    else
        vectorize_in(s, nest, choose_way_for_any_batch(s, nest), groups);
}

double vectorized_nanoseconds(const Scheduler *s, const Nest *nest) {
    Scheduler trial = begin_trial(s);
    GroupList groups = {0};
    vectorize(&trial, nest_copy(trial.arena, nest), &groups);
    return estimate_trial(s, &trial, groups);
}

void vectorize_nests(Scheduler *s) {
    GroupList groups = {0};
    EACH (group, s->groups) vectorize(s, (*group)->nests.items[0], &groups);
    s->groups = groups;
}
