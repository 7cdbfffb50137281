// Literals: arithmetic on them follows Python, and they become constants only in a dtype that they fit.
#include "lib/base/decimal.h"
#include "lib/base/file.h"
#include "lib/formats/jit/lexer.h"
#include "lib/formats/jit/lower.h"
#include "lib/formats/npy.h"

#include <inttypes.h>
#include <math.h>

static double as_double(const Item *item) { return item->kind == ITEM_FLOAT ? item->number : (double)item->integer; }
static Item float_item(double number, Position at) { return (Item){ITEM_FLOAT, at, .number = number}; }

// ---- Folding.

static Item checked_integer(Frame *frame, const Syntax *expr, __int128 value, bool overflows) {
    if (!overflows && value >= INT64_MIN && value <= UINT64_MAX) return integer_item(value, expr->at);
    return refuse(frame, JIT_ERR_DTYPE, expr->at, "the result of '%s' does not fit in 64 bits",
                  sign_spellings[expr->sign]);
}

static Item refuse_floats(Frame *frame, const Syntax *expr) {
    return refuse(frame, JIT_ERR_DTYPE, expr->at, "'%s' does not take these numbers", sign_spellings[expr->sign]);
}

Item fold_unary(Frame *frame, const Syntax *expr, const Item *operand) {
    if (expr->sign == SIGN_PLUS) return *operand;
    if (operand->kind == ITEM_FLOAT)
        return expr->sign == SIGN_MINUS ? float_item(-operand->number, expr->at) : refuse_floats(frame, expr);
    if (operand->kind == ITEM_BOOL && expr->sign == SIGN_INVERT)
        return (Item){ITEM_BOOL, expr->at, .integer = !operand->integer};
    return checked_integer(frame, expr, expr->sign == SIGN_MINUS ? -operand->integer : ~operand->integer, false);
}

static bool power_overflows(__int128 base, __int128 exponent, __int128 *power) {
    for (*power = 1; exponent; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*power, base, power)) return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
    }
    return false;
}

static Item fold_integers(Frame *frame, const Syntax *expr, __int128 a, __int128 b) {
    __int128 result = 0;
    bool overflows = false, rounds_down = b && a % b && (a < 0) != (b < 0);
    switch (expr->sign) {
    case SIGN_PLUS: result = a + b; break;
    case SIGN_MINUS: result = a - b; break;
    case SIGN_TIMES: overflows = __builtin_mul_overflow(a, b, &result); break;
    case SIGN_FLOOR_DIVIDE: result = b ? a / b - rounds_down : 0; break;
    case SIGN_MODULO: result = b ? a % b + rounds_down * b : 0; break;
    case SIGN_POWER: overflows = power_overflows(a, b, &result); break;
    case SIGN_SHIFT_LEFT: overflows = b < 0 || b > 64 || __builtin_mul_overflow(a, (__int128)1 << b, &result); break;
    case SIGN_SHIFT_RIGHT: result = a >> (b < 0 || b > 64 ? 64 : b); break;
    case SIGN_AND: result = a & b; break;
    case SIGN_OR: result = a | b; break;
    case SIGN_XOR: result = a ^ b; break;
    default: return refuse_floats(frame, expr);
    }
    return checked_integer(frame, expr, result, overflows);
}

static Item fold_floats(Frame *frame, const Syntax *expr, double a, double b) {
    const Scalar both[] = {{.f = a}, {.f = b}};
    switch (expr->sign) {
    case SIGN_PLUS: return float_item(a + b, expr->at);
    case SIGN_MINUS: return float_item(a - b, expr->at);
    case SIGN_TIMES: return float_item(a * b, expr->at);
    case SIGN_DIVIDE: return float_item(a / b, expr->at);
    case SIGN_FLOOR_DIVIDE: return float_item(ops[OP_FLOOR_DIVIDE].reference(both, JIT_F64).f, expr->at);
    case SIGN_MODULO: return float_item(ops[OP_REMAINDER].reference(both, JIT_F64).f, expr->at);
    case SIGN_POWER: return float_item(pow(a, b), expr->at);
    default: return refuse_floats(frame, expr);
    }
}

Item fold_binary(Frame *frame, const Syntax *expr, const Item *left, const Item *right) {
    bool is_exact = left->kind != ITEM_FLOAT && right->kind != ITEM_FLOAT;
    double a = as_double(left), b = as_double(right);
    bool below = is_exact ? left->integer < right->integer : a < b;
    bool above = is_exact ? left->integer > right->integer : a > b;
    bool same = is_exact ? left->integer == right->integer : a == b;
    switch (expr->sign) {
    case SIGN_EQUAL: return (Item){ITEM_BOOL, expr->at, .integer = same};
    case SIGN_NOT_EQUAL: return (Item){ITEM_BOOL, expr->at, .integer = !same};
    case SIGN_LESS: return (Item){ITEM_BOOL, expr->at, .integer = below};
    case SIGN_LESS_EQUAL: return (Item){ITEM_BOOL, expr->at, .integer = below || same};
    case SIGN_GREATER: return (Item){ITEM_BOOL, expr->at, .integer = above};
    case SIGN_GREATER_EQUAL: return (Item){ITEM_BOOL, expr->at, .integer = above || same};
    default: break;
    }
    if (!is_exact || expr->sign == SIGN_DIVIDE || (expr->sign == SIGN_POWER && b < 0))
        return fold_floats(frame, expr, a, b);
    Item result = fold_integers(frame, expr, left->integer, right->integer);
    bool is_logical = expr->sign == SIGN_AND || expr->sign == SIGN_OR || expr->sign == SIGN_XOR;
    if (is_logical && left->kind == ITEM_BOOL && right->kind == ITEM_BOOL) result.kind = ITEM_BOOL;
    return result;
}

// ---- Constants from literals.

// The shape that the first items imply. Returns false if it is too large to have been written out.
static bool measure(const Item *item, Type *type) {
    for (int64_t elements = 1; item->kind == ITEM_LIST; item = item->items) {
        elements *= item->count;
        if (type->rank == JIT_MAX_RANK || elements > MAX_TEXT_SIZE) return false;
        type->dim[type->rank++] = dim_of(item->count);
        if (!item->count) break;
    }
    return true;
}

// bool, i64 and f64 are numbered in that order, so the widest is the largest.
static jit_dtype widest_within(const Item *item, const Type *shape, int axis) {
    if (item->kind != ITEM_LIST)
        return item->kind == ITEM_BOOL ? JIT_BOOL : item->kind == ITEM_FLOAT ? JIT_F64 : JIT_I64;
    jit_dtype widest = item->count ? JIT_BOOL : JIT_I64;
    for (int i = 0; axis < shape->rank && i < item->count && i < size_at(shape, axis); i++) {
        jit_dtype dtype = widest_within(&item->items[i], shape, axis + 1);
        if (dtype > widest) widest = dtype;
    }
    return widest;
}

jit_dtype natural_dtype(const Item *item) {
    if (item->kind == ITEM_TENSOR || item->kind == ITEM_WEAK) return item->value->type.dtype;
    Type shape = {0};
    return measure(item, &shape) ? widest_within(item, &shape, 0) : JIT_F64;
}

// A float fits if it rounds to a finite value; an integer must be kept exactly by an integer dtype.
static bool fit_literal(const Item *item, jit_dtype dtype, Scalar *scalar) {
    if (item->kind == ITEM_FLOAT) {
        *scalar = scalar_convert((Scalar){.f = item->number}, JIT_F64, dtype);
        return dtype_in(dtype, FLOATS) && (!isinf(scalar->f) || isinf(item->number));
    }
    *scalar = scalar_convert((Scalar){.u = (uint64_t)item->integer}, item->integer < 0 ? JIT_I64 : JIT_U64, dtype);
    if (dtype_in(dtype, FLOATS)) return !isinf(scalar->f);
    return dtype_in(dtype, SIGNED_INTEGERS) ? scalar->i == item->integer : scalar->u == item->integer;
}

static void refuse_literal(Frame *frame, const Item *item, jit_dtype dtype) {
    const char *name = dtype_name(dtype);
    if (item->kind != ITEM_FLOAT)
        refuse(frame, JIT_ERR_DTYPE, item->at, "%s%" PRIu64 " does not fit %s", item->integer < 0 ? "-" : "",
               (uint64_t)(item->integer < 0 ? -item->integer : item->integer), name);
    else
        refuse(frame, JIT_ERR_DTYPE, item->at, "the float %s does not fit %s%s", decimal_text(item->number, 15).text,
               name, dtype_in(dtype, FLOATS) ? "" : "; write an integer, or use astype on the other operand");
}

static void fill(Frame *frame, const Item *item, const Tensor *tensor, int axis, int64_t *index) {
    Scalar scalar;
    bool is_innermost = axis == tensor->type.rank;
    if (is_innermost == (item->kind == ITEM_LIST) || (!is_innermost && item->count != size_at(&tensor->type, axis)))
        refuse(frame, JIT_ERR_SHAPE, item->at, "the rows of this list differ in length");
    else if (!is_innermost)
        for (int i = 0; i < item->count && !has_failed(frame); i++)
            fill(frame, &item->items[i], tensor, axis + 1, index);
    else if (!is_literal(item))
        refuse(frame, JIT_ERR_ARGUMENT, item->at, "expected %s, not %s", axis ? "a literal" : "a tensor or a number",
               describe_item(item));
    else if (fit_literal(item, tensor->type.dtype, &scalar))
        tensor_set(tensor, (*index)++, scalar);
    else
        refuse_literal(frame, item, tensor->type.dtype);
}

Value *literal_constant(Frame *frame, const Item *item, jit_dtype dtype) {
    Type type = {.dtype = dtype};
    if (!measure(item, &type)) {
        refuse(frame, JIT_ERR_LIMIT, item->at, "the list is past the limit of rank %d or of %d elements", JIT_MAX_RANK,
               MAX_TEXT_SIZE);
        return NULL;
    }
    Tensor tensor = tensor_create(frame->arena, &type);
    fill(frame, item, &tensor, 0, &(int64_t){0});
    return graph_constant(frame->graph, &tensor);
}

// ---- Constants from bytes and files.

static jit_status decode_hex(Arena *arena, const char *hex, const Type *type, Tensor *tensor, jit_error *error) {
    size_t size = (size_t)type_bytes(type);
    if (strlen(hex) != 2 * size || hex[strspn(hex, "0123456789abcdefABCDEF")])
        return fail(error, JIT_ERR_FORMAT, "%s needs %zu hexadecimal digits", show(type).text, 2 * size);
    *tensor = tensor_create(arena, type);
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)tensor->data)[i] = (uint8_t)(hex_digit(hex[2 * i]) << 4 | hex_digit(hex[2 * i + 1]));
    return JIT_OK;
}

static jit_status load_beside(Frame *frame, const char *name, const Type *type, Tensor *tensor, jit_error *error) {
    TextLowering *lowering = frame->lowering;
    const char *folder = lowering->module->folder, *path;
    if (!folder) return fail(error, JIT_ERR_IO, "%s: only a model with a folder can load files", name);
    TRY(path_within(frame->arena, folder, name, &path, error));
    void **loaded = map_slot(lowering->scratch, &lowering->loaded, path, strlen(path));
    if (!*loaded) {
        TRY(load_npy(lowering->scratch, path, tensor, error));
        *loaded = COPY(lowering->scratch, Tensor, tensor, 1);
        PUSH(lowering->scratch, &lowering->files, copy_name(frame->graph->arena, path));
    }
    *tensor = *(const Tensor *)*loaded;
    if (type_equal(type, &tensor->type)) return JIT_OK;
    return fail(error, JIT_ERR_SHAPE, "%s holds %s, not %s", name, show(&tensor->type).text, show(type).text);
}

static Item read_constant(Frame *frame, const Syntax *call, bool is_file) {
    if (call->count != 2 || call->first->next->kind != SYNTAX_STRING)
        return refuse(frame, JIT_ERR_ARGUMENT, call->at, "%s takes a type and a string", call->text);
    Type type = lower_type(frame, call->first);
    if (has_failed(frame) || !type_is_static(&type))
        return refuse(frame, JIT_ERR_SHAPE, call->first->at, "every dim of a constant must be a size");
    const char *source = call->first->next->text;
    Tensor tensor;
    jit_error cause;
    if (is_file ? load_beside(frame, source, &type, &tensor, &cause)
                : decode_hex(frame->arena, source, &type, &tensor, &cause))
        return refuse(frame, cause.status, call->at, "%s", cause.message);
    begin_operator(frame, call, ops[OP_CONSTANT].name);
    return value_item(ITEM_TENSOR, graph_constant(frame->graph, &tensor), call->at);
}

bool lower_stored_constant(Frame *frame, const Syntax *call, Item *constant) {
    bool is_file = !strcmp(call->text, "load");
    if (is_file || !strcmp(call->text, "frombytes"))
        *constant = read_constant(frame, call, is_file);
    else if (!strcmp(call->text, "elided"))
        *constant = refuse(frame, JIT_ERR_FORMAT, call->at, "this constant was left out; jitfuse dump -o keeps it");
    else
        return false;
    return true;
}
