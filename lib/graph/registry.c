#include "lib/graph/registry.h"

#include "lib/base/error.h"
#include "lib/base/list.h"

#include <stdatomic.h>

struct Registry {
    _Atomic(const Registered *) newest;
};

static void release_entries(void *registry) {
    for (const Registered *entry = registry_newest(registry); entry;) {
        Arena *storage = entry->storage;
        entry = entry->older;
        arena_release(storage);
    }
}

Registry *registry_create(Arena *owner) {
    Registry *registry = NEW(owner, Registry, 1);
    arena_defer(owner, release_entries, registry);
    return registry;
}

const Registered *registry_newest(const Registry *registry) { return registry ? atomic_load(&registry->newest) : NULL; }

const Op *registry_find(const Registry *registry, const char *name) {
    for (const Registered *entry = registry_newest(registry); entry; entry = entry->older)
        if (!strcmp(entry->op.name, name)) return &entry->op;
    return NULL;
}

// Dumps print an op as a call, which must parse back.
static bool is_identifier(const char *name) {
    const char *digits = "0123456789", *all = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    return *name && !strchr(digits, *name) && !name[strspn(name, all)];
}

jit_status registry_add(Registry *registry, const Op *row, Arena *storage, jit_error *error) {
    if (!is_identifier(row->name))
        return fail(error, JIT_ERR_ARGUMENT, "an op's name must be a C identifier, which '%s' is not", row->name);
    Registered *entry = NEW(storage, Registered, 1);
    *entry = (Registered){*row, storage, registry_newest(registry)};
    do {
        if (op_named(registry, row->name))
            return fail(error, JIT_ERR_ARGUMENT, "there is already an op named '%s'", row->name);
    } while (!atomic_compare_exchange_weak(&registry->newest, &entry->older, entry));
    arena_detach(storage);
    return JIT_OK;
}

jit_status registry_add_function(Arena *scratch, Registry *registry, const char *name, const ScalarFunction *function,
                                 jit_error *error) {
    int count = function->argument_count;
    if (count < 1 || count > MAX_C_ARGUMENTS)
        return fail(error, JIT_ERR_ARGUMENT, "%s: a function takes 1 to %d arguments, not %d", name, MAX_C_ARGUMENTS,
                    count);
    for (int i = 0; i <= count; i++)
        if (!dtype_in(i < count ? function->arguments[i] : function->result, ALL_DTYPES & ~HALVES))
            return fail(error, JIT_ERR_DTYPE, "%s: each argument and the result must be bool, an integer, f32 or f64",
                        name);
    Arena *storage = arena_create(scratch);
    Op row = ops[OP_USER];
    row.name = arena_string(storage, name, strlen(name));
    row.arity = count;
    row.function = COPY(storage, ScalarFunction, function, 1);
    return registry_add(registry, &row, storage, error);
}
