// What the programs of one engine share.
#pragma once

#include "jit/cache/kernels.h"
#include "jit/passes/rule_book.h"
#include "jit/run/pool.h"
#include "lib/graph/registry.h"

#include <jitfuse/engine.h>
#include <stdatomic.h>

struct jit_engine {
    Arena *arena; // its references are the engine's: graphs, options and programs hold it
    Registry *registry;
    RuleBook *rules;
    Pool *pool;
    CodeStore *store;
    Table *precomputed; // packed weights and the like, for as long as a program has them
};

// `engine`, or for NULL the default one, which this may allocate.
jit_engine *engine_or_default(Arena *scratch, jit_engine *engine);
