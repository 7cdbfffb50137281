// The text form of the scheduler's loop nests, for dumps and tests. docs/scheduler.md explains how to read it.
#pragma once

#include "jit/schedule/nest/scheduler.h"
#include "lib/base/text.h"

// Appends the buffers that are in use, and then every group.
void print_nests(Text *text, const Scheduler *s);
// "in0", "out1", "tmp2" or "scratch2". A temporary keeps its number when it moves to scratch.
const char *buffer_label(const Scheduler *s, int buffer);
