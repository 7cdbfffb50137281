#include "jit/schedule/transform/hoist.h"

#include "jit/schedule/cost/cost.h"

enum { LEAST_HOISTED_SIZE = 4 }; // A limit on the search: fewer instructions are not worth a load and another kernel.

// The new nest runs over `loops` alone, in any order.
static Nest *with_plain_loops(Nest *nest, uint64_t loops) {
    nest_keep_loops(nest, loops);
    for (int loop = 0; loop < nest->loop_count; loop++)
        nest->loops[loop] = (Loop){nest->loops[loop].extent, .tiled_by = NONE};
    nest->stands_alone = false;
    coalesce_loops(&nest, 1, 0, nest->loop_count);
    return nest;
}

Nest *hoist(Scheduler *s, Nest *nest, const bool *is_chosen, uint64_t loops) {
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
    EACH (access, early->accesses)
        if (access->writes) buffer_at(s, access->buffer)->is_constant = reads_only_constants(s, early);
    return with_plain_loops(early, loops);
}

Nest *defer_store(Scheduler *s, Nest *nest, const Expr *store) {
    Access *destination = &nest->accesses.items[store->access], staged = {.writes = true};
    uint64_t loops = affine_loops(nest, &destination->at);
    staged.buffer = add_buffer_over(s, nest, loops, &nest->exprs.items[store->operand[0]], &staged.at);
    Nest *copy = nest_with_loops_of(nest);
    nest_store(copy, destination->buffer, &destination->at, nest_load(copy, staged.buffer, store->dtype, &staged.at));
    *destination = staged;
    return with_plain_loops(copy, loops);
}

Nest *defer_totals(Scheduler *s, Nest *nest, uint64_t loops) {
    Nest *final = nest_with_loops_of(nest);
    uint64_t kept = 0;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        if (loops & bit(loop)) nest->loops[loop].is_reduced = false;
        if (!nest->loops[loop].is_reduced) kept |= bit(loop);
    }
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
    return final;
}

static bool is_among(uint64_t loops, const uint64_t *sets, int count) {
    for (int i = 0; i < count; i++)
        if (sets[i] == loops) return true;
    return false;
}

// Such an expression varies in the innermost loop, and depends on fewer loops than a user does.
uint64_t find_redone_work(const Nest *nest, const uint64_t *refused, int count, bool *is_chosen) {
    const uint64_t *loops = nest_dependences(nest);
    uint64_t innermost = bit(nest->loop_count - 1), domain = 0;
    int vector = nest_loop_with_role(nest, LOOP_VECTOR);
    int64_t *size = NEW(nest->arena, int64_t, nest->exprs.count);
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = &nest->exprs.items[i];
        if (!(loops[i] & innermost)) continue;
        size[i] = expr_size(nest, expr, vector);
        for (int j = 0; j < expr->operand_count; j++) {
            int operand = expr->operand[j];
            size[i] = min64(size[i] + size[operand], LEAST_HOISTED_SIZE);
            if (loops[operand] == loops[i] || size[operand] < LEAST_HOISTED_SIZE) continue;
            if (!domain && !is_among(loops[operand], refused, count)) domain = loops[operand];
            is_chosen[operand] = loops[operand] == domain;
        }
    }
    return domain;
}
