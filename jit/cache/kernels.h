// Turns kernel descriptions into loaded code, through three caches: the program's, the engine's and the one on disk.
//
// The cache key is a digest of the description. A description holds no sizes or names, so equal subgraphs share their
// code across shapes and programs. LLVM runs only when all three caches miss. The engine's cache holds no references of
// its own: each program holds the kernels that it has used, and code is unloaded when its last program is destroyed.
//
// This is the one place where planning meets machine code. A saved program answers here in place of LLVM.
#pragma once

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
    unsigned announcements;
    KernelCounts counts;
} CodeStore;

typedef struct {
    Digest key;
    Object object;
} KeyedObject;

typedef LIST(KeyedObject) KeyedObjects;

// One program's kernel cache, with links to the engine's cache and the disk cache.
typedef struct {
    CodeStore *store;
    Table *held;
    DiskCache disk;
    KeyedObjects offered; // by the file that the program was loaded from
    Map offered_by_key;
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

// Adds code that must live as long as `owner`. Only before the cache is shared between threads.
void kernel_cache_offer(Arena *owner, KernelCache *cache, KeyedObject offer);
// All that the program holds or was offered, in the order of the keys. It stays valid while `holder` lives.
KeyedObjects kernel_cache_objects(Arena *holder, KernelCache *cache);
// Makes room for MAX_KERNELS_KEPT more than the program holds now, so that preparing drops none.
void kernel_cache_make_room(KernelCache *cache);

// The kernel's cache key. `room` is a reusable buffer, whose contents are overwritten.
Digest kernel_digest(const Target *target, const Kernel *kernel, Text *room);
// What perf and gdb show: the ops, the user's names and the key, as in "multiply_exp_for_weights_3fa1c2d97b04e5a8".
const char *kernel_symbol(Arena *arena, const WantedKernel *kernel);

// Sets the function of every wanted kernel. The code stays loaded while `holder` lives. Missing kernels are compiled in
// parallel. For a target that this machine cannot run, they are only kept, for saving.
jit_status load_kernels(Arena *scratch, KernelCache *cache, WantedKernels kernels, const Team *team, Arena *holder,
                        jit_error *error);
