// Assigns each intermediate and temporary an offset in one block of memory, with a best-fit allocator. It walks the
// tasks in order. A buffer takes the smallest hole that fits at its first use, and becomes a hole after its last use.
#include "jit/plan/draft.h"

#include "lib/base/arithmetic.h"

enum {
    MAX_HOLES = 128, // past this the smallest is forgotten, which keeps planning linear
    // Addresses that are equal modulo 4 KiB compete for one L1 set, and make a load wait for an unrelated earlier store
    // (4K aliasing). So each large buffer starts 17 cache lines further into a page than the previous one.
    PAGE = 4096,
    STAGGER = 17 * CACHE_LINE,
    LARGE = 4 * PAGE,
};
#define MAX_BLOCK_BYTES ((int64_t)1 << 61)

typedef struct {
    int64_t begin, end;
} Hole;

typedef struct {
    Hole holes[MAX_HOLES + 1]; // in order, and never touching
    int hole_count;
    int64_t top;
} Placer;

static int64_t span_size(Hole span) { return span.end - span.begin; }

static void remove_hole(Placer *block, int at) {
    memmove(&block->holes[at], &block->holes[at + 1], (size_t)(--block->hole_count - at) * sizeof(Hole));
}

static int smallest_hole(const Placer *block, int64_t size) {
    int best = -1;
    for (int i = 0; i < block->hole_count; i++) {
        int64_t room = span_size(block->holes[i]);
        if (room >= size && (best < 0 || room < span_size(block->holes[best]))) best = i;
    }
    return best;
}

static int64_t take(Placer *block, int64_t size) {
    int at = smallest_hole(block, size), last = block->hole_count - 1;
    if (at < 0 && last >= 0 && block->holes[last].end == block->top) at = last; // the block grows by what it lacks
    int64_t begin = at < 0 ? block->top : block->holes[at].begin;
    block->top = max64(block->top, begin + size);
    if (at < 0) return begin;
    block->holes[at].begin += size;
    if (span_size(block->holes[at]) <= 0) remove_hole(block, at);
    return begin;
}

static void give_back(Placer *block, Hole span) {
    int at = 0;
    while (at < block->hole_count && block->holes[at].end < span.begin) at++;
    while (at < block->hole_count && block->holes[at].begin <= span.end) {
        span = (Hole){min64(span.begin, block->holes[at].begin), max64(span.end, block->holes[at].end)};
        remove_hole(block, at);
    }
    memmove(&block->holes[at + 1], &block->holes[at], (size_t)(block->hole_count++ - at) * sizeof(Hole));
    block->holes[at] = span;
    if (block->hole_count > MAX_HOLES) remove_hole(block, smallest_hole(block, 0));
}

static int64_t reserved_bytes(const PlanBuffer *buffer) {
    return round_up(buffer->bytes, CACHE_LINE) + (buffer->bytes < LARGE ? 0 : PAGE);
}

jit_status place_buffers(Draft *draft, jit_error *error) {
    Placer block;
    block.hole_count = 0;
    block.top = 0;
    int64_t stagger = 0;
    for (int i = 0; i < draft->tasks.count; i++) {
        const Task *task = draft->tasks.items[i];
        EACH (binding, task->launch->bindings) {
            PlanBuffer *buffer = whole_buffer(bound_buffer(task, binding));
            if (buffer->storage != IN_BLOCK || !buffer->bytes || buffer->is_live) continue;
            buffer->is_live = true;
            buffer->offset = buffer->reserved_at = take(&block, reserved_bytes(buffer));
            if (block.top > MAX_BLOCK_BYTES)
                return fail(error, JIT_ERR_LIMIT, "the intermediates overflow the limit of 2^61 bytes");
            if (buffer->bytes < LARGE) continue;
            stagger += STAGGER;
            buffer->offset += (stagger - buffer->offset) & (PAGE - 1);
        }
        EACH (binding, task->launch->bindings) {
            PlanBuffer *buffer = whole_buffer(bound_buffer(task, binding));
            if (!buffer->is_live || buffer->last_task != i) continue;
            buffer->is_live = false;
            give_back(&block, (Hole){buffer->reserved_at, buffer->reserved_at + reserved_bytes(buffer)});
        }
    }
    draft->block_bytes = block.top;
    return JIT_OK;
}
