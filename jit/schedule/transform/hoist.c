// The vectorization step. It vectorizes each nest (see vectorize.c), and hoists two kinds of work into separate,
// earlier nests that write temporaries:
//
// - Expensive expressions that ignore some outer loop, and so would be recomputed in each of its iterations.
// - Loads that are strided along the vector loop but contiguous along another. They become transposing stages.
#include "jit/schedule/transform/transforms.h"
#include "jit/schedule/transform/vectorize.h"

enum {
    LEAST_HOISTED_COST = 4, // cheaper work is not worth a load and perhaps a launch
    LEAST_TRANSPOSED_EXTENT = 8,
};

static void add_vectorized(Scheduler *s, Nest *nest, GroupList *groups);

// Returns a nest over `loops` that stores the chosen expressions in temporaries, and makes `nest` load them.
static Nest *extract(Scheduler *s, Nest *nest, const bool *is_chosen, uint64_t loops) {
    Nest *early = nest_with_loops_of(nest);
    int *renamed = NEW(s->arena, int, nest->exprs.count);
    Nest *late = nest_with_loops_of(nest);
    int *late_names = NEW(s->arena, int, nest->exprs.count);
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = &nest->exprs.items[i];
        if (!is_store(expr)) renamed[i] = nest_import(early, expr, renamed, expr_access(nest, expr));
        if (!is_chosen[i]) {
            late_names[i] = nest_import(late, expr, late_names, expr_access(nest, expr));
            continue;
        }
        Affine at;
        int buffer = add_buffer_over(s, nest, loops, expr, &at);
        nest_store(early, buffer, &at, renamed[i]);
        late_names[i] = nest_load(late, buffer, expr->dtype, &at);
        late->exprs.items[late_names[i]].name = expr->name;
    }
    *nest = *late;
    nest_prune(nest);
    nest_prune(early);
    nest_keep_loops(early, loops);
    for (int loop = 0; loop < early->loop_count; loop++)
        early->loops[loop] = (Loop){early->loops[loop].extent, .tiled_by = NONE};
    early->is_sequential = early->reduces_rows = early->stands_alone = false;
    coalesce_loops(&early, 1, 0, early->loop_count);
    return early;
}

// Marks the expressions worth hoisting: those that are expensive, vary in the innermost loop, and depend on fewer loops
// than a user does. All of the marked ones depend on the same set of loops. Returns that set, or 0 if there are none.
static uint64_t choose_redone_work(const Nest *nest, bool *is_chosen) {
    const uint64_t *loops = nest_dependences(nest);
    uint64_t innermost = bit(nest->loop_count - 1), domain = 0;
    int vector = nest_loop_with_role(nest, LOOP_VECTOR);
    int64_t *cost = NEW(nest->arena, int64_t, nest->exprs.count);
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = &nest->exprs.items[i];
        if (!(loops[i] & innermost)) continue;
        cost[i] = expr_cost(nest, expr, vector);
        for (int j = 0; j < expr->operand_count; j++) {
            int operand = expr->operand[j];
            cost[i] = min64(cost[i] + cost[operand], LEAST_HOISTED_COST);
            if (loops[operand] == loops[i] || cost[operand] < LEAST_HOISTED_COST) continue;
            if (!domain && nest_reuse(nest, loops[operand]) >= LEAST_REUSE) domain = loops[operand];
            is_chosen[operand] = loops[operand] == domain;
        }
    }
    return domain;
}

// For a load with a large stride along the vector loop, returns another loop along which it is contiguous, or NONE.
static int contiguous_loop(const Nest *nest, const Expr *expr, int vector) {
    if (expr->kind != EXPR_LOAD || expr->operand_count || nest->loops[vector].extent < LEAST_TRANSPOSED_EXTENT)
        return NONE;
    const Affine *at = &expr_access(nest, expr)->at;
    if (abs64(at->stride[vector]) <= MAX_SMALL_STRIDE) return NONE;
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (at->stride[loop] == 1 && nest->loops[loop].extent >= LEAST_TRANSPOSED_EXTENT) return loop;
    return NONE;
}

static bool extract_transposed_load(Scheduler *s, Nest *nest, int vector, GroupList *groups) {
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = &nest->exprs.items[i];
        if (contiguous_loop(nest, expr, vector) == NONE) continue;
        bool *is_chosen = NEW(s->arena, bool, nest->exprs.count);
        is_chosen[i] = true;
        add_vectorized(s, extract(s, nest, is_chosen, affine_loops(nest, &expr_access(nest, expr)->at)), groups);
        return true;
    }
    return false;
}

static bool extract_redone_work(Scheduler *s, Nest *nest, GroupList *groups) {
    bool *is_chosen = NEW(s->arena, bool, nest->exprs.count);
    uint64_t domain = choose_redone_work(nest, is_chosen);
    if (domain) add_vectorized(s, extract(s, nest, is_chosen, domain), groups);
    return domain;
}

static void vectorize(Scheduler *s, Nest *nest, GroupList *groups) {
    order_loops(nest);
    int vector = nest_loop_with_role(nest, LOOP_VECTOR);
    if (vector != NONE && nest_is_copy(nest) && nest->accesses.items[1].at.stride[vector] == 1) {
        int across = contiguous_loop(nest, nest->exprs.items, vector);
        if (across != NONE)
            make_transposing(s->target, nest, across);
        else
            choose_vector_shape(s->target, nest);
        return;
    }
    while (nest->loop_count > 1 && extract_redone_work(s, nest, groups)) {
    }
    while (vector != NONE && extract_transposed_load(s, nest, vector, groups)) {
    }
    choose_vector_shape(s->target, nest);
}

static void add_vectorized(Scheduler *s, Nest *nest, GroupList *groups) {
    if (!nest->lanes) vectorize(s, nest, groups);
    PUSH(s->arena, groups, group_of(nest));
}

void vectorize_nests(Scheduler *s) {
    GroupList groups = {0};
    EACH (group, s->groups) add_vectorized(s, (*group)->nests.items[0], &groups);
    s->groups = groups;
}
