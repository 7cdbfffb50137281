#include "jit/plan/request.h"

#include "lib/base/arguments.h"

#include <inttypes.h>

#define PLAIN_IN_A_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static jit_status read_elements(Arena *arena, const jit_tensor *tensor, Operand *operand, jit_error *error) {
    if (operand->high && !tensor->data)
        return fail(
            error, JIT_ERR_ARGUMENT,
            "its value decides a shape, so only a run with that value can make a plan, and its data is not given");
    operand->elements = NEW(arena, char, type_bytes(&operand->type));
    copy_to_row_major(operand->elements, tensor->data, operand);
    return JIT_OK;
}

jit_status request_from_inputs(Arena *arena, const Planner *planner, const jit_tensor *inputs, size_t count,
                               Request *request, jit_error *error) {
    *request = (Request){NEW(arena, Operand, port_count(planner)), NULL, planner->input_version};
    TRY(check_count("input", inputs, count, planner->input_count, error));
    for (int i = 0; i < planner->input_count; i++) {
        jit_status status = operand_from_tensor(&inputs[i], &request->inputs[i], error);
        if (status == JIT_OK && planner->decides[i])
            status = read_elements(arena, &inputs[i], &request->inputs[i], error);
        TRY(blame_port(planner, i, status, error));
        if (planner->constant_inputs[i]) request->inputs[i].constant = inputs[i].data;
    }
    return JIT_OK;
}

jit_status request_add_outputs(const Planner *planner, const jit_tensor *outputs, size_t count, Request *request,
                               jit_error *error) {
    request->outputs = request->inputs + planner->input_count;
    TRY(check_count("output", outputs, count, planner->output_count, error));
    for (int i = 0; i < planner->output_count; i++) {
        jit_status status = operand_from_tensor(&outputs[i], &request->outputs[i], error);
        if (status == JIT_OK && operand_overlaps_itself(&request->outputs[i]))
            status = fail(error, JIT_ERR_ARGUMENT, "its strides make it overlap itself");
        TRY(blame_port(planner, planner->input_count + i, status, error));
    }
    return JIT_OK;
}

static jit_status fill_sizes(const jit_port *port, const jit_dim_range *sizes, size_t count, int64_t *shape,
                             jit_error *error) {
    if (port->spec.rank == JIT_DYNAMIC) return fail(error, JIT_ERR_SHAPE, "its rank is unknown");
    for (int axis = 0; axis < port->spec.rank; axis++) {
        const char *name = port->dim_names[axis];
        shape[axis] = port->spec.shape[axis];
        for (size_t i = 0; name && i < count; i++)
            if (!strcmp(name, sizes[i].name)) shape[axis] = sizes[i].low;
        if (shape[axis] < 0)
            return fail(error, JIT_ERR_SHAPE, "dim %d (%s) has no size", axis, name ? name : "unnamed");
    }
    return JIT_OK;
}

jit_status request_from_declarations(Arena *arena, const Planner *planner, const jit_dim_range *sizes, size_t count,
                                     Request *request, jit_error *error) {
    jit_tensor *inputs = NEW(arena, jit_tensor, planner->input_count);
    for (int i = 0; i < planner->input_count; i++) {
        const jit_port *port = &planner->ports[i];
        int64_t *shape = NEW(arena, int64_t, JIT_MAX_RANK);
        TRY(blame_port(planner, i, fill_sizes(port, sizes, count, shape, error), error));
        inputs[i] = (jit_tensor){.shape = shape, .rank = port->spec.rank, .dtype = port->spec.dtype};
    }
    return request_from_inputs(arena, planner, inputs, (size_t)planner->input_count, request, error);
}

// Appends "--dim S=7" for each named dim. Returns false if those flags would not give this request.
static bool print_dim_flags(const Planner *planner, const Request *request, Text *flags) {
    Map sizes = {0};
    for (int i = 0; i < planner->input_count; i++) {
        const jit_port *port = &planner->ports[i];
        if (port->spec.rank < 0 || planner->decides[i] || !request->inputs[i].is_row_major) return false;
        for (int axis = 0; axis < port->spec.rank; axis++) {
            const char *name = port->dim_names[axis];
            int64_t size = size_at(&request->inputs[i].type, axis);
            if (port->spec.shape[axis] >= 0) continue;
            if (!name || strchr(name, '\'')) return false;
            int64_t **known = (int64_t **)map_slot(flags->arena, &sizes, name, strlen(name));
            if (*known && **known != size) return false;
            const char *quote = name[strspn(name, PLAIN_IN_A_SHELL)] ? "'" : "";
            if (!*known) text_printf(flags, " --dim %s%s%s=%" PRId64, quote, name, quote, size);
            *known = COPY(flags->arena, int64_t, &size, 1);
        }
    }
    return true;
}

static bool has_strided_output(const Planner *planner, const Request *request) {
    for (int i = 0; request->outputs && i < planner->output_count; i++)
        if (!request->outputs[i].is_row_major) return true;
    return false;
}

const char *request_how_to_prepare(Arena *arena, const Planner *planner, const Request *request) {
    enum { MOST_BYTES = 300 };
    Text inputs = {.arena = arena}, flags = {.arena = arena};
    for (int i = 0; i < planner->input_count && inputs.size < MOST_BYTES; i++)
        text_printf(&inputs, "%s%s: %s%s", i ? ", " : "", planner->ports[i].name, show(&request->inputs[i].type).text,
                    planner->decides[i]               ? " with this value"
                    : request->inputs[i].is_row_major ? ""
                                                      : " with strides");
    bool is_strided = has_strided_output(planner, request);
    const char *way = !is_strided && print_dim_flags(planner, request, &flags)
                          ? arena_printf(arena, "include them in `jitfuse compile%.300s`", text_string(&flags))
                          : "run the program on such inputs and outputs before saving it";
    return arena_printf(arena, "no code was saved for the inputs (%s)%s; %s", text_string(&inputs),
                        is_strided ? " and outputs with strides" : "", way);
}

static Digest add_operand(Digest key, int port, const Operand *operand) {
    const Type *type = &operand->type;
    int64_t words[1 + 2 * JIT_MAX_RANK];
    words[0] = (int64_t)port << 8 | type->dtype;
    for (int i = 0; i < type->rank; i++) {
        words[1 + 2 * i] = size_at(type, i);
        words[2 + 2 * i] = operand->layout.stride[i];
    }
    key = digest_add(key, words, (size_t)(1 + 2 * type->rank) * sizeof *words);
    if (operand->constant) key = digest_add(key, (const void *)&operand->constant, sizeof operand->constant);
    return operand->elements ? digest_add(key, operand->elements, (size_t)type_bytes(type)) : key;
}

Digest request_key(const Planner *planner, const Request *request) {
    Digest key = {request->version, 0};
    for (int i = 0; i < planner->input_count; i++) key = add_operand(key, i, &request->inputs[i]);
    for (int i = 0; request->outputs && i < planner->output_count; i++)
        if (!request->outputs[i].is_row_major) key = add_operand(key, planner->input_count + i, &request->outputs[i]);
    return key;
}

static jit_status compare_types(const Type *given, const Type *type, jit_error *error) {
    if (type_equal(given, type)) return JIT_OK;
    if (given->dtype != type->dtype || given->rank != type->rank)
        return fail(error, given->dtype != type->dtype ? JIT_ERR_DTYPE : JIT_ERR_SHAPE,
                    "it is %s, but the result is %s", show(given).text, show(type).text);
    int axis = 0;
    while (size_at(given, axis) == size_at(type, axis)) axis++;
    return fail(error, JIT_ERR_SHAPE, "dim %d is %" PRId64 ", but must be %" PRId64 ": the result is %s", axis,
                size_at(given, axis), size_at(type, axis), show(type).text);
}

jit_status request_check_output(const Planner *planner, const Request *request, int output, const Type *type,
                                jit_error *error) {
    if (!request->outputs) return JIT_OK;
    return blame_port(planner, planner->input_count + output,
                      compare_types(&request->outputs[output].type, type, error), error);
}
