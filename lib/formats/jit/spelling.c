#include "lib/formats/jit/spelling.h"

#include "lib/base/decimal.h"
#include "lib/base/utf8.h"
#include "lib/formats/jit/lexer.h"

#include <inttypes.h>
#include <math.h>

int bodies_taken_by(const char *name) {
    return !strcmp(name, IF_IN_TEXT) ? 2
                                     : !strcmp(name, ops[OP_LOOP].name) || !strcmp(name, ops[OP_EXECUTOR].name) ||
                                           !strcmp(name, ops[OP_GRADIENT].name);
}

const char *spell_identifier(Arena *arena, const char *name) {
    Text text = {.arena = arena};
    const char *end = name + strlen(name);
    for (const char *at = name; at < end;) {
        int length = name_character(at, end);
        if (!text.size && *at >= '0' && *at <= '9') text_put(&text, "_");
        if (length)
            text_append(&text, at, (size_t)length);
        else if (text.size && text.data[text.size - 1] != '_')
            text_put(&text, "_");
        at += length ? length : 1;
    }
    const char *word = text_string(&text);
    if (!*word || is_keyword(word) || dtype_named(word) || !strcmp(word, "inf") || !strcmp(word, "nan"))
        text_put(&text, "_");
    return text.data;
}

void spell_string(Text *text, const char *string) {
    const char *end = string + strlen(string);
    text_put(text, "\"");
    for (const char *at = string; at < end;) {
        uint32_t code;
        int length = utf8_decode(at, end, &code);
        if (*at == '"' || *at == '\\') text_put(text, "\\");
        if (*at == '\n')
            text_put(text, "\\n");
        else if (length && code >= ' ' && code != 0x7F)
            text_append(text, at, (size_t)length);
        else
            text_printf(text, "\\x%02x", (unsigned char)*at);
        at += length ? length : 1;
    }
    text_put(text, "\"");
}

// The fewest digits that round back to the value.
static void spell_float(Text *text, jit_dtype dtype, double value) {
    if (!isfinite(value)) {
        text_printf(text, "%s%s", signbit(value) ? "-" : "", isnan(value) ? "nan" : "inf");
        return;
    }
    bool is_small_integer = value == trunc(value) && fabs(value) < 1e9;
    DecimalText decimal;
    for (int digits = is_small_integer ? 9 : 1; digits <= 17; digits++) {
        decimal = decimal_text(value, digits);
        if (scalar_convert((Scalar){.f = decimal_value(decimal.text)}, JIT_F64, dtype).f == value) break;
    }
    text_put(text, decimal.text);
    if (!strpbrk(decimal.text, ".e")) text_put(text, ".0");
}

void spell_scalar(Text *text, jit_dtype dtype, Scalar value) {
    if (dtype == JIT_BOOL)
        text_put(text, value.u ? "True" : "False");
    else if (dtype_in(dtype, FLOATS))
        spell_float(text, dtype, value.f);
    else if (dtype_in(dtype, SIGNED_INTEGERS))
        text_printf(text, "%" PRId64, value.i);
    else
        text_printf(text, "%" PRIu64, value.u);
}

bool has_literal_form(const Tensor *tensor) {
    jit_dtype dtype = tensor->type.dtype;
    int64_t count = type_elements(&tensor->type);
    size_t size = (size_t)dtype_size(dtype);
    for (int64_t i = 0; i < count; i++) {
        Scalar value = tensor_get(tensor, i);
        if (dtype_in(dtype, FLOATS) && isnan(value.f)) value.f = copysign(NAN, value.f);
        char bytes[sizeof value];
        scalar_store(dtype, bytes, value);
        if (memcmp(bytes, (const char *)tensor->data + (size_t)i * size, size) != 0) return false;
    }
    return count || tensor->type.rank == 1;
}

static void spell_axis(Text *text, const Tensor *tensor, int axis, int64_t *index) {
    if (axis == tensor->type.rank) {
        spell_scalar(text, tensor->type.dtype, tensor_get(tensor, (*index)++));
        return;
    }
    text_put(text, "[");
    for (int64_t i = 0; i < size_at(&tensor->type, axis); i++) {
        if (i) text_put(text, ", ");
        spell_axis(text, tensor, axis + 1, index);
    }
    text_put(text, "]");
}

void spell_literal(Text *text, const Tensor *tensor) { spell_axis(text, tensor, 0, &(int64_t){0}); }

bool is_default_attr(const Node *node, int index) {
    const Attr *attr = &node->attrs[index], *fallback = &node->op->attrs[index].fallback;
    if (attr->kind != fallback->kind) return false;
    if (attr->kind == ATTR_STRING) return !strcmp(attr->string, fallback->string);
    return attr->kind == ATTR_ABSENT || (attr->i == fallback->i && attr->count == fallback->count);
}

void spell_attr(Text *text, const Attr *attr) {
    switch (attr->kind) {
    case ATTR_INT: spell_scalar(text, JIT_I64, (Scalar){.i = attr->i}); break;
    case ATTR_BOOL: spell_scalar(text, JIT_BOOL, (Scalar){.i = attr->i}); break;
    case ATTR_FLOAT: spell_float(text, JIT_F64, attr->f); break;
    case ATTR_FLOATS:
        spell_literal(text, &(Tensor){{JIT_F64, 1, {dim_of(attr->count)}}, (void *)attr->floats, NULL});
        break;
    case ATTR_DIMS:
        for (int i = 0; i < attr->count; i++) text_printf(text, "%s%" PRId64, i ? ", " : "[", attr->dims[i].hint);
        text_put(text, "]");
        break;
    case ATTR_DTYPE: text_put(text, dtype_name((jit_dtype)attr->i)); break;
    case ATTR_STRING: spell_string(text, attr->string); break;
    default: spell_literal(text, &(Tensor){{JIT_I64, 1, {dim_of(attr->count)}}, (void *)attr->ints, NULL});
    }
}
