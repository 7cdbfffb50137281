// usage: every_size MODEL LOW HIGH
// Runs a model of one input and one output, both f32[N, ...], at each size, and prints a hash of the output's bits. It
// is built twice: with libjitfuse_runtime as its only library, and with libjitfuse to give the expected hashes.
#include <jitfuse/jitfuse.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ELEMENTS = 1 << 16 };

static jit_status open_model(const char *path, jit_program **program, jit_error *error) {
    if (strstr(path, ".jitfuse")) return jit_program_load(path, NULL, program, error);
    jit_graph *graph = NULL;
    jit_status status = jit_graph_load(NULL, path, &graph, error);
    if (status == JIT_OK) status = jit_compile_graph(graph, NULL, program, error);
    jit_graph_destroy(graph);
    return status;
}

static jit_status run_size(jit_program *program, int64_t size, jit_error *error) {
    static float x[MOST_ELEMENTS], y[MOST_ELEMENTS];
    jit_spec spec = jit_program_input(program, 0)->spec;
    int64_t count = 1;
    for (int axis = 0; axis < spec.rank; axis++) {
        if (spec.shape[axis] == JIT_DYNAMIC) spec.shape[axis] = size;
        count *= spec.shape[axis];
    }
    if (count > MOST_ELEMENTS) abort();
    for (int64_t i = 0; i < count; i++) x[i] = (float)(i * 37 % 101) / 16 - 3;
    jit_tensor input = {x, spec.shape, NULL, spec.rank, JIT_F32}, output = {y, spec.shape, NULL, spec.rank, JIT_F32};
    jit_status status = jit_program_run(program, &input, 1, &output, 1, error);
    uint64_t hash = 0;
    for (size_t i = 0; i < (size_t)count * sizeof *y; i++) hash = hash * 1099511628211 + ((unsigned char *)y)[i];
    if (status == JIT_OK) printf("%" PRId64 ": %016" PRIx64 "\n", size, hash);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    jit_program *program = NULL;
    jit_error error;
    jit_status status = open_model(argv[1], &program, &error);
    for (int64_t size = strtoll(argv[2], NULL, 10); status == JIT_OK && size <= strtoll(argv[3], NULL, 10); size++)
        status = run_size(program, size, &error);
    if (status != JIT_OK) fprintf(stderr, "%s\n", error.message);
    jit_program_destroy(program);
    return status != JIT_OK;
}
