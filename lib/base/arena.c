#include "lib/base/arena.h"

#include "lib/base/error.h"
#include "lib/base/float_mode.h"

#include <assert.h>
#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BLOCK = 4 << 10, LARGEST_BLOCK = 1 << 20, ALIGNMENT = alignof(max_align_t) };

typedef struct ArenaBlock {
    alignas(ALIGNMENT) struct ArenaBlock *next;
} ArenaBlock;

typedef struct Deferred {
    struct Deferred *next;
    void (*cleanup)(void *);
    void *resource;
} Deferred;

// The arena sits at the head of its own first block.
struct Arena {
    alignas(ALIGNMENT) char *cursor;
    char *end;
    size_t block_size;
    ArenaBlock *blocks;
    Deferred *deferred;
    Arena *children, *sibling;
    Arena **link; // the pointer to this arena in its parent's list of children
    atomic_int references;
};

static _Thread_local Guard *innermost_guard;
static _Thread_local long allocations_until_failure;

static _Noreturn void unwind(void) {
    assert(innermost_guard && "out of memory outside a guard");
    longjmp(innermost_guard->out_of_memory, 1);
}

long heap_fail_at(long nth) {
    long left = allocations_until_failure;
    allocations_until_failure = nth;
    return left;
}

void *heap_try_alloc(size_t size, size_t alignment) {
    bool must_fail = allocations_until_failure == 1;
    if (allocations_until_failure) allocations_until_failure--;
    if (must_fail || size > PTRDIFF_MAX) return NULL;
    void *memory = NULL;
    return posix_memalign(&memory, alignment < ALIGNMENT ? ALIGNMENT : alignment, size ? size : 1) ? NULL : memory;
}

void *heap_alloc(size_t size, size_t alignment) {
    void *memory = heap_try_alloc(size, alignment);
    if (!memory) unwind();
    return memory;
}

Arena *arena_create(Arena *parent) {
    Arena *arena = heap_alloc(FIRST_BLOCK, ALIGNMENT);
    *arena = (Arena){
        .cursor = (char *)(arena + 1), .end = (char *)arena + FIRST_BLOCK, .block_size = FIRST_BLOCK, .references = 1};
    ASAN_POISON_MEMORY_REGION(arena->cursor, (size_t)(arena->end - arena->cursor));
    if (parent) {
        arena->link = &parent->children;
        arena->sibling = parent->children;
        if (arena->sibling) arena->sibling->link = &arena->sibling;
        parent->children = arena;
    }
    return arena;
}

void arena_detach(Arena *arena) {
    if (!arena->link) return;
    *arena->link = arena->sibling;
    if (arena->sibling) arena->sibling->link = arena->link;
    arena->link = NULL;
}

void arena_release(Arena *arena) {
    if (!arena || atomic_fetch_sub(&arena->references, 1) > 1) return;
    arena_detach(arena);
    for (Arena *child = arena->children, *next; child; child = next) {
        next = child->sibling;
        arena_detach(child);
        arena_release(child);
    }
    for (Deferred *call = arena->deferred; call; call = call->next) call->cleanup(call->resource);
    for (ArenaBlock *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    free(arena);
}

static char *add_block(Arena *arena, size_t size) {
    ArenaBlock *block = heap_try_alloc(sizeof(ArenaBlock) + size, ALIGNMENT);
    if (!block) return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    ASAN_POISON_MEMORY_REGION(block + 1, size);
    return (char *)(block + 1);
}

static void *try_take(Arena *arena, size_t size) {
    size_t padded = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    char *memory = arena->cursor;
    if (padded <= (size_t)(arena->end - memory)) {
        arena->cursor += padded;
    } else if (padded > arena->block_size / 2) {
        memory = add_block(arena, padded); // a separate block keeps the rest of the current one usable
        if (!memory) return NULL;
    } else {
        if (arena->block_size < LARGEST_BLOCK) arena->block_size *= 2;
        memory = add_block(arena, arena->block_size);
        if (!memory) return NULL;
        arena->cursor = memory + padded;
        arena->end = memory + arena->block_size;
    }
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

static void *take(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) unwind();
    void *memory = try_take(arena, bytes);
    if (!memory) unwind();
    return memory;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) { return memset(take(arena, count, size), 0, count * size); }

void *arena_copy(Arena *arena, const void *data, size_t count, size_t size) {
    void *copy = take(arena, count, size);
    return count ? memcpy(copy, data, count * size) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length) {
    char *copy = take(arena, length + 1, 1);
    if (length) memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = take(arena, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void arena_defer(Arena *arena, void (*cleanup)(void *), void *resource) {
    Deferred *call = try_take(arena, sizeof(Deferred));
    if (!call) {
        cleanup(resource);
        unwind();
    }
    *call = (Deferred){arena->deferred, cleanup, resource};
    arena->deferred = call;
}

static void release_held(void *arena) { arena_release(arena); }

void arena_hold(Arena *holder, Arena *other) {
    atomic_fetch_add(&other->references, 1);
    arena_defer(holder, release_held, other);
}

Arena *guard_enter(Guard *guard) {
    guard->outer = innermost_guard;
    guard->scratch = NULL;
    guard->float_mode = enter_standard_float_mode();
    innermost_guard = guard;
    return guard->scratch = arena_create(NULL);
}

jit_status guard_leave(Guard *guard, jit_status status) {
    innermost_guard = guard->outer;
    arena_release(guard->scratch);
    restore_float_mode(guard->float_mode);
    return status;
}

jit_status guard_fail(Guard *guard, jit_error *error) {
    return guard_leave(guard, fail(error, JIT_ERR_MEMORY, "out of memory"));
}
