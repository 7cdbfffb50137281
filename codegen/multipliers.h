// The instructions that a contraction's block is made of. Each adds to every lane of a sum the products of `group`
// consecutive steps of the depth. The scheduler picks a row by the target and the operands' dtypes, and lays the
// operands out for it, so a new instruction is a new row.
#pragma once

#include "codegen/target.h"
#include "lib/graph/dtype.h"

typedef struct {
    const char *name;
    jit_dtype sum, left; // the left operand is converted to this dtype beforehand
    jit_dtype right;     // and the right one to this in registers, from any of these:
    DtypeSet stored;
    int group;
    bool needs_dot_product;           // the target's extension for bytes
    const char *intrinsic[ISA_COUNT]; // with none, it is ordinary arithmetic
    // GIVES_PAIRS adds only two products, into 16 bits. It saturates on whole bytes, so it serves only for fields.
    enum { TAKES_SUM, TAKES_RIGHT_FIRST, GIVES_PRODUCTS, GIVES_PAIRS } form;
} Multiplier;

extern const Multiplier multipliers[];

typedef struct {
    jit_dtype sum, left, right; // the operands' as they are stored
    bool right_has_fields;      // its bytes hold unsigned numbers of 4 bits or fewer
} Factors;

// The best row, or NULL. `depth` must be a multiple of its group.
const Multiplier *find_multiplier(const Target *target, Factors factors, int64_t depth);
// The pairs of two fields still fit in 16 bits, so they are added before they are widened.
static inline int fields_at_once(const Multiplier *multiplier) { return multiplier->form == GIVES_PAIRS ? 2 : 1; }
// Whether every number of the first dtype is one of the second.
bool converts_exactly(jit_dtype from, jit_dtype to);
