// Users' ops. The registry only grows and takes no lock, so any thread may add or look up at any time.
#pragma once

#include "lib/graph/op.h"

typedef struct Registered {
    Op op;
    Arena *storage;
    const struct Registered *older;
} Registered;

Registry *registry_create(Arena *owner);
// Adds a copy of `row`. All that the row points to, its name too, must be static or live in `storage`, a child arena
// that the registry detaches and keeps on success. The name must be an identifier that no op has yet.
jit_status registry_add(Registry *registry, const Op *row, Arena *storage, jit_error *error);
// Adds a scalar C function as an elementwise op, copying the name and the description.
jit_status registry_add_function(Arena *scratch, Registry *registry, const char *name, const ScalarFunction *function,
                                 jit_error *error);

// Both accept a NULL registry.
const Registered *registry_newest(const Registry *registry);
const Op *registry_find(const Registry *registry, const char *name);
