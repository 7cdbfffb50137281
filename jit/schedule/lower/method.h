// Choosing how to run a contraction: which operand supplies the vectors, along which loop, whether it is packed first,
// and the shape of the block of sums that stays in registers.
#pragma once

#include "codegen/multipliers.h"
#include "jit/schedule/cost/products.h"
#include "jit/schedule/nest/scheduler.h"

typedef struct {
    int right;   // the operand that supplies the vectors, 0 or 1; NONE to run as an ordinary reduction of products
    int columns; // the loop along the lanes
    const Multiplier *multiplier;
    bool is_packed;
    int block_rows, parts;
    int64_t slab; // the most steps of the depth that are summed in registers
    double cycles;
    int64_t streamed_slab; // the slab if the operand is read in place; 0 if it cannot be
    double saved_cycles;   // by not reading it the other way
} Method;

typedef struct {
    jit_dtype dtype; // as it is stored, or would be
    bool is_constant, is_computed, has_fields;
} ContractionOperand;

// The nest has a loop for each axis of the products, and its accesses are the two operands and then the result.
// `kept` is NULL, or an earlier answer whose right operand and multiplier must be kept.
Method choose_method(const Scheduler *s, const Nest *nest, jit_dtype dtype, const ContractionOperand operands[2],
                     const Method *kept);
ProductSizes product_sizes(const Nest *nest, const Method *method);
