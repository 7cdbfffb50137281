#include "tools/compare.h"

#include "lib/formats/jit/spelling.h"
#include "lib/reference/ulp.h"

#include <inttypes.h>
#include <math.h>

const char *index_text(Arena *arena, const Type *type, int64_t index) {
    int64_t strides[JIT_MAX_RANK];
    type_row_major_strides(type, strides);
    Text text = {.arena = arena};
    for (int axis = 0; axis < type->rank; axis++)
        text_printf(&text, "%s%" PRId64, axis ? ", " : "", index / strides[axis] % size_at(type, axis));
    return arena_printf(arena, "[%s]", text_string(&text));
}

const char *element_string(Arena *arena, const Tensor *tensor, int64_t index) {
    Text text = {.arena = arena};
    spell_scalar(&text, tensor->type.dtype, tensor_get(tensor, index));
    return text.data;
}

static bool are_close(double actual, double expected, Closeness closeness) {
    if (!isfinite(actual) || !isfinite(expected)) return actual == expected || (isnan(actual) && isnan(expected));
    if (closeness.relative == 0 && closeness.absolute == 0)
        return actual == expected && !signbit(actual) == !signbit(expected);
    return fabs(actual - expected) <= closeness.absolute + closeness.relative * fabs(expected);
}

double distance_at(const Tensor *a, const Tensor *b, int64_t index) {
    jit_dtype dtype = a->type.dtype;
    Scalar x = tensor_get(a, index), y = tensor_get(b, index);
    if (!dtype_in(dtype, FLOATS)) return (double)(x.u - y.u < y.u - x.u ? x.u - y.u : y.u - x.u);
    if (x.f == y.f || (isnan(x.f) && isnan(y.f))) return 0;
    return isnan(x.f) || isnan(y.f) ? INFINITY : fabs(x.f - y.f);
}

const char *difference_at(Arena *arena, const Tensor *actual, const Tensor *expected, int64_t index) {
    return arena_printf(arena, "at %s: %s, expected %s", index_text(arena, &actual->type, index),
                        element_string(arena, actual, index), element_string(arena, expected, index));
}

const char *difference(Arena *arena, const Tensor *actual, const Tensor *expected, Closeness closeness) {
    const Type *type = &actual->type;
    if (!type_equal(type, &expected->type))
        return arena_printf(arena, "in type: %s, expected %s", show(type).text, show(&expected->type).text);
    if (!type_bytes(type) || !memcmp(actual->data, expected->data, (size_t)type_bytes(type))) return NULL;
    for (int64_t i = 0, count = type_elements(type); i < count; i++) {
        Scalar a = tensor_get(actual, i), e = tensor_get(expected, i);
        if (dtype_in(type->dtype, FLOATS) ? are_close(a.f, e.f, closeness) : a.u == e.u) continue;
        if (closeness.slack && distance_at(actual, expected, i) <= closeness.slack[i]) continue;
        return difference_at(arena, actual, expected, i);
    }
    return NULL;
}

double epsilon_of(jit_dtype dtype) { return ldexp(1, -float_format(dtype).fraction_bits); }

static int64_t float_count(const Tensor *tensor) {
    return dtype_in(tensor->type.dtype, FLOATS) ? type_elements(&tensor->type) : 0;
}

double largest_finite(const Tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0, count = float_count(tensor); i < count; i++) {
        double size = fabs(tensor_get(tensor, i).f);
        if (isfinite(size) && size > largest) largest = size;
    }
    return largest;
}

int64_t first_nan(const Tensor *tensor) {
    for (int64_t i = 0, count = float_count(tensor); i < count; i++)
        if (isnan(tensor_get(tensor, i).f)) return i;
    return -1;
}

int64_t count_numbers(const Tensor *tensor) {
    int64_t numbers = type_elements(&tensor->type);
    for (int64_t i = 0, count = float_count(tensor); i < count; i++) numbers -= isnan(tensor_get(tensor, i).f) != 0;
    return numbers;
}
