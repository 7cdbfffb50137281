// Comparing tensors, and saying where they differ. Any NaN equals any NaN, and integers must be equal.
#pragma once

#include "lib/base/error.h"
#include "lib/graph/type.h"

// Floats agree if |actual - expected| <= absolute + relative |expected|, and with both 0, only if their bits do.
typedef struct {
    double relative, absolute;
    const double *slack; // may be NULL; any two elements also agree if they are no further apart than their entry
} Closeness;

// NULL if they agree, or else "at [1, 2]: 0.5, expected 0.25".
const char *difference(Arena *arena, const Tensor *actual, const Tensor *expected, Closeness closeness);
const char *difference_at(Arena *arena, const Tensor *actual, const Tensor *expected, int64_t index);
// How far apart two elements are. It is infinite between a NaN and a number.
double distance_at(const Tensor *a, const Tensor *b, int64_t index);
int64_t count_numbers(const Tensor *tensor); // the elements that are not NaN
double epsilon_of(jit_dtype dtype);          // the spacing of its values at 1
double largest_finite(const Tensor *tensor); // magnitude; 0 for integers
int64_t first_nan(const Tensor *tensor);     // or -1
const char *index_text(Arena *arena, const Type *type, int64_t index);
const char *element_string(Arena *arena, const Tensor *tensor, int64_t index);
