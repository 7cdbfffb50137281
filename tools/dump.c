// jitfuse dump and jitfuse explain. A graph that goes to a file is saved whole, with its large constants beside it.
#include "jit/api/program.h"
#include "lib/base/file.h"
#include "lib/formats/jit.h"
#include "tools/inputs.h"
#include "tools/outputs.h"

#include <stdio.h>

static void destroy_string(void *text) { jit_string_destroy(text); }

static jit_status save_graph(Arena *arena, const Model *model, const Arguments *arguments, const Graph *graph,
                             jit_error *error) {
    FilesToWrite files;
    TRY(print_jit_files(arena, arguments->outputs.items[0], graph, &files, error));
    EACH (file, files) TRY(check_replaces_nothing_read(arena, model, arguments, file->path, error));
    return files_write(arena, files, error);
}

// The graph as read, but for the sizes and outputs that the command line chooses.
static jit_status dump_source(Arena *arena, const Model *model, const Arguments *arguments, jit_error *error) {
    Model sized;
    TRY(with_given_sizes(arena, model, arguments, &sized, error));
    const Graph *graph = sized.graph;
    if (find_setting(arguments, "outputs")) {
        jit_program *program;
        TRY(compile_model(arena, &sized, arguments, (Pair){0}, &program, error));
        graph = program->debugger.program.source;
    }
    if (arguments->outputs.count) return save_graph(arena, model, arguments, graph, error);
    Text text = {.arena = arena};
    print_jit(&text, graph);
    fputs(text.data, stdout);
    return JIT_OK;
}

static jit_status fused_graph(Arena *arena, jit_program *program, const jit_tensor *inputs, size_t count,
                              const Graph **graph, jit_error *error) {
    Request request;
    Draft draft = {.arena = arena_create(arena), .planner = program->planner};
    TRY(request_from_inputs(arena, program->planner, inputs, count, &request, error));
    TRY(draft_fuse(&draft, &request, planner_pipeline(program->planner), error));
    *graph = draft.graph;
    return JIT_OK;
}

jit_status dump_command(Arena *arena, const Arguments *arguments, jit_error *error) {
    const char *path = arguments->outputs.count ? arguments->outputs.items[0] : NULL;
    Model model;
    TRY(load_model_for(arena, arguments->models.items[0], arguments, &model, error));
    TRY(check_output_paths(arena, &model, arguments, arguments->outputs, HOLDS_TEXT, error));
    if (!strcmp(arguments->stage, "graph")) return dump_source(arena, &model, arguments, error);

    Tensor *tensors;
    jit_program *program;
    TRY(gather_inputs(arena, &model, arguments, SHAPES_ONLY, &tensors, error));
    TRY(compile_model(arena, &model, arguments, (Pair){0}, &program, error));
    size_t count = jit_program_input_count(program);
    const jit_tensor *inputs = as_public(arena, tensors, count);
    if (path && !strcmp(arguments->stage, "fused")) {
        const Graph *graph;
        TRY(fused_graph(arena, program, inputs, count, &graph, error));
        return save_graph(arena, &model, arguments, graph, error);
    }
    char *text;
    TRY(jit_program_dump(program, arguments->stage, inputs, count, &text, error));
    arena_defer(arena, destroy_string, text);
    if (path) return file_write(arena, path, &(Bytes){text, strlen(text)}, 1, error);
    fputs(text, stdout);
    return JIT_OK;
}
