// The names of a model's values. A subgraph sees those of the graphs around it, and captures what it uses of them.
#include "lib/formats/onnx/importer.h"
#include "lib/formats/onnx/sequence.h"

NameBinding *find_name(const Scope *scope, Field name) {
    return name.size ? map_get(&scope->bindings, name.data, name.size) : NULL;
}

Value *bound_value(const Scope *scope, Field name) {
    const NameBinding *binding = find_name(scope, name);
    return binding ? binding->value : NULL;
}

void define_name(Importer *im, Scope *scope, Field name, NameBinding binding) {
    Reader *r = im->reader;
    if (!name.size) return;
    void **slot = map_slot(r->arena, &scope->bindings, name.data, name.size);
    if (*slot && binding.producer) refuse_file(r, JIT_ERR_FORMAT, "'%s' is defined twice", text_of(r->arena, name));
    *slot = COPY(r->arena, NameBinding, &binding, 1);
}

// Only the graph's own names reach the user: a function's are the same in every call.
void fill_name(Importer *im, const Scope *scope, Field name, Value *value) {
    if (!name.size || !value) return;
    find_name(scope, name)->value = value;
    if (scope->body == &im->main && !value->name) value->name = text_of(im->graph->arena, name);
}

void bind_value(Importer *im, Scope *scope, Field name, Value *value) {
    define_name(im, scope, name, (NameBinding){.value = value});
}

static Value *read_initializer(Importer *im, Field message) {
    if (message.tag != GRAPH_SPARSE_INITIALIZER) return read_constant(im->reader, im->graph, message);
    Tensor tensor;
    return read_sparse_tensor(im->reader, message, &tensor) ? NULL : graph_constant(im->graph, &tensor);
}

void add_captured_parameters(const Scope *scope) {
    const ValueList *captured = &scope->owner->captured;
    for (int i = scope->graph->parameters.count - scope->input_count; i >= 0 && i < captured->count; i++)
        graph_parameter(scope->graph, captured->items[i]->name,
                        &(Type){.dtype = captured->items[i]->type.dtype, .rank = JIT_DYNAMIC});
}

// The initializer of a narrow type that the name stands for, if any, here or further out.
static Field narrow_initializer(Importer *im, const Scope *scope, Field name) {
    while (scope && !find_name(scope, name)) scope = scope->outer;
    Field tensor = scope ? find_name(scope, name)->initializer : (Field){0};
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
    Field packed = narrow_initializer(im, scope->outer, name);
    if (packed.tag) { // decoded outside, it would be stored at full width
        bind_value(im, scope, name, read_constant(im->reader, scope->graph, packed));
        return bound_value(scope, name);
    }
    Value *outside = look_up(im, scope->outer, name), *inside = capture_value(im, scope, outside);
    const OnnxSequence *sequence = sequence_behind(&im->reader->sequences, outside);
    if (inside && sequence) as_sequence(&im->reader->sequences, inside, capture_sequence(im, scope, *sequence));
    if (inside) bind_value(im, scope, name, inside);
    return inside;
}

Value *look_up(Importer *im, Scope *scope, Field name) {
    const NameBinding *binding = find_name(scope, name);
    if (!binding && scope->outer) return capture(im, scope, name);
    if (!binding) {
        refuse_file(im->reader, JIT_ERR_FORMAT, "'%s' is used but never defined", text_of(im->reader->arena, name));
        return NULL;
    }
    if (!binding->value && binding->initializer.tag)
        fill_name(im, scope, name, read_initializer(im, binding->initializer));
    return binding->value;
}

static Field listed_tensor(Reader *r, Field initializer) {
    return initializer.tag == GRAPH_SPARSE_INITIALIZER ? field_of(r, initializer, SPARSE_VALUES) : initializer;
}

Field initializer_name(Reader *r, Field message) { return field_of(r, listed_tensor(r, message), TENSOR_NAME); }

void bind_initializer(Importer *im, Scope *scope, Field message) {
    Reader *r = im->reader;
    Field name = initializer_name(r, message), data_type = field_of(r, listed_tensor(r, message), TENSOR_DATA_TYPE);
    define_name(im, scope, name, (NameBinding){.initializer = message});
    if (name.size && onnx_dtype((int64_t)data_type.number)) look_up(im, scope, name);
}
