// Adding a body's nodes to the graph, with model-local functions inlined at each call.
//
// Nodes wait on a stack, the first on top. One whose input is not made yet puts its producer above itself, since tools
// that edit models often leave them unsorted, and a call puts its function's nodes there.
#include "lib/formats/onnx/importer.h"

typedef LIST(NodeStep *) StepStack;

static void push_body(Importer *im, Scope *scope, StepStack *stack) {
    Reader *r = im->reader;
    int first = stack->count;
    EACH_FIELD (node, r, scope->body->message, scope->body->node_tag) {
        NodeStep *step = COPY(r->arena, NodeStep, (&(NodeStep){.scope = scope, .message = node}), 1);
        EACH_FIELD (name, r, node, NODE_OUTPUT) define_name(im, scope, name, (NameBinding){.producer = step});
        PUSH(r->arena, stack, step);
    }
    for (int last = stack->count - 1; first < last; first++, last--) {
        NodeStep *step = stack->items[first];
        stack->items[first] = stack->items[last];
        stack->items[last] = step;
    }
}

static void push_producers(Importer *im, const NodeStep *step, StepStack *stack) {
    Reader *r = im->reader;
    FieldList names = {0};
    list_used_names(r, step->message, &names);
    EACH (name, names) {
        const NameBinding *binding = find_name(step->scope, *name);
        if (!binding || !binding->producer || binding->producer->state == DONE) continue;
        if (binding->producer->state == WAITING)
            refuse_file(r, JIT_ERR_FORMAT, "'%s' is computed from itself", text_of(r->arena, *name));
        PUSH(r->arena, stack, binding->producer);
    }
}

static bool takes_subgraphs(const Importer *im, const NodeStep *step) {
    const char *op = string_of(im->reader, step->message, NODE_OP);
    return (!strcmp(op, "If") || !strcmp(op, "Loop") || !strcmp(op, "Scan") || !strcmp(op, "FlexAttention")) &&
           !callee(im, step->message);
}

// Also makes the node the origin of what is added next.
static OnnxNode read_node(Importer *im, const NodeStep *step) {
    Reader *r = im->reader;
    Arena *lasting = im->graph->arena;
    ValueList inputs = {0};
    EACH_FIELD (name, r, step->message, NODE_INPUT)
        PUSH(r->arena, &inputs, name.size ? look_up(im, step->scope, name) : NULL);
    Origin *origin = NEW(lasting, Origin, 1);
    origin->op = text_of(lasting, field_of(r, step->message, NODE_OP));
    im->graph->origin = origin;
    LIST(Attr) attrs = {0};
    EACH_FIELD (message, r, step->message, NODE_ATTRIBUTE) {
        Attr attr;
        if (field_of(r, message, ATTRIBUTE_GRAPH).tag && takes_subgraphs(im, step)) continue;
        if (read_attr(im, &step->scope->attrs, message, &attr)) PUSH(r->arena, &attrs, attr);
    }
    const char *domain = string_of(r, step->message, NODE_DOMAIN);
    OnnxNode node = {.op_type = origin->op,
                     .domain = domain,
                     .opset = opset_of(im, step->scope->body, domain),
                     .inputs = inputs.items,
                     .input_count = inputs.count,
                     .attrs = attrs.items,
                     .attr_count = attrs.count,
                     .narrow_types = &r->narrow_types,
                     .sequences = &r->sequences,
                     .is_in_loop = im->loop_nesting > 0};
    int position = 0;
    EACH_FIELD (name, r, step->message, NODE_OUTPUT) {
        if (!position++) origin->name = text_of(lasting, name);
        if (name.size || !strcmp(node.op_type, "Split")) node.output_count = position; // Split counts its omitted parts
    }
    return node;
}

static void add_operator(Importer *im, const NodeStep *step, const OnnxNode *node) {
    Value **outputs = NEW(im->reader->arena, Value *, node->output_count);
    onnx_add_node(im->graph, node, outputs);
    int position = 0;
    EACH_FIELD (name, im->reader, step->message, NODE_OUTPUT)
        if (position < node->output_count) fill_name(im, step->scope, name, outputs[position++]);
}

// ---- Calls

static void refuse_call(Importer *im, const char *cause) {
    if (!im->graph->error.status) fail_at_origin(&im->graph->error, im->graph->origin, JIT_ERR_FORMAT, cause);
}

static void pass_attrs(Importer *im, Scope *scope, const OnnxNode *call) {
    Reader *r = im->reader;
    Field function = scope->body->message;
    Map declared = {0};
    EACH_FIELD (name, r, function, FUNCTION_ATTRIBUTE)
        if (name.size) *map_slot(r->arena, &declared, name.data, name.size) = scope;
    EACH_FIELD (message, r, function, FUNCTION_DEFAULT) {
        Attr *attr = NEW(r->arena, Attr, 1);
        if (!read_attr(im, &scope->attrs, message, attr)) continue;
        *map_slot(r->arena, &declared, attr->name, strlen(attr->name)) = scope;
        *map_slot(r->arena, &scope->attrs, attr->name, strlen(attr->name)) = attr;
    }
    for (int i = 0; i < call->attr_count; i++) {
        const char *name = call->attrs[i].name;
        if (!map_get(&declared, name, strlen(name)))
            refuse_call(im, arena_printf(r->arena, "the function has no attribute '%s'", name));
        *map_slot(r->arena, &scope->attrs, name, strlen(name)) = COPY(r->arena, Attr, &call->attrs[i], 1);
    }
}

static Scope *enter_call(Importer *im, const Body *function, const OnnxNode *call) {
    Reader *r = im->reader;
    Scope *scope = COPY(r->arena, Scope, &(Scope){.body = function}, 1);
    pass_attrs(im, scope, call);
    int input = 0, outputs = 0;
    EACH_FIELD (name, r, function->message, FUNCTION_INPUT)
        bind_value(im, scope, name, input < call->input_count ? call->inputs[input++] : NULL);
    for (; input < call->input_count; input++)
        if (call->inputs[input]) refuse_call(im, unread_input(r->arena, call, input));
    EACH_FIELD (name, r, function->message, FUNCTION_OUTPUT) outputs++;
    if (outputs < call->output_count) refuse_call(im, "it has more outputs than the function");
    return scope;
}

static void leave_call(Importer *im, const NodeStep *step) {
    Field results = step->call->body->message;
    EACH_FIELD (name, im->reader, step->message, NODE_OUTPUT) {
        Field result = next_field(im->reader, &results, FUNCTION_OUTPUT);
        if (name.size) fill_name(im, step->scope, name, look_up(im, step->call, result));
    }
}

// Does what can be done of the step now. It is seen again when all that it has pushed is done.
static void advance(Importer *im, NodeStep *step, StepStack *stack) {
    if (step->state == UNSEEN) {
        step->state = WAITING;
        push_producers(im, step, stack);
    } else if (step->call) {
        leave_call(im, step);
        step->state = DONE;
    } else {
        OnnxNode node = read_node(im, step);
        const Body *function = callee(im, step->message);
        if (function) {
            step->call = enter_call(im, function, &node);
            push_body(im, step->call, stack);
        } else {
            if (takes_subgraphs(im, step)) read_subgraphs(im, step, &node);
            add_operator(im, step, &node);
            step->state = DONE;
        }
        im->graph->origin = NULL;
    }
}

void add_nodes(Importer *im, Scope *scope) {
    StepStack stack = {0};
    push_body(im, scope, &stack);
    while (stack.count && !im->reader->error->status) {
        NodeStep *step = stack.items[stack.count - 1];
        if (step->state == DONE)
            stack.count--;
        else
            advance(im, step, &stack);
    }
}
