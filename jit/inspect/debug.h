// What the debugging environment variables do; docs/embedding.md lists them. Each function does nothing unless its
// variable is set. A file that cannot be written is reported on stderr, and never fails the host's work.
#pragma once

#include "jit/inspect/dump.h"

typedef struct {
    const char *dump_dir, *profile_dir, *forcing; // each may be NULL
    bool traces, verifies;
} DebugSettings;

typedef struct {
    DebugSettings settings;
    Inspected program;
    int number; // among the programs of this process, for the names of files
    _Atomic(int64_t) files_written;
} Debugger;

// Makes planning verify, trace and dump as the settings say.
void debug_watch_planning(Debugger *debugger, PlanSettings *planning);

void debug_dump_graph(Debugger *debugger, const char *label, const Graph *graph);
void debug_dump_profile(void *debugger); // as the program is destroyed
