// What the programs of one engine share.
#pragma once

#include "codegen/loader.h"
#include "jit/runtime/pool.h"
#include "jit/runtime/rule_book.h"
#include "jit/runtime/table.h"
#include "lib/graph/registry.h"

#include <jitfuse/engine.h>
#include <stdatomic.h>

struct jit_engine {
    Arena *arena; // its references are the engine's: graphs, options and programs hold it
    Registry *registry;
    RuleBook *rules;
    Pool *pool;
    Loader *loader; // made with the first kernel, under LOADER_LOCK
    Table *code;    // loaded kernels, each for as long as some program has it
    _Atomic(int64_t) kernels_compiled, kernels_from_disk;
};

// `engine`, or for NULL the default one, which this may allocate.
jit_engine *engine_or_default(Arena *scratch, jit_engine *engine);
