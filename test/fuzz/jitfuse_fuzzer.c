// The checksums would turn away nearly every mutation, so each input is also read with its header made to fit. Only the
// graph is used, since a file's code is trusted.
#include "lib/formats/saved/layout.h"
#include "test/fuzz/exercise.h"

static void seal(char *file, size_t size) {
    SavedHeader *header = (SavedHeader *)file;
    SavedBlock *blocks = (SavedBlock *)(header + 1);
    if (size < sizeof *header || header->block_count > size || header->description_size > size) return;
    size_t end = sizeof *header + header->block_count * sizeof *blocks + header->description_size, offset = end;
    if (end > size) return;
    for (SavedBlock *block = blocks; block < blocks + header->block_count; offset += block++->size) {
        offset += -offset % BLOCK_ALIGNMENT;
        if (offset > size || block->size > size - offset) return;
        block->checksum = digest_of(file + offset, block->size);
    }
    header->file_size = size;
    header->checksum = digest_of(file + CHECKED_FROM, end - CHECKED_FROM);
}

jit_status fuzz(Arena *arena, Bytes bytes) {
    exercise_model(arena, "fuzzed.jitfuse", bytes);
    char *sealed = COPY(arena, char, bytes.data, bytes.size);
    seal(sealed, bytes.size);
    return exercise_model(arena, "fuzzed.jitfuse", (Bytes){sealed, bytes.size});
}
