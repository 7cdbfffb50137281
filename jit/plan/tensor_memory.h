// Memory for blocks, scratch and precomputed tensors, from the host's allocator if it has given one.
#pragma once

#include <jitfuse/options.h>

// The memory is aligned to a cache line.
jit_status tensor_memory_allocate(const jit_allocator *host, int64_t bytes, char **memory, jit_error *error);
void tensor_memory_release(const jit_allocator *host, char *memory); // accepts NULL
