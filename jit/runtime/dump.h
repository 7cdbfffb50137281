// A program's stages as text.
#pragma once

#include "jit/runtime/draft.h"

typedef struct {
    const char *name, *file;
} PlannedStage;

// The stages that depend on shapes, and then a zeroed one.
extern const PlannedStage planned_stages[];

// Appends one of those. Each is made afresh, so a plan need not keep its graphs and any target will do.
jit_status dump_planned_stage(Arena *scratch, jit_program *program, const Request *request, const char *stage,
                              Text *text, jit_error *error);

void print_origin(Text *text, const Origin *origin); // "y = softmax"
// Appends the user's ops that the task computes: "y = softmax, add". Past `most` they are only counted.
void print_origins(Text *text, const Task *task, int most);

// `draft` is scheduled, with remarks.
jit_status explain(const Draft *draft, const Request *request, Text *text, jit_error *error);
