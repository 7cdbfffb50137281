// Builds the expressions of a nest, with common subexpression elimination, and answers queries about a nest.
#include "jit/schedule/nest/nest.h"

#include <assert.h>

Nest *nest_create(Arena *arena) {
    Nest *nest = NEW(arena, Nest, 1);
    nest->arena = arena;
    return nest;
}

Nest *nest_with_loops_of(const Nest *model) {
    Nest *nest = COPY(model->arena, Nest, model, 1);
    memset(&nest->accesses, 0, sizeof nest->accesses);
    memset(&nest->exprs, 0, sizeof nest->exprs);
    return nest;
}

Nest *nest_copy(Arena *arena, const Nest *nest) {
    Nest *copy = COPY(arena, Nest, nest, 1);
    copy->arena = arena;
    copy->accesses.items = COPY(arena, Access, nest->accesses.items, nest->accesses.count);
    copy->accesses.capacity = nest->accesses.count;
    copy->exprs.items = COPY(arena, Expr, nest->exprs.items, nest->exprs.count);
    copy->exprs.capacity = nest->exprs.count;
    return copy;
}

int nest_add_loop(Nest *nest, int64_t extent, bool is_reduced) {
    assert(nest->loop_count < MAX_LOOPS);
    nest->loops[nest->loop_count] = (Loop){extent, LOOP_PLAIN, is_reduced, .tiled_by = NONE};
    return nest->loop_count++;
}

int64_t nest_reuse(const Nest *nest, uint64_t loops) {
    int64_t reuse = 1;
    EACH_BIT (loop, ~loops & (bit(nest->loop_count) - 1))
        if (__builtin_mul_overflow(reuse, nest->loops[loop].extent, &reuse)) return MAX_ELEMENTS;
    return min64(reuse, MAX_ELEMENTS);
}

int64_t nest_work(const Nest *nest) { return nest_reuse(nest, 0); }

double nest_filled_share(const Nest *nest) {
    double share = 1;
    for (const Loop *loop = nest->loops; loop < nest->loops + nest->loop_count; loop++)
        if (loop->tiled_by != NONE)
            share *= (double)loop->total / (double)(nest->loops[loop->tiled_by].extent * loop->extent);
    return share;
}

int nest_loop_with_role(const Nest *nest, LoopRole role) {
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (nest->loops[loop].role == role) return loop;
    return NONE;
}

int nest_first_reduced(const Nest *nest) {
    int loop = 0;
    while (loop < nest->loop_count && !nest->loops[loop].is_reduced) loop++;
    return loop;
}

bool nest_is_sequential(const Nest *nest) {
    EACH (expr, nest->exprs) {
        if (expr->kind == EXPR_STORE_UPDATE) return true;
        for (int i = 0; expr->kind != EXPR_STORE_TOTAL && i < expr->operand_count; i++)
            if (nest->exprs.items[expr->operand[i]].kind == EXPR_ACCUMULATE) return true;
    }
    return false;
}

int nest_accumulator_size(const Nest *nest) {
    int64_t size = 0;
    EACH (expr, nest->exprs)
        if (expr->kind == EXPR_ACCUMULATE) size = max64(size, max64(dtype_size(expr->dtype), 4));
    return (int)size;
}

int64_t nest_lay_out(const Nest *nest, uint64_t loops, int64_t elements, Affine *at) {
    for (int loop = nest->loop_count - 1; loop >= 0; loop--) {
        if (!(loops & bit(loop))) continue;
        at->stride[loop] = elements;
        elements *= nest->loops[loop].extent;
    }
    return elements;
}

uint64_t nest_row_loops(const Nest *nest) {
    uint64_t loops = 0;
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (nest->loops[loop].is_reduced && nest->loops[loop].is_in_row) loops |= bit(loop);
    return loops;
}

const char *nest_name(const Nest *nest) {
    for (int i = nest->exprs.count - 1; i >= 0; i--)
        if (nest->exprs.items[i].name) return nest->exprs.items[i].name;
    return NULL;
}

bool nest_scans_along(const Nest *nest, int loop) {
    for (int other = 0; other < nest->loop_count; other++)
        if (nest->loops[other].is_reduced != (other == loop)) return false;
    EACH (expr, nest->exprs)
        if (expr->kind == EXPR_STORE_TOTAL || expr->kind == EXPR_STORE_UPDATE) return false;
    return true;
}

bool nest_is_copy(const Nest *nest) {
    int count = nest->exprs.count;
    while (count && nest->exprs.items[count - 1].kind == EXPR_PREFETCH) count--;
    return count == 2 && nest->exprs.items[0].kind == EXPR_LOAD && nest->exprs.items[1].kind == EXPR_STORE;
}

bool affine_equal(const Nest *nest, const Affine *a, const Affine *b) {
    return a->offset == b->offset && !memcmp(a->stride, b->stride, (size_t)nest->loop_count * sizeof *a->stride);
}

uint64_t affine_loops(const Nest *nest, const Affine *affine) {
    uint64_t loops = 0;
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (affine->stride[loop]) loops |= bit(loop);
    return loops;
}

// The last tile may be short, so the extremes are at the ends of the first tile and of the last two.
static void add_reach_of_tiles(const Nest *nest, const Affine *affine, int inner, int64_t *low, int64_t *high) {
    const Loop *loop = &nest->loops[inner];
    int64_t last = nest->loops[loop->tiled_by].extent - 1, least = 0, most = 0;
    for (int64_t tile = 0; tile <= last; tile = max64(tile + 1, last - 1)) {
        int64_t start = tile * affine->stride[loop->tiled_by];
        int64_t end = start + (min64(loop->extent, loop->total - tile * loop->extent) - 1) * affine->stride[inner];
        least = min64(least, min64(start, end));
        most = max64(most, max64(start, end));
    }
    *low += least;
    *high += most;
}

void affine_range(const Nest *nest, const Affine *affine, int64_t *low, int64_t *high) {
    *low = *high = affine->offset;
    uint64_t tiled = 0;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        if (nest->loops[loop].tiled_by == NONE) continue;
        add_reach_of_tiles(nest, affine, loop, low, high);
        tiled |= bit(loop) | bit(nest->loops[loop].tiled_by);
    }
    for (int loop = 0; loop < nest->loop_count; loop++) {
        int64_t reach = tiled & bit(loop) ? 0 : affine->stride[loop] * (nest->loops[loop].extent - 1);
        *(reach < 0 ? low : high) += reach;
    }
}

static int add_access(Nest *nest, const Access *access) {
    EACH (known, nest->accesses)
        if (known->buffer == access->buffer && known->writes == access->writes &&
            known->is_indexed == access->is_indexed && known->is_ahead == access->is_ahead &&
            affine_equal(nest, &known->at, &access->at))
            return (int)(known - nest->accesses.items);
    PUSH(nest->arena, &nest->accesses, *access);
    return nest->accesses.count - 1;
}

static bool same_expr(const Expr *a, const Expr *b) {
    return a->kind == b->kind && a->op == b->op && a->dtype == b->dtype && a->access == b->access &&
           a->argument == b->argument && a->value.u == b->value.u && a->function == b->function &&
           a->operand_count == b->operand_count &&
           !memcmp(a->operand, b->operand, (size_t)a->operand_count * sizeof *a->operand);
}

int nest_add(Nest *nest, Expr expr, const Access *access_or_null) {
    int accesses = nest->accesses.count;
    expr.access = access_or_null ? add_access(nest, access_or_null) : NONE;
    // An equal expression can only come after the newest operand, and there is none if the access is new.
    int newest_operand = expr.access == accesses ? nest->exprs.count : NONE;
    for (int i = 0; i < expr.operand_count; i++) newest_operand = (int)max64(newest_operand, expr.operand[i]);
    for (int i = newest_operand + 1; i < nest->exprs.count; i++)
        if (same_expr(&nest->exprs.items[i], &expr)) return i;
    PUSH(nest->arena, &nest->exprs, expr);
    return nest->exprs.count - 1;
}

int nest_import(Nest *nest, const Expr *expr, const int *renamed, const Access *access_or_null) {
    Expr copy = *expr;
    for (int i = 0; i < copy.operand_count; i++) copy.operand[i] = renamed[copy.operand[i]];
    return nest_add(nest, copy, access_or_null);
}

static jit_dtype dtype_of(const Nest *nest, int expr) { return nest->exprs.items[expr].dtype; }

// A new expression with one operand. It inherits the operand's dtype, and is attributed to the same op of the user's
// graph.
static Expr derived(const Nest *nest, ExprKind kind, int operand) {
    const Expr *source = &nest->exprs.items[operand];
    return (Expr){kind, .dtype = source->dtype, .operand_count = 1, .operand = {operand}, .origin = source->origin};
}

int nest_constant(Nest *nest, jit_dtype dtype, Scalar value) {
    return nest_add(nest, (Expr){EXPR_CONSTANT, .dtype = dtype, .value = value}, NULL);
}

int nest_apply(Nest *nest, OpCode op, int a, int b) {
    return nest_add(nest, (Expr){EXPR_APPLY, op, dtype_of(nest, a), .operand_count = 2, .operand = {a, b}}, NULL);
}

int nest_cast(Nest *nest, int operand, jit_dtype dtype) {
    if (dtype_of(nest, operand) == dtype) return operand;
    Expr cast = derived(nest, EXPR_APPLY, operand);
    cast.op = OP_ASTYPE;
    cast.dtype = dtype;
    return nest_add(nest, cast, NULL);
}

int nest_load(Nest *nest, int buffer, jit_dtype dtype, const Affine *at) {
    return nest_add(nest, (Expr){EXPR_LOAD, .dtype = dtype}, &(Access){buffer, .at = *at});
}

int nest_store(Nest *nest, int buffer, const Affine *at, int operand) {
    return nest_add(nest, derived(nest, EXPR_STORE, operand), &(Access){buffer, .writes = true, .at = *at});
}

static bool reduces(const Nest *nest) { return nest_first_reduced(nest) < nest->loop_count; }

int nest_accumulate(Nest *nest, const Expr *model, int term) {
    Expr total = derived(nest, EXPR_ACCUMULATE, term);
    if (!reduces(nest)) { // a float sum starts from +0, which turns -0 into +0
        if (model->op != OP_ADD || !dtype_in(total.dtype, FLOATS)) return term;
        total.kind = EXPR_APPLY;
        total.operand[total.operand_count++] = nest_constant(nest, total.dtype, model->value);
    }
    total.op = model->op;
    total.value = model->value;
    total.name = model->name;
    total.origin = model->origin;
    return nest_add(nest, total, NULL);
}

int nest_store_total(Nest *nest, int buffer, const Affine *at, int accumulator) {
    Expr store = derived(nest, reduces(nest) ? EXPR_STORE_TOTAL : EXPR_STORE, accumulator);
    return nest_add(nest, store, &(Access){buffer, .writes = true, .at = *at});
}

uint64_t *nest_dependences(const Nest *nest) {
    uint64_t *loops = NEW(nest->arena, uint64_t, nest->exprs.count);
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = &nest->exprs.items[i];
        if (expr->access != NONE) loops[i] = affine_loops(nest, &expr_access(nest, expr)->at);
        if (is_store(expr) || expr->kind == EXPR_ACCUMULATE) loops[i] = bit(nest->loop_count) - 1;
        for (int j = 0; j < expr->operand_count; j++) loops[i] |= loops[expr->operand[j]];
    }
    return loops;
}

void nest_prune(Nest *nest) {
    int count = nest->exprs.count, live_count = 0;
    bool *is_live = NEW(nest->arena, bool, count);
    for (int i = count - 1; i >= 0; i--) {
        const Expr *expr = &nest->exprs.items[i];
        is_live[i] |= (is_store(expr) && expr->operand_count) || expr->kind == EXPR_PREFETCH;
        for (int j = 0; is_live[i] && j < expr->operand_count; j++) is_live[expr->operand[j]] = true;
        live_count += is_live[i];
    }
    if (live_count == count) return;
    Nest *pruned = nest_with_loops_of(nest);
    int *renamed = NEW(nest->arena, int, count);
    for (int i = 0; i < count; i++) {
        const Expr *expr = &nest->exprs.items[i];
        if (is_live[i]) renamed[i] = nest_import(pruned, expr, renamed, expr_access(nest, expr));
    }
    *nest = *pruned;
}
