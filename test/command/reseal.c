// usage: reseal FILE
// Renews the checksum of a small saved program whose description a test has edited, so that the edit is what is tested.
#include "lib/formats/saved/layout.h"

#include <stdio.h>

int main(int argc, char **argv) {
    static union {
        SavedHeader header;
        char bytes[1 << 20];
    } file;
    FILE *stream = argc == 2 ? fopen(argv[1], "r+b") : NULL;
    if (!stream) return 2;
    size_t size = fread(&file, 1, sizeof file, stream);
    size_t end = sizeof file.header + file.header.block_count * sizeof(SavedBlock) + file.header.description_size;
    bool is_sealed = end <= size && !fseek(stream, 0, SEEK_SET);
    if (is_sealed) {
        file.header.checksum = digest_of(file.bytes + CHECKED_FROM, end - CHECKED_FROM);
        is_sealed = fwrite(&file.header, sizeof file.header, 1, stream);
    }
    return fclose(stream) || !is_sealed;
}
