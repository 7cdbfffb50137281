#include "jit/passes/passes.h"

static const Pass *const known_passes[] = {
    &rules_pass, &quantized_pass, &taps_pass, &winograd_pass, &symmetry_pass, &decompose_pass, &layout_pass,
    &fold_pass,  &simplify_pass,  &cse_pass,  &dce_pass,      &fuse_pass,     &isolate_pass,   NULL};

jit_status run_pipeline(const char *pipeline, Graph *graph, PassContext *context, jit_error *error) {
    if (!context) return run_pipeline(pipeline, graph, &(PassContext){0}, error);
    LIST(const Pass *) known = {0};
    for (const Pass *const *pass = known_passes; *pass; pass++) PUSH(graph->arena, &known, *pass);
    EACH (pass, context->user_passes) PUSH(graph->arena, &known, pass);
    PUSH(graph->arena, &known, NULL);
    PassManager manager;
    TRY(pass_manager_parse(graph->arena, pipeline, known.items, &manager, error));
    return pass_manager_run(&manager, graph, context, error);
}
