// A dim is an integer that may depend on the sizes of a graph's inputs: a number, or an expression of symbols that
// stand for those sizes. It is a struct so that C refuses plain arithmetic on it.
//
// Passes run on one request, so every dim has a value, and any code may ask for it or compare it. Doing so leaves a
// *guard*: a range that the expression must stay in. For any other sizes that pass the guards, the same code would have
// taken the same branches and built the same graph, so that graph is reused. Asking is always correct, and only costs
// reuse: prefer arithmetic to comparing, and comparing to dim_size.
#pragma once

#include "lib/base/text.h"

#include <stdbool.h>

// No product of a static type's non-zero dims exceeds this, so sums of a few sizes in bytes cannot overflow.
#define MAX_ELEMENTS ((int64_t)1 << 56)

typedef struct DimExpr DimExpr;

typedef struct {
    int64_t hint;  // its value in this request. Reading it leaves no guard, so it is only for messages and dumps
    DimExpr *expr; // NULL for a number
} Dim;

static inline Dim dim_of(int64_t number) { return (Dim){number, NULL}; }
static inline Dim dim_itself(Dim dim) { return dim; }
// The macros below take a dim or a plain integer on either side.
#define DIM(x) _Generic((x), Dim: dim_itself, default: dim_of)(x)

// ---- Arithmetic, which leaves no guard. An overflow saturates.

Dim dim_combine(Dim a, int64_t factor, Dim b); // a + factor * b
Dim dim_product(Dim a, Dim b);
Dim dim_quotient(Dim a, Dim b); // rounds down; b > 0
Dim dim_remainder(Dim a, Dim b);

#define dim_add(a, b) dim_combine(DIM(a), 1, DIM(b))
#define dim_sub(a, b) dim_combine(DIM(a), -1, DIM(b))
#define dim_mul(a, b) dim_product(DIM(a), DIM(b))
#define dim_div(a, b) dim_quotient(DIM(a), DIM(b))
#define dim_mod(a, b) dim_remainder(DIM(a), DIM(b))
static inline Dim dim_ceil_div(Dim a, int64_t b) { return dim_div(dim_add(a, b - 1), b); }

// ---- Questions that leave a guard.

bool dim_guard_less(Dim a, Dim b);
bool dim_guard_equal(Dim a, Dim b);

#define dim_less(a, b) dim_guard_less(DIM(a), DIM(b))
#define dim_equal(a, b) dim_guard_equal(DIM(a), DIM(b))
static inline Dim dim_min(Dim a, Dim b) { return dim_less(b, a) ? b : a; }
static inline Dim dim_max(Dim a, Dim b) { return dim_less(a, b) ? b : a; }

static inline int64_t dim_size(Dim dim) {
    if (dim.expr) dim_equal(dim, dim.hint);
    return dim.hint;
}

// ---- Questions that leave none, for choices where either answer is correct.

// With all that the guards so far have fixed put in. Dims that are surely equal then mostly have the same bytes.
Dim dim_simplified(Dim dim);
static inline bool dim_is_number(Dim dim) { return !dim.expr || !dim_simplified(dim).expr; }
// Whether they are equal for all sizes that pass the guards so far. It may miss some that are.
bool dim_prove_equal(Dim a, Dim b);
#define dim_surely_equal(a, b) dim_prove_equal(DIM(a), DIM(b))
// A bit for each symbol that the dim depends on. Past 64 symbols, the bits repeat.
uint64_t dim_symbols(Dim dim);

void dim_print(Text *text, Dim dim); // "2*S + 1"
bool dim_prints_symbols(Dim dim);

// ---- The symbols of one graph, with their expressions and guards.

typedef struct Symbols Symbols;

Symbols *symbols_create(Arena *arena);
// A symbol for sizes[index], where `sizes` is what symbols_evaluate will be given. `size` is its value now.
Dim symbols_add(Symbols *symbols, const char *name, int index, int64_t size);
// After this, threads may share the symbols, and their dims may only be evaluated and printed.
void symbols_seal(Symbols *symbols);

int symbols_value_count(const Symbols *symbols);
// Computes every expression into `values`. Returns false as soon as a guard fails.
bool symbols_evaluate(const Symbols *symbols, const int64_t *sizes, int64_t *values);
int64_t dim_evaluate(Dim dim, const int64_t *values);

// Comment lines that give each symbol's value and each guard.
void symbols_print(Text *text, const Symbols *symbols);
