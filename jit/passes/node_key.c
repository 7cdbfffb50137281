#include "jit/passes/node_key.h"

#include "lib/graph/control.h"

// Larger constants are equal only if they are the same memory, so that weights are never read.
enum { COMPARED_BYTES = 1024 };

static void put_word(Text *key, int64_t word) { text_append(key, &word, sizeof word); }

static void put_dims(Text *key, const Dim *dims, int count) {
    put_word(key, count);
    for (int i = 0; i < count; i++) {
        Dim simplest = dim_simplified(dims[i]);
        text_append(key, &simplest, sizeof simplest);
    }
}

static void put_type(Text *key, const Type *type) {
    put_word(key, type->dtype);
    put_dims(key, type->dim, type->rank);
}

static void put_elements(Text *key, const Tensor *tensor) {
    const Type *type = &tensor->type;
    if (type_bytes(type) <= COMPARED_BYTES)
        text_append(key, tensor->data, (size_t)type_bytes(type));
    else
        put_word(key, (intptr_t)tensor->data);
}

static void put_attr(Text *key, const Attr *attr) {
    put_word(key, attr->kind);
    if (attr->kind == ATTR_INTS || attr->kind == ATTR_FLOATS) {
        put_word(key, attr->count);
        text_append(key, attr->ints, (size_t)attr->count * sizeof *attr->ints);
    } else if (attr->kind == ATTR_DIMS) {
        put_dims(key, attr->dims, attr->count);
    } else if (attr->kind == ATTR_STRING) {
        text_append(key, attr->string, strlen(attr->string) + 1);
    } else if (attr->kind != ATTR_ABSENT) {
        put_word(key, attr->i); // a float by its bits, which keeps -0 apart from 0
    }
}

void append_node_key(Text *key, const Node *node) {
    put_word(key, node_is_control(node)        ? (intptr_t)node->control
                  : node_is(node, OP_EXECUTOR) ? (intptr_t)node->body
                                               : (intptr_t)node->op);
    put_word(key, node->input_count);
    for (int i = 0; i < node->input_count; i++) put_word(key, node_input(node, i)->id);
    for (int i = 0; i < node->op->attr_count; i++) put_attr(key, &node->attrs[i]);
    if (node_holds_elements(node) || node_is(node, OP_PARAMETER)) put_type(key, &node->outputs->type);
    if (node_is(node, OP_CONSTANT)) put_elements(key, node->constant);
}
