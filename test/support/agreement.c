#include "test/support/agreement.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

typedef struct {
    int digits, min_exponent;
    double largest;
} Format;

static const Format formats[] = {
    [JIT_F16] = {11, -13, 65504},
    [JIT_BF16] = {8, FLT_MIN_EXP, 0x1.fep127},
    [JIT_F32] = {FLT_MANT_DIG, FLT_MIN_EXP, FLT_MAX},
    [JIT_F64] = {DBL_MANT_DIG, DBL_MIN_EXP, DBL_MAX},
};

static double ulp(const Format *format, double x) {
    int exponent = format->min_exponent;
    if (x != 0) frexp(x, &exponent);
    return ldexp(1, (exponent > format->min_exponent ? exponent : format->min_exponent) - format->digits);
}

static bool floats_agree(const Format *format, double actual, double expected, Tolerance tolerance) {
    if (isnan(actual) || isnan(expected)) return isnan(actual) && isnan(expected);
    if (tolerance.ulps == 0) return actual == expected && !signbit(actual) == !signbit(expected);
    // An infinity is next to the largest number.
    actual = fmin(fmax(actual, -format->largest), format->largest);
    expected = fmin(fmax(expected, -format->largest), format->largest);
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
        if (a.u == b.u || (dtype_in(type->dtype, FLOATS) && floats_agree(&formats[type->dtype], a.f, b.f, tolerance)))
            continue;
        if (where) *where = i;
        return arena_printf(arena, "element %" PRId64 " of %s is %s, not %s", i, show(type).text,
                            element_text(arena, actual, i), element_text(arena, expected, i));
    }
    return NULL;
}
