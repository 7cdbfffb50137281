// Specializing is copying: inference does the rest, once each value that decides a shape has become a constant, or
// sizes if it depends on symbols.
#include "lib/reference/specialize.h"

#include "lib/graph/gradients/gradient.h"
#include "lib/graph/rewrite.h"
#include "lib/reference/demand.h"
#include "lib/reference/interpreter.h"
#include "lib/reference/sizes.h"

#include <assert.h>
#include <inttypes.h>

// ---- Checking inputs

// Where a named dim was first seen.
typedef struct {
    const char *input;
    int64_t size;
} DimSize;

static jit_status check_input(const Graph *graph, const Value *parameter, const Type *given, DimSize *bindings,
                              jit_error *error) {
    const Type *declared = &parameter->type;
    const char *name = parameter->name ? parameter->name : "";
    if (given->dtype != declared->dtype || (declared->rank >= 0 && given->rank != declared->rank))
        return fail(error, given->dtype != declared->dtype ? JIT_ERR_DTYPE : JIT_ERR_SHAPE,
                    "input '%s' must be %s, not %s", name, show(declared).text, show(given).text);
    for (int axis = 0; axis < declared->rank; axis++) {
        int64_t dim = size_at(declared, axis), size = size_at(given, axis);
        if (dim >= 0 && size != dim)
            return fail(error, JIT_ERR_SHAPE, "input '%s': dim %d must be %" PRId64 ", not %" PRId64, name, axis, dim,
                        size);
        if (dim >= JIT_DYNAMIC || graph->dim_names_are_labels) continue;
        DimSize *binding = &bindings[JIT_DYNAMIC - 1 - dim];
        if (!binding->input) *binding = (DimSize){name, size};
        if (binding->size != size)
            return fail(error, JIT_ERR_SHAPE, "input '%s': dim %d (%s) is %" PRId64 ", but %" PRId64 " in input '%s'",
                        name, axis, graph_dim_name(graph, dim), size, binding->size, binding->input);
    }
    return JIT_OK;
}

jit_status graph_check_inputs(Arena *scratch, const Graph *graph, const Tensor *inputs, jit_error *error) {
    DimSize *bindings = NEW(scratch, DimSize, graph->dim_names.count);
    for (int i = 0; i < graph->parameters.count; i++)
        TRY(check_input(graph, graph->parameters.items[i]->outputs, &inputs[i].type, bindings, error));
    return JIT_OK;
}

// ---- Finding what decides shapes

bool *graph_deciding_parameters(Arena *arena, const Graph *graph) {
    bool *parameters = NEW(arena, bool, graph->parameters.count);
    Arena *scratch = arena_create(arena);
    const Graph *flat = without_executors(scratch, graph);
    const ValueDemand *demands = find_demands(scratch, flat, NULL);
    for (int i = 0; i < flat->parameters.count; i++)
        parameters[i] = demands[flat->parameters.items[i]->outputs->id] == NEEDED;
    arena_release(scratch);
    return parameters;
}

// ---- Evaluating what decides shapes

static bool reads_sizes(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (value_sizes(node_input(node, i))) return true;
    return false;
}

// On dims if it can, and otherwise on their numbers.
static void compute(const Node *node, Value **results) {
    Graph *graph = node->graph;
    *results = fold_sizes(node);
    if (*results) return;
    Tensor *tensors = NEW(graph->arena, Tensor, node->input_count + node->output_count);
    Tensor *outputs = tensors + node->input_count;
    for (int i = 0; i < node->input_count; i++) tensors[i] = *ask_for_elements(node_input(node, i));
    if (reference_evaluate(graph->arena, node, tensors, outputs, &graph->error)) return;
    for (int i = 0; i < node->output_count; i++) results[i] = graph_constant(graph, &outputs[i]);
}

// Replaces each operator by its elements. Only `shape` and `size` read parameters.
static void evaluate_operators(Graph *graph) {
    for (Node *node = graph->first; node && !graph->error.status;) {
        if (node->op->fuses_as == STRUCTURAL && !node_is_control(node)) {
            node = node->next;
            continue;
        }
        const Node *previous = node->previous;
        Value **results = NEW(graph->arena, Value *, node->output_count);
        begin_replacing(node);
        if (node->op->expand && (reads_only_shape(node) || reads_sizes(node)))
            node->op->expand(node, results);
        else
            compute(node, results);
        finish_replacing(node, results);
        node = previous ? previous->next : graph->first; // a composite leaves operators
    }
}

// ---- Copying

typedef struct {
    Graph *graph;
    Arena *scratch;
    const ValueDemand *demands;
    Value **copy_of; // by the source's value ids
    Dim *named;      // by the index of a dim's name: the first dim that had it, if that is symbolic
    int sizes_seen;
} Specializer;

// Many rules apply only to sizes of 0 and 1, so those become numbers. Dims of one name have been checked to be equal,
// unless names are only labels.
static Dim open_dim(Specializer *s, const Value *parameter, int axis, int64_t size) {
    int64_t declared = parameter->type.rank < 0 ? JIT_DYNAMIC : size_at(&parameter->type, axis);
    if (declared >= 0) return dim_of(size);
    const char *name = graph_dim_name(s->graph, declared);
    Dim *namesake = name ? &s->named[JIT_DYNAMIC - 1 - declared] : &(Dim){0};
    if (namesake->expr && !s->graph->dim_names_are_labels) return *namesake;
    if (!name || namesake->expr)
        name = arena_printf(s->scratch, "%s.shape[%d]", parameter->name ? parameter->name : "input", axis);
    Dim dim = symbols_add(s->graph->symbols, name, s->sizes_seen + axis, size);
    if (namesake->expr && dim_equal(*namesake, dim)) return *namesake;
    if (!namesake->expr) *namesake = dim;
    return dim_less(dim, 2) ? dim_of(dim_size(dim)) : dim;
}

bool elements_become_symbols(const Type *type) {
    return holds_dims_exactly(type->dtype) && type_elements(type) <= MAX_SIZES;
}

bool element_becomes_symbol(int64_t element) { return element >= 2 && element <= MAX_ELEMENTS; }

static Value *open_elements(Specializer *s, const Value *parameter, const Tensor *input) {
    Dim elements[MAX_SIZES];
    for (int i = 0; i < type_elements(&input->type); i++, s->sizes_seen++) {
        int64_t element = tensor_get(input, i).i;
        const char *name = parameter->name ? parameter->name : "input";
        if (input->type.rank) name = arena_printf(s->scratch, "%s[%d]", name, i);
        elements[i] = element_becomes_symbol(element) ? symbols_add(s->graph->symbols, name, s->sizes_seen, element)
                                                      : dim_of(element);
        dim_less(elements[i], 2); // for the guard, which simplifying relies on
    }
    return graph_sizes(s->graph, &input->type, elements);
}

static void copy_parameter(Specializer *s, const Value *parameter, const Tensor *input) {
    Type type = input->type;
    bool decides = s->demands[parameter->id] == NEEDED;
    for (int axis = 0; s->graph->symbols && axis < type.rank; axis++) {
        type.dim[axis] = open_dim(s, parameter, axis, size_at(&input->type, axis));
        if (decides) dim_size(type.dim[axis]);
    }
    s->sizes_seen += type.rank;
    s->copy_of[parameter->id] = graph_parameter(s->graph, parameter->name, &type);
    if (!decides || s->graph->error.status) return;
    if (s->graph->symbols && elements_become_symbols(&input->type)) {
        s->copy_of[parameter->id] = open_elements(s, parameter, input);
        return;
    }
    Tensor kept = tensor_copy(s->scratch, input);
    s->copy_of[parameter->id] = graph_constant(s->graph, &kept);
}

// The node is evaluated in a graph of its own, so that only its results reach the copy.
static void fold(const Specializer *s, const Node *node, Value **inputs, Value **outputs) {
    Graph *side = graph_create_like(arena_create(s->scratch), s->graph);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node_holds_elements(inputs[i]->producer)
                        ? first_output(graph_add_copy(side, inputs[i]->producer, NULL))
                        : graph_parameter(side, NULL, &inputs[i]->type);
    Node *copy = graph_add_copy(side, node, inputs);
    for (int i = 0; copy && i < node->output_count; i++) graph_result(side, NULL, &copy->outputs[i]);
    evaluate_operators(side);
    if (graph_status(side, &s->graph->error)) return;
    for (int i = 0; i < node->output_count; i++) {
        Node *known = node_input(side->results.items[i], 0)->producer;
        known->origin = node->origin;
        known->outputs->name = node->outputs[i].name;
        outputs[i] = first_output(graph_add_copy(s->graph, known, NULL));
    }
    arena_release(side->arena);
}

// Whether the node reads only known elements and gives few, so that folding it is cheap and fixes no size of a tensor.
static bool is_cheap_to_fold(const Node *node) {
    enum { FEW_ELEMENTS = 64 };
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const Value *value = i < node->input_count ? node_input(node, i) : &node->outputs[i - node->input_count];
        if (i < node->input_count && !node_holds_elements(value->producer)) return false;
        if (!type_is_fixed(&value->type) || type_elements(&value->type) > FEW_ELEMENTS) return false;
    }
    return node->op->fuses_as != OPAQUE;
}

static void copy_operator(const Specializer *s, const Node *node, Value **inputs, Value **outputs) {
    ValueDemand demand = node_holds_elements(node) ? NOT_WANTED : node_demand(node, s->demands);
    if (demand != NEEDED && !reads_only_shape(node)) {
        Node *copy = graph_add_copy(s->graph, node, inputs);
        for (int i = 0; copy && i < node->output_count; i++) outputs[i] = &copy->outputs[i];
        if (!copy || demand == NOT_WANTED || !is_cheap_to_fold(copy)) return;
        graph_remove(copy);
    }
    fold(s, node, inputs, outputs);
}

static void copy_control(const Specializer *s, const Node *node, ValueList inputs, Value **outputs);
static void open_gradient(const Specializer *s, const Node *node, ValueList inputs, Value **outputs);

static void copy_nodes(Specializer *s, const Graph *source) {
    ValueList inputs = {0}, outputs = {0};
    for (const Node *node = source->first; node && !s->graph->error.status; node = node->next) {
        if (node_is(node, OP_PARAMETER) || node_is(node, OP_RESULT)) continue;
        inputs.count = outputs.count = 0;
        for (int i = 0; i < node->input_count; i++) PUSH(s->scratch, &inputs, s->copy_of[node_input(node, i)->id]);
        for (int i = 0; i < node->output_count; i++) PUSH(s->scratch, &outputs, NULL);
        if (node_is(node, OP_GRADIENT) && node_demand(node, s->demands) != NEEDED)
            open_gradient(s, node, inputs, outputs.items);
        else if (node_is_control(node) && !node_is(node, OP_GRADIENT))
            copy_control(s, node, inputs, outputs.items);
        else
            copy_operator(s, node, inputs.items, outputs.items);
        for (int i = 0; i < node->output_count; i++) s->copy_of[node->outputs[i].id] = outputs.items[i];
    }
}

// ---- Control flow

// Specializes a body into `graph`, which is either a new body or, if the node is opened, the graph around it.
static void copy_body(Graph *graph, const Graph *body, const ValueDemand *demands, Value *const *arguments,
                      Value **results) {
    Arena *scratch = arena_create(graph->arena);
    body = without_executors(graph->arena, body);
    if (graph->error.status || graph_status(body, &graph->error)) return;
    assert(arguments);
    Specializer s = {graph, scratch, find_demands(scratch, body, demands),
                     .copy_of = NEW(scratch, Value *, body->value_ids)};
    for (int i = 0; i < body->parameters.count; i++) s.copy_of[body->parameters.items[i]->outputs->id] = arguments[i];
    copy_nodes(&s, body);
    for (int i = 0; i < body->results.count; i++) results[i] = s.copy_of[result_value(body, i)->id];
    arena_release(scratch);
}

// A constant moves into the body, where it can decide shapes and be folded.
static bool moves_inside(const Node *node, ValueList inputs, int input) {
    return input > carried_count(node) && node_holds_elements(inputs.items[input]->producer);
}

static ValueList kept_inputs(const Specializer *s, const Node *node, ValueList inputs) {
    ValueList kept = {0};
    for (int i = 0; i < inputs.count; i++)
        if (!moves_inside(node, inputs, i)) PUSH(s->scratch, &kept, inputs.items[i]);
    return kept;
}

// The new body has no results yet.
static Graph *static_body(const Specializer *s, const Node *node, int index, const ValueDemand *demands,
                          ValueList inputs, Value **results) {
    const Graph *source = body_at(node, index);
    Graph *body = graph_create_like(s->graph->arena, s->graph);
    body->name = source->name;
    Value **arguments = NEW(s->scratch, Value *, inputs.count);
    int first = node_is(node, OP_IF);
    for (int i = first; i < inputs.count; i++) {
        const Type *type = i ? &inputs.items[i]->type : &(Type){.dtype = JIT_I64};
        arguments[i] = moves_inside(node, inputs, i)
                           ? first_output(graph_add_copy(body, inputs.items[i]->producer, NULL))
                           : graph_parameter(body, placeholder_of(node, source, i)->name, type);
    }
    copy_body(body, source, demands, arguments + first, results);
    return body;
}

static void refuse(const Specializer *s, const Node *node, jit_status status, const char *cause) {
    if (!s->graph->error.status) fail_at_origin(&s->graph->error, node->origin, status, cause);
}

static void copy_if(const Specializer *s, const Node *node, const ValueDemand *demands, ValueList inputs,
                    Value **outputs) {
    Control control = {0};
    for (int branch = 0; branch < 2; branch++) {
        Graph *body = static_body(s, node, branch, demands, inputs, outputs);
        for (int i = 0; i < node->output_count; i++) graph_result(body, NULL, outputs[i]);
        if (graph_status(body, &s->graph->error)) return;
        control.bodies[branch] = body;
    }
    for (int i = 0; i < node->output_count; i++) {
        const Type *a = &result_value(control.bodies[0], i)->type, *b = &result_value(control.bodies[1], i)->type;
        if (type_equal(a, b)) continue;
        refuse(s, node, JIT_ERR_SHAPE,
               arena_printf(s->scratch, "the branches disagree on result %d: %s and %s", i + 1, show(a).text,
                            show(b).text));
    }
    ValueList kept = kept_inputs(s, node, inputs);
    Node *copy = graph_add_control(s->graph, OP_IF, control, kept.items, kept.count);
    for (int i = 0; copy && i < node->output_count; i++) outputs[i] = &copy->outputs[i];
}

static void unroll(const Specializer *s, const Node *node, const ValueDemand *demands, ValueList inputs,
                   Value **outputs) {
    enum { MAX_UNROLLED_TURNS = 4096 };
    Graph *graph = s->graph;
    int carried = carried_count(node);
    int64_t turns = dim_size(known_turns(inputs.items[0]));
    const char *obstacle = node->control->conditional         ? "a condition may end the loop"
                           : !turns && node->control->stacked ? "there is no turn to take a stacked result's shape from"
                           : turns > MAX_UNROLLED_TURNS       ? "the count is past the limit of 4096 for unrolling"
                                                              : NULL;
    if (obstacle)
        refuse(s, node, JIT_ERR_UNSUPPORTED,
               arena_printf(s->scratch, "a shape depends on the turns, and %s", obstacle));
    ValueList *rows = NEW(s->scratch, ValueList, node->output_count);
    for (int64_t turn = 0; turn < turns && !graph->error.status; turn++) {
        if (graph->node_ids > MAX_OPERATORS) refuse(s, node, JIT_ERR_LIMIT, "unrolling it makes too many operators");
        inputs.items[0] = graph_integer(graph, turn);
        copy_body(graph, body_at(node, 0), demands, inputs.items, outputs);
        for (int i = 0; i < carried && !graph->error.status; i++) {
            if (!growth_of(node, i))
                check_turns_agree(node, inputs.items[1 + i]->type, outputs[i]->type, &graph->error);
            inputs.items[1 + i] = outputs[i];
        }
        for (int i = carried; i < node->output_count; i++) PUSH(s->scratch, &rows[i], outputs[i]);
    }
    graph->origin = node->origin;
    for (int i = 0; i < node->output_count; i++) {
        outputs[i] =
            i < carried ? inputs.items[1 + i] : APPLY_WITH(graph, OP_STACK, rows[i].items, rows[i].count, NULL, 0);
        if (i >= carried && outputs[i] && demands[i] == NEEDED)
            fold(s, outputs[i]->producer, rows[i].items, &outputs[i]);
    }
}

// An `if` whose condition is known gives way to one branch. What decided it has left guards.
static void copy_control(const Specializer *s, const Node *node, ValueList inputs, Value **outputs) {
    ControlDemand demand = control_demand(s->scratch, node, s->demands);
    assert(inputs.items);
    const Value *first = inputs.items[0];
    if (!dim_equal(type_count(&first->type), 1)) {
        graph_add_copy(s->graph, node, inputs.items); // which refuses it
        return;
    }
    const Tensor *condition = node_is(node, OP_IF) ? ask_for_elements(first) : NULL;
    if (condition) {
        copy_body(s->graph, body_at(node, !tensor_get(condition, 0).i), demand.results, inputs.items + 1, outputs);
    } else if (demand.must_be_opened || (node->control->conditional && node->control->stacked)) {
        unroll(s, node, demand.results, inputs, outputs);
    } else if (node_is(node, OP_IF)) {
        s->graph->origin = node->origin;
        copy_if(s, node, demand.results, inputs, outputs);
    } else {
        Graph *body = static_body(s, node, 0, demand.results, inputs, outputs);
        s->graph->origin = node->origin;
        graph_add_static_loop(s->graph, body, *node->control, kept_inputs(s, node, inputs),
                              (ValueList){outputs, node->output_count, node->output_count});
    }
    s->graph->origin = NULL;
    for (int i = 0; i < node->output_count && !s->graph->error.status; i++)
        if (!outputs[i]->name) outputs[i]->name = node->outputs[i].name;
}

// Each variable gets a value of its own, apart from any other input that happens to equal it.
static void open_gradient(const Specializer *s, const Node *node, ValueList inputs, Value **outputs) {
    ControlDemand demand = control_demand(s->scratch, node, s->demands);
    if (demand.must_be_opened)
        refuse(s, node, JIT_ERR_UNSUPPORTED, "the elements of a variable decide a shape or an attribute");
    ValueList variables = {inputs.items, node->control->variables, 0};
    s->graph->origin = node->origin;
    EACH (variable, variables) *variable = APPLY(s->graph, OP_IDENTITY, *variable);
    s->graph->origin = NULL;
    Value *y = NULL;
    copy_body(s->graph, body_at(node, 0), demand.results, inputs.items, &y);
    if (!s->graph->error.status) graph_add_way_back(node, variables, y, outputs);
    s->graph->origin = NULL;
}

jit_status graph_specialize(Arena *arena, const Graph *graph, const Tensor *inputs, Symbols *symbols,
                            Graph **specialized, jit_error *error) {
    TRY(graph_check_inputs(arena, graph, inputs, error));
    const Graph *source = without_executors(arena, graph);
    TRY(graph_status(source, error));
    Arena *scratch = arena_create(arena);
    Specializer s = {graph_create_like(arena, source),           scratch,
                     find_demands(scratch, source, NULL),        NEW(scratch, Value *, source->value_ids),
                     NEW(scratch, Dim, source->dim_names.count), 0};
    s.graph->symbols = symbols;
    for (int i = 0; i < source->parameters.count; i++)
        copy_parameter(&s, source->parameters.items[i]->outputs, &inputs[i]);
    copy_nodes(&s, source);
    EACH (result, source->results) graph_result(s.graph, (*result)->label, s.copy_of[node_input(*result, 0)->id]);
    arena_release(scratch);
    *specialized = s.graph;
    return graph_status(s.graph, error);
}
