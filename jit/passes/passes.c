#include "jit/passes/passes.h"

static const Pass *const known_passes[] = {&rules_pass, &decompose_pass, &layout_pass, &fold_pass,    &simplify_pass,
                                           &cse_pass,   &dce_pass,       &fuse_pass,   &isolate_pass, NULL};

jit_status run_pipeline(const char *pipeline, Graph *graph, PassContext *context, jit_error *error) {
    PassManager manager;
    TRY(pass_manager_parse(graph->arena, pipeline, known_passes, &manager, error));
    return pass_manager_run(&manager, graph, context ? context : &(PassContext){0}, error);
}
