#include "jit/runtime/kernels.h"

#include "jit/runtime/disk_cache.h"
#include "lib/base/locks.h"
#include "lib/base/stack.h"

#include <inttypes.h>

enum { COMPILE_NANOSECONDS = 3000000, MOST_OPS_IN_SYMBOL = 6, LONGEST_OP_IN_SYMBOL = 24 };

// In the engine's table.
typedef struct {
    Entry entry;
    Loader *loader;
    LoadedKernel loaded;
} Code;

// In a program's table: its one reference to the code.
typedef struct {
    Entry entry;
    Code *code;
} HeldCode;

typedef struct {
    jit_program *program;
    Task *task;
    HeldCode *held;
    jit_error error;
} Compilation;

void identify_kernels(const Draft *draft) {
    const char *target = draft->program->options.target->name;
    Digest of_target = digest_add((Digest){0}, target, strlen(target));
    Text key = {.arena = draft->arena};
    EACH (task, draft->tasks) {
        if (!(*task)->launch->kernel) continue;
        key.size = 0;
        kernel_key((*task)->launch->kernel, &key);
        (*task)->kernel_key = digest_add(of_target, key.data, key.size);
    }
}

TaskList distinct_kernels(Arena *arena, TaskList tasks) {
    TaskList distinct = {0};
    Map seen = {0};
    EACH (task, tasks) {
        if (!(*task)->launch->kernel) continue;
        void **first = map_slot(arena, &seen, &(*task)->kernel_key, sizeof(Digest));
        if (!*first) {
            *first = *task;
            PUSH(arena, &distinct, *task);
        }
        (*task)->first_alike = *first;
    }
    return distinct;
}

const char *kernel_symbol(Arena *arena, const Task *task) {
    Text symbol = {.arena = arena};
    const char *previous = "";
    int named = 0;
    EACH (origin, task->launch->origins) {
        const char *op = (*origin)->op;
        if (strcmp(op, previous) != 0 && named++ < MOST_OPS_IN_SYMBOL)
            text_printf(&symbol, "%.*s_", LONGEST_OP_IN_SYMBOL, op);
        previous = op;
    }
    if (!named) text_put(&symbol, "copy_");
    for (char *c = symbol.data; *c; c++) {
        bool is_letter = (*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z');
        if (!is_letter && (*c < '0' || *c > '9' || c == symbol.data)) *c = '_';
    }
    text_printf(&symbol, "%016" PRIx64, task->kernel_key.high64);
    return symbol.data;
}

// ---- The engine's code. A symbol must be free before it is loaded again, so an entry enters and leaves the table in
// the same hold of LOADER_LOCK in which its code enters or leaves the process.

static void unload(void *resource) {
    Code *code = resource;
    loader_unload(code->loader, &code->loaded);
}

static void release_code(void *held) {
    lock(LOADER_LOCK);
    entry_release(((HeldCode *)held)->code);
    unlock(LOADER_LOCK);
}

static unsigned announcements(void) {
    const char *tools = environment("JITFUSE_ANNOUNCE");
    if (!tools) return 0;
    return (strstr(tools, "gdb") ? ANNOUNCE_TO_GDB : 0) | (strstr(tools, "perf") ? ANNOUNCE_TO_PERF : 0);
}

static jit_status load_while_locked(jit_engine *engine, Code *code, const Object *object, HeldCode *held,
                                    jit_error *error) {
    held->code = table_find(engine->code, code->entry.key);
    if (held->code) return JIT_OK;
    if (!engine->loader) TRY(loader_create(announcements(), &engine->loader, error));
    code->loader = engine->loader;
    TRY(loader_load(engine->loader, object->bytes, object->size, object->symbol, &code->loaded, error));
    held->code = table_add(engine->code, &code->entry);
    return JIT_OK;
}

static jit_status load(Arena *scratch, jit_engine *engine, const Object *object, HeldCode *held, jit_error *error) {
    Code *code = entry_create(scratch, held->entry.key, sizeof(Code));
    arena_defer(code->entry.arena, unload, code);
    lock(LOADER_LOCK);
    jit_status status = load_while_locked(engine, code, object, held, error);
    unlock(LOADER_LOCK);
    return status;
}

static jit_status compile(Arena *scratch, void *argument, jit_error *error) {
    Compilation *job = argument;
    jit_program *program = job->program;
    jit_engine *engine = program->engine;
    const jit_options *options = &program->options;
    while (!try_to_claim(scratch, engine->code, job->task->kernel_key)) continue;
    job->held->code = table_find(engine->code, job->task->kernel_key); // another thread may just have compiled it
    if (job->held->code) return JIT_OK;
    Object object;
    if (disk_cache_read(scratch, options, job->task->kernel_key, &object) &&
        load(scratch, engine, &object, job->held, NULL) == JIT_OK) {
        program->kernels_from_disk++;
        engine->kernels_from_disk++;
        return JIT_OK;
    }
    const char *symbol = kernel_symbol(scratch, job->task);
    Text code = {.arena = scratch};
    const NamedKernel kernel = {job->task->launch->kernel, symbol};
    TRY(kernels_generate(&kernel, 1, options->target, CODE_OBJECT, &code, error));
    program->kernels_compiled++;
    engine->kernels_compiled++;
    object = (Object){symbol, code.data, code.size};
    TRY(load(scratch, engine, &object, job->held, error));
    disk_cache_write(scratch, options, job->task->kernel_key, &object);
    return JIT_OK;
}

static void compile_range(void *jobs, int64_t begin, int64_t end, int part) {
    (void)part;
    for (Compilation *job = (Compilation *)jobs + begin; job < (Compilation *)jobs + end; job++)
        on_own_stack(compile, job, &job->error);
}

// ---- A program's kernels

static void use_code(Arena *holder, Task *task, HeldCode *held) {
    entry_give(holder, held);
    task->function = held->code->loaded.function;
}

jit_status load_kernels(const Draft *draft, TaskList tasks, const Team *team, Arena *holder, jit_error *error) {
    jit_program *program = draft->program;
    LIST(Compilation) jobs = {0};
    TaskList distinct = distinct_kernels(draft->arena, tasks);
    EACH (task, distinct) {
        HeldCode *held = table_find(program->kernels, (*task)->kernel_key);
        if (held) {
            use_code(holder, *task, held);
            continue;
        }
        held = entry_create(draft->arena, (*task)->kernel_key, sizeof(HeldCode));
        arena_defer(held->entry.arena, release_code, held);
        held->code = table_find(program->engine->code, held->entry.key);
        if (held->code)
            use_code(holder, *task, table_add(program->kernels, &held->entry));
        else
            PUSH(draft->arena, &jobs, (Compilation){.program = program, .task = *task, .held = held});
    }
    TRY(team_run(team, &(Work){compile_range, jobs.items, jobs.count, (double)jobs.count * COMPILE_NANOSECONDS},
                 error));
    EACH (job, jobs) {
        if (!job->held->code) return fail(error, job->error.status, "%s", job->error.message);
        use_code(holder, job->task, table_add(program->kernels, &job->held->entry));
    }
    EACH (task, tasks)
        if ((*task)->launch->kernel) (*task)->function = (*task)->first_alike->function;
    return JIT_OK;
}
