// Reading the graphs that If, Loop, Scan and FlexAttention hold in their attributes.
#include "lib/formats/onnx/importer.h"
#include "lib/formats/onnx/sequence.h"
#include "lib/graph/control.h"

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
           sequence_behind(&r->sequences, node->inputs[input]);
}

// For a sequence that it carries, a Loop's body gives the stack of the tensors that one turn appends.
static Value *subgraph_result(Importer *im, const Scope *scope, Value *value) {
    Reader *r = im->reader;
    const OnnxSequence *sequence = sequence_behind(&r->sequences, value);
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
        if (!type.dtype && find_name(scope, name)) continue; // old files list initializers as inputs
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

void read_subgraphs(Importer *im, const NodeStep *step, OnnxNode *node) {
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

static void note_name(Reader *r, Map *names, Field name) {
    if (name.size) *map_slot(r->arena, names, name.data, name.size) = names;
}

static void list_free_names(Reader *r, Field graph, FieldList *names) {
    Map own = {0};
    FieldList used = {0};
    EACH_FIELD (info, r, graph, GRAPH_INPUT) note_name(r, &own, field_of(r, info, INFO_NAME));
    EACH_FIELD (tensor, r, graph, GRAPH_INITIALIZER) note_name(r, &own, initializer_name(r, tensor));
    EACH_FIELD (tensor, r, graph, GRAPH_SPARSE_INITIALIZER) note_name(r, &own, initializer_name(r, tensor));
    EACH_FIELD (node, r, graph, GRAPH_NODE) {
        EACH_FIELD (name, r, node, NODE_OUTPUT) note_name(r, &own, name);
        list_used_names(r, node, &used);
    }
    EACH_FIELD (info, r, graph, GRAPH_OUTPUT) PUSH(r->arena, &used, field_of(r, info, INFO_NAME));
    EACH (name, used) {
        if (!name->size || map_get(&own, name->data, name->size)) continue;
        note_name(r, &own, *name); // so that it is listed once
        PUSH(r->arena, names, *name);
    }
}

void list_used_names(Reader *r, Field node, FieldList *names) {
    EACH_FIELD (name, r, node, NODE_INPUT) PUSH(r->arena, names, name);
    EACH_FIELD (attribute, r, node, NODE_ATTRIBUTE) {
        Field graph = field_of(r, attribute, ATTRIBUTE_GRAPH);
        if (graph.tag) list_free_names(r, graph, names);
    }
}
