// Common subexpression elimination. A node's key is its op, inputs and attributes, as bytes. Inputs are merged before
// their readers, so one sweep finds equal subgraphs of any depth.
#include "jit/passes/passes.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/graph/visitor.h"

// Larger constants are equal only if they are the same memory, so that weights are never read.
enum { COMPARED_BYTES = 1024 };

static void put_word(Text *key, int64_t word) { text_append(key, &word, sizeof word); }

static void put_constant(Text *key, const Tensor *tensor) {
    const Type *type = &tensor->type;
    put_word(key, type->dtype * (JIT_MAX_RANK + 1) + type->rank);
    text_append(key, type->dim, (size_t)type->rank * sizeof *type->dim);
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
    } else if (attr->kind == ATTR_STRING) {
        text_append(key, attr->string, strlen(attr->string) + 1);
    } else if (attr->kind != ATTR_ABSENT) {
        put_word(key, attr->i); // a float by its bits, which keeps -0 apart from 0
    }
}

static void make_key(Text *key, const Node *node) {
    key->size = 0;
    put_word(key, node_is(node, OP_EXECUTOR) ? (intptr_t)node->body : (intptr_t)node->op);
    put_word(key, node->input_count);
    for (int i = 0; i < node->input_count; i++) put_word(key, node_input(node, i)->id);
    for (int i = 0; i < node->op->attr_count; i++) put_attr(key, &node->attrs[i]);
    if (node_is(node, OP_CONSTANT)) put_constant(key, node->constant);
}

static bool may_have_twin(const Node *node) {
    return !node_is(node, OP_PARAMETER) && !node_is(node, OP_RESULT) && !node_has_effects(node);
}

static bool run_cse(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass, (void)context;
    Arena *scratch = arena_create(graph->arena);
    Text key = {.arena = scratch};
    Map seen = {0};
    int count = graph->node_count;
    EACH_NODE (node, graph) {
        if (!may_have_twin(node)) continue;
        make_key(&key, node);
        void **slot = map_slot(scratch, &seen, key.data, key.size);
        Node *twin = *slot;
        if (!twin) {
            *slot = node;
            continue;
        }
        for (int i = 0; i < node->output_count; i++) value_replace_uses(&node->outputs[i], &twin->outputs[i]);
        graph_remove(node);
    }
    arena_release(scratch);
    return graph->node_count != count;
}

const Pass cse_pass = {.name = "cse", .run = run_cse};
