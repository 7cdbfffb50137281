// Adds a pass that turns gelu into its tanh approximation, and then lists the executors that fusion makes.
#include <jitfuse/jitfuse.h>
#include <stdio.h>
#include <string.h>

static const char model[] = "def layer(x: f32[4, 64], bias: f32[64], w: f32[64, 64]):\n"
                            "    hidden = gelu(x + bias)\n"
                            "    scores = hidden @ w\n"
                            "    return scores\n";

static jit_status approximate_gelu(void *context, jit_graph *graph, const jit_operator *op, jit_id *results,
                                   jit_error *error) {
    (void)context, (void)error;
    if (!strcmp(op->op, "gelu")) results[0] = jit_graph_apply(graph, "gelu_tanh", &op->inputs[0]->id, 1, NULL, 0);
    return JIT_OK; // a builder's error stays in the graph, and fails the compile
}

static void print_names(const char *label, const jit_result *const *values, size_t count) {
    printf("%s", label);
    for (size_t i = 0; i < count; i++) printf(" %s", values[i]->name ? values[i]->name : "?");
    printf("\n");
}

static jit_status print_executor(const jit_operator *executor, jit_error *error) {
    const jit_listing *body = executor->bodies[0];
    printf("%s\n", body->name);
    print_names("  reads", executor->inputs, executor->input_count);
    print_names("  writes", executor->results, executor->result_count);
    printf("  computes");
    for (size_t i = 0; i < body->operator_count; i++) {
        const jit_operator *op = body->operators[i];
        if (op->input_count && op->result_count) printf(" %s", op->op);
    }
    printf("\n");
    for (size_t i = 0; i < executor->kernel_count; i++) printf("  calls %s\n", executor->kernels[i]);

    char *ir = NULL;
    jit_status status = jit_operator_dump(executor, "llvm", &ir, error);
    if (status == JIT_OK) printf("  %zu bytes of LLVM IR\n", strlen(ir));
    jit_string_destroy(ir);
    return status;
}

int main(void) {
    jit_error error;
    jit_graph *graph = NULL;
    jit_program *program = NULL;
    jit_listing *fused = NULL;
    jit_options *options = jit_options_create();
    const jit_pass pass = {.size = sizeof pass, .name = "user_approximate_gelu", .visit = approximate_gelu};

    jit_status status = jit_options_add_pass(options, &pass, &error);
    if (status == JIT_OK) status = jit_graph_parse(NULL, "layer.jit", model, strlen(model), &graph, &error);
    if (status == JIT_OK) status = jit_compile_graph(graph, options, &program, &error);
    if (status == JIT_OK) status = jit_listing_from_program(program, NULL, 0, &fused, &error);
    for (size_t i = 0; status == JIT_OK && i < fused->operator_count; i++)
        if (!strcmp(fused->operators[i]->op, "executor")) status = print_executor(fused->operators[i], &error);
    if (status != JIT_OK) fprintf(stderr, "%s\n", error.message);

    jit_listing_destroy(fused);
    jit_program_destroy(program);
    jit_graph_destroy(graph);
    jit_options_destroy(options);
    return status != JIT_OK;
}
