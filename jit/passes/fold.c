// Constant folding with the reference interpreter. The interpreter is slow, so this folds only small tensors of fixed
// shapes. Other constant work becomes executors, which the planner runs once. A view is free at run time, so it is
// folded only if its result has one element. An operator that reads a view of a constant still folds.
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"
#include "lib/reference/interpreter.h"
#include "lib/reference/sizes.h"

enum { SMALL_ELEMENTS = 1024, MAX_VIEW_DEPTH = 4 };

// The number of elements of the small constant that the value is, or is a view of. Returns -1 if there is no such
// constant.
static int64_t constant_elements(const Value *value) {
    for (int depth = 0; depth <= MAX_VIEW_DEPTH; depth++) {
        const Node *node = value->producer;
        if (!node_is(node, OP_CONSTANT) && node->op->fuses_as != VIEW) break;
        if (!is_static(value) || !type_is_fixed(&value->type) || type_elements(&value->type) > SMALL_ELEMENTS) break;
        if (node_is(node, OP_CONSTANT)) return type_elements(&value->type);
        value = node_input(node, 0);
    }
    return -1;
}

// A result may not be larger than the constants that it comes from, so broadcasts and ranges are not expanded.
static bool is_foldable(const Node *node) {
    OpClass kind = node->op->fuses_as;
    if (kind == STRUCTURAL || kind == OPAQUE) return false;
    if (node_is(node, OP_DEQUANTIZE)) return false; // the pass `quantized` looks for it
    int64_t given = 0, made = 0;
    for (int i = 0; i < node->input_count; i++) {
        int64_t elements = constant_elements(node_input(node, i));
        if (elements < 0) return false;
        given += elements;
    }
    for (int i = 0; i < node->output_count && made <= SMALL_ELEMENTS; i++) {
        if (!type_is_fixed(&node->outputs[i].type)) return false;
        made += type_elements(&node->outputs[i].type);
    }
    return made == 1 || (kind != VIEW && made <= given && made <= SMALL_ELEMENTS);
}

// Recurses only through the views that constant_elements allowed.
static jit_status evaluate(Arena *scratch, const Node *node, Tensor *outputs) {
    if (node_is(node, OP_CONSTANT)) {
        *outputs = *node->constant;
        return JIT_OK;
    }
    Tensor *inputs = NEW(scratch, Tensor, node->input_count);
    for (int i = 0; i < node->input_count; i++) TRY(evaluate(scratch, node_input(node, i)->producer, &inputs[i]));
    return reference_evaluate(scratch, node, inputs, outputs, NULL);
}

// If evaluation fails, as for an index out of range, the operator stays, so that the run reports the error.
static bool fold(Node *node) {
    Arena *scratch = arena_create(node->graph->arena);
    Tensor *outputs = NEW(scratch, Tensor, node->output_count);
    bool folds = evaluate(scratch, node, outputs) == JIT_OK;
    if (folds) {
        Value **constants = NEW(scratch, Value *, node->output_count);
        begin_replacing(node);
        for (int i = 0; i < node->output_count; i++) constants[i] = graph_constant(node->graph, &outputs[i]);
        finish_replacing(node, constants);
    }
    arena_release(scratch);
    return folds;
}

static bool fold_into_sizes(Node *node) {
    if (!node->input_count) return false;
    begin_replacing(node);
    Value *sizes = fold_sizes(node);
    if (sizes) finish_replacing(node, &sizes);
    stop_replacing(node);
    return sizes != NULL;
}

static bool run_fold(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass, (void)context;
    bool changed = false;
    EACH_NODE (node, graph) changed |= is_foldable(node) ? fold(node) : fold_into_sizes(node);
    return changed;
}

const Pass fold_pass = {.name = "fold", .run = run_fold};
