// In x[n, c] * scale[c] with 6 channels, x is one long run of memory, and only `scale` keeps the two loops apart. If an
// earlier nest repeats `scale` 16 times, the vector loop can take 96 elements. A sum over n keeps 96 totals in the same
// way, and a later nest folds them into 6. The channels and groups of a channels-last group norm are another such pair.
#include "jit/schedule/transform/widen.h"

#include "jit/schedule/transform/hoist.h"

// Limits on the search, in elements: a longer loop fills its vectors, and a wider one gains no more.
enum { MOST_WIDENED = 63, WIDEST = 512 };

static bool walks_as_one(const Nest *nest, const Access *access, int outer, int inner) {
    return access->at.stride[outer] == access->at.stride[inner] * nest->loops[inner].extent;
}

static bool is_total(const Nest *nest, const Access *access) {
    EACH (expr, nest->exprs)
        if (expr->kind == EXPR_STORE_TOTAL && expr_access(nest, expr) == access) return true;
    return false;
}

static bool can_widen(const Nest *nest, Widening w) {
    bool folds = nest->loops[w.outer].is_reduced || nest->loops[w.inner].is_reduced;
    if (folds && !nest->loops[w.across].is_reduced) return false;
    EACH (access, nest->accesses) {
        if (access->is_indexed) return false;
        if (walks_as_one(nest, access, w.outer, w.inner)) continue;
        if (access->at.stride[w.across] || (access->writes && !(folds && is_total(nest, access)))) return false;
    }
    return true;
}

// The divisor of `extent` that leaves the smallest share of the wide loop to its tail, or 0.
static int64_t steps_to_take(const Target *target, int64_t extent, int64_t inner) {
    int64_t best = 0, step = target->vector_bytes; // elements in a main loop of 32-bit lanes
    for (int64_t steps = 2; steps * inner <= WIDEST && steps * steps <= extent * 4 && steps < extent; steps++)
        if (extent % steps == 0 && steps * inner >= step &&
            (!best || steps * inner % step * best < best * inner % step * steps))
            best = steps;
    return best;
}

static Widening widening_of(const Target *target, const Nest *nest, int outer, int inner) {
    Widening best = {.inner = NONE}, w = {inner, outer, nest->loops[outer].extent, 0};
    for (; w.across < nest->loop_count; w.across++)
        if (w.across != inner && w.across != outer && can_widen(nest, w) &&
            (best.inner == NONE || nest->loops[w.across].extent > nest->loops[best.across].extent))
            best = w;
    w.across = outer;
    w.steps = steps_to_take(target, nest->loops[outer].extent, nest->loops[inner].extent);
    bool is_better = best.inner == NONE || nest->loops[outer].extent > nest->loops[best.across].extent * w.steps;
    return w.steps && is_better && can_widen(nest, w) ? w : best;
}

Widening find_widening(const Target *target, const Nest *nest) {
    const Widening none = {.inner = NONE};
    if (nest->loop_count < 2 || nest->loop_count >= MAX_SPLIT_LOOPS || nest->stands_alone) return none;
    EACH (access, nest->accesses) {
        if (access->buffer == NONE || affine_loops(nest, &access->at) != bit(nest->loop_count) - 1) continue;
        for (int inner = 0; inner < nest->loop_count; inner++) {
            int64_t extent = nest->loops[inner].extent;
            if (access->at.stride[inner] != 1 || extent > MOST_WIDENED || extent % target->vector_bytes == 0) continue;
            for (int outer = 0; outer < nest->loop_count; outer++)
                if (outer != inner && walks_as_one(nest, access, outer, inner))
                    return nest_row_loops(nest) || nest_is_sequential(nest) ? none
                                                                            : widening_of(target, nest, outer, inner);
        }
        break;
    }
    return none;
}

// Hoists the largest expressions that keep the last two loops apart. They all ignore the loop `across`.
static Nest *spread_operands(Scheduler *s, Nest *nest, int across) {
    int inner = nest->loop_count - 1, outer = inner - 1;
    const uint64_t *loops = nest_dependences(nest);
    bool *keeps_apart = NEW(s->arena, bool, nest->exprs.count), *is_chosen = NEW(s->arena, bool, nest->exprs.count);
    uint64_t domain = 0;
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = &nest->exprs.items[i];
        bool is_small = !(loops[i] & bit(across));
        keeps_apart[i] = is_small && expr->access != NONE && !walks_as_one(nest, expr_access(nest, expr), outer, inner);
        for (int j = 0; j < expr->operand_count; j++) {
            int operand = expr->operand[j];
            if (!keeps_apart[operand]) continue;
            *(is_small ? &keeps_apart[i] : &is_chosen[operand]) = true;
            if (!is_small) domain |= loops[operand];
        }
    }
    return domain ? hoist(s, nest, is_chosen, domain | bit(outer) | bit(inner)) : NULL;
}

Helpers widen(Scheduler *s, Nest *nest, Widening w) {
    if (w.across == w.outer) {
        nest_split_loop(nest, w.outer, w.steps);
        w.inner += w.inner > w.outer;
        w.outer++;
    }
    int order[MAX_LOOPS], count = 0, across = 0;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        if (loop == w.across) across = count;
        if (loop != w.outer && loop != w.inner) order[count++] = loop;
    }
    order[count] = w.outer;
    order[count + 1] = w.inner;
    nest_reorder_loops(nest, order, count + 2);
    Helpers helpers = {.before = spread_operands(s, nest, across)};
    if (nest->loops[count].is_reduced || nest->loops[count + 1].is_reduced)
        helpers.after = defer_totals(s, nest, bit(count) | bit(count + 1));
    coalesce_loops(&nest, 1, count, count + 2);
    return helpers;
}
