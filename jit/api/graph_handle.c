// Where a jit_graph comes from: empty, or read from a file or from memory. And how it goes back to a file.
#include "build_digest.h"
#include "jit/api/builder.h"
#include "jit/api/engine.h"
#include "jit/api/saved.h"
#include "lib/base/arguments.h"
#include "lib/base/stack.h"
#include "lib/formats/format.h"
#include "lib/formats/jit.h"
#include "lib/formats/onnx.h"

static uint32_t new_tag(void) {
    static atomic_uint graphs_made;
    return atomic_fetch_add(&graphs_made, 1) % UINT32_MAX + 1;
}

jit_graph *graph_handle_create(Arena *scratch, jit_engine *engine) {
    Arena *arena = arena_create(scratch);
    jit_graph *graph = NEW(arena, jit_graph, 1);
    graph->arena = arena;
    graph->engine = engine_or_default(scratch, engine);
    graph->tag = new_tag();
    arena_hold(arena, graph->engine->arena);
    return graph;
}

jit_graph *graph_handle_lend(Graph *graph) {
    jit_graph *handle = NEW(graph->arena, jit_graph, 1);
    *handle = (jit_graph){graph->arena, graph, .tag = new_tag(), .is_lent = true};
    EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            PUSH(graph->arena, &handle->values, (KnownValue){&node->outputs[i], i ? 1 : node->output_count});
    return handle;
}

jit_status graph_handle_can_be_held(const jit_graph *graph, jit_error *error) {
    TRY(jit_graph_status(graph, error));
    return graph->is_lent ? fail(error, JIT_ERR_ARGUMENT, "graph is lent to a pass, which cannot keep it") : JIT_OK;
}

static void start_empty(jit_graph *graph) {
    graph->graph = graph_create(graph->arena, "graph");
    graph->graph->registry = graph->engine->registry;
}

static jit_status hand_over(jit_graph *graph, jit_graph **handle) {
    arena_detach(graph->arena);
    *handle = graph;
    return JIT_OK;
}

static jit_status create(Arena *scratch, jit_engine *engine, jit_graph **handle) {
    jit_graph *graph = graph_handle_create(scratch, engine);
    start_empty(graph);
    return hand_over(graph, handle);
}

static jit_status try_to_create(jit_engine *engine, jit_graph **handle) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, NULL);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, create(scratch, engine, handle));
}

jit_graph *jit_graph_create_in(jit_engine *engine) {
    jit_graph *graph = NULL;
    try_to_create(engine, &graph);
    return graph;
}

jit_graph *jit_graph_create(void) { return jit_graph_create_in(NULL); }

void jit_graph_destroy(jit_graph *graph) {
    if (graph && !graph->is_lent) arena_release(graph->arena);
}

jit_status jit_graph_status(const jit_graph *graph, jit_error *error) {
    REQUIRE(graph, error);
    return graph_status(graph->graph, error);
}

typedef struct {
    jit_engine *engine;
    const char *name; // a path, or what stands for one
    Bytes bytes;
    jit_graph **handle;
    bool with_code, maps_original;
} Source;

// Any file may turn out to be a saved program, so its code is used only if the caller has asked for one.
static jit_status read_saved(jit_graph *graph, const Source *source, Blob *file, jit_error *error) {
    SavedProgram *saved = NEW(graph->arena, SavedProgram, 1);
    graph->saved = source->with_code ? saved : NULL;
    const Registry *registry = graph->engine->registry;
    return blame(error, saved_read(graph->arena, file, registry, BUILD_DIGEST, saved, &graph->graph, error), "%s",
                 source->name);
}

static jit_status load(Arena *scratch, void *argument, jit_error *error) {
    const Source *source = argument;
    const char *path = source->name;
    jit_graph *graph = graph_handle_create(scratch, source->engine);
    graph->is_parsed = true;
    TRY(refuse_other_files(scratch, path, error));
    if (source->with_code || is_saved_file(scratch, path)) {
        Blob *file = NULL;
        TRY(source->maps_original ? blob_map_original(scratch, path, &file, error)
                                  : blob_map(scratch, path, SIZE_MAX, &file, error));
        TRY(read_saved(graph, source, file, error));
    } else if (is_onnx_file(scratch, path)) {
        start_empty(graph);
        TRY(onnx_load(graph->graph, path, error));
    } else {
        TRY(load_jit(graph->arena, path, graph->engine->registry, &graph->graph, error));
    }
    return hand_over(graph, source->handle);
}

jit_status jit_graph_load(jit_engine *engine, const char *path, jit_graph **graph, jit_error *error) {
    REQUIRE(graph, error);
    *graph = NULL;
    REQUIRE(path, error);
    return on_own_stack(load, &(Source){engine, path, .handle = graph}, error);
}

jit_status graph_load_with_code(const char *path, const jit_options *options, jit_graph **graph, jit_error *error) {
    Source source = {options ? options->engine : NULL, path, .handle = graph, .with_code = true,
                     .maps_original = options && options->map_file};
    return on_own_stack(load, &source, error);
}

static Blob *copy_to_blob(Arena *owner, Bytes bytes) {
    Blob *blob = blob_create_evictable(owner, bytes.size);
    memcpy(blob->data, bytes.data, bytes.size);
    return blob;
}

static jit_status parse(Arena *scratch, void *argument, jit_error *error) {
    const Source *source = argument;
    const char *name = source->name;
    Bytes bytes = source->bytes;
    jit_graph *graph = graph_handle_create(scratch, source->engine);
    graph->is_parsed = true;
    TRY(refuse_other_formats(name, bytes, error));
    if (is_saved(name, bytes)) {
        TRY(read_saved(graph, source, copy_to_blob(scratch, bytes), error));
    } else if (is_onnx(name, bytes)) {
        Blob *model = copy_to_blob(scratch, bytes);
        start_empty(graph);
        const char *folder = strchr(name, '/') ? path_folder(scratch, name) : NULL;
        TRY(blame(error, onnx_parse(graph->graph, model, folder, error), "%s", name));
    } else {
        TRY(parse_jit(graph->arena, name, bytes.data, bytes.size, graph->engine->registry, &graph->graph, error));
    }
    return hand_over(graph, source->handle);
}

jit_status jit_graph_parse(jit_engine *engine, const char *name, const void *data, size_t size, jit_graph **graph,
                           jit_error *error) {
    REQUIRE(graph, error);
    *graph = NULL;
    REQUIRE(name, error);
    REQUIRE(data, error);
    return on_own_stack(parse, &(Source){engine, name, {data, size}, .handle = graph}, error);
}

typedef struct {
    const Graph *graph;
    const char *path;
} Destination;

static jit_status save(Arena *scratch, void *argument, jit_error *error) {
    const Destination *to = argument;
    FilesToWrite files = {0};
    TRY(print_jit_files(scratch, to->path, to->graph, &files, error));
    return files_write(scratch, files, error);
}

jit_status jit_graph_save(const jit_graph *graph, const char *path, jit_error *error) {
    TRY(jit_graph_status(graph, error));
    REQUIRE(path, error);
    return on_own_stack(save, &(Destination){graph->graph, path}, error);
}
