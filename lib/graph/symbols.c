// The table of a graph's dim expressions: evaluating it for other sizes, and printing it.
#include "lib/base/arithmetic.h"
#include "lib/graph/dim_expr.h"

#include <inttypes.h>

Symbols *symbols_create(Arena *arena) { return COPY(arena, Symbols, &(Symbols){.arena = arena}, 1); }

DimExpr *symbols_keep(Symbols *symbols, DimExpr expr) {
    DimExpr *kept = COPY(symbols->arena, DimExpr, &expr, 1);
    kept->symbols = symbols;
    kept->id = symbols->exprs.count;
    kept->high = MAX_ELEMENTS;
    kept->simplified_at = -1;
    PUSH(symbols->arena, &symbols->exprs, kept);
    return kept;
}

Dim symbols_add(Symbols *symbols, const char *name, int index, int64_t size) {
    char *printable = arena_string(symbols->arena, name, strlen(name));
    for (char *c = printable; *c; c++)
        if (*c < ' ' || *c > '~') *c = '_';
    DimExpr symbol = {DIM_SYMBOL,
                      .constant = index,
                      .name = printable,
                      .weight = 1,
                      .symbol_bits = bit(symbols->symbol_count++ % 64),
                      .hint = size};
    return (Dim){size, symbols_keep(symbols, symbol)};
}

// Simplifying may fix more expressions, so it repeats until every one has its final form.
void symbols_seal(Symbols *symbols) {
    for (int before = -1; before != symbols->substitutions;) {
        before = symbols->substitutions;
        for (int i = 0; i < symbols->exprs.count; i++) dim_simplified((Dim){0, symbols->exprs.items[i]});
    }
    symbols->is_sealed = true;
}

// ---- Evaluating

bool dim_expr_compute(const DimExpr *expr, const int64_t *values, int64_t *result) {
    assert(result);
    int64_t total = expr->kind == DIM_PRODUCT ? 1 : expr->constant, dividend = 0;
    for (int i = 0; i < expr->count; i++) {
        const DimTerm *term = &expr->terms[i];
        int64_t value = values ? values[term->expr->id] : term->expr->hint;
        if (expr->kind == DIM_QUOTIENT)
            *(i ? &total : &dividend) = value;
        else if (expr->kind == DIM_PRODUCT ? __builtin_mul_overflow(total, value, &total)
                                           : __builtin_mul_overflow(term->factor, value, &value) ||
                                                 __builtin_add_overflow(total, value, &total))
            return false;
    }
    if (expr->kind == DIM_QUOTIENT && total <= 0) return false;
    *result = expr->kind == DIM_QUOTIENT ? floor_div(dividend, total) : total;
    return *result >= -MAX_ELEMENTS && *result <= MAX_ELEMENTS;
}

int symbols_value_count(const Symbols *symbols) { return symbols->exprs.count; }

bool symbols_evaluate(const Symbols *symbols, const int64_t *sizes, int64_t *values) {
    for (int id = 0; id < symbols->exprs.count; id++) {
        const DimExpr *expr = symbols->exprs.items[id];
        if (expr->kind == DIM_SYMBOL)
            values[id] = sizes[expr->constant];
        else if (!dim_expr_compute(expr, values, &values[id]))
            return false;
        if (values[id] < expr->low || values[id] > expr->high) return false;
    }
    return true;
}

int64_t dim_evaluate(Dim dim, const int64_t *values) { return dim.expr ? values[dim.expr->id] : dim.hint; }

// ---- Printing

static void print_expr(Text *text, const DimExpr *expr);

static void print_operand(Text *text, const DimExpr *expr, bool is_bare) {
    text_put(text, is_bare ? "" : "(");
    print_expr(text, expr);
    text_put(text, is_bare ? "" : ")");
}

static void print_sum(Text *text, const DimExpr *sum) {
    for (int i = 0; i < sum->count; i++) {
        const DimTerm *term = &sum->terms[i];
        text_put(text, term->factor < 0 ? (i ? " - " : "-") : (i ? " + " : ""));
        if (abs64(term->factor) != 1) text_printf(text, "%" PRId64 "*", abs64(term->factor));
        print_operand(text, term->expr, term->expr->kind != DIM_QUOTIENT || term->factor == 1);
    }
    if (sum->constant) text_printf(text, " %c %" PRId64, sum->constant < 0 ? '-' : '+', abs64(sum->constant));
}

static void print_expr(Text *text, const DimExpr *expr) {
    if (expr->kind == DIM_SYMBOL) text_put(text, expr->name);
    if (expr->kind == DIM_SUM) print_sum(text, expr);
    for (int i = 0; expr->kind != DIM_SUM && i < expr->count; i++) {
        if (i) text_put(text, expr->kind == DIM_PRODUCT ? "*" : " // ");
        print_operand(text, expr->terms[i].expr, expr->terms[i].expr->kind == DIM_SYMBOL);
    }
    if (expr->kind == DIM_QUOTIENT && expr->count == 1) text_printf(text, " // %" PRId64, expr->constant);
}

// Simplifying may add expressions, and printing must change nothing, so it takes the simplest form found so far.
static Dim as_printed(Dim dim) { return dim.expr && dim.expr->simplified_at >= 0 ? dim.expr->simplified : dim; }

bool dim_prints_symbols(Dim dim) { return as_printed(dim).expr != NULL; }

void dim_print(Text *text, Dim dim) {
    dim = as_printed(dim);
    if (dim.expr)
        print_expr(text, dim.expr);
    else
        text_printf(text, "%" PRId64, dim.hint);
}

static void print_guard(Text *text, const DimExpr *expr) {
    bool is_fixed = expr->low == expr->high, is_between = !is_fixed && expr->guards_low && expr->guards_high;
    text_put(text, "# guard: ");
    if (is_between) text_printf(text, "%" PRId64 " <= ", expr->low);
    print_expr(text, expr);
    const char *relation = is_fixed ? "==" : expr->guards_high ? "<=" : ">=";
    text_printf(text, " %s %" PRId64 "\n", relation, expr->guards_high ? expr->high : expr->low);
}

void symbols_print(Text *text, const Symbols *symbols) {
    EACH (expr, symbols->exprs)
        if ((*expr)->kind == DIM_SYMBOL && !(*expr)->is_substituted)
            text_printf(text, "# shown for %s = %" PRId64 "\n", (*expr)->name, (*expr)->hint);
    EACH (expr, symbols->exprs)
        if ((*expr)->guards_low || (*expr)->guards_high) print_guard(text, *expr);
}
