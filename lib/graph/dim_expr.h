// The expressions behind dims, for dim.c, which makes them, and symbols.c, which evaluates and prints them.
#pragma once

#include "lib/base/list.h"
#include "lib/base/map.h"
#include "lib/graph/dim.h"

typedef enum {
    DIM_SYMBOL,   // sizes[constant]
    DIM_SUM,      // constant + each term times its factor; no term is a sum
    DIM_PRODUCT,  // of the terms, none of which is a product or has a common factor to pull out
    DIM_QUOTIENT, // the first term over the second, or over `constant` if there is only one
} DimKind;

typedef struct {
    int64_t factor;
    DimExpr *expr;
} DimTerm;

// Interned, with the terms of a sum or a product in the order of their ids. Its value is within +-MAX_ELEMENTS.
struct DimExpr {
    DimKind kind;
    int count;
    int64_t constant;
    const DimTerm *terms;

    Symbols *symbols;
    const char *name; // of a symbol
    int id;           // above those of its terms
    int weight;       // the number of nodes in its tree
    uint64_t symbol_bits;
    int64_t hint;
    int64_t low, high; // all that is known of its value
    bool guards_low, guards_high;

    Dim simplified; // valid while `simplified_at` is the number of substitutions
    int simplified_at;
    bool is_substituted; // a guard has made it equal to `substitute`
    Dim substitute;
};

struct Symbols {
    Arena *arena;
    LIST(DimExpr *) exprs; // by id
    Map interned;
    int symbol_count, substitutions;
    bool is_sealed;
};

// Gives a new expression its id.
DimExpr *symbols_keep(Symbols *symbols, DimExpr expr);
// An expression's value from those of its terms, or from their hints if `values` is NULL. False if it is out of range.
bool dim_expr_compute(const DimExpr *expr, const int64_t *values, int64_t *result);
