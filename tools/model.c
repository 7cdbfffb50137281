#include "tools/model.h"

#include "jit/api/saved.h"
#include "lib/base/file.h"
#include "lib/formats/npy.h"
#include "lib/formats/onnx.h"
#include "lib/graph/defaults.h"

static void destroy_graph(void *graph) { jit_graph_destroy(graph); }
static void destroy_options(void *options) { jit_options_destroy(options); }
static void destroy_program(void *program) { jit_program_destroy(program); }

Model own_model(Arena *arena, const char *path, jit_graph *handle) {
    arena_defer(arena, destroy_graph, handle);
    return (Model){path, handle, handle->graph};
}

// Code runs only from a file whose name says that it holds some.
static jit_status load_graph(Arena *arena, const char *path, const Arguments *arguments, jit_graph **handle,
                             jit_error *error) {
    if (!path_has_suffix(path, SAVED_SUFFIX)) return jit_graph_load(NULL, path, handle, error);
    jit_options *options;
    TRY(make_options(arena, arguments, (Pair){0}, &options, error));
    return graph_load_with_code(path, options, handle, error);
}

jit_status load_model_for(Arena *arena, const char *path, const Arguments *arguments, Model *model, jit_error *error) {
    jit_graph *handle;
    TRY(load_graph(arena, path, arguments, &handle, error));
    *model = own_model(arena, path, handle);
    Graph *graph = model->graph;
    int count = graph->parameters.count;
    EACH (setting, arguments->settings)
        if (!strcmp(setting->name, "replace_defaults")) TRY(replace_defaults(graph, setting->value, error));
    EACH (input, arguments->inputs)
        if (input->name && find_default(graph, input->name)) TRY(replace_defaults(graph, input->name, error));
    if (graph->parameters.count == count) return JIT_OK;
    *model = copy_model(arena, model, NULL);
    model->graph->weight_files = graph->weight_files;
    return graph_status(model->graph, error);
}

Model copy_model(Arena *arena, const Model *model, const Type *input_types) {
    jit_graph *handle = graph_handle_create(arena, model->handle->engine);
    arena_hold(handle->arena, model->handle->arena);
    handle->saved = model->handle->saved;
    handle->graph = graph_copy(handle->arena, model->graph);
    if (input_types) {
        for (int i = 0; i < handle->graph->parameters.count; i++)
            handle->graph->parameters.items[i]->outputs->type = input_types[i];
        handle->graph = graph_copy(handle->arena, handle->graph); // infers the other types anew
    }
    arena_detach(handle->arena);
    return own_model(arena, model->path, handle);
}

jit_status make_options(Arena *arena, const Arguments *arguments, Pair extra, jit_options **options, jit_error *error) {
    *options = jit_options_create();
    arena_defer(arena, destroy_options, *options);
    EACH (setting, arguments->settings)
        if (!extra.name || strcmp(setting->name, extra.name) != 0)
            TRY(jit_options_set(*options, setting->name, setting->value, error));
    return extra.value ? jit_options_set(*options, extra.name, extra.value, error) : JIT_OK;
}

jit_status compile_with(Arena *arena, const Model *model, const jit_options *options, jit_program **program,
                        jit_error *error) {
    TRY(jit_compile_graph(model->handle, options, program, error));
    arena_defer(arena, destroy_program, *program);
    return JIT_OK;
}

jit_status compile_model(Arena *arena, const Model *model, const Arguments *arguments, Pair extra,
                         jit_program **program, jit_error *error) {
    jit_options *options;
    TRY(make_options(arena, arguments, extra, &options, error));
    return compile_with(arena, model, options, program, error);
}

jit_tensor *as_public(Arena *arena, const Tensor *tensors, size_t count) {
    jit_tensor *views = NEW(arena, jit_tensor, count);
    for (size_t i = 0; i < count; i++)
        views[i] = (jit_tensor){tensors[i].data, copy_sizes(arena, &tensors[i].type), NULL, tensors[i].type.rank,
                                tensors[i].type.dtype};
    return views;
}

typedef struct {
    Arena *arena;
    Tensor *results;
} ResultMaker;

static jit_status make_results(void *context, jit_tensor *outputs, size_t count) {
    const ResultMaker *maker = context;
    for (size_t i = 0; i < count; i++) {
        Type type = fixed_type(outputs[i].dtype, outputs[i].rank, outputs[i].shape);
        maker->results[i] = tensor_create(maker->arena, &type);
        outputs[i].data = maker->results[i].data;
    }
    return JIT_OK;
}

jit_status run_program(Arena *arena, jit_program *program, const Tensor *inputs, Run *run, jit_error *error) {
    *run = (Run){.program = program,
                 .input_count = jit_program_input_count(program),
                 .output_count = jit_program_output_count(program)};
    run->inputs = as_public(arena, inputs, run->input_count);
    run->results = NEW(arena, Tensor, run->output_count);
    TRY(jit_program_run_with_provider(program, run->inputs, run->input_count, make_results,
                                      &(ResultMaker){arena, run->results}, error));
    run->outputs = as_public(arena, run->results, run->output_count);
    return JIT_OK;
}

jit_status compile_and_run(Arena *arena, const Model *model, const Arguments *arguments, Pair extra,
                           const Tensor *inputs, Run *run, jit_error *error) {
    jit_program *program;
    TRY(compile_model(arena, model, arguments, extra, &program, error));
    return run_program(arena, program, inputs, run, error);
}

jit_status load_tensor(Arena *arena, const char *path, Tensor *tensor, jit_error *error) {
    if (path_has_suffix(path, ".pb")) return onnx_read_tensor(arena, path, tensor, NULL, error);
    Blob *file;
    TRY(blob_read(arena, path, SIZE_MAX, &file, error));
    return parse_npy(arena, path, file, tensor, error);
}

FileToWrite tensor_file(Arena *arena, const char *path, const char *name, const Tensor *tensor) {
    if (!path_has_suffix(path, ".pb")) return npy_file(arena, path, tensor);
    const Blob *header = onnx_tensor_header(arena, &tensor->type, name);
    Bytes parts[] = {{header->data, header->size}, {tensor->data, (size_t)type_bytes(&tensor->type)}};
    return (FileToWrite){path, COPY(arena, Bytes, parts, COUNT_OF(parts)), COUNT_OF(parts)};
}
