// Loop fusion. Merges nests that iterate over the same elements into one nest, which may have several outputs. A load
// of an element that the same iteration stores is replaced by the stored value, so it stays in a register. Stores to
// temporaries that nothing loads any more are then removed.
#include "jit/schedule/cost/choice.h"
#include "jit/schedule/transform/combine.h"
#include "jit/schedule/transform/transforms.h"
#include "jit/schedule/transform/vectorize.h"

// A limit on a merge of nests with no dependence between them. It gains little, and without a limit the pieces of a
// long concat would become one huge loop body.
enum { MAX_SIBLING_ACCESSES = 48 };

static bool may_merge(const Nest *nest) { return !nest->lanes && !nest_is_sequential(nest) && !nest->stands_alone; }

// Puts the later nest's loops in the order of the earlier one's. Loops that the pair ignores are matched by extent.
static bool match_loops(Group *earlier, Group *later, AccessPair pair) {
    const Nest *a = pair.earlier_nest;
    Nest *b = later->nests.items[0];
    align_loops(earlier, later, pair);
    if (a->loop_count != b->loop_count) return false;
    int order[MAX_LOOPS];
    uint64_t taken = 0;
    for (int loop = 0; loop < a->loop_count; loop++) {
        int twin = twin_loop(later, pair, loop);
        for (int other = 0; twin == NONE && !pair.earlier->at.stride[loop] && other < b->loop_count; other++)
            if (!(taken & bit(other)) && !pair.later->at.stride[other] &&
                b->loops[other].extent == a->loops[loop].extent)
                twin = other;
        if (twin == NONE || taken & bit(twin)) return false;
        taken |= bit(order[loop] = twin);
    }
    nest_reorder_loops(b, order, b->loop_count);
    return true;
}

static bool reduce_alike(const Nest *a, const Nest *b) {
    if (!nest_accumulator_size(a) || !nest_accumulator_size(b)) return true;
    for (int loop = 0; loop < a->loop_count; loop++)
        if (a->loops[loop].is_reduced != b->loops[loop].is_reduced) return false;
    return nest_accumulator_size(a) == nest_accumulator_size(b);
}

// The expression that `nest` stores at exactly this address in the same iteration, or NONE.
static int value_stored_at(const Nest *nest, const Access *load) {
    EACH (expr, nest->exprs) {
        const Access *store = expr_access(nest, expr);
        if (expr->kind == EXPR_STORE && store->buffer == load->buffer && !load->is_indexed &&
            affine_equal(nest, &store->at, &load->at))
            return expr->operand[0];
    }
    return NONE;
}

static void absorb(Nest *nest, const Nest *later) {
    int *renamed = NEW(nest->arena, int, later->exprs.count);
    for (int i = 0; i < later->exprs.count; i++) {
        const Expr *expr = &later->exprs.items[i];
        const Access *access = expr_access(later, expr);
        renamed[i] = expr->kind == EXPR_LOAD ? value_stored_at(nest, access) : NONE;
        if (renamed[i] == NONE) renamed[i] = nest_import(nest, expr, renamed, access);
    }
    for (int loop = 0; loop < nest->loop_count; loop++) {
        nest->loops[loop].is_reduced |= later->loops[loop].is_reduced;
        nest->loops[loop].is_in_row |= later->loops[loop].is_in_row;
    }
}

static bool has_gaps(const Nest *nest, int loop) {
    EACH (access, nest->accesses)
        if (access->buffer != NONE && abs64(access->at.stride[loop]) > MAX_SMALL_STRIDE) return true;
    return false;
}

// A merge saves a store and a load, but a row reduction imposes its vector loop and shape on the other nest. That can
// only hurt if the other has gaps along the row. A row of several loops must always merge, since the loops that remain
// fix its order of summation.
static bool should_merge(const Scheduler *s, const Nest *a, const Nest *b) {
    uint64_t row = nest_row_loops(a) ^ nest_row_loops(b);
    if (!is_one_bit(row) || !has_gaps(nest_row_loops(a) ? b : a, next_bit(row, 0))) return true;
    Nest *merged = nest_copy(s->arena, a);
    absorb(merged, b);
    return !choose_whether(s, "give a loop of its own to", nest_name(b), vectorized_nanoseconds(s, merged),
                           vectorized_nanoseconds(s, a) + vectorized_nanoseconds(s, b));
}

static bool can_absorb(Scheduler *s, Group *earlier, Group *later) {
    const Nest *a = earlier->nests.items[0], *b = later->nests.items[0];
    AccessPairs pairs = related_accesses(s->arena, earlier, later);
    if (!pairs.count) return false;
    if (!is_dependence(pairs.items[0]) && a->accesses.count + b->accesses.count > MAX_SIBLING_ACCESSES) return false;
    if (!match_loops(earlier, later, pairs.items[0]) || !reduce_alike(a, b)) return false;
    EACH (pair, pairs)
        if (is_dependence(*pair) && value_stored_at(a, pair->later) == NONE) return false;
    return should_merge(s, a, b);
}

static const char *merge(Scheduler *s, Group *earlier, Group *later) {
    static const char refusal[] = "they run over different elements";
    Nest *a = earlier->nests.items[0], *b = later->nests.items[0];
    if (!may_merge(a) || !may_merge(b) || nest_work(a) != nest_work(b)) return refusal;
    earlier->shared = a->loop_count; // every loop must match, reduced or not
    later->shared = b->loop_count;
    bool merges = can_absorb(s, earlier, later);
    if (merges)
        absorb(a, b);
    else
        coalesce_group(later);
    coalesce_group(earlier);
    return merges ? NULL : refusal;
}

// Removes stores to temporaries that are never loaded. It visits the last group first, because removing a store may
// remove the last load of an earlier temporary.
static void drop_dead_stores(Scheduler *s) {
    bool *is_loaded = NEW(s->arena, bool, s->buffers.count);
    for (int i = s->groups.count - 1; i >= 0; i--) {
        Nest *nest = s->groups.items[i]->nests.items[0];
        EACH (expr, nest->exprs) {
            int buffer = is_store(expr) ? expr_access(nest, expr)->buffer : NONE;
            if (is_temporary(s, buffer) && !is_loaded[buffer]) expr->operand_count = 0;
        }
        nest_prune(nest);
        if (may_merge(nest)) coalesce_loops(&nest, 1, 0, nest->loop_count);
        EACH (access, nest->accesses)
            if (access->buffer != NONE && !access->writes) is_loaded[access->buffer] = true;
    }
    int kept = 0;
    EACH (group, s->groups)
        if ((*group)->nests.items[0]->exprs.count) s->groups.items[kept++] = *group;
    s->groups.count = kept;
}

void merge_nests(Scheduler *s) {
    combine_groups(s, merge);
    drop_dead_stores(s);
}
