#include "test/support/poison.h"

#include <stdlib.h>

static void *allocate_filled(void *pattern, size_t bytes, size_t alignment) {
    size_t rounded = (bytes + alignment - 1) / alignment * alignment;
    uint64_t *memory = aligned_alloc(alignment, rounded);
    for (size_t i = 0; memory && i < rounded / sizeof *memory; i++) memory[i] = *(const uint64_t *)pattern;
    return memory;
}

static void release(void *context, void *memory) {
    (void)context;
    free(memory);
}

static uint64_t nans = 0x7FF17FF17FA57FA5, zeros; // NaN in every float dtype

const jit_allocator poisoning_allocator = {sizeof(jit_allocator), &nans, allocate_filled, release};
const jit_allocator zeroing_allocator = {sizeof(jit_allocator), &zeros, allocate_filled, release};
