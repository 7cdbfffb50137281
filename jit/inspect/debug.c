#include "jit/inspect/debug.h"

#include "jit/inspect/profile_report.h"
#include "lib/base/file.h"
#include "lib/formats/jit.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

// FOLDER/PROCESS-PROGRAM-FILE-name, so that a listing shows the files in the order of their making.
static void write_file(Debugger *debugger, const char *folder, const char *name, const Text *text) {
    Arena *scratch = text->arena;
    make_folders(scratch, folder);
    const char *path = arena_printf(scratch, "%s/%d-%03d-%04" PRId64 "-%s", folder, getpid(), debugger->number,
                                    debugger->files_written++, name);
    jit_error error;
    if (file_write(scratch, path, &(Bytes){text_string(text), text->size}, 1, &error))
        fprintf(stderr, "jitfuse: %s\n", error.message);
}

static jit_status dump_graph(Arena *scratch, Debugger *debugger, const char *label, const Graph *graph) {
    Text text = {.arena = scratch};
    print_jit(&text, graph);
    write_file(debugger, debugger->settings.dump_dir, arena_printf(scratch, "%s.jit", label), &text);
    return JIT_OK;
}

static jit_status dump_graph_guarded(Debugger *debugger, const char *label, const Graph *graph) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, NULL);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, dump_graph(scratch, debugger, label, graph));
}

void debug_dump_graph(Debugger *debugger, const char *label, const Graph *graph) {
    if (debugger->settings.dump_dir) dump_graph_guarded(debugger, label, graph);
}

static void dump_after_pass(void *debugger, const char *pass, const Graph *graph) {
    debug_dump_graph(debugger, pass, graph);
}

static void trace_rule(void *debugger, const char *rule, const Node *node, const char *refusal) {
    (void)debugger;
    jit_error line;
    fail_at_origin(&line, node->origin, JIT_ERR_INTERNAL, rule);
    fprintf(stderr, "jitfuse: %s %s%s\n", line.message, refusal ? "refused: " : "applied", refusal ? refusal : "");
}

static void dump_stages(void *observer, Arena *scratch, Planner *planner, const Request *request) {
    Debugger *debugger = observer;
    for (const PlannedStage *stage = planned_stages; stage->name; stage++) {
        Text text = {.arena = arena_create(scratch)};
        jit_error error;
        const char *name = stage->file;
        if (dump_planned_stage(planner, request, stage, NULL, &text, &error)) {
            name = arena_printf(text.arena, "%s.error", name); // a message must not pass for IR or assembly
            text_put(&text, error.message);
        }
        write_file(debugger, debugger->settings.dump_dir, name, &text);
        arena_release(text.arena);
    }
}

void debug_watch_planning(Debugger *debugger, PlanSettings *planning) {
    const DebugSettings *settings = &debugger->settings;
    planning->watch = (PassContext){.verifies = settings->verifies,
                                    .after_pass = settings->dump_dir ? dump_after_pass : NULL,
                                    .trace = settings->traces ? trace_rule : NULL,
                                    .observer = debugger};
    planning->forcing = settings->forcing;
    planning->after_draft = settings->dump_dir ? dump_stages : NULL;
}

static jit_status dump_profile(Arena *scratch, Debugger *debugger) {
    Text table = {.arena = scratch}, trace = {.arena = scratch};
    print_profile_table(&table, debugger->program.profile);
    write_file(debugger, debugger->settings.profile_dir, "profile.txt", &table);
    print_chrome_trace(&trace, debugger->program.profile);
    write_file(debugger, debugger->settings.profile_dir, "trace.json", &trace);
    return JIT_OK;
}

static jit_status dump_profile_guarded(Debugger *debugger) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, NULL);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, dump_profile(scratch, debugger));
}

void debug_dump_profile(void *debugger) {
    if (((Debugger *)debugger)->settings.profile_dir) dump_profile_guarded(debugger);
}
