// Tells gdb and perf of loaded kernels, so that they can show names. A failure only leaves a kernel nameless there.
#pragma once

#include "codegen/loader.h"

typedef struct GdbEntry GdbEntry;

// Section i of the object lies at pages + offsets[i]. May return NULL.
GdbEntry *announce_to_gdb(const Object *object, const char *pages, const int64_t *offsets);
void withdraw_from_gdb(GdbEntry *entry);

// `machine` is ELF's number for the architecture.
void announce_to_perf(const char *symbol, uint32_t machine, const void *code, size_t size);
