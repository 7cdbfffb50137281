// Looking inside a program: each stage on the way from graph to assembly, as text.
//
// A plan keeps nothing of the graphs that it came from. So a dump drafts the plan again, from the same request, and
// stops at the stage that it wants. That compiles and runs nothing, so it works for any target. A new dump is one
// function that prints a draft, and one row of the table in dump.c.
#pragma once

#include "jit/plan/draft.h"
#include "jit/run/phases.h"

// The parts of a program that dumps read.
typedef struct {
    const Graph *source; // as it was given
    Planner *planner;
    const Profile *profile; // may be NULL
    const Phases *phases;
} Inspected;

// A stage that depends on shapes. `print` is given a draft that has been through the passes.
typedef struct {
    const char *name, *file; // `file` ends its name in JITFUSE_DUMP_DIR
    jit_status (*print)(Draft *draft, const Request *request, Text *text, jit_error *error);
} PlannedStage;

extern const PlannedStage planned_stages[]; // ends with a zeroed one

// For these inputs or, with none, for the shapes that the graph declares.
jit_status request_for_dump(Arena *arena, Planner *planner, const jit_tensor *inputs, size_t input_count,
                            Request *request, jit_error *error);
// `step` limits the stage "nests" to one step of the scheduler, and may be NULL.
jit_status dump_planned_stage(Planner *planner, const Request *request, const PlannedStage *stage, const char *step,
                              Text *text, jit_error *error);
// Any stage by its name, for these inputs or, with none, for the shapes that the graph declares.
jit_status dump_stage(const Inspected *program, const char *stage, const jit_tensor *inputs, size_t input_count,
                      Text *text, jit_error *error);

jit_status explain(Draft *draft, const Request *request, Text *text, jit_error *error); // explain.c
