// From kernel descriptions to loaded code, through three caches: the program's, the engine's and the one on disk.
//
// Code is found by the digest of its description, which has no sizes or names in it, so equal subgraphs of any programs
// share it. Only a digest that all three caches lack reaches LLVM. The engine keeps nothing alive itself: a program
// holds the kernels that it has used, and code is unloaded with the last program that has it.
#pragma once

#include "codegen/loader.h"
#include "jit/cache/disk_cache.h"
#include "jit/schedule/launch.h"
#include "lib/base/team.h"

enum { MAX_KERNELS_KEPT = 4096 }; // by one program, besides those of its plans

typedef struct {
    _Atomic(int64_t) compiled, from_disk;
} KernelCounts;

// The code that an engine's programs have loaded.
typedef struct {
    Table *code;
    Loader *loader; // made with the first kernel, under LOADER_LOCK
    unsigned announcements;
    KernelCounts counts;
} CodeStore;

// One program's way to kernels.
typedef struct {
    CodeStore *store;
    Table *held;
    DiskCache disk;
    KernelCounts counts;
} KernelCache;

// A kernel that a plan wants.
typedef struct {
    const Launch *launch; // the first that calls it
    Digest key;
    KernelFunction function; // once it is loaded
} WantedKernel;

typedef LIST(WantedKernel *) WantedKernels;

// `announcements` is a set of Announcements.
CodeStore *code_store_create(Arena *owner, unsigned announcements);
KernelCache *kernel_cache_create(Arena *owner, CodeStore *store, DiskCache disk);

// `room` is overwritten.
Digest kernel_digest(const Target *target, const Kernel *kernel, Text *room);
// What perf and gdb show: the ops, the user's names and the key, as in "multiply_exp_for_weights_3fa1c2d97b04e5a8".
const char *kernel_symbol(Arena *arena, const WantedKernel *kernel);

// Sets each one's function, which stays loaded while `holder` lives. Missing kernels are compiled in parallel.
jit_status load_kernels(Arena *scratch, KernelCache *cache, WantedKernels kernels, const Team *team, Arena *holder,
                        jit_error *error);
