#include "test/support/agreement.h"

#include "test/support/ulp.h"

#include <inttypes.h>

static double ulp(FloatFormat format, double x) {
    return ldexp(1, ilogb(fmax(x, format.smallest_normal)) - format.fraction_bits);
}

static bool floats_agree(FloatFormat format, double actual, double expected, Tolerance tolerance) {
    if (isnan(actual) || isnan(expected)) return isnan(actual) && isnan(expected);
    if (tolerance.ulps == 0 || fabs(expected) < tolerance.exact_below)
        return actual == expected && !signbit(actual) == !signbit(expected);
    // An infinity is next to the largest number.
    actual = fmin(fmax(actual, -format.largest), format.largest);
    expected = fmin(fmax(expected, -format.largest), format.largest);
    return fabs(actual - expected) <= tolerance.ulps * ulp(format, fmax(fabs(expected), tolerance.floor));
}

const char *element_text(Arena *arena, const Tensor *tensor, int64_t index) {
    Scalar x = tensor_get(tensor, index);
    if (dtype_in(tensor->type.dtype, FLOATS)) return arena_printf(arena, "%.17g", x.f);
    return tensor->type.dtype == JIT_U64 ? arena_printf(arena, "%" PRIu64, x.u) : arena_printf(arena, "%" PRId64, x.i);
}

const char *disagreement(Arena *arena, const Tensor *actual, const Tensor *expected, Tolerance tolerance,
                         int64_t *where) {
    const Type *type = &expected->type;
    if (!type_equal(&actual->type, type))
        return arena_printf(arena, "%s, not %s", show(&actual->type).text, show(type).text);
    for (int64_t i = 0, count = type_elements(type); i < count; i++) {
        Scalar a = tensor_get(actual, i), b = tensor_get(expected, i);
        if (a.u == b.u ||
            (dtype_in(type->dtype, FLOATS) && floats_agree(float_format(type->dtype), a.f, b.f, tolerance)))
            continue;
        if (where) *where = i;
        return arena_printf(arena, "element %" PRId64 " of %s is %s, not %s", i, show(type).text,
                            element_text(arena, actual, i), element_text(arena, expected, i));
    }
    return NULL;
}
