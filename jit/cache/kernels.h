// Turns kernel descriptions into loaded code, through three caches: the program's, the engine's and the one on disk.
//
// The cache key is a digest of the description. A description holds no sizes or names, so equal subgraphs share their
// code across shapes and programs. LLVM runs only when all three caches miss. The engine's cache holds no references of
// its own: each program holds the kernels that it has used, and code is unloaded when its last program is destroyed.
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

// One program's kernel cache, with links to the engine's cache and the disk cache.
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

// The kernel's cache key. `room` is a reusable buffer, whose contents are overwritten.
Digest kernel_digest(const Target *target, const Kernel *kernel, Text *room);
// What perf and gdb show: the ops, the user's names and the key, as in "multiply_exp_for_weights_3fa1c2d97b04e5a8".
const char *kernel_symbol(Arena *arena, const WantedKernel *kernel);

// Sets the function of every wanted kernel. The code stays loaded while `holder` lives. Missing kernels are compiled in
// parallel.
jit_status load_kernels(Arena *scratch, KernelCache *cache, WantedKernels kernels, const Team *team, Arena *holder,
                        jit_error *error);
