// Memory belongs to an arena, and arenas form a tree, so code may return from anywhere without a leak.
//
// Allocation never returns NULL. When memory runs out, it jumps with longjmp to the innermost Guard, which destroys its
// scratch arena and everything below it. Hence two rules: hand each outside resource to arena_defer as soon as it
// exists, and never allocate while holding a lock.
#pragma once

#include <jitfuse/types.h>
#include <setjmp.h>

typedef struct Arena Arena;

// An arena is used by one thread at a time; creating or destroying a child counts as using the parent.
Arena *arena_create(Arena *parent);
// Drops one reference. The last one destroys the children, runs the deferred calls, newest first, and frees the memory.
void arena_release(Arena *arena);
// Detaches the arena from its parent, so that it can outlive the parent. This is how a finished object survives its
// guard.
void arena_detach(Arena *arena);
// Keeps the detached arena `other` alive for as long as `holder` lives.
void arena_hold(Arena *holder, Arena *other);
void arena_defer(Arena *arena, void (*cleanup)(void *), void *resource);

void *arena_alloc(Arena *arena, size_t count, size_t size); // zeroed, and aligned for any scalar
void *arena_copy(Arena *arena, const void *data, size_t count, size_t size);
char *arena_string(Arena *arena, const char *text, size_t length);
__attribute__((format(printf, 2, 3))) char *arena_printf(Arena *arena, const char *format, ...);

#define NEW(arena, T, count) ((T *)arena_alloc(arena, (size_t)(count), sizeof(T)))
#define COPY(arena, T, items, count) ((T *)arena_copy(arena, items, (size_t)(count), sizeof(T)))

// The one source of heap memory, for the few things that no arena can own. Release the result with free().
void *heap_try_alloc(size_t size, size_t alignment); // NULL on failure
void *heap_alloc(size_t size, size_t alignment);     // unwinds on failure
// For tests: makes the nth heap allocation from now on this thread fail, counting from 1; 0 disarms. Returns what was
// left of the previous count, which is 0 if that failure happened.
long heap_fail_at(long nth);

// Every entry point that allocates starts a guard:
//
//     Guard guard;
//     if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
//     Arena *scratch = guard_enter(&guard);
//     return guard_leave(&guard, work(scratch, ...));
typedef struct Guard {
    jmp_buf out_of_memory;
    struct Guard *outer;
    Arena *volatile scratch;
    volatile uint64_t float_mode; // the caller's: literals and folded constants are rounded in the standard one
} Guard;

Arena *guard_enter(Guard *guard);
jit_status guard_leave(Guard *guard, jit_status status);
jit_status guard_fail(Guard *guard, jit_error *error);
