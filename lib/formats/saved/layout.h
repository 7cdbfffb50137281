// What the reader and the writer of saved programs agree on. Nothing here may change without a new version.
//
//     header | table of blocks | description | blocks, each at the next multiple of 64 bytes, with zeros between
//
// The description is a sequence of 64-bit little-endian numbers and of strings. A block holds a constant's elements.
// The description ends with the code, which only the build that wrote it reads, so that part alone is free to change.
#pragma once

#include "lib/base/digest.h"
#include "lib/graph/attribute.h"

#define SAVED_MAGIC "\x89JITFUSE"
#define USER_OP_PREFIX "user:" // so that no op of ours, of today or of a later release, is taken for the user's
enum { SAVED_VERSION = 1, BLOCK_ALIGNMENT = 64, NO_STRING = -1 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are written as they lie in memory");

typedef struct {
    char magic[8];
    uint64_t version;
    Digest checksum; // from the next field to the end of the description
    uint64_t file_size, block_count, description_size;
} SavedHeader;

enum { CHECKED_FROM = offsetof(SavedHeader, file_size) };

typedef struct {
    uint64_t size;
    Digest checksum;
} SavedBlock;

// Of the names that stand among the options for entries of the graph's metadata.
#define METADATA_PREFIX "metadata:"

// A late attribute is the number of the value that gives it.
static const char *const attr_kind_names[] = {
    [ATTR_INT] = "int",     [ATTR_BOOL] = "bool",     [ATTR_FLOAT] = "float",   [ATTR_INTS] = "ints",
    [ATTR_DTYPE] = "dtype", [ATTR_STRING] = "string", [ATTR_FLOATS] = "floats", [ATTR_LATE] = "value",
};
