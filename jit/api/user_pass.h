// A jit_pass as one of the pipeline's own passes.
#pragma once

#include "lib/graph/pass.h"

#include <jitfuse/pass.h>

// Copies the definition into `arena`. The pass's `data` is that copy.
Pass user_pass_create(Arena *arena, const jit_pass *definition);
