// Stands in for libFuzzer in an ordinary build: runs a fuzzer once on each file given.
#include "lib/base/blob.h"
#include "test/fuzz/exercise.h"

#include <stdio.h>

int main(int argc, char **argv) {
    Arena *arena = arena_create(NULL);
    jit_error error = {JIT_ERR_ARGUMENT, "give the files to run"};
    int done = 1;
    for (Blob *file; done < argc && !blob_map(arena, argv[done], SIZE_MAX, &file, &error); done++)
        LLVMFuzzerTestOneInput(file->data, file->size);
    arena_release(arena);
    if (done == argc && argc > 1) return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
