#include "tools/inputs.h"

#include "jit/passes/phases.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/formats/format.h"
#include "lib/reference/specialize.h"
#include "tools/compare.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SIZE = 16, TAMEST = 2 };

typedef struct {
    double low, high;
} Range;

static const Value *parameter(const Graph *graph, int index) { return graph->parameters.items[index]->outputs; }

static jit_status refuse_input(Arena *arena, const Model *model, const char *cause, jit_error *error) {
    Text names = {.arena = arena};
    EACH (node, model->graph->parameters) text_printf(&names, "%s%s", names.size ? ", " : "", (*node)->outputs->name);
    return fail(error, JIT_ERR_ARGUMENT, "%s: %s; it takes %s", model->path, cause, names.size ? names.data : "none");
}

// Named files first; the others fill the remaining inputs in order.
static jit_status read_given(Arena *arena, const Model *model, const Arguments *arguments, bool named, Tensor *inputs,
                             jit_error *error) {
    int count = model->graph->parameters.count;
    EACH (given, arguments->inputs) {
        if (named != (given->name != NULL)) continue;
        int i = 0;
        while (i < count &&
               (named ? strcmp(parameter(model->graph, i)->name, given->name) != 0 : inputs[i].blob != NULL))
            i++;
        if (i == count)
            return refuse_input(arena, model,
                                named ? arena_printf(arena, "no input is called '%s'", given->name) : "too many inputs",
                                error);
        if (inputs[i].blob) return fail(error, JIT_ERR_ARGUMENT, "the input %s is given twice", given->name);
        TRY(load_tensor(arena, given->value, &inputs[i], error));
    }
    return JIT_OK;
}

// The size of each named dim, by its index: from --dim, or a given input; otherwise -1.
static jit_status size_named_dims(const Model *model, const Arguments *arguments, const Tensor *inputs, int64_t *sizes,
                                  jit_error *error) {
    const Graph *graph = model->graph;
    for (int i = 0; i < graph->dim_names.count; i++) sizes[i] = -1;
    for (int i = 0; i < graph->parameters.count; i++) {
        const Type *declared = &parameter(graph, i)->type;
        for (int axis = 0; inputs[i].blob && axis < declared->rank && axis < inputs[i].type.rank; axis++)
            if (size_at(declared, axis) < JIT_DYNAMIC)
                sizes[JIT_DYNAMIC - 1 - size_at(declared, axis)] = size_at(&inputs[i].type, axis);
    }
    EACH (dim, arguments->dims) {
        int i = 0;
        while (i < graph->dim_names.count && strcmp(graph->dim_names.items[i], dim->name) != 0) i++;
        if (i == graph->dim_names.count && arguments->models.count > 1) continue; // another model's
        if (i == graph->dim_names.count)
            return fail(error, JIT_ERR_ARGUMENT, "%s has no dim called '%s'", model->path, dim->name);
        int64_t size = strtoll(dim->value, NULL, 10);
        if (sizes[i] >= 0 && sizes[i] != size)
            return fail(error, JIT_ERR_SHAPE, "--dim %s=%s, but it is already %lld", dim->name, dim->value,
                        (long long)sizes[i]);
        sizes[i] = size;
    }
    return JIT_OK;
}

static jit_status check_size(const Value *input, const Type *type, jit_error *error) {
    if (!type_is_too_large(type)) return JIT_OK;
    return fail(error, JIT_ERR_LIMIT, "the size of %s overflows the limit of 2^56 elements", input->name);
}

// Returns the inputs, with no blob for those that are not given, and the sizes of the named dims.
static jit_status read_given_and_sizes(Arena *arena, const Model *model, const Arguments *arguments, Tensor **inputs,
                                       int64_t **sizes, jit_error *error) {
    *inputs = NEW(arena, Tensor, model->graph->parameters.count);
    *sizes = NEW(arena, int64_t, model->graph->dim_names.count);
    TRY(read_given(arena, model, arguments, true, *inputs, error));
    TRY(read_given(arena, model, arguments, false, *inputs, error));
    return size_named_dims(model, arguments, *inputs, *sizes, error);
}

jit_status with_given_sizes(Arena *arena, const Model *model, const Arguments *arguments, Model *sized,
                            jit_error *error) {
    *sized = *model;
    if (!arguments->inputs.count && !arguments->dims.count) return JIT_OK;
    Tensor *inputs;
    int64_t *sizes;
    TRY(read_given_and_sizes(arena, model, arguments, &inputs, &sizes, error));
    Type *types = NEW(arena, Type, model->graph->parameters.count);
    for (int i = 0; i < model->graph->parameters.count; i++) {
        const Value *input = parameter(model->graph, i);
        Type *type = &types[i];
        *type = input->type;
        for (int axis = 0; axis < type->rank; axis++) {
            int64_t name = JIT_DYNAMIC - 1 - size_at(type, axis);
            if (name >= 0 && sizes[name] >= 0) type->dim[axis] = dim_of(sizes[name]);
        }
        TRY(check_size(input, type, error));
        if (!inputs[i].blob) continue;
        if (!type_may_equal(type, &inputs[i].type))
            return fail(error, JIT_ERR_SHAPE, "input '%s' must be %s, not %s", input->name, show(type).text,
                        show(&inputs[i].type).text);
        *type = inputs[i].type;
    }
    *sized = copy_model(arena, model, types);
    return graph_status(sized->graph, error);
}

static jit_status choose_type(const Graph *graph, const Value *input, int64_t *sizes, Type *type, jit_error *error) {
    *type = input->type;
    if (type->rank < 0)
        return fail(error, JIT_ERR_ARGUMENT, "the rank of %s is unknown, so give a file for it", input->name);
    for (Dim *dim = type->dim; dim < type->dim + type->rank; dim++) {
        if (dim_equal(*dim, JIT_DYNAMIC)) *dim = dim_of(DEFAULT_SIZE);
        if (dim_is_known(*dim)) continue;
        int64_t *size = &sizes[JIT_DYNAMIC - 1 - dim_size(*dim)];
        if (*size < 0) {
            fprintf(stderr, "jitfuse: taking %s=%d; --dim chooses another size\n",
                    graph_dim_name(graph, dim_size(*dim)), DEFAULT_SIZE);
            *size = DEFAULT_SIZE;
        }
        *dim = dim_of(*size);
    }
    return check_size(input, type, error);
}

// A .jit file may say "# range a, b: 0.5 to 2".
static jit_status read_ranges(Arena *arena, const char *path, Map *ranges, jit_error *error) {
    static const char marker[] = "# range ";
    if (is_saved_file(arena, path) || is_onnx_file(arena, path)) return JIT_OK;
    Blob *file;
    TRY(blob_read(arena, path, SIZE_MAX, &file, error));
    char *rest = arena_string(arena, file->data, file->size);
    while (rest) {
        char *names = strstr(strsep(&rest, "\r\n"), marker), *end;
        char *colon = names ? strchr(names, ':') : NULL, *to = colon ? strstr(colon, " to ") : NULL;
        if (!to) continue;
        Range range = {strtod(colon + 1, &end), strtod(to + strlen(" to "), NULL)};
        if (end != to) continue; // an ordinary comment
        *colon = '\0';
        for (names += strlen(marker); names;) {
            const char *name = strsep(&names, ", ");
            *map_slot(arena, ranges, name, strlen(name)) = COPY(arena, Range, &range, 1);
        }
    }
    return JIT_OK;
}

// Box and Muller's transform.
static double normal(unsigned short *seed) {
    double radius = sqrt(-2 * log(1 - erand48(seed)));
    return radius * cos(2 * M_PI * erand48(seed));
}

// Tamer floats suit roots and logarithms, and tamer integers are valid indices into anything.
static double draw(jit_dtype dtype, const Range *range, int tameness, unsigned short *seed) {
    static const int integers_below[TAMEST + 1] = {10, 2, 1};
    bool is_float = dtype_in(dtype, FLOATS);
    if (is_float && !range && !tameness) return normal(seed);
    double unit = erand48(seed);
    if (range)
        return is_float ? range->low + unit * (range->high - range->low)
                        : floor(range->low + unit * (range->high - range->low + 1));
    if (dtype == JIT_BOOL) return unit < 0.8;
    return is_float ? 0.5 + unit / 2 : floor(unit * (dtype == JIT_U8 && !tameness ? 256 : integers_below[tameness]));
}

static void fill(const Tensor *tensor, int index, const Range *range, int tameness) {
    unsigned short seed[3] = {0x330E, (unsigned short)(index * 7919), (unsigned short)index};
    jit_dtype dtype = tensor->type.dtype;
    for (int64_t i = 0, count = type_elements(&tensor->type); i < count; i++)
        tensor_set(tensor, i, scalar_convert((Scalar){.f = draw(dtype, range, tameness, seed)}, JIT_F64, dtype));
}

static bool runs_cleanly(Arena *scratch, const Model *model, const Arguments *arguments, const Tensor *inputs) {
    Arena *arena = arena_create(scratch);
    Run run;
    bool is_clean = compile_and_run(arena, model, arguments, (Pair){0}, inputs, &run, NULL) == JIT_OK;
    for (size_t i = 0; is_clean && i < run.output_count; i++) is_clean = first_nan(&run.results[i]) < 0;
    arena_release(arena);
    return is_clean;
}

static jit_status make_up(Arena *arena, const Model *model, const Arguments *arguments, Missing missing, Tensor *inputs,
                          const bool *is_made_up, jit_error *error) {
    Map ranges = {0};
    TRY(read_ranges(arena, model->path, &ranges, error));
    for (int attempt = 0;; attempt++) { // when none is clean, the last attempt goes back to the first range
        int tameness = missing == SHAPES_ONLY ? 1 : attempt % (TAMEST + 1), filled = 0;
        for (int i = 0; i < model->graph->parameters.count; i++) {
            const char *name = parameter(model->graph, i)->name;
            if (is_made_up[i]) fill(&inputs[i], i, map_get(&ranges, name, strlen(name)), tameness);
            filled += is_made_up[i];
        }
        if (!filled || missing == SHAPES_ONLY || attempt > TAMEST || runs_cleanly(arena, model, arguments, inputs))
            return JIT_OK;
    }
}

jit_status gather_inputs(Arena *arena, const Model *model, const Arguments *arguments, Missing missing,
                         Tensor **gathered, jit_error *error) {
    const Graph *graph = model->graph;
    int64_t *sizes;
    TRY(read_given_and_sizes(arena, model, arguments, gathered, &sizes, error));
    Tensor *inputs = *gathered;
    const bool *decides = graph_deciding_parameters(arena, graph);
    PhaseGraphs phases;
    TRY(cut_into_phases(arena, graph, &phases, error));
    bool *is_made_up = NEW(arena, bool, graph->parameters.count);
    for (int i = 0; i < graph->parameters.count; i++) {
        if (inputs[i].blob) continue;
        if (missing == GIVEN_ONLY)
            return refuse_input(
                arena, model, arena_printf(arena, "the input %s needs a file, such as .npy", parameter(graph, i)->name),
                error);
        TRY(choose_type(graph, parameter(graph, i), sizes, &inputs[i].type, error));
        is_made_up[i] = missing == MADE_UP || decides[i] || phases.count;
        if (is_made_up[i]) inputs[i] = tensor_create(arena, &inputs[i].type);
    }
    return make_up(arena, model, arguments, missing, inputs, is_made_up, error);
}
