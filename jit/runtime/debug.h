// What the debugging environment variables do; docs/embedding.md lists them. Each function does nothing unless its
// variable is set. A file that cannot be written is reported on stderr, and never fails the host's work.
#pragma once

#include "jit/runtime/request.h"
#include "lib/graph/pass.h"

// A context that verifies, traces and dumps after each pass.
PassContext debug_pass_context(jit_program *program);

void debug_dump_graph(jit_program *program, const char *label, const Graph *graph);
void debug_dump_stages(Arena *scratch, jit_program *program, const Request *request);
void debug_dump_profile(void *program); // as the program is destroyed
