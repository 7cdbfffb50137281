#include "jit/plan/tensor_memory.h"

#include "lib/base/arena.h"
#include "lib/base/error.h"
#include "lib/base/team.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

// Huge pages save a large tensor most of its page faults and TLB misses. We request them only for whole pages inside
// the tensor, so resident memory does not grow.
static char *allocate_from_heap(size_t bytes) {
    char *memory = heap_try_alloc(bytes, bytes < HUGE_PAGE ? CACHE_LINE : HUGE_PAGE);
    if (memory && bytes >= HUGE_PAGE) madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

jit_status tensor_memory_allocate(const jit_allocator *host, int64_t bytes, char **memory, jit_error *error) {
    *memory = NULL;
    if (!bytes) return JIT_OK;
    *memory =
        host->allocate ? host->allocate(host->context, (size_t)bytes, CACHE_LINE) : allocate_from_heap((size_t)bytes);
    if (!*memory) return fail(error, JIT_ERR_MEMORY, "out of memory for %" PRId64 " bytes of tensors", bytes);
    if ((uintptr_t)*memory % CACHE_LINE == 0) return JIT_OK;
    tensor_memory_release(host, *memory);
    *memory = NULL;
    return fail(error, JIT_ERR_HOST, "allocator->allocate ignored its alignment of %d bytes", CACHE_LINE);
}

void tensor_memory_release(const jit_allocator *host, char *memory) {
    if (!host->release)
        free(memory);
    else if (memory)
        host->release(host->context, memory);
}
