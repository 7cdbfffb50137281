// Compiles y = gelu(x + bias) into one kernel, for any number of rows, and runs it.
#include <jitfuse/jitfuse.h>
#include <stdio.h>

int main(void) {
    const int64_t any_rows[] = {JIT_DYNAMIC, 3}, two_rows[] = {2, 3}, one_row[] = {3};
    jit_graph *g = jit_graph_create(); // keeps its first error, so there is no check per line
    jit_id x = jit_graph_input(g, "x", JIT_F32, 2, any_rows);
    jit_id bias = jit_graph_input(g, "bias", JIT_F32, 1, one_row);
    jit_graph_output(g, "y", jit_gelu(g, jit_add(g, x, bias)));

    jit_program *program = NULL;
    jit_error error;
    jit_status status = jit_compile_graph(g, NULL, &program, &error);
    jit_graph_destroy(g);

    float xs[] = {-3, -2, -1, 0, 1, 2}, biases[] = {0.5f, 1, 1.5f}, ys[6];
    jit_tensor inputs[] = {{xs, two_rows, NULL, 2, JIT_F32}, {biases, one_row, NULL, 1, JIT_F32}};
    jit_tensor output = {ys, two_rows, NULL, 2, JIT_F32};
    if (status == JIT_OK) status = jit_program_run(program, inputs, 2, &output, 1, &error);
    jit_program_destroy(program);
    if (status != JIT_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    for (int i = 0; i < 6; i++) printf("%.4f%c", ys[i], i < 5 ? ' ' : '\n');
    return 0;
}
