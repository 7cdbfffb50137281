// How a converter reads its node. Each attribute and input that it asks for is marked, and one that is left unmarked
// refuses the node, so nothing can be dropped in silence.
#include "lib/formats/onnx/converters.h"
#include "lib/formats/onnx/reader.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

Value *refuse_node(const Conversion *c, jit_status status, const char *format, ...) {
    if (c->graph->error.status) return NULL;
    char cause[sizeof c->graph->error.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fail_at_origin(&c->graph->error, c->graph->origin, status, cause);
    return NULL;
}

bool is_op(const Conversion *c, const char *op_type) { return !strcmp(c->node->op_type, op_type); }

void set_output(const Conversion *c, int index, Value *value) {
    if (index < c->node->output_count) c->outputs[index] = value;
}

Value *all_outputs(const Conversion *c, Value *first) {
    for (int i = 1; first && i < first->producer->output_count; i++) set_output(c, i, &first[i]);
    return first;
}

// ---- Inputs

Value *input_of(const Conversion *c, int index) {
    if (index >= c->node->input_count) return NULL;
    if (sequence_input(c, index))
        refuse_node(c, JIT_ERR_UNSUPPORTED, "input %d is a sequence, but must be a tensor", index + 1);
    return c->node->inputs[index];
}

Value *required_input(const Conversion *c, int index) {
    Value *input = input_of(c, index);
    return input ? input : refuse_node(c, JIT_ERR_FORMAT, "input %d is required, but missing", index + 1);
}

const OnnxSequence *sequence_input(const Conversion *c, int index) {
    if (index >= c->node->input_count) return NULL;
    c->is_input_read[index] = true;
    return sequence_behind(c->node->sequences, c->node->inputs[index]);
}

Value *apply_to_inputs(const Conversion *c, const Attr *attrs, int attr_count) {
    const Op *op = &ops[c->code];
    int count = 0;
    while ((op->arity == VARIADIC || count < op->arity + op->optional) && input_of(c, count)) count++;
    return APPLY_WITH(c->graph, c->code, c->node->inputs, count, attrs, attr_count);
}

// ---- Attributes

Attr attr_of(const Conversion *c, const char *theirs, const char *ours) {
    Attr attr = {0};
    for (int i = 0; i < c->node->attr_count; i++) {
        if (!c->node->attrs[i].kind || strcmp(c->node->attrs[i].name, theirs) != 0) continue;
        if (attr.kind) refuse_node(c, JIT_ERR_FORMAT, "attribute '%s' is given twice", theirs);
        attr = c->node->attrs[i];
        c->is_attr_read[i] = true;
    }
    attr.name = ours;
    return attr;
}

void ignore_attr(const Conversion *c, const char *name) { attr_of(c, name, NULL); }

static Attr attr_or(const Conversion *c, Attr fallback) {
    Attr attr = attr_of(c, fallback.name, fallback.name);
    if (attr.kind && attr.kind != fallback.kind)
        refuse_node(c, JIT_ERR_FORMAT, "attribute '%s' has the wrong type", attr.name);
    return attr.kind == fallback.kind ? attr : fallback;
}

int64_t int_or(const Conversion *c, const char *name, int64_t fallback) {
    return attr_or(c, INT_ATTR(name, fallback)).i;
}
double real_or(const Conversion *c, const char *name, double fallback) {
    return attr_or(c, FLOAT_ATTR(name, fallback)).f;
}

bool flag_or(const Conversion *c, const char *name, bool fallback) {
    int64_t value = int_or(c, name, fallback);
    if (value != 0 && value != 1) refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute '%s' must be 0 or 1", name);
    return value;
}

int64_t count_attr(const Conversion *c, const char *name) {
    int64_t count = int_or(c, name, 0);
    if (count >= 1 && count <= INT32_MAX) return count;
    refuse_node(c, JIT_ERR_FORMAT, "attribute '%s' must be from 1 to %d, not %" PRId64, name, INT32_MAX, count);
    return 1;
}

Value *tensor_attr(const Conversion *c, const char *name) {
    Attr attr = attr_of(c, name, NULL);
    if (attr.kind == ATTR_LATE) return attr.tensor;
    if (attr.kind != ATTR_INTS)
        return attr.kind ? refuse_node(c, JIT_ERR_FORMAT, "attribute '%s' has the wrong type", name) : NULL;
    Tensor list = tensor_create(c->graph->arena, &FIXED_TYPE(JIT_I64, attr.count));
    for (int i = 0; i < attr.count; i++) tensor_set(&list, i, (Scalar){.i = attr.ints[i]});
    return graph_constant(c->graph, &list);
}

int choice_of(const Conversion *c, const char *name, const char *const *words, int count) {
    const char *word = attr_or(c, STRING_ATTR(name, words[0])).string;
    for (int i = 0; i < count; i++)
        if (!strcmp(word, words[i])) return i;
    refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute '%s' is '%s', which is not supported", name, word);
    return 0;
}

Attr input_or_attr(const Conversion *c, int index, const char *theirs, const char *ours) {
    return input_of(c, index) ? LATE_ATTR(ours, input_of(c, index)) : attr_of(c, theirs, ours);
}

jit_dtype dtype_attr(const Conversion *c, const char *name) {
    int64_t data_type = int_or(c, name, 0);
    if (data_type && !onnx_dtype(data_type))
        refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute '%s': ONNX data type %s is not supported", name,
                    data_type_name(c->graph->arena, (uint64_t)data_type));
    return onnx_dtype(data_type);
}

jit_dtype dtype_or(const Conversion *c, const char *name, jit_dtype fallback) {
    jit_dtype dtype = dtype_attr(c, name);
    return dtype ? dtype : fallback;
}

const NarrowType *narrow_attr(const Conversion *c, const char *name) {
    return c->node->narrow_types ? narrow_type(int_or(c, name, 0)) : NULL;
}

const NarrowType *narrow_input(const Conversion *c, int index) {
    return index < c->node->input_count ? narrow_type_of(c->node->narrow_types, c->node->inputs[index]) : NULL;
}

Value *at_precision(const Conversion *c, const char *name, Value *x) {
    return dtype_attr(c, name) == JIT_F64 ? as_dtype(x, JIT_F64) : x;
}

// ---- What is left

const char *unread_input(Arena *arena, const OnnxNode *node, int index) {
    const char *name = node->inputs[index]->name;
    return name ? arena_printf(arena, "input %d, '%s', is not supported", index + 1, name)
                : arena_printf(arena, "input %d is not supported", index + 1);
}

void refuse_unread_attrs(const Conversion *c) {
    const OnnxNode *node = c->node;
    for (int i = 0; i < node->attr_count; i++)
        if (!c->is_attr_read[i])
            refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute '%s' is not supported%s", node->attrs[i].name,
                        node->attrs[i].kind ? "" : " with a value of this type");
}

void refuse_unread(const Conversion *c) {
    const OnnxNode *node = c->node;
    refuse_unread_attrs(c);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !c->is_input_read[i] && !c->graph->error.status)
            refuse_node(c, JIT_ERR_UNSUPPORTED, "%s", unread_input(c->graph->arena, node, i));
    for (int i = 0; i < node->output_count; i++)
        if (!c->outputs[i]) refuse_node(c, JIT_ERR_UNSUPPORTED, "output %d is not supported", i + 1);
}
