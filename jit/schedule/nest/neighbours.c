// Combines strided accesses to adjacent elements, in one of two ways.
//
// At a small stride, stores that fill each other's gaps become one interleaved store of whole vectors. At a larger
// stride, each lane loads or stores four consecutive elements, called a quad, and the quads are transposed in
// registers. If a row's length is not a multiple of four, its last quad is shifted back to end at the last element, and
// overlaps the previous quad.
#include "jit/schedule/nest/neighbours.h"

static bool is_single(const Expr *expr) {
    return expr->kind == EXPR_LOAD ? !expr->operand_count : expr->kind == EXPR_STORE && expr->operand_count == 1;
}

// Returns the load or store of the same kind whose address is `distance` elements further, or NULL.
static const Expr *neighbour(const Nest *nest, const Expr *of, int distance) {
    const Access *own = expr_access(nest, of);
    Affine wanted = own->at;
    wanted.offset += distance;
    EACH (expr, nest->exprs)
        if (expr->kind == of->kind && is_single(expr) && expr_access(nest, expr)->buffer == own->buffer &&
            affine_equal(nest, &expr_access(nest, expr)->at, &wanted))
            return expr;
    return NULL;
}

// A limit, from the bits of a mask. The middle of a longer run is combined from quads that overlap.
enum { FARTHEST_NEIGHBOUR = 63 };

// Finds the distances to the farthest neighbours before and after. A run of loads may have gaps, but a run of stores
// may not.
static void find_reach(const Nest *nest, const Expr *of, int reach[2]) {
    const Access *own = expr_access(nest, of);
    uint64_t distances[2] = {0, 0};
    EACH (expr, nest->exprs) {
        if (expr->kind != of->kind || !is_single(expr)) continue;
        const Access *other = expr_access(nest, expr);
        int64_t distance = other->at.offset - own->at.offset;
        if (other->buffer == own->buffer && abs64(distance) <= FARTHEST_NEIGHBOUR &&
            !memcmp(other->at.stride, own->at.stride, (size_t)nest->loop_count * sizeof(int64_t)))
            distances[distance > 0] |= bit((int)abs64(distance));
    }
    for (int side = 0; side < 2; side++) {
        reach[side] = 0;
        EACH_BIT (distance, distances[side])
            if (distance <= reach[side] + (of->kind == EXPR_LOAD ? QUAD - 1 : 1)) reach[side] = distance;
    }
}

// `count` is the number of consecutive elements in the combined access, or 0 if there is none. `member` is this
// expression's position among them.
typedef struct {
    int count, member;
} Bundle;

static Bundle bundle_of(const Nest *nest, const Expr *expr, int vector) {
    if (!is_single(expr)) return (Bundle){0};
    int64_t stride = expr_access(nest, expr)->at.stride[vector];
    bool is_wide = abs64(stride) > MAX_SMALL_STRIDE;
    if (is_wide ? nest->lanes < QUAD || nest->parts > 1 : stride < 2 || expr->kind == EXPR_LOAD) return (Bundle){0};
    int reach[2];
    find_reach(nest, expr, reach);
    int before = reach[0], span = before + 1 + reach[1], count = is_wide ? QUAD : (int)stride;
    if (span < count) return (Bundle){0};
    return (Bundle){count, before - (int)min64(before / count * count, span - count)};
}

bool moves_in_a_quad(const Nest *nest, const Expr *expr, int vector) {
    return bundle_of(nest, expr, vector).count == QUAD;
}

static int add_member(Nest *joined, const Expr *load, const Access *first, int member) {
    Expr picked = *load;
    picked.kind = EXPR_MEMBER;
    picked.argument = member;
    picked.operand[picked.operand_count++] = nest_add(joined, (Expr){EXPR_LOAD_QUAD, .dtype = load->dtype}, first);
    return nest_add(joined, picked, NULL);
}

static void add_joined_store(Nest *joined, const Nest *nest, const Expr *store, Bundle bundle, const int *renamed) {
    const Expr *first = neighbour(nest, store, -bundle.member);
    Expr whole = *first;
    for (whole.operand_count = 0; whole.operand_count < bundle.count; whole.operand_count++)
        whole.operand[whole.operand_count] = neighbour(nest, first, whole.operand_count)->operand[0];
    nest_import(joined, &whole, renamed, expr_access(nest, first));
}

void join_neighbours(Nest *nest, int vector) {
    bool has_gaps = false, joins = false;
    EACH (access, nest->accesses) has_gaps |= abs64(access->at.stride[vector]) > 1;
    if (!has_gaps) return;
    Bundle *bundles = NEW(nest->arena, Bundle, nest->exprs.count);
    for (int i = 0; i < nest->exprs.count; i++) {
        bundles[i] = bundle_of(nest, &nest->exprs.items[i], vector);
        joins |= bundles[i].count > 0;
    }
    if (!joins) return;
    Nest *joined = nest_with_loops_of(nest);
    int *renamed = NEW(nest->arena, int, nest->exprs.count);
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = &nest->exprs.items[i];
        if (!bundles[i].count) {
            renamed[i] = nest_import(joined, expr, renamed, expr_access(nest, expr));
        } else if (expr->kind == EXPR_LOAD) {
            Access first = *expr_access(nest, expr);
            first.at.offset -= bundles[i].member;
            renamed[i] = add_member(joined, expr, &first, bundles[i].member);
        }
    }
    for (int i = 0; i < nest->exprs.count; i++)
        if (bundles[i].count && is_store(&nest->exprs.items[i]))
            add_joined_store(joined, nest, &nest->exprs.items[i], bundles[i], renamed);
    *nest = *joined;
}

bool is_quad_access(const Nest *nest, const Access *access) {
    EACH (expr, nest->exprs)
        if (expr_access(nest, expr) == access && (expr->kind == EXPR_LOAD_QUAD || expr->operand_count == QUAD))
            return true;
    return false;
}
