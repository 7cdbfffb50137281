#include "lib/base/stack.h"

#include "lib/base/error.h"

#include <pthread.h>
#include <sanitizer/common_interface_defs.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { NEEDED_BYTES = 4 << 20, MAPPED_BYTES = 32 << 20, FENCE_BYTES = 64 << 10 };

#ifdef __SANITIZE_ADDRESS__
#define LEAVE_STACK(...) __sanitizer_start_switch_fiber(__VA_ARGS__)
#define ARRIVE_ON_STACK(...) __sanitizer_finish_switch_fiber(__VA_ARGS__)
#else
#define LEAVE_STACK(...)
#define ARRIVE_ON_STACK(...)
#endif

typedef struct {
    void *bottom;
    size_t size;
} Stack;

typedef struct {
    DeepWork *work;
    void *argument;
    jit_error *error;
    jit_status status;
    Stack origin; // AddressSanitizer's record of the stack to return to
} Errand;

static _Thread_local Stack current_stack;
static _Thread_local Errand *starting_errand; // makecontext cannot pass a pointer

// Whether this thread has enough stack left. We cannot know the size of a coroutine's stack, so there the answer is no.
static bool has_room(void) {
    pthread_attr_t attributes;
    if (!current_stack.size && !pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, &current_stack.bottom, &current_stack.size);
        pthread_attr_destroy(&attributes);
    }
    size_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)current_stack.bottom;
    return left >= NEEDED_BYTES && left < current_stack.size;
}

// The guard is on the same stack as the work, since longjmp must not cross from one to another.
static jit_status run_guarded(const Errand *errand) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, errand->error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, errand->work(scratch, errand->argument, errand->error));
}

static void run_errand(void) {
    Errand *errand = starting_errand;
    ARRIVE_ON_STACK(NULL, (const void **)&errand->origin.bottom, &errand->origin.size);
    errand->status = run_guarded(errand);
    LEAVE_STACK(NULL, errand->origin.bottom, errand->origin.size);
}

static void run_on(Stack stack, Errand *errand) {
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack.bottom, .ss_size = stack.size};
    there.uc_link = &here;
    makecontext(&there, run_errand, 0);
    Stack before = current_stack;
    current_stack = stack;
    starting_errand = errand;
    __attribute__((unused)) void *sanitizer_state = NULL;
    LEAVE_STACK(&sanitizer_state, stack.bottom, stack.size);
    swapcontext(&here, &there);
    ARRIVE_ON_STACK(sanitizer_state, NULL, NULL);
    starting_errand = NULL;
    current_stack = before;
}

jit_status on_own_stack(DeepWork *work, void *argument, jit_error *error) {
    Errand errand = {work, argument, .error = error};
    if (has_room()) return run_guarded(&errand);
    Stack stack = {mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0),
                   MAPPED_BYTES};
    if (stack.bottom == MAP_FAILED) return fail(error, JIT_ERR_MEMORY, "out of memory for a stack to compile on");
    mprotect(stack.bottom, FENCE_BYTES, PROT_NONE);
    run_on(stack, &errand);
    munmap(stack.bottom, stack.size);
    return errand.status;
}
