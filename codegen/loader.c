// A linker for the objects that we emit: one position-independent function with its constants, which may call the
// functions in externals.h. So there is little to do. The sections are copied into one mapping, followed by a stub for
// each external function, which may lie further away than a call can reach. The relocations are applied, and the
// mapping is made executable. It is never writable and executable at once.
//
// The code is trusted, but an object may come from a file, so every index and offset in it is checked before use.
#include "codegen/loader.h"

#include "codegen/announce.h"
#include "codegen/externals.h"
#include "lib/base/arithmetic.h"
#include "lib/base/error.h"

#include <elf.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_SECTIONS = 64, MAX_ALIGNMENT = 4096 };

// Code that jumps to `address`. That field is also the function's entry in the global offset table.
typedef struct {
    uint64_t jump, address;
} Stub;

// One relocation, in the terms of the ABI documents: it is applied at P, and refers to S + A or to G + A.
typedef struct {
    uint32_t type;
    char *place;
    int64_t p, target, table_entry;
} Relocation;

static void put32(char *place, int64_t value) { memcpy(place, &(uint32_t){(uint32_t)value}, sizeof(uint32_t)); }

// ---- What differs between architectures. `relocate` returns false for a type that it does not know.

#if defined(__x86_64__)

enum { HOST_MACHINE = EM_X86_64 };
#define JUMP 0xCCCC0000000225FF // jmp *2(%rip); int3; int3

static bool relocate(Relocation r) {
    switch (r.type) {
    case R_X86_64_64: memcpy(r.place, &r.target, sizeof r.target); return true;
    case R_X86_64_PC32:
    case R_X86_64_PLT32: put32(r.place, r.target - r.p); return true;
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX: put32(r.place, r.table_entry - r.p); return true;
    default: return false;
    }
}

#else

enum { HOST_MACHINE = EM_AARCH64 };
#define JUMP 0xD61F020058000050 // ldr x16, .+8; br x16

static bool put_field(char *place, int64_t value, int lowest_bit, int bits) {
    uint32_t instruction, mask = ((1U << bits) - 1) << lowest_bit;
    memcpy(&instruction, place, sizeof instruction);
    put32(place, (instruction & ~mask) | ((uint32_t)value << lowest_bit & mask));
    return true;
}

// adrp counts pages of 4 KiB, and keeps the two lowest bits of the count apart from the rest.
static bool put_page(Relocation r, int64_t address) {
    int64_t pages = (address >> 12) - (r.p >> 12);
    return put_field(r.place, pages, 29, 2) && put_field(r.place, pages >> 2, 5, 19);
}

// The offset within the page, in units of what the instruction loads.
static bool put_offset(Relocation r, int64_t address, int unit) {
    return put_field(r.place, (address & 0xFFF) / unit, 10, 12);
}

static bool relocate(Relocation r) {
    switch (r.type) {
    case R_AARCH64_ABS64: memcpy(r.place, &r.target, sizeof r.target); return true;
    case R_AARCH64_PREL32: put32(r.place, r.target - r.p); return true;
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: return put_field(r.place, (r.target - r.p) / 4, 0, 26);
    case R_AARCH64_ADR_PREL_PG_HI21: return put_page(r, r.target);
    case R_AARCH64_ADR_GOT_PAGE: return put_page(r, r.table_entry);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return put_offset(r, r.target, 1);
    case R_AARCH64_LDST16_ABS_LO12_NC: return put_offset(r, r.target, 2);
    case R_AARCH64_LDST32_ABS_LO12_NC: return put_offset(r, r.target, 4);
    case R_AARCH64_LDST64_ABS_LO12_NC: return put_offset(r, r.target, 8);
    case R_AARCH64_LDST128_ABS_LO12_NC: return put_offset(r, r.target, 16);
    case R_AARCH64_LD64_GOT_LO12_NC: return put_offset(r, r.table_entry, 8);
    default: return false;
    }
}

#endif

// ---- Linking

typedef struct {
    const char *file, *names;
    const Elf64_Shdr *sections;
    const Elf64_Sym *symbols;
    int section_count, symbol_count;
    int64_t offsets[MAX_SECTIONS]; // of the sections in the mapping
    int64_t stubs_offset, size;
    char *pages;
} Image;

static bool lies_within(uint64_t offset, uint64_t size, uint64_t whole) {
    return offset <= whole && size <= whole - offset;
}

static bool is_sound_section(const Image *image, const Elf64_Shdr *section, size_t file_size) {
    bool is_table = section->sh_type == SHT_SYMTAB || section->sh_type == SHT_RELA;
    return lies_within(section->sh_offset, section->sh_size, file_size) && section->sh_addralign <= MAX_ALIGNMENT &&
           section->sh_link < (uint32_t)image->section_count &&
           (section->sh_type != SHT_RELA || section->sh_info < (uint32_t)image->section_count) &&
           (!is_table || section->sh_offset % sizeof(uint64_t) == 0);
}

static bool read_symbols(Image *image, const Elf64_Shdr *table) {
    const Elf64_Shdr *names = &image->sections[table->sh_link];
    image->symbols = (const Elf64_Sym *)(image->file + table->sh_offset);
    image->symbol_count = (int)(table->sh_size / sizeof(Elf64_Sym));
    image->names = image->file + names->sh_offset;
    for (int i = 0; i < image->symbol_count; i++)
        if (image->symbols[i].st_name >= names->sh_size) return false;
    return image->symbol_count && !image->names[names->sh_size - 1];
}

static bool read_sections(const Object *object, Image *image) {
    const Elf64_Ehdr *header = object->bytes;
    if (object->size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_type != ET_REL ||
        header->e_machine != HOST_MACHINE || header->e_shnum > MAX_SECTIONS || header->e_shoff % sizeof(uint64_t) ||
        !lies_within(header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), object->size))
        return false;
    *image = (Image){object->bytes, .section_count = header->e_shnum};
    image->sections = (const Elf64_Shdr *)(image->file + header->e_shoff);
    for (int i = 0; i < image->section_count; i++)
        if (!is_sound_section(image, &image->sections[i], object->size)) return false;
    for (int i = 0; i < image->section_count; i++) {
        const Elf64_Shdr *section = &image->sections[i];
        if (section->sh_type == SHT_SYMTAB && !read_symbols(image, section)) return false;
        if (!(section->sh_flags & SHF_ALLOC)) continue;
        image->offsets[i] = round_up(image->size, max64((int64_t)section->sh_addralign, 1));
        image->size = image->offsets[i] + (int64_t)section->sh_size;
    }
    // A stub for each symbol wastes a few bytes, and needs no table.
    image->stubs_offset = round_up(image->size, sizeof(Stub));
    image->size = image->stubs_offset + image->symbol_count * (int64_t)sizeof(Stub);
    return image->symbols != NULL;
}

static Stub *stub_of(const Image *image, size_t symbol) {
    return (Stub *)(image->pages + image->stubs_offset) + symbol;
}

static bool is_in_mapping(const Image *image, const Elf64_Sym *symbol) {
    return symbol->st_shndx < image->section_count && image->sections[symbol->st_shndx].sh_flags & SHF_ALLOC &&
           lies_within(symbol->st_value, symbol->st_size, image->sections[symbol->st_shndx].sh_size);
}

static char *address_of(const Image *image, size_t index) {
    const Elf64_Sym *symbol = &image->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF) return (char *)stub_of(image, index);
    return image->pages + image->offsets[symbol->st_shndx] + symbol->st_value;
}

static jit_status write_stubs(const Image *image, jit_error *error) {
    for (int i = 1; i < image->symbol_count; i++) {
        if (image->symbols[i].st_shndx != SHN_UNDEF) continue;
        const char *name = image->names + image->symbols[i].st_name;
        ExternalFunction function = external_named(name);
        if (!function) return fail(error, JIT_ERR_INTERNAL, "a kernel calls the unknown function %s", name);
        *stub_of(image, (size_t)i) = (Stub){JUMP, (uintptr_t)function};
    }
    return JIT_OK;
}

// Stubs follow the last section, so there is room for 8 bytes at any place in one.
static bool is_sound_relocation(const Image *image, const Elf64_Rela *entry, const Elf64_Shdr *section) {
    size_t symbol = ELF64_R_SYM(entry->r_info);
    return entry->r_offset < section->sh_size && entry->r_addend == (int32_t)entry->r_addend &&
           symbol < (size_t)image->symbol_count &&
           (image->symbols[symbol].st_shndx == SHN_UNDEF || is_in_mapping(image, &image->symbols[symbol]));
}

static jit_status relocate_section(const Image *image, const Elf64_Shdr *table, jit_error *error) {
    const Elf64_Rela *first = (const Elf64_Rela *)(image->file + table->sh_offset);
    for (const Elf64_Rela *entry = first; entry < first + table->sh_size / sizeof *entry; entry++) {
        if (!is_sound_relocation(image, entry, &image->sections[table->sh_info]))
            return fail(error, JIT_ERR_INTERNAL, "a kernel has a relocation that is out of range");
        size_t symbol = ELF64_R_SYM(entry->r_info);
        char *place = image->pages + image->offsets[table->sh_info] + entry->r_offset;
        Relocation relocation = {ELF64_R_TYPE(entry->r_info), place, (intptr_t)place,
                                 (intptr_t)address_of(image, symbol) + entry->r_addend,
                                 (intptr_t)&stub_of(image, symbol)->address + entry->r_addend};
        if (!relocate(relocation))
            return fail(error, JIT_ERR_INTERNAL, "a kernel has a relocation of the unknown type %u", relocation.type);
    }
    return JIT_OK;
}

static jit_status link_image(const Image *image, jit_error *error) {
    const Elf64_Shdr *sections = image->sections;
    for (int i = 0; i < image->section_count; i++)
        if (sections[i].sh_flags & SHF_ALLOC)
            memcpy(image->pages + image->offsets[i], image->file + sections[i].sh_offset, sections[i].sh_size);
    TRY(write_stubs(image, error));
    for (int i = 0; i < image->section_count; i++)
        if (sections[i].sh_type == SHT_RELA && sections[sections[i].sh_info].sh_flags & SHF_ALLOC)
            TRY(relocate_section(image, &sections[i], error));
    __builtin___clear_cache(image->pages, image->pages + image->size);
    if (!mprotect(image->pages, (size_t)image->size, PROT_READ | PROT_EXEC)) return JIT_OK;
    return fail(error, errno == ENOMEM ? JIT_ERR_MEMORY : JIT_ERR_IO, "cannot make a kernel executable: %s",
                strerror(errno));
}

// Returns 0, the index of the null symbol, if there is none.
static size_t find_function(const Image *image, const char *name) {
    int index = image->symbol_count - 1;
    while (index > 0 && strcmp(image->names + image->symbols[index].st_name, name) != 0) index--;
    return is_in_mapping(image, &image->symbols[index]) ? (size_t)index : 0;
}

jit_status loader_load(const Object *object, unsigned announcements, LoadedKernel *kernel, jit_error *error) {
    *kernel = (LoadedKernel){0};
    Image image;
    size_t function = read_sections(object, &image) ? find_function(&image, object->symbol) : 0;
    if (!function) return fail(error, JIT_ERR_INTERNAL, "%s is not in an object for this machine", object->symbol);
    image.pages = mmap(NULL, (size_t)image.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (image.pages == MAP_FAILED) return fail(error, JIT_ERR_MEMORY, "out of memory");
    char *code = address_of(&image, function);
    *kernel = (LoadedKernel){(KernelFunction)code, image.pages, (size_t)image.size, NULL};
    jit_status status = link_image(&image, error);
    if (status != JIT_OK) {
        loader_unload(kernel);
        return status;
    }
    if (announcements & ANNOUNCE_TO_GDB) kernel->gdb_entry = announce_to_gdb(object, image.pages, image.offsets);
    if (announcements & ANNOUNCE_TO_PERF)
        announce_to_perf(object->symbol, HOST_MACHINE, code, image.symbols[function].st_size);
    return JIT_OK;
}

void loader_unload(LoadedKernel *kernel) {
    if (kernel->gdb_entry) withdraw_from_gdb(kernel->gdb_entry);
    if (kernel->pages) munmap(kernel->pages, kernel->size);
    *kernel = (LoadedKernel){0};
}
