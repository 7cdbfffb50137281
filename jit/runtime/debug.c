#include "jit/runtime/debug.h"

#include "jit/runtime/dump.h"
#include "jit/runtime/profile.h"
#include "lib/base/file.h"
#include "lib/formats/jit.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

// FOLDER/PROCESS-PROGRAM-FILE-name, so that a listing shows the files in the order of their making.
static void write_file(jit_program *program, const char *folder, const char *name, const Text *text) {
    Arena *scratch = text->arena;
    make_folders(scratch, folder);
    const char *path = arena_printf(scratch, "%s/%d-%03d-%04" PRId64 "-%s", folder, getpid(), program->number,
                                    program->files_dumped++, name);
    jit_error error;
    if (file_write(scratch, path, &(Bytes){text_string(text), text->size}, 1, &error))
        fprintf(stderr, "jitfuse: %s\n", error.message);
}

static jit_status dump_graph(Arena *scratch, jit_program *program, const char *label, const Graph *graph) {
    Text text = {.arena = scratch};
    print_jit(&text, graph);
    write_file(program, program->options.dump_dir, arena_printf(scratch, "%s.jit", label), &text);
    return JIT_OK;
}

static jit_status dump_graph_guarded(jit_program *program, const char *label, const Graph *graph) {
    RETURN_GUARDED(NULL, dump_graph(scratch, program, label, graph));
}

void debug_dump_graph(jit_program *program, const char *label, const Graph *graph) {
    if (program->options.dump_dir) dump_graph_guarded(program, label, graph);
}

static void dump_after_pass(void *program, const char *pass, const Graph *graph) {
    debug_dump_graph(program, pass, graph);
}

static void trace_rule(void *program, const char *rule, const Node *node, const char *refusal) {
    (void)program;
    jit_error line;
    fail_at_origin(&line, node->origin, JIT_ERR_INTERNAL, rule);
    fprintf(stderr, "jitfuse: %s %s%s\n", line.message, refusal ? "refused: " : "applied", refusal ? refusal : "");
}

PassContext debug_pass_context(jit_program *program) {
    const jit_options *options = &program->options;
    return (PassContext){.verifies = options->verifies,
                         .after_pass = options->dump_dir ? dump_after_pass : NULL,
                         .trace = options->traces ? trace_rule : NULL,
                         .observer = program};
}

void debug_dump_stages(Arena *scratch, jit_program *program, const Request *request) {
    for (const PlannedStage *stage = planned_stages; program->options.dump_dir && stage->name; stage++) {
        Text text = {.arena = arena_create(scratch)};
        jit_error error;
        const char *name = stage->file;
        if (dump_planned_stage(text.arena, program, request, stage->name, &text, &error)) {
            name = arena_printf(text.arena, "%s.error", name); // a message must not pass for IR or assembly
            text_put(&text, error.message);
        }
        write_file(program, program->options.dump_dir, name, &text);
        arena_release(text.arena);
    }
}

static jit_status dump_profile(Arena *scratch, jit_program *program) {
    Text table = {.arena = scratch}, trace = {.arena = scratch};
    print_profile_table(&table, program->profile);
    write_file(program, program->options.profile_dir, "profile.txt", &table);
    print_chrome_trace(&trace, program->profile);
    write_file(program, program->options.profile_dir, "trace.json", &trace);
    return JIT_OK;
}

static jit_status dump_profile_guarded(jit_program *program) { RETURN_GUARDED(NULL, dump_profile(scratch, program)); }

void debug_dump_profile(void *program) {
    if (((jit_program *)program)->options.profile_dir) dump_profile_guarded(program);
}
