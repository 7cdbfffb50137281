// The parser, the scheduler and LLVM recurse, and a host's thread may have as little as 128 KiB of stack.
#pragma once

#include "lib/base/arena.h"

// `scratch` is released when the work returns.
typedef jit_status DeepWork(Arena *scratch, void *argument, jit_error *error);

// Runs the work under a guard (see arena.h), on this thread, with several MiB of stack: the thread's own if it has that
// much left, and otherwise one that is mapped for the call.
jit_status on_own_stack(DeepWork *work, void *argument, jit_error *error);
