#include "jit/api/engine.h"

#include "jit/api/options.h"
#include "lib/base/arguments.h"
#include "lib/base/stack.h"
#include "lib/graph/host_op.h"

#include <jitfuse/jitfuse.h>

static _Atomic(jit_engine *) default_engine;

const char *jit_version(void) { return JITFUSE_VERSION; }
const char *jit_dtype_name(jit_dtype dtype) { return dtype_in(dtype, ALL_DTYPES) ? dtype_name(dtype) : NULL; }
size_t jit_dtype_size(jit_dtype dtype) { return dtype_in(dtype, ALL_DTYPES) ? (size_t)dtype_size(dtype) : 0; }

static unsigned announcements(void) {
    const char *tools = environment("JITFUSE_ANNOUNCE");
    if (!tools) return 0;
    return (strstr(tools, "gdb") ? ANNOUNCE_TO_GDB : 0) | (strstr(tools, "perf") ? ANNOUNCE_TO_PERF : 0);
}

static jit_status create_engine(Arena *scratch, jit_engine **created) {
    Arena *arena = arena_create(scratch);
    jit_engine *engine = NEW(arena, jit_engine, 1);
    engine->arena = arena;
    engine->registry = registry_create(arena);
    engine->rules = rule_book_create(arena);
    engine->pool = pool_create(arena);
    engine->store = code_store_create(arena, announcements());
    engine->precomputed = table_create(arena, 0, 0);
    arena_detach(arena);
    *created = engine;
    return JIT_OK;
}

jit_engine *engine_or_default(Arena *scratch, jit_engine *engine) {
    if (!engine) engine = atomic_load(&default_engine);
    if (engine) return engine;
    jit_engine *fresh = NULL;
    create_engine(scratch, &fresh);
    if (atomic_compare_exchange_strong(&default_engine, &engine, fresh)) return fresh;
    jit_engine_destroy(fresh);
    return engine;
}

jit_status jit_engine_create(jit_engine **engine, jit_error *error) {
    REQUIRE(engine, error);
    *engine = NULL;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, create_engine(scratch, engine));
}

void jit_engine_destroy(jit_engine *engine) {
    if (engine) arena_release(engine->arena);
}

int64_t jit_engine_counter(jit_engine *engine, const char *name) {
    if (!engine) engine = atomic_load(&default_engine); // still NULL if nothing has used it
    if (!name) return -1;
    if (!strcmp(name, "kernels_loaded")) return engine ? table_read(&engine->store->code->count) : 0;
    if (!strcmp(name, "precomputed_bytes")) return engine ? table_read(&engine->precomputed->bytes) : 0;
    if (!strcmp(name, "kernels_compiled")) return engine ? engine->store->counts.compiled : 0;
    if (!strcmp(name, "kernels_from_disk")) return engine ? engine->store->counts.from_disk : 0;
    return -1;
}

jit_status jit_engine_add_scalar_op(jit_engine *engine, const char *name, void (*function)(void), jit_dtype result,
                                    const jit_dtype *arguments, size_t argument_count, jit_error *error) {
    REQUIRE(name, error);
    REQUIRE(function, error);
    REQUIRE(arguments, error);
    if (argument_count > MAX_C_ARGUMENTS)
        return fail(error, JIT_ERR_ARGUMENT, "%s: a function takes 1 to %d arguments, not %zu", name, MAX_C_ARGUMENTS,
                    argument_count);
    ScalarFunction scalar = {.address = function, .result = result, .argument_count = (int)argument_count};
    memcpy(scalar.arguments, arguments, argument_count * sizeof *arguments);
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(
        &guard, registry_add_function(scratch, engine_or_default(scratch, engine)->registry, name, &scalar, error));
}

static jit_status add_host_op(Arena *scratch, jit_engine *engine, const jit_host_op *definition, jit_error *error) {
    Arena *storage = arena_create(scratch);
    const Op *op = NULL;
    TRY(host_op_create(storage, definition, NULL, &op, error));
    return registry_add(engine->registry, op, storage, error);
}

jit_status jit_engine_add_host_op(jit_engine *engine, const jit_host_op *op, jit_error *error) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, add_host_op(scratch, engine_or_default(scratch, engine), op, error));
}

typedef struct {
    jit_engine *engine;
    const jit_rule *rule;
} NewRule;

static jit_status add_rule(Arena *scratch, void *argument, jit_error *error) {
    const NewRule *given = argument;
    jit_engine *engine = engine_or_default(scratch, given->engine);
    return rule_book_add(scratch, engine->rules, given->rule, engine->registry, error);
}

jit_status jit_engine_add_rule(jit_engine *engine, const jit_rule *rule, jit_error *error) {
    return on_own_stack(add_rule, &(NewRule){engine, rule}, error);
}
