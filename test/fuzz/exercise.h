// What the fuzzers share. Each reads bytes in one format, and what parses is printed, compiled and run.
#pragma once

#include "lib/base/file.h"

#include <jitfuse/jitfuse.h>

// Each fuzzer defines this. Any status will do, since most inputs are bad; a finding ends the process.
jit_status fuzz(Arena *arena, Bytes bytes);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// `name` chooses the format.
jit_status exercise_model(Arena *arena, const char *name, Bytes bytes);
// Takes the graph.
jit_status exercise_graph(Arena *arena, jit_graph *handle);
// Passes on the status of a call that read bad input, which must come with a cause and never blame jitfuse.
jit_status refusal(jit_status status, const jit_error *error);
