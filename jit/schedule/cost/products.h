// The estimates, in cycles, of the ways to run a contraction. lower/method.c chooses among them.
#pragma once

#include "jit/schedule/nest/scheduler.h"

typedef struct {
    double batch, rows, columns, depth;
} ProductSizes;

// The sums that stay in registers.
typedef struct {
    int rows, parts, lanes;
    bool left_has_columns; // the left factor is a vector too
} ProductBlock;

double sweep_cycles(const Target *target, ProductSizes sizes, ProductBlock block); // one step of all rows and columns
// All the multiply-adds, which take `group` steps of the depth at once.
double product_cycles(const Target *target, ProductSizes sizes, ProductBlock block, int group);
double left_operand_cycles(const Target *target, ProductSizes sizes, int64_t stride, int element_size);
double packing_cycles(const Target *target, double elements, int element_size, bool is_contiguous);

// Reading the right operand in place, with `pitch` bytes between steps.
typedef struct {
    int64_t slab; // steps to take at a time
    double loss;  // as a share of the cycles of the multiply-adds
} Streaming;

Streaming stream_in_place(const Target *target, int64_t pitch, double depth, int64_t longest_slab);

enum { LEAST_COPIED_REUSE = 16 }; // A limit: an operand that is read less often is never copied.

// As an ordinary reduction of products. The nest is as choose_method takes it.
double dot_cycles(const Target *target, const Nest *nest, int lanes);
