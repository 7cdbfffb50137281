// Adding a body's nodes to the graph, with model-local functions inlined at each call.
//
// Nodes wait on a stack, the first on top. One whose input is not made yet puts its producer above itself, since tools
// that edit models often leave them unsorted, and a call puts its function's nodes there.
#include "lib/formats/onnx/importer.h"

#include "lib/formats/onnx/sequence.h"
#include "lib/graph/control.h"

// One node in one scope.
typedef struct {
    Scope *scope, *call; // the second is the function's, once it has been entered
    Field message;
    enum { UNSEEN, WAITING, DONE } state;
} NodeStep;

typedef LIST(NodeStep *) StepStack;

// With none of the three, it is an input that a function's caller omitted.
typedef struct {
    Value *value;
    NodeStep *producer;
    Field initializer;
} NameBinding;

// ---- Names

static NameBinding *find(const Scope *scope, Field name) {
    return name.size ? map_get(&scope->bindings, name.data, name.size) : NULL;
}

bool is_bound(const Scope *scope, Field name) { return find(scope, name); }

Value *bound_value(const Scope *scope, Field name) {
    const NameBinding *binding = find(scope, name);
    return binding ? binding->value : NULL;
}

static void define(Importer *im, Scope *scope, Field name, NameBinding binding) {
    Reader *r = im->reader;
    if (!name.size) return;
    void **slot = map_slot(r->arena, &scope->bindings, name.data, name.size);
    if (*slot && binding.producer) refuse_file(r, JIT_ERR_FORMAT, "'%s' is defined twice", text_of(r->arena, name));
    *slot = COPY(r->arena, NameBinding, &binding, 1);
}

// Only the graph's own names reach the user: a function's are the same in every call.
static void fill(Importer *im, const Scope *scope, Field name, Value *value) {
    if (!name.size || !value) return;
    find(scope, name)->value = value;
    if (scope->body == &im->main && !value->name) value->name = text_of(im->graph->arena, name);
}

void bind_value(Importer *im, Scope *scope, Field name, Value *value) {
    define(im, scope, name, (NameBinding){.value = value});
}

static Value *read_initializer(Importer *im, Field message) {
    if (message.tag != GRAPH_SPARSE_INITIALIZER) return read_constant(im->reader, im->graph, message);
    Tensor tensor;
    return read_sparse_tensor(im->reader, message, &tensor) ? NULL : graph_constant(im->graph, &tensor);
}

// Gives a subgraph a parameter for each value that its owner has captured so far.
static void add_captured_parameters(const Scope *scope) {
    const ValueList *captured = &scope->owner->captured;
    for (int i = scope->graph->parameters.count - scope->input_count; i >= 0 && i < captured->count; i++)
        graph_parameter(scope->graph, captured->items[i]->name,
                        &(Type){.dtype = captured->items[i]->type.dtype, .rank = JIT_DYNAMIC});
}

// The initializer of a narrow type that the name stands for, if any, here or further out.
static Field narrow_initializer(Importer *im, const Scope *scope, Field name) {
    while (scope && !find(scope, name)) scope = scope->outer;
    Field tensor = scope ? find(scope, name)->initializer : (Field){0};
    bool is_dense = tensor.tag == GRAPH_INITIALIZER;
    return is_dense && narrow_type((int64_t)field_of(im->reader, tensor, TENSOR_DATA_TYPE).number) ? tensor
                                                                                                   : (Field){0};
}

// A subgraph reads a value of a graph around it through a new parameter. A constant is copied instead.
static Value *capture_value(Importer *im, const Scope *scope, Value *outside) {
    if (!outside || im->reader->error->status) return NULL;
    Value *inside = NULL;
    if (value_constant(outside)) {
        inside = first_output(graph_add_copy(scope->graph, outside->producer, NULL));
    } else {
        PUSH(im->reader->arena, &scope->owner->captured, outside);
        add_captured_parameters(scope);
        inside = scope->graph->parameters.items[scope->graph->parameters.count - 1]->outputs;
    }
    Map *types = &im->reader->narrow_types;
    return noted_as(types, inside, narrow_type_of(types, outside));
}

static OnnxSequence capture_sequence(Importer *im, const Scope *scope, OnnxSequence sequence) {
    if (sequence.carried)
        refuse_file(im->reader, JIT_ERR_UNSUPPORTED, "a nested subgraph uses a sequence that a Loop carries");
    ValueList items = {0};
    EACH (item, sequence.items) PUSH(im->reader->arena, &items, capture_value(im, scope, *item));
    sequence.items = items;
    sequence.whole = capture_value(im, scope, sequence.whole);
    sequence.sizes = capture_value(im, scope, sequence.sizes);
    return sequence;
}

static Value *capture(Importer *im, Scope *scope, Field name) {
    const NameBinding *binding = find(scope->outer, name);
    if (binding && binding->producer && binding->producer->state != DONE)
        refuse_file(im->reader, JIT_ERR_FORMAT, "a subgraph uses '%s' before it is computed",
                    text_of(im->reader->arena, name));
    Field packed = narrow_initializer(im, scope->outer, name);
    if (packed.tag) { // decoded outside, it would be stored at full width
        bind_value(im, scope, name, read_constant(im->reader, scope->graph, packed));
        return bound_value(scope, name);
    }
    Value *outside = look_up(im, scope->outer, name), *inside = capture_value(im, scope, outside);
    const OnnxSequence *sequence = sequence_of(&im->reader->sequences, outside);
    if (inside && sequence) as_sequence(&im->reader->sequences, inside, capture_sequence(im, scope, *sequence));
    if (inside) bind_value(im, scope, name, inside);
    return inside;
}

Value *look_up(Importer *im, Scope *scope, Field name) {
    const NameBinding *binding = find(scope, name);
    if (!binding && scope->outer) return capture(im, scope, name);
    if (!binding) {
        refuse_file(im->reader, JIT_ERR_FORMAT, "'%s' is used but never defined", text_of(im->reader->arena, name));
        return NULL;
    }
    if (!binding->value && binding->initializer.tag) fill(im, scope, name, read_initializer(im, binding->initializer));
    return binding->value;
}

void bind_initializer(Importer *im, Scope *scope, Field message) {
    Reader *r = im->reader;
    Field tensor = message.tag == GRAPH_SPARSE_INITIALIZER ? field_of(r, message, SPARSE_VALUES) : message;
    Field name = field_of(r, tensor, TENSOR_NAME);
    define(im, scope, name, (NameBinding){.initializer = message});
    if (name.size && onnx_dtype((int64_t)field_of(r, tensor, TENSOR_DATA_TYPE).number)) look_up(im, scope, name);
}

// ---- Steps

static void push_body(Importer *im, Scope *scope, StepStack *stack) {
    Reader *r = im->reader;
    int first = stack->count;
    EACH_FIELD (node, r, scope->body->message, scope->body->node_tag) {
        NodeStep *step = COPY(r->arena, NodeStep, (&(NodeStep){.scope = scope, .message = node}), 1);
        EACH_FIELD (name, r, node, NODE_OUTPUT) define(im, scope, name, (NameBinding){.producer = step});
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
    EACH_FIELD (name, r, step->message, NODE_INPUT) {
        const NameBinding *binding = find(step->scope, name);
        if (!binding || !binding->producer || binding->producer->state == DONE) continue;
        if (binding->producer->state == WAITING)
            refuse_file(r, JIT_ERR_FORMAT, "'%s' is computed from itself", text_of(r->arena, name));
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

// ---- Subgraphs

static jit_dtype flex_attention_dtype(const OnnxNode *node) {
    for (const Attr *attr = node->attrs; attr < node->attrs + node->attr_count; attr++)
        if (attr->kind == ATTR_INT && !strcmp(attr->name, "softmax_precision")) return onnx_dtype(attr->i);
    return node->input_count && node->inputs[0] && node->inputs[0]->type.dtype == JIT_F64 ? JIT_F64 : JIT_F32;
}

// A subgraph need not declare its inputs' types, so they follow from the node's. 0 if it has no such input.
static jit_dtype subgraph_input_dtype(const OnnxNode *node, int index) {
    if (!strcmp(node->op_type, "Loop") && index < 2) return index ? JIT_BOOL : JIT_I64;
    if (!strcmp(node->op_type, "FlexAttention")) return index ? 0 : flex_attention_dtype(node);
    index += !strcmp(node->op_type, "Scan") && node->opset < 9;
    return index < node->input_count && node->inputs[index] ? node->inputs[index]->type.dtype : 0;
}

static void refuse_narrow_port(Reader *r, const Value *value) {
    const NarrowType *type = narrow_type_of(&r->narrow_types, value);
    if (type) refuse_file(r, JIT_ERR_UNSUPPORTED, "an input or output of a subgraph has ONNX data type %s", type->name);
}

static bool carries_sequence(const Reader *r, const OnnxNode *node, int input) {
    return !strcmp(node->op_type, "Loop") && input >= 2 && input < node->input_count &&
           sequence_of(&r->sequences, node->inputs[input]);
}

// For a sequence that it carries, a Loop's body gives the stack of the tensors that one turn appends.
static Value *subgraph_result(Importer *im, const Scope *scope, Value *value) {
    Reader *r = im->reader;
    const OnnxSequence *sequence = sequence_of(&r->sequences, value);
    int input = im->graph->results.count + 1;
    bool is_carried = input < scope->input_count && carries_sequence(r, scope->owner, input);
    if (r->error->status || (!sequence && !is_carried)) return value;
    if (sequence && is_carried && sequence->items.count &&
        sequence->carried == im->graph->parameters.items[input]->outputs)
        return APPLY_WITH(im->graph, OP_STACK, sequence->items.items, sequence->items.count, NULL, 0);
    refuse_file(r, JIT_ERR_UNSUPPORTED, "a subgraph may only give a sequence that its Loop carries and appends to");
    return NULL;
}

static void fill_subgraph(Importer *im, Scope *scope) {
    Reader *r = im->reader;
    Field message = scope->body->message;
    for (int i = 0; i < scope->owner->input_count; i++) refuse_narrow_port(r, scope->owner->inputs[i]);
    EACH_FIELD (tensor, r, message, GRAPH_INITIALIZER) bind_initializer(im, scope, tensor);
    EACH_FIELD (tensor, r, message, GRAPH_SPARSE_INITIALIZER) bind_initializer(im, scope, tensor);
    EACH_FIELD (info, r, message, GRAPH_INPUT) {
        Field name = field_of(r, info, INFO_NAME);
        Type type = {.dtype = subgraph_input_dtype(scope->owner, scope->input_count), .rank = JIT_DYNAMIC};
        if (!type.dtype && is_bound(scope, name)) continue; // old files list initializers as inputs
        if (!type.dtype)
            refuse_file(r, JIT_ERR_FORMAT, "the node gives nothing for input '%s' of its subgraph",
                        text_of(r->arena, name));
        Value *input = graph_parameter(im->graph, text_of(r->arena, name), &type);
        if (carries_sequence(r, scope->owner, scope->input_count))
            as_sequence(&r->sequences, input, (OnnxSequence){.carried = input});
        bind_value(im, scope, name, input);
        scope->input_count++;
    }
    add_nodes(im, scope);
    EACH_FIELD (info, r, message, GRAPH_OUTPUT) {
        Value *value = look_up(im, scope, field_of(r, info, INFO_NAME));
        if (!value) refuse_file(r, JIT_ERR_FORMAT, "an output of a subgraph has no value");
        refuse_narrow_port(r, value);
        graph_result(im->graph, NULL, subgraph_result(im, scope, value));
    }
}

static void read_subgraphs(Importer *im, const NodeStep *step, OnnxNode *node) {
    Reader *r = im->reader;
    Graph *around = im->graph;
    Scope scopes[2] = {0};
    bool is_loop = strcmp(node->op_type, "If") != 0;
    im->loop_nesting += is_loop;
    if (im->nesting++ == MAX_CONTROL_NESTING)
        refuse_file(r, JIT_ERR_LIMIT, "control flow is nested past the limit of %d", MAX_CONTROL_NESTING);
    EACH_FIELD (attribute, r, step->message, NODE_ATTRIBUTE) {
        const Body *body = subgraph_of(im, step->scope->body, attribute);
        if (!body) continue;
        Graph *graph = graph_create(around->arena, string_of(r, attribute, ATTRIBUTE_NAME));
        graph->registry = around->registry;
        Scope *scope = &scopes[node->subgraph_count];
        *scope = (Scope){body, .attrs = step->scope->attrs, .outer = step->scope, .graph = graph, .owner = node};
        node->subgraphs[node->subgraph_count++] = im->graph = graph;
        r->error = &graph->error;
        fill_subgraph(im, scope);
        im->graph = around;
        r->error = &around->error;
        if (!r->error->status) graph_status(graph, r->error);
    }
    for (const Scope *scope = scopes; scope < scopes + 2 && scope->owner; scope++) add_captured_parameters(scope);
    im->nesting--;
    im->loop_nesting -= is_loop;
}

// ---- Operators

static void add_operator(Importer *im, const NodeStep *step, const OnnxNode *node) {
    Value **outputs = NEW(im->reader->arena, Value *, node->output_count);
    onnx_add_node(im->graph, node, outputs);
    int position = 0;
    EACH_FIELD (name, im->reader, step->message, NODE_OUTPUT)
        if (position < node->output_count) fill(im, step->scope, name, outputs[position++]);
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
        if (name.size) fill(im, step->scope, name, look_up(im, step->call, result));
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
