#include "jit/cache/kernels.h"

#include "lib/base/arguments.h"
#include "lib/base/locks.h"
#include "lib/base/stack.h"
#include "lib/base/utf8.h"

#include <inttypes.h>
#include <stdlib.h>

enum { COMPILE_NANOSECONDS = 3000000, MOST_OPS_IN_SYMBOL = 6, LONGEST_OP_IN_SYMBOL = 24 };
enum { MOST_NAMES_IN_SYMBOL = 3, LONGEST_NAME_IN_SYMBOL = 80, FIRST_ACCENTED_LETTER = 0xC0 };

// An entry of the engine's table: one kernel's code. It keeps the object, so that a program can be saved.
typedef struct {
    Entry entry;
    Object object;
    LoadedKernel loaded;
} Code;

// An entry of a program's table. It holds the program's reference to the engine's entry.
typedef struct {
    Entry entry;
    Code *code;
} HeldCode;

typedef struct {
    KernelCache *cache;
    WantedKernel *kernel;
    HeldCode *held;
    jit_error error;
} Compilation;

CodeStore *code_store_create(Arena *owner, unsigned announcements) {
    CodeStore *store = NEW(owner, CodeStore, 1);
    store->code = table_create(owner, 0, 0);
    store->announcements = announcements;
    return store;
}

KernelCache *kernel_cache_create(Arena *owner, CodeStore *store, DiskCache disk) {
    KernelCache *cache = NEW(owner, KernelCache, 1);
    *cache = (KernelCache){store, table_create(owner, MAX_KERNELS_KEPT, INT64_MAX), .disk = disk};
    return cache;
}

Digest kernel_digest(const Target *target, const Kernel *kernel, Text *room) {
    room->size = 0;
    kernel_key(kernel, room);
    return digest_add(digest_add((Digest){0}, target->name, strlen(target->name)), room->data, room->size);
}

// Appends the start of `text` and an underscore. Only letters and digits pass, so that a symbol is one word to any
// tool.
static void append_word(Text *symbol, const char *text, size_t most_bytes) {
    for (const char *at = text, *end = at + strnlen(at, most_bytes); at <= end;) {
        uint32_t code = 0;
        int length = at < end ? utf8_decode(at, end, &code) : 0;
        bool is_letter = (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z') || code >= FIRST_ACCENTED_LETTER;
        if (length && (is_letter || (code >= '0' && code <= '9' && symbol->size)))
            text_append(symbol, at, (size_t)length);
        else if (symbol->size && symbol->data[symbol->size - 1] != '_')
            text_put(symbol, "_");
        at += length ? length : 1;
    }
}

// The last names are those nearest to the kernel's results.
static void append_names(Text *symbol, const Launch *launch) {
    int left = 0;
    EACH (origin, launch->origins) left += (*origin)->name != NULL;
    if (left) text_put(symbol, "for_");
    EACH (origin, launch->origins)
        if ((*origin)->name && left-- <= MOST_NAMES_IN_SYMBOL)
            append_word(symbol, (*origin)->name, LONGEST_NAME_IN_SYMBOL);
}

const char *kernel_symbol(Arena *arena, const WantedKernel *kernel) {
    Text symbol = {.arena = arena};
    const char *previous = "";
    int named = 0;
    EACH (origin, kernel->launch->origins) {
        const char *op = (*origin)->op;
        if (strcmp(op, previous) != 0 && named++ < MOST_OPS_IN_SYMBOL) append_word(&symbol, op, LONGEST_OP_IN_SYMBOL);
        previous = op;
    }
    if (!symbol.size) text_put(&symbol, "copy_");
    append_names(&symbol, kernel->launch);
    text_printf(&symbol, "%016" PRIx64, kernel->key.high);
    return symbol.data;
}

// ---- The engine's code

static void unload(void *code) { loader_unload(&((Code *)code)->loaded); }
static void release_code(void *held) { entry_release(((HeldCode *)held)->code); }

static jit_status load(Arena *scratch, const KernelCache *cache, const Object *object, HeldCode *held,
                       jit_error *error) {
    Code *code = entry_create(scratch, held->entry.key, sizeof(Code));
    Arena *arena = code->entry.arena;
    code->object =
        (Object){copy_name(arena, object->symbol), COPY(arena, char, object->bytes, object->size), object->size};
    arena_defer(arena, unload, code);
    if (cache->disk.target->runs_here)
        TRY(loader_load(&code->object, cache->store->announcements, &code->loaded, error));
    held->code = table_add(cache->store->code, &code->entry);
    return JIT_OK;
}

static const Object *offered_object(const KernelCache *cache, Digest key) {
    return map_get(&cache->offered_by_key, &key, sizeof key);
}

static bool find_stored(Arena *scratch, const KernelCache *cache, Digest key, const char *symbol, Object *object) {
    const Object *offered = offered_object(cache, key);
    if (offered) *object = *offered;
    // An entry on disk has the names of the program that wrote it, which would mislead in perf or gdb.
    return offered || (disk_cache_read(scratch, &cache->disk, key, object) &&
                       (!cache->store->announcements || !strcmp(object->symbol, symbol)));
}

static jit_status compile(Arena *scratch, void *argument, jit_error *error) {
    Compilation *job = argument;
    KernelCache *cache = job->cache;
    CodeStore *store = cache->store;
    while (!try_to_claim(scratch, store->code, job->kernel->key)) continue;
    job->held->code = table_find(store->code, job->kernel->key); // another thread may just have compiled it
    if (job->held->code) return JIT_OK;
    const char *symbol = kernel_symbol(scratch, job->kernel);
    Object object;
    if (find_stored(scratch, cache, job->kernel->key, symbol, &object)) {
        jit_status status = load(scratch, cache, &object, job->held, has_code_generator ? NULL : error);
        cache->counts.from_disk += status == JIT_OK;
        store->counts.from_disk += status == JIT_OK;
        if (!has_code_generator) return blame(error, status, "the saved code cannot be loaded");
        if (status == JIT_OK) return JIT_OK; // otherwise new code may still load
    }
    Text code = {.arena = scratch};
    const NamedKernel kernel = {job->kernel->launch->kernel, symbol};
    TRY(kernels_generate(&kernel, 1, cache->disk.target, CODE_OBJECT, &code, error));
    cache->counts.compiled++;
    store->counts.compiled++;
    object = (Object){symbol, code.data, code.size};
    TRY(load(scratch, cache, &object, job->held, error));
    disk_cache_write(scratch, &cache->disk, job->kernel->key, &object);
    return JIT_OK;
}

static void compile_range(void *jobs, int64_t begin, int64_t end, int part) {
    (void)part;
    for (Compilation *job = (Compilation *)jobs + begin; job < (Compilation *)jobs + end; job++)
        on_own_stack(compile, job, &job->error);
}

// ---- A program's kernels

static void use_code(Arena *holder, WantedKernel *kernel, HeldCode *held) {
    entry_give(holder, held);
    kernel->function = held->code->loaded.function;
}

jit_status load_kernels(Arena *scratch, KernelCache *cache, WantedKernels kernels, const Team *team, Arena *holder,
                        jit_error *error) {
    LIST(Compilation) jobs = {0};
    EACH (kernel, kernels) {
        HeldCode *held = table_find(cache->held, (*kernel)->key);
        if (held) {
            use_code(holder, *kernel, held);
            continue;
        }
        held = entry_create(scratch, (*kernel)->key, sizeof(HeldCode));
        arena_defer(held->entry.arena, release_code, held);
        held->code = table_find(cache->store->code, held->entry.key);
        if (held->code)
            use_code(holder, *kernel, table_add(cache->held, &held->entry));
        else
            PUSH(scratch, &jobs, (Compilation){.cache = cache, .kernel = *kernel, .held = held});
    }
    Work compiling = {compile_range, jobs.items, jobs.count, 0};
    EACH (job, jobs) compiling.nanoseconds += offered_object(cache, job->kernel->key) ? 0 : COMPILE_NANOSECONDS;
    TRY(team_run(team, &compiling, error));
    EACH (job, jobs) {
        if (!job->held->code) return fail(error, job->error.status, "%s", job->error.message);
        use_code(holder, job->kernel, table_add(cache->held, &job->held->entry));
    }
    return JIT_OK;
}

// ---- Saving and restoring

void kernel_cache_offer(Arena *owner, KernelCache *cache, KeyedObject offer) {
    PUSH(owner, &cache->offered, offer);
    *map_slot(owner, &cache->offered_by_key, &offer.key, sizeof offer.key) = COPY(owner, Object, &offer.object, 1);
}

void kernel_cache_make_room(KernelCache *cache) {
    lock(TABLE_LOCK);
    cache->held->most_kept = cache->held->count + MAX_KERNELS_KEPT;
    unlock(TABLE_LOCK);
}

static int by_key(const void *a, const void *b) {
    return memcmp(&((const KeyedObject *)a)->key, &((const KeyedObject *)b)->key, sizeof(Digest));
}

KeyedObjects kernel_cache_objects(Arena *holder, KernelCache *cache) {
    KeyedObjects objects = {0};
    EACH (offer, cache->offered) PUSH(holder, &objects, *offer);
    Digests keys = table_keys(holder, cache->held);
    EACH (key, keys) {
        const HeldCode *held = entry_give(holder, table_find(cache->held, *key));
        if (held && !offered_object(cache, *key)) PUSH(holder, &objects, (KeyedObject){*key, held->code->object});
    }
    if (objects.count) qsort(objects.items, (size_t)objects.count, sizeof(KeyedObject), by_key);
    return objects;
}
