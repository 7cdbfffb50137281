// Arithmetic on dims, and guards. Sums are flattened, and products are kept as factors, so that the sizes in a reshape
// cancel and nothing grows exponentially. The algebra need not be complete: an equality that it misses becomes a guard
// that always holds. An expression that grows too large becomes a number, by asking.
#include "lib/base/arithmetic.h"
#include "lib/graph/dim_expr.h"

enum { MAX_TERMS = 32, MAX_WEIGHT = 256 };

// An expression in the making, and its key among the interned ones. It has room to merge two before the limit applies.
typedef struct {
    int64_t kind, constant, count;
    DimTerm terms[2 * MAX_TERMS];
} Form;

static void begin_form(Form *form, DimKind kind, int64_t constant) {
    form->kind = kind;
    form->constant = constant;
    form->count = 0;
}

static Dim dim_from(DimExpr *expr) { return (Dim){expr->hint, expr}; }
static bool is_in_range(int64_t number) { return number >= -MAX_ELEMENTS && number <= MAX_ELEMENTS; }

static int64_t saturated_product(int64_t a, int64_t b) {
    int64_t product;
    return !__builtin_mul_overflow(a, b, &product) ? product : (a < 0) == (b < 0) ? INT64_MAX : -INT64_MAX;
}

static int64_t saturated_sum(int64_t a, int64_t b) {
    int64_t sum;
    return !__builtin_add_overflow(a, b, &sum) ? sum : a < 0 ? -INT64_MAX : INT64_MAX;
}

// ---- Interning

// Sizes are mostly built from sums and products of what is not negative, and that bound settles most comparisons.
static int64_t lowest_value(const DimExpr *expr) {
    int64_t low = expr->kind == DIM_SUM ? expr->constant : expr->kind == DIM_PRODUCT;
    for (const DimTerm *term = expr->terms; term < expr->terms + expr->count; term++) {
        if (term->factor < 0 || term->expr->low < 0) return -MAX_ELEMENTS;
        low = expr->kind == DIM_SUM ? low + term->factor * term->expr->low : low * term->expr->low;
    }
    return expr->kind == DIM_QUOTIENT && expr->count == 1 ? expr->terms->expr->low / expr->constant : low;
}

// False if the expression is too large, in its terms or in its value.
static bool intern(const Form *form, Dim *dim) {
    Symbols *symbols = form->terms->expr->symbols;
    assert(!symbols->is_sealed);
    size_t size = offsetof(Form, terms) + (size_t)form->count * sizeof(DimTerm);
    DimExpr *known = map_get(&symbols->interned, form, size);
    if (!known) {
        DimExpr expr = {(DimKind)form->kind, (int)form->count, form->constant, form->terms, .weight = 1};
        bool fits = expr.count <= MAX_TERMS && is_in_range(expr.constant);
        for (const DimTerm *term = expr.terms; term < expr.terms + expr.count; term++) {
            expr.weight += term->expr->weight;
            expr.symbol_bits |= term->expr->symbol_bits;
            fits &= is_in_range(term->factor);
        }
        if (!fits || expr.weight > MAX_WEIGHT) return false;
        if (!dim_expr_compute(&expr, NULL, &expr.hint)) return false;
        expr.low = lowest_value(&expr);
        expr.terms = COPY(symbols->arena, DimTerm, form->terms, form->count);
        known = symbols_keep(symbols, expr);
        *map_slot(symbols->arena, &symbols->interned, form, size) = known;
    }
    *dim = dim_from(known);
    return true;
}

// Fixes the dim's own expression, with no arithmetic, which could be too large again.
static int64_t pin(Dim dim) {
    DimExpr *expr = dim.expr;
    if (!expr || (expr->is_substituted && expr->low == expr->high)) return dim.hint;
    assert(!expr->symbols->is_sealed);
    expr->low = expr->high = dim.hint;
    expr->guards_low = expr->guards_high = expr->is_substituted = true;
    expr->substitute = dim_of(dim.hint);
    expr->symbols->substitutions++;
    return dim.hint;
}

// Keeps the terms sorted. In a sum, like terms merge, and may cancel.
static void add_term(Form *form, int64_t factor, DimExpr *expr) {
    DimTerm *at = form->terms, *end = at + form->count;
    while (at < end && at->expr->id < expr->id) at++;
    if (form->kind != DIM_SUM || at == end || at->expr != expr) {
        memmove(at + 1, at, (size_t)(end++ - at) * sizeof *at);
        *at = (DimTerm){0, expr};
        form->count++;
    }
    at->factor = saturated_sum(at->factor, factor);
    if (at->factor) return;
    memmove(at, at + 1, (size_t)(end - at - 1) * sizeof *at);
    form->count--;
}

// ---- Sums

static void add_to_sum(Form *sum, int64_t factor, Dim dim) {
    const DimExpr *expr = dim.expr;
    if (expr && expr->kind != DIM_SUM) {
        add_term(sum, factor, dim.expr);
        return;
    }
    sum->constant = saturated_sum(sum->constant, saturated_product(factor, expr ? expr->constant : dim.hint));
    for (int i = 0; expr && i < expr->count; i++)
        add_term(sum, saturated_product(factor, expr->terms[i].factor), expr->terms[i].expr);
}

static bool finish_sum(const Form *sum, Dim *dim) {
    if (sum->count > 1 || (sum->count && (sum->constant || sum->terms->factor != 1))) return intern(sum, dim);
    *dim = sum->count ? dim_from(sum->terms->expr) : dim_of(sum->constant);
    return true;
}

// Divides the terms by their greatest common divisor with `also`, and returns it. The constant is left alone.
static int64_t pull_out_factor(Form *sum, int64_t also) {
    int64_t factor = also;
    for (int i = 0; i < sum->count; i++) factor = gcd64(factor, sum->terms[i].factor);
    for (int i = 0; i < sum->count; i++) sum->terms[i].factor /= factor;
    return factor;
}

Dim dim_combine(Dim a, int64_t factor, Dim b) {
    Form sum;
    Dim result;
    begin_form(&sum, DIM_SUM, 0);
    add_to_sum(&sum, 1, a = dim_simplified(a));
    add_to_sum(&sum, factor, b = dim_simplified(b));
    return finish_sum(&sum, &result) ? result : dim_of(saturated_sum(pin(a), saturated_product(factor, pin(b))));
}

// ---- Products and quotients

// Puts the dim's symbolic factors into the product, and returns its numeric one.
static int64_t add_to_product(Form *product, Dim dim) {
    int64_t factor = 1;
    if (dim.expr && dim.expr->kind == DIM_SUM) {
        Form sum;
        begin_form(&sum, DIM_SUM, 0);
        add_to_sum(&sum, 1, dim);
        factor = pull_out_factor(&sum, sum.constant);
        sum.constant /= factor;
        if (!finish_sum(&sum, &dim)) return pin(dim);
    }
    if (!dim.expr) return dim.hint;
    if (dim.expr->kind != DIM_PRODUCT) add_term(product, 1, dim.expr);
    for (int i = 0; dim.expr->kind == DIM_PRODUCT && i < dim.expr->count; i++)
        add_term(product, 1, dim.expr->terms[i].expr);
    return factor;
}

static bool finish_product(const Form *product, int64_t factor, Dim *dim) {
    *dim = product->count ? dim_from(product->terms->expr) : dim_of(1);
    if (product->count > 1 && !intern(product, dim)) return false;
    *dim = dim_combine(dim_of(0), factor, *dim);
    return true;
}

Dim dim_product(Dim a, Dim b) {
    if (!a.expr && !b.expr) return dim_of(saturated_product(a.hint, b.hint));
    a = dim_simplified(a);
    b = dim_simplified(b);
    if (!a.expr || !b.expr) return dim_combine(dim_of(0), a.expr ? b.hint : a.hint, a.expr ? a : b);
    Form product;
    Dim result;
    begin_form(&product, DIM_PRODUCT, 0);
    int64_t factor = add_to_product(&product, a);
    factor = saturated_product(factor, add_to_product(&product, b));
    return finish_product(&product, factor, &result) ? result : dim_of(saturated_product(pin(a), pin(b)));
}

static bool remove_factor(Form *product, const DimExpr *expr) {
    for (DimTerm *at = product->terms, *end = at + product->count; at < end; at++) {
        if (at->expr != expr) continue;
        memmove(at, at + 1, (size_t)(end - at - 1) * sizeof *at);
        product->count--;
        return true;
    }
    return false;
}

// Divides both by the factors of b, if a has them all, and by their common numeric factor.
static void cancel(Dim *a, Dim *b) {
    Form above, below;
    begin_form(&above, DIM_PRODUCT, 0);
    begin_form(&below, DIM_PRODUCT, 0);
    int64_t top = add_to_product(&above, *a), bottom = add_to_product(&below, *b);
    for (int i = 0; i < below.count; i++)
        if (!remove_factor(&above, below.terms[i].expr)) return;
    Dim rest;
    if (bottom <= 0 || top == INT64_MIN) return;
    int64_t common = gcd64(top, bottom);
    if (!finish_product(&above, top / common, &rest)) return;
    *a = rest;
    *b = dim_of(bottom / common);
}

Dim dim_quotient(Dim a, Dim b) {
    assert(b.hint > 0);
    a = dim_simplified(a);
    b = dim_simplified(b);
    if (a.expr) cancel(&a, &b);
    if (!b.expr && b.hint == 1) return a;
    Form quotient;
    Dim result;
    begin_form(&quotient, DIM_QUOTIENT, b.expr ? 0 : b.hint);
    quotient.terms[quotient.count++] = (DimTerm){1, a.expr};
    if (b.expr) quotient.terms[quotient.count++] = (DimTerm){1, b.expr};
    return a.expr && intern(&quotient, &result) ? result : dim_of(floor_div(pin(a), pin(b)));
}

Dim dim_remainder(Dim a, Dim b) { return dim_sub(a, dim_product(dim_quotient(a, b), b)); }

// ---- Substitution

static Dim rebuilt(DimExpr *expr) {
    bool changes = false;
    for (int i = 0; i < expr->count; i++)
        changes |= dim_simplified(dim_from(expr->terms[i].expr)).expr != expr->terms[i].expr;
    if (!changes) return dim_from(expr);
    if (expr->kind == DIM_QUOTIENT)
        return dim_quotient(dim_from(expr->terms[0].expr),
                            expr->count > 1 ? dim_from(expr->terms[1].expr) : dim_of(expr->constant));
    Dim dim = dim_of(expr->kind == DIM_SUM ? expr->constant : 1);
    for (const DimTerm *term = expr->terms; term < expr->terms + expr->count; term++)
        dim = expr->kind == DIM_SUM ? dim_combine(dim, term->factor, dim_from(term->expr))
                                    : dim_product(dim, dim_from(term->expr));
    return dim;
}

Dim dim_simplified(Dim dim) {
    DimExpr *expr = dim.expr;
    if (!expr) return dim;
    int now = expr->symbols->substitutions;
    if (expr->simplified_at != now) {
        expr->simplified = expr->is_substituted ? dim_simplified(expr->substitute) : rebuilt(expr);
        expr->simplified_at = now;
    }
    return expr->simplified;
}

// ---- Guards

// a - b = scale * expr + offset. The expression has no constant and no common factor, and its first term is positive,
// so that all comparisons of the same sizes narrow the range of one expression.
typedef struct {
    DimExpr *expr; // NULL if the difference is a number
    int64_t scale, offset;
} Difference;

static Difference difference(Dim a, Dim b) {
    Form sum;
    begin_form(&sum, DIM_SUM, 0);
    add_to_sum(&sum, 1, a = dim_simplified(a));
    add_to_sum(&sum, -1, b = dim_simplified(b));
    if (!sum.count) return (Difference){0};
    int64_t sign = sum.terms->factor < 0 ? -1 : 1, offset = sum.constant, scale = sign * pull_out_factor(&sum, 0);
    for (int i = 0; i < sum.count; i++) sum.terms[i].factor *= sign;
    sum.constant = 0;
    Dim varying;
    if (finish_sum(&sum, &varying)) return (Difference){varying.expr, scale, offset};
    pin(a);
    pin(b);
    return (Difference){0};
}

// Whether the expression is below `bound`. Its range narrows to the side that it is on.
static bool guard_below(DimExpr *expr, int64_t bound) {
    assert(!expr->symbols->is_sealed);
    bool is_below = expr->hint < bound;
    if (is_below && expr->high >= bound) {
        expr->high = bound - 1;
        expr->guards_high = true;
    } else if (!is_below && expr->low < bound) {
        expr->low = bound;
        expr->guards_low = true;
    }
    return is_below;
}

// Whether the difference is below `bound`, which is 0 or 1.
static bool guard_difference(Difference d, int64_t bound) {
    if (d.scale > 0) return guard_below(d.expr, ceil_div(bound - d.offset, d.scale));
    return !guard_below(d.expr, floor_div(d.offset - bound, -d.scale) + 1);
}

// No expression is out of range, so comparing one with a number that is needs no guard.
static Difference difference_to_guard(Dim a, Dim b) {
    return (a.expr || b.expr) && is_in_range(a.hint) && is_in_range(b.hint) ? difference(a, b) : (Difference){0};
}

bool dim_guard_less(Dim a, Dim b) {
    Difference d = difference_to_guard(a, b);
    if (d.expr) guard_difference(d, 0);
    return a.hint < b.hint;
}

// Once a sum is fixed, its newest symbol can be said in terms of the older ones: total = past + 1.
static void substitute(DimExpr *fixed) {
    const DimTerm *last = fixed->kind == DIM_SUM ? &fixed->terms[fixed->count - 1] : NULL;
    if (last && last->expr->kind == DIM_SYMBOL && abs64(last->factor) == 1) {
        Dim symbol = dim_from(last->expr), solved = dim_combine(symbol, -last->factor, dim_from(fixed));
        solved = dim_combine(solved, last->factor, dim_of(fixed->hint));
        if (!last->expr->is_substituted) {
            last->expr->is_substituted = true;
            last->expr->substitute = solved;
        }
    }
    pin(dim_from(fixed));
    fixed->symbols->substitutions++;
}

bool dim_guard_equal(Dim a, Dim b) {
    Difference d = a.expr == b.expr ? (Difference){0} : difference_to_guard(a, b);
    if (!d.expr) return a.hint == b.hint;
    if (a.hint != b.hint)
        guard_difference(d, a.hint > b.hint);
    else if (!d.expr->is_substituted)
        substitute(d.expr);
    return a.hint == b.hint;
}

// The hints play no part, since the answer must be the same for all sizes.
bool dim_prove_equal(Dim a, Dim b) {
    a = dim_simplified(a);
    b = dim_simplified(b);
    return a.expr == b.expr && (a.expr || a.hint == b.hint);
}

uint64_t dim_symbols(Dim dim) {
    dim = dim_simplified(dim);
    return dim.expr ? dim.expr->symbol_bits : 0;
}
