#include "lib/graph/defaults.h"

#include "lib/base/text.h"
#include "lib/graph/composites/formula.h"

jit_status infer_default_input(Node *node) {
    const Attr *shape = node_attr(node, "shape");
    if (has_late_attr(node)) return fail_at(node, JIT_ERR_ARGUMENT, "shape must be a list of literal integers");
    for (int axis = 0; axis < shape->count; axis++)
        if (shape->ints[axis] < JIT_DYNAMIC) return fail_at(node, JIT_ERR_ARGUMENT, "a size must be -1 or more");
    make_output(node, input_type(node, 0));
    return check_rank_limit(node, shape->count);
}

DEFINITION(default_input) { return node_input(node, 0); }

const char *default_name(const Node *node) { return node_attr(node, "name")->string; }

Type default_input_type(const Node *node) {
    const Attr *shape = node_attr(node, "shape");
    if (!shape->kind) return node->outputs->type;
    Type type = {.dtype = node->outputs->type.dtype, .rank = shape->count};
    for (int axis = 0; axis < type.rank; axis++) type.dim[axis] = dim_of(shape->ints[axis]);
    return type;
}

Node *find_default(const Graph *graph, const char *name) {
    EACH_NODE (node, graph)
        if (node_is(node, OP_DEFAULT_INPUT) && !strcmp(default_name(node), name)) return node;
    return NULL;
}

static jit_status refuse_name(const Graph *graph, const char *name, jit_error *error) {
    enum { MOST_BYTES = 600 };
    Text names = {.arena = graph->arena};
    EACH_NODE (node, graph)
        if (node_is(node, OP_DEFAULT_INPUT) && names.size < MOST_BYTES)
            text_printf(&names, "%s%s", names.size ? ", " : "", default_name(node));
    return fail(error, JIT_ERR_ARGUMENT, "no input with a default is named '%s'; there are %s%s", name,
                names.size ? names.data : "none", names.size < MOST_BYTES ? "" : " and more");
}

static void **slot_named(Graph *graph, Map *map, const char *name) {
    return map_slot(graph->arena, map, name, strlen(name));
}

jit_status replace_defaults(Graph *graph, const char *names, jit_error *error) {
    Map defaults = {0}, parameters = {0};
    EACH_NODE (node, graph)
        if (node_is(node, OP_DEFAULT_INPUT))
            *slot_named(graph, &defaults, default_name(node)) = node;
        else if (node_is(node, OP_PARAMETER) && node->outputs->name)
            *slot_named(graph, &parameters, node->outputs->name) = node->outputs;
    for (char *rest = arena_string(graph->arena, names, strlen(names)), *name; (name = strsep(&rest, ","));) {
        void **parameter = slot_named(graph, &parameters, name);
        if (*parameter) continue;
        const Node *node = map_get(&defaults, name, strlen(name));
        if (!node) return refuse_name(graph, name, error);
        Type type = default_input_type(node);
        Value *value = *parameter = graph_parameter(graph, name, &type);
        if (!value) return graph_status(graph, error);
        graph_move_before(value->producer, graph->first);
    }
    EACH_NODE (node, graph) {
        Value *parameter = node_is(node, OP_DEFAULT_INPUT) ? *slot_named(graph, &parameters, default_name(node)) : NULL;
        if (!parameter) continue;
        value_replace_uses(node->outputs, parameter);
        graph_remove(node);
    }
    return JIT_OK;
}

bool keep_defaults(Graph *graph) {
    int count = graph->node_count;
    EACH_NODE (node, graph) {
        if (!node_is(node, OP_DEFAULT_INPUT)) continue;
        value_replace_uses(node->outputs, node_input(node, 0));
        graph_remove(node);
    }
    return graph->node_count != count;
}

const Tensor *final_constant(Value *value) {
    Node *node = value->producer;
    if (node_is(node, OP_DEFAULT_INPUT)) node->op = &ops[OP_IDENTITY];
    return value_constant(node_is(node, OP_IDENTITY) ? node_input(node, 0) : value);
}
