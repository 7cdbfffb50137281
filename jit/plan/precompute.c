// A precomputed tensor is identified by a digest of how it is computed: the kernel, its arguments, and the digests of
// its inputs. So we can look up the last tensor of a chain without computing or keeping the earlier ones.
// A weight's digest is that of its bytes, so programs share results even if each has its own copy of the weight.
#include "jit/plan/precompute.h"

#include "jit/plan/step.h"
#include "jit/plan/tensor_memory.h"
#include "lib/base/arithmetic.h"
#include "lib/base/locks.h"

// An entry of the engine's table owns the memory. One of a program's table holds the engine's.
typedef struct Precomputed {
    Entry entry;
    jit_allocator allocator;
    char *memory;
} Precomputed;

// The original of a weight stays out of memory until something reads it again.
static void evict(const PlanBuffer *buffer) {
    if (buffer->storage == IN_CONSTANT && buffer->port < 0)
        blob_evict(value_constant(buffer->value)->blob, buffer->address, (size_t)buffer->bytes);
}

static Digest digest_of_constant(const Draft *draft, const PlanBuffer *buffer) {
    const Planner *planner = draft->planner;
    bool is_input = buffer->port >= 0;
    const Operand *input = is_input ? &draft->ports[buffer->port].operand : NULL;
    int64_t low = input ? input->low : 0, high = input ? input->high : buffer->bytes;
    KnownContent now = {buffer->address + low, high - low, is_input ? draft->input_version : 0, {0}};
    KnownContent *kept = is_input ? planner->constant_inputs[buffer->port]
                                  : map_get(&planner->weights, (const void *)&buffer->address, sizeof buffer->address);
    lock(TABLE_LOCK);
    KnownContent before = kept ? *kept : (KnownContent){0};
    unlock(TABLE_LOCK);
    if (before.start == now.start && before.bytes == now.bytes && before.version == now.version) return before.digest;
    now.digest = digest_add((Digest){(uint64_t)low, 0}, now.start, (size_t)now.bytes);
    evict(buffer);
    lock(TABLE_LOCK);
    if (kept) *kept = now;
    unlock(TABLE_LOCK);
    return now.digest;
}

static Digest content_of(const Draft *draft, PlanBuffer *buffer) {
    if (buffer->storage == IN_CONSTANT && !buffer->is_known) {
        buffer->content = digest_of_constant(draft, buffer);
        buffer->is_known = true;
    }
    return buffer->content;
}

static void identify_results(const Draft *draft, const Task *task) {
    const Launch *launch = task->launch;
    Digest digest =
        digest_add(task->kernel->key, launch->arguments.items, (size_t)launch->arguments.count * sizeof(int64_t));
    EACH (binding, launch->bindings) {
        Digest source = content_of(draft, bound_buffer(task, binding));
        digest = digest_add(digest, &source, sizeof source);
    }
    EACH (binding, launch->bindings) {
        PlanBuffer *buffer = bound_buffer(task, binding);
        if (binding->writes) buffer->content = digest = digest_add(digest, &buffer->bytes, sizeof buffer->bytes);
    }
}

// Programs share memory only if they have the same allocator.
static Digest shared_key(const Draft *draft, const PlanBuffer *buffer) {
    const jit_allocator *allocator = &draft->planner->settings.allocator;
    return digest_add(buffer->content, allocator, sizeof *allocator);
}

// Takes a reference to the engine's tensor, which may be NULL, and returns one to the program's.
static Precomputed *add_to_program(const Draft *draft, const PlanBuffer *buffer, Precomputed *shared) {
    if (!entry_give(draft->arena, shared)) return NULL;
    Precomputed *own = entry_create(draft->arena, buffer->content, sizeof(Precomputed));
    entry_give(own->entry.arena, table_find(shared->entry.table, shared->entry.key));
    own->entry.bytes = buffer->bytes;
    own->memory = shared->memory;
    return table_add(draft->planner->precomputed, &own->entry);
}

static void need(const Draft *draft, PlanBuffer *buffer, Arena *holder) {
    if (buffer->storage != PRECOMPUTED || buffer->is_needed) return;
    buffer->is_needed = true;
    Precomputed *found = table_find(draft->planner->precomputed, buffer->content);
    if (!found)
        found = add_to_program(draft, buffer,
                               table_find(draft->planner->settings.shared_tensors, shared_key(draft, buffer)));
    entry_give(holder, found);
    buffer->address = found ? found->memory : NULL;
    buffer->is_missing = !found;
}

static bool writes_what_is_missing(const Task *task) {
    EACH (binding, task->launch->bindings)
        if (binding->writes && bound_buffer(task, binding)->is_missing) return true;
    return false;
}

// A task that runs writes all of its results to new memory, because other plans may be reading the old. Any other task
// that writes one of those buffers must then run too. Returns whether it marked any task.
static bool mark_tasks_to_run(const Draft *draft) {
    bool has_marked = false;
    for (int i = draft->tasks.count - 1; i >= 0; i--) {
        Task *task = draft->tasks.items[i];
        if (!task->is_precomputed || task->must_run_now || !writes_what_is_missing(task)) continue;
        task->must_run_now = has_marked = true;
        EACH (binding, task->launch->bindings) {
            PlanBuffer *buffer = bound_buffer(task, binding);
            if (binding->writes) buffer->is_needed = buffer->is_missing = true;
            need(draft, buffer, draft->arena);
        }
    }
    return has_marked;
}

void precompute_find(Draft *draft, Arena *plan) {
    EACH (task, draft->tasks)
        if ((*task)->is_precomputed) identify_results(draft, *task);
    EACH (buffer, draft->buffers)
        if ((*buffer)->last_task >= 0) need(draft, *buffer, plan);
    while (mark_tasks_to_run(draft)) continue;
    EACH (task, draft->tasks)
        if ((*task)->must_run_now)
            EACH (binding, (*task)->launch->bindings) bound_buffer(*task, binding)->last_user = *task;
}

static void release_memory(void *resource) {
    Precomputed *tensor = resource;
    tensor_memory_release(&tensor->allocator, tensor->memory);
}

static jit_status allocate(Arena *parent, const Draft *draft, Digest key, int64_t bytes, Precomputed **tensor,
                           jit_error *error) {
    *tensor = entry_create(parent, key, sizeof(Precomputed));
    (*tensor)->allocator = draft->planner->settings.allocator;
    (*tensor)->entry.bytes = bytes;
    arena_defer((*tensor)->entry.arena, release_memory, *tensor);
    return tensor_memory_allocate(&(*tensor)->allocator, bytes, &(*tensor)->memory, error);
}

// Called after a buffer's last use in precomputation. If the plan reads it, it goes into the shared table; otherwise it
// is freed.
static void finish_with(const Draft *draft, PlanBuffer *buffer, Arena *plan, int64_t *bytes) {
    buffer->last_user = NULL;
    evict(buffer);
    if (buffer->fresh && buffer->last_task < 0) {
        arena_release(buffer->fresh->entry.arena);
    } else if (buffer->fresh) {
        Precomputed *shared = table_add(draft->planner->settings.shared_tensors, &buffer->fresh->entry);
        shared = entry_give(plan, add_to_program(draft, buffer, shared));
        buffer->address = shared->memory;
        *bytes += buffer->bytes;
    }
}

static jit_status run_task(const Draft *draft, const Task *task, const Team *team, jit_error *error) {
    EACH (binding, task->launch->bindings) {
        PlanBuffer *buffer = bound_buffer(task, binding);
        if (!buffer->is_missing || buffer->fresh) continue;
        TRY(allocate(draft->arena, draft, shared_key(draft, buffer), buffer->bytes, &buffer->fresh, error));
        buffer->address = buffer->fresh->memory;
    }
    Step step = step_from_task(draft->arena, draft, task);
    int64_t stride = round_up(task->launch->scratch_bytes, SCRATCH_ALIGNMENT);
    int parts = worthwhile_parts(team->threads.count, step.chunks, step.nanoseconds);
    Precomputed *scratch = NULL;
    TRY(allocate(draft->arena, draft, (Digest){0}, parts * stride, &scratch, error));
    TRY(step_run(&step, &(Workspace){frame_create(draft->arena, 0), scratch->memory, stride, NULL}, team, error));
    arena_release(scratch->entry.arena);
    return JIT_OK;
}

jit_status precompute_run(Draft *draft, const Team *team, Arena *plan, int64_t *bytes, jit_error *error) {
    EACH (task, draft->tasks) {
        if (!(*task)->must_run_now) continue;
        TRY(check_cancel(&team->cancel, error));
        TRY(run_task(draft, *task, team, error));
        EACH (binding, (*task)->launch->bindings) {
            PlanBuffer *buffer = bound_buffer(*task, binding);
            if (buffer->last_user == *task) finish_with(draft, buffer, plan, bytes);
        }
    }
    return JIT_OK;
}
