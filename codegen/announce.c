#include "codegen/announce.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/locks.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

// ---- gdb reads a list of objects whenever a certain function is called: see "JIT Compilation Interface" in its
// manual.

struct GdbEntry {
    GdbEntry *next, *previous;
    char *object;
    uint64_t size;
};

typedef struct {
    uint32_t version, action;
    GdbEntry *relevant, *first;
} GdbList;

enum { GDB_REGISTER = 1, GDB_UNREGISTER = 2 };

// A process should have one such list, and LLVM's library brings it. Without that, both are NULL.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern __attribute__((weak)) GdbList __jit_debug_descriptor;
__attribute__((weak)) void __jit_debug_register_code(void);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

static void notify_gdb(uint32_t action, GdbEntry *entry) {
    __jit_debug_descriptor.action = action;
    __jit_debug_descriptor.relevant = entry;
    __jit_debug_register_code();
}

GdbEntry *announce_to_gdb(const Object *object, const char *pages, const int64_t *offsets) {
    GdbEntry *entry = __jit_debug_register_code ? heap_try_alloc(sizeof *entry + object->size, sizeof(void *)) : NULL;
    if (!entry) return NULL;
    *entry = (GdbEntry){.object = memcpy(entry + 1, object->bytes, object->size), object->size};
    const Elf64_Ehdr *header = (Elf64_Ehdr *)entry->object;
    Elf64_Shdr *sections = (Elf64_Shdr *)(entry->object + header->e_shoff);
    for (int i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_flags & SHF_ALLOC) sections[i].sh_addr = (uintptr_t)(pages + offsets[i]);
    lock(ANNOUNCE_LOCK);
    entry->next = __jit_debug_descriptor.first;
    if (entry->next) entry->next->previous = entry;
    __jit_debug_descriptor.first = entry;
    notify_gdb(GDB_REGISTER, entry);
    unlock(ANNOUNCE_LOCK);
    return entry;
}

void withdraw_from_gdb(GdbEntry *entry) {
    lock(ANNOUNCE_LOCK);
    *(entry->previous ? &entry->previous->next : &__jit_debug_descriptor.first) = entry->next;
    if (entry->next) entry->next->previous = entry->previous;
    notify_gdb(GDB_UNREGISTER, entry);
    unlock(ANNOUNCE_LOCK);
    free(entry);
}

// ---- perf reads a file of records, jit-PID.dump: see jitdump-specification.txt in its documentation.

typedef struct {
    uint32_t magic, version, size, machine, padding, process;
    uint64_t time, flags;
} DumpHeader;

// The symbol and the code follow it.
typedef struct {
    uint32_t kind, size;
    uint64_t time;
    uint32_t process, thread;
    uint64_t address, code_address, code_size, index;
} CodeRecord;

enum { DUMP_MAGIC = 0x4A695444, CODE_LOAD = 0 };

// In a new folder under $JITDUMPDIR/.debug/jit or ~/.debug/jit, since `perf inject` writes a file for each kernel
// there.
static int create_dump(uint32_t machine) {
    const char *base = secure_getenv("JITDUMPDIR"), *home = secure_getenv("HOME");
    char path[PATH_MAX];
    int start = snprintf(path, sizeof path, "%.3000s", base ? base : home ? home : ".");
    int length = start + snprintf(path + start, sizeof path - (size_t)start, "/.debug/jit/jitfuse-XXXXXX");
    for (char *slash = path + start; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    if (!mkdtemp(path)) return -1;
    snprintf(path + length, sizeof path - (size_t)length, "/jit-%d.dump", getpid());
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    DumpHeader header = {DUMP_MAGIC, 1, sizeof header, machine, 0, (uint32_t)getpid(), (uint64_t)now_nanoseconds(), 0};
    // perf finds the file by this executable mapping of it.
    if (file < 0 || (write(file, &header, sizeof header) == sizeof header &&
                     mmap(NULL, sizeof header, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED))
        return file;
    close(file);
    return -1;
}

void announce_to_perf(const char *symbol, uint32_t machine, const void *code, size_t size) {
    static int file, owner; // a forked child needs a file of its own
    static uint64_t announced;
    lock(ANNOUNCE_LOCK);
    if (owner != getpid()) file = create_dump(machine);
    owner = getpid();
    size_t symbol_size = strlen(symbol) + 1;
    CodeRecord record = {CODE_LOAD,
                         (uint32_t)(sizeof record + symbol_size + size),
                         (uint64_t)now_nanoseconds(),
                         (uint32_t)owner,
                         (uint32_t)gettid(),
                         (uintptr_t)code,
                         (uintptr_t)code,
                         size,
                         announced++};
    struct iovec parts[] = {{&record, sizeof record}, {(void *)symbol, symbol_size}, {(void *)code, size}};
    if (file >= 0 && writev(file, parts, COUNT_OF(parts)) != record.size) {
        close(file); // later records could not be found after a broken one
        file = -1;
    }
    unlock(ANNOUNCE_LOCK);
}
