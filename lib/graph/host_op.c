#include "lib/graph/host_op.h"

#include "lib/base/arguments.h"
#include "lib/graph/c_types.h"
#include "lib/graph/spec.h"

enum { MAX_NATIVE_ARGUMENTS = 32, MAX_HOST_OUTPUTS = 1024 };

// Where a named dim of a declared output gets its size.
typedef struct {
    int output, axis;
    int parameter, parameter_axis;
} DimSource;

struct HostOp {
    jit_host_op definition;
    LIST(DimSource) dim_sources;
    ffi_cif *interface; // of a native function
};

bool host_op_takes_strides(const HostOp *host) { return host->definition.takes_strides; }

// ---- Inference

// A callback need not write a message, nor end the one that it writes.
static const char *host_message(jit_error *error) {
    error->message[sizeof error->message - 1] = '\0';
    return *error->message ? error->message : "the host's callback failed";
}

static jit_status ask_for_outputs(const Node *node, jit_spec *outputs) {
    const jit_host_op *definition = &node->op->host->definition;
    jit_spec *inputs = NEW(node->graph->arena, jit_spec, node->input_count);
    for (int i = 0; i < node->input_count; i++) inputs[i] = spec_of(input_type(node, i));
    jit_error cause = {0};
    if (definition->infer(definition->context, inputs, (size_t)node->input_count, outputs, definition->output_count,
                          &cause) == JIT_OK)
        return JIT_OK;
    return fail_at(node, JIT_ERR_HOST, "%s", host_message(&cause));
}

static void declare_outputs(const Node *node, jit_spec *outputs) {
    const HostOp *host = node->op->host;
    memcpy(outputs, host->definition.outputs, host->definition.output_count * sizeof *outputs);
    const NodeList *parameters = &node->graph->parameters;
    EACH (source, host->dim_sources)
        outputs[source->output].shape[source->axis] =
            source->parameter < parameters->count
                ? size_at(&parameters->items[source->parameter]->outputs->type, source->parameter_axis)
                : JIT_DYNAMIC;
}

static jit_status check_native_arguments(const Node *node) {
    const jit_host_op *definition = &node->op->host->definition;
    for (size_t i = 0; i < definition->argument_count; i++) {
        const jit_native_argument *argument = &definition->arguments[i];
        if (argument->kind > JIT_NATIVE_STRIDE) continue;
        int tensor = argument->tensor, count = node->input_count + node->output_count;
        if (tensor < 0 || tensor >= count)
            return fail_at(node, JIT_ERR_ARGUMENT, "argument %zu asks for tensor %d of %d", i, tensor, count);
        int rank = (tensor < node->input_count ? node_input(node, tensor) : &node->outputs[tensor - node->input_count])
                       ->type.rank;
        if (argument->kind != JIT_NATIVE_DATA && rank >= 0 && (argument->axis < -rank || argument->axis >= rank))
            return fail_at(node, JIT_ERR_SHAPE, "argument %zu asks for axis %d of a tensor of rank %d", i,
                           argument->axis, rank);
    }
    return JIT_OK;
}

static jit_status infer_host(Node *node) {
    const jit_host_op *definition = &node->op->host->definition;
    jit_spec *specs = NEW(node->graph->arena, jit_spec, definition->output_count);
    bool is_static = definition->infer != NULL;
    for (int i = 0; i < node->input_count; i++) is_static &= type_is_static(input_type(node, i));
    if (definition->infer)
        TRY(ask_for_outputs(node, specs));
    else
        declare_outputs(node, specs);
    int64_t lowest_dim = is_static ? 0 : JIT_DYNAMIC - (definition->infer ? 0 : node->graph->dim_names.count);
    Value *outputs = node_make_outputs(node, (int)definition->output_count);
    for (int i = 0; i < node->output_count; i++) {
        jit_error cause;
        if (make_type(specs[i].dtype, specs[i].rank, specs[i].shape, lowest_dim, &outputs[i].type, &cause))
            return fail_at(node, cause.status, "output %d: %s", i, cause.message);
    }
    return check_native_arguments(node);
}

// ---- Defining

static bool find_dim(const Graph *graph, int64_t dim, DimSource *source) {
    for (int i = 0; graph && dim < JIT_DYNAMIC && i < graph->parameters.count; i++) {
        const Type *type = &graph->parameters.items[i]->outputs->type;
        for (int axis = 0; axis < type->rank; axis++) {
            source->parameter = i;
            source->parameter_axis = axis;
            if (size_at(type, axis) == dim) return true;
        }
    }
    return false;
}

static jit_status keep_declared_outputs(Arena *arena, HostOp *host, const Graph *graph, jit_error *error) {
    jit_host_op *definition = &host->definition;
    definition->outputs = COPY(arena, jit_spec, definition->outputs, definition->output_count);
    for (int i = 0; i < (int)definition->output_count; i++) {
        const jit_spec *spec = &definition->outputs[i];
        if (spec->rank < 0 || spec->rank > JIT_MAX_RANK)
            return fail(error, JIT_ERR_ARGUMENT, "op->outputs[%d] has rank %d", i, spec->rank);
        for (int axis = 0; axis < spec->rank; axis++) {
            if (spec->shape[axis] >= 0) continue;
            DimSource source = {.output = i, .axis = axis};
            if (!find_dim(graph, spec->shape[axis], &source))
                return fail(error, JIT_ERR_SHAPE,
                            "dim %d of op->outputs[%d] must be a size or a named dim of the graph's inputs", axis, i);
            PUSH(arena, &host->dim_sources, source);
        }
    }
    return JIT_OK;
}

static ffi_type *native_type(const jit_native_argument *argument) {
    switch (argument->kind) {
    case JIT_NATIVE_DATA:
    case JIT_NATIVE_CONTEXT: return &ffi_type_pointer;
    case JIT_NATIVE_DIM:
    case JIT_NATIVE_STRIDE:
    case JIT_NATIVE_NUMBER: return dtype_in(argument->dtype, ALL_DTYPES) ? c_type_of(argument->dtype) : NULL;
    }
    return NULL;
}

static jit_status prepare_native(Arena *arena, HostOp *host, jit_error *error) {
    jit_host_op *definition = &host->definition;
    size_t count = definition->argument_count;
    if (count > MAX_NATIVE_ARGUMENTS)
        return fail(error, JIT_ERR_LIMIT, "op->argument_count is past the limit of %d", MAX_NATIVE_ARGUMENTS);
    if (count && !definition->arguments) return fail(error, JIT_ERR_ARGUMENT, "op->arguments is NULL");
    definition->arguments = COPY(arena, jit_native_argument, definition->arguments, count);
    ffi_type **types = NEW(arena, ffi_type *, count);
    for (size_t i = 0; i < count; i++) {
        types[i] = native_type(&definition->arguments[i]);
        if (!types[i])
            return fail(error, JIT_ERR_ARGUMENT,
                        "op->arguments[%zu] needs a jit_native_kind, and for a number a dtype that C has", i);
    }
    host->interface = NEW(arena, ffi_cif, 1);
    ffi_type *result = definition->returns_status ? &ffi_type_sint : &ffi_type_void;
    if (ffi_prep_cif(host->interface, FFI_DEFAULT_ABI, (unsigned)count, result, types) != FFI_OK)
        return fail(error, JIT_ERR_UNSUPPORTED, "libffi cannot call a function of this signature");
    return JIT_OK;
}

static jit_status complete(Arena *arena, HostOp *host, const Graph *graph, jit_error *error) {
    jit_host_op *definition = &host->definition;
    if (!definition->output_count || definition->output_count > MAX_HOST_OUTPUTS)
        return fail(error, JIT_ERR_ARGUMENT, "op->output_count must be 1 to %d", MAX_HOST_OUTPUTS);
    if (!definition->outputs == !definition->infer)
        return fail(error, JIT_ERR_ARGUMENT, "give exactly one of op->outputs and op->infer");
    if (!definition->run == !definition->native)
        return fail(error, JIT_ERR_ARGUMENT, "give exactly one of op->run and op->native");
    if (definition->outputs) TRY(keep_declared_outputs(arena, host, graph, error));
    if (definition->native) return prepare_native(arena, host, error);
    definition->argument_count = 0;
    return JIT_OK;
}

jit_status host_op_create(Arena *arena, const jit_host_op *definition, const Graph *graph, const Op **op,
                          jit_error *error) {
    HostOp *host = NEW(arena, HostOp, 1);
    TRY(copy_sized("op", definition, &host->definition, sizeof host->definition, error));
    const char *name = host->definition.name;
    if (!name) return fail(error, JIT_ERR_ARGUMENT, "op->name is NULL");
    TRY(blame(error, complete(arena, host, graph, error), "%s", name));
    Op *row = COPY(arena, Op, &ops[OP_HOST], 1);
    row->name = host->definition.name = arena_string(arena, name, strlen(name));
    row->infer = infer_host;
    row->host = host;
    *op = row;
    return JIT_OK;
}

// ---- Running

// False if a size does not fit the argument's dtype.
static bool fill_argument(const jit_native_argument *argument, void *context, const jit_tensor *tensors, Scalar *slot) {
    if (argument->kind == JIT_NATIVE_DATA || argument->kind == JIT_NATIVE_CONTEXT) {
        slot->u = (uintptr_t)(argument->kind == JIT_NATIVE_DATA ? tensors[argument->tensor].data : context);
        return true;
    }
    jit_dtype dtype = argument->dtype;
    if (argument->kind == JIT_NATIVE_NUMBER) {
        scalar_store(dtype, slot, scalar_convert((Scalar){.f = argument->number}, JIT_F64, dtype));
        return true;
    }
    const jit_tensor *tensor = &tensors[argument->tensor];
    const int64_t *sizes = argument->kind == JIT_NATIVE_DIM ? tensor->shape : tensor->strides;
    Scalar size = {.i = sizes[argument->axis < 0 ? argument->axis + tensor->rank : argument->axis]};
    scalar_store(dtype, slot, scalar_convert(size, JIT_I64, dtype));
    return dtype_in(dtype, FLOATS) || scalar_load(dtype, slot).i == size.i;
}

static jit_status call_native(const HostOp *host, const jit_tensor *tensors, jit_error *cause) {
    const jit_host_op *definition = &host->definition;
    Scalar slots[MAX_NATIVE_ARGUMENTS];
    void *places[MAX_NATIVE_ARGUMENTS];
    for (size_t i = 0; i < definition->argument_count; i++) {
        places[i] = &slots[i];
        if (!fill_argument(&definition->arguments[i], definition->context, tensors, &slots[i]))
            return fail(cause, JIT_ERR_HOST, "the size for argument %zu does not fit its dtype", i);
    }
    ffi_sarg result = 0;
    ffi_call(host->interface, definition->native, &result, places);
    return definition->returns_status && result ? fail(cause, JIT_ERR_HOST, "it returned %d", (int)result) : JIT_OK;
}

jit_status host_op_run(const HostOp *host, const Origin *origin, const jit_tensor *tensors, int input_count,
                       jit_error *error) {
    const jit_host_op *definition = &host->definition;
    jit_error cause;
    cause.message[0] = '\0';
    jit_status status = definition->native ? call_native(host, tensors, &cause)
                                           : definition->run(definition->context, tensors, (size_t)input_count,
                                                             tensors + input_count, definition->output_count, &cause);
    return status == JIT_OK ? JIT_OK : fail_at_origin(error, origin, JIT_ERR_HOST, host_message(&cause));
}
