// A small runtime that decodes token by token through one attention layer.
//
// It owns the threads, the weights, the f16 cache and the matrix product. jitfuse supplies what lies between the
// products: RMS norm, RoPE, the write into the cache, and attention with its softmax, for a length that grows each
// token.
#include <jitfuse/jitfuse.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 2, TOKENS = 4096, HEADS = 2, HEAD = 32, WIDTH = HEADS * HEAD };

static const char project_text[] =
    "def project(x: f32[64], w: f32[192, 64], cos: f32[16], sin: f32[16]):\n"
    "    q, k, v = split(reshape(matvec(w, rms_norm(x)), [6, 32]), 3)\n"
    "    return rotary_embedding(q, cos, sin), astype(rotary_embedding(k, cos, sin), f16), astype(v, f16)\n";

static const char attend_text[] =
    "def attend(x: f32[64], w: f32[64, 64], q: f32[2, 32], keys: f16[L, 2, 32], values: f16[L, 2, 32]):\n"
    "    weights = softmax(sum(astype(keys, f32) * q, axis=-1, keepdims=True) / sqrt(f32(32.0)), axis=0)\n"
    "    return x + matvec(w, flatten(sum(weights * astype(values, f32), axis=0)))\n";

static float qkv_weights[3 * WIDTH * WIDTH], out_weights[WIDTH * WIDTH];
static float x[WIDTH], q[WIDTH], cosines[HEAD / 2], sines[HEAD / 2];
static uint16_t keys[TOKENS][WIDTH], values[TOKENS][WIDTH];

static jit_call *project, *attend;
static pthread_barrier_t barrier;
static _Thread_local jit_error error;

static void check(jit_status status) {
    if (status == JIT_OK) return;
    fprintf(stderr, "decode: %s\n", error.message);
    exit(1);
}

#define TENSOR(dtype, data, ...)                                                                                       \
    (jit_tensor) { data, (int64_t[]){__VA_ARGS__}, NULL, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), dtype }

// ---- The runtime's own matrix product, which graphs call as matvec(w, x).

static void matvec(const float *matrix, const float *vector, float *product, int rows, int columns) {
    for (int row = 0; row < rows; row++) {
        product[row] = 0;
        for (int column = 0; column < columns; column++)
            product[row] += matrix[row * columns + column] * vector[column];
    }
}

static jit_status infer_matvec(void *context, const jit_spec *inputs, size_t input_count, jit_spec *outputs,
                               size_t output_count, jit_error *cause) {
    (void)context, (void)output_count;
    if (input_count != 2 || inputs[0].rank != 2 || inputs[1].rank != 1 || inputs[0].shape[1] != inputs[1].shape[0]) {
        snprintf(cause->message, sizeof cause->message, "it takes a matrix and a vector as long as its rows");
        return JIT_ERR_SHAPE;
    }
    outputs[0] = (jit_spec){JIT_F32, 1, {inputs[0].shape[0]}};
    return JIT_OK;
}

static void add_matvec(void) {
    const jit_native_argument arguments[] = {
        {JIT_NATIVE_DATA, .tensor = 0},
        {JIT_NATIVE_DATA, .tensor = 1},
        {JIT_NATIVE_DATA, .tensor = 2},
        {JIT_NATIVE_DIM, JIT_I32, .tensor = 0, .axis = 0},
        {JIT_NATIVE_DIM, JIT_I32, .tensor = 0, .axis = 1},
    };
    jit_host_op op = {.size = sizeof op,
                      .name = "matvec",
                      .output_count = 1,
                      .infer = infer_matvec,
                      .native = (void (*)(void))matvec,
                      .arguments = arguments,
                      .argument_count = 5};
    check(jit_engine_add_host_op(NULL, &op, &error));
}

// ---- Before the first token

static jit_call *compile(const char *text, const jit_dim_range *lengths) {
    jit_graph *graph = NULL;
    jit_program *program = NULL;
    jit_call *call = NULL;
    jit_options *options = jit_options_create();
    check(jit_options_set_threads(options, &(jit_threads){.size = sizeof(jit_threads), .count = THREADS}, &error));
    check(jit_graph_parse(NULL, "layer.jit", text, strlen(text), &graph, &error));
    check(jit_compile_graph(graph, options, &program, &error));
    if (lengths) check(jit_program_prepare(program, lengths, 1, &error));
    check(jit_call_create(program, &call, &error));
    jit_program_destroy(program); // the call keeps it alive
    jit_graph_destroy(graph);
    jit_options_destroy(options);
    return call;
}

// Its shapes never change, so it is bound once, and each token gives only pointers.
static void bind_project(void) {
    jit_tensor inputs[] = {TENSOR(JIT_F32, x, WIDTH), TENSOR(JIT_F32, qkv_weights, 3 * WIDTH, WIDTH),
                           TENSOR(JIT_F32, cosines, HEAD / 2), TENSOR(JIT_F32, sines, HEAD / 2)};
    jit_tensor outputs[] = {TENSOR(JIT_F32, q, HEADS, HEAD), TENSOR(JIT_F16, NULL, HEADS, HEAD),
                            TENSOR(JIT_F16, NULL, HEADS, HEAD)};
    check(jit_call_bind(project, inputs, 4, outputs, 3, &error));
}

// ---- Each token

// A stand-in for a model's embedding, and the angles of this position.
static void embed(int position) {
    for (int i = 0; i < WIDTH; i++) x[i] = (float)((position * 7 + i * i) % 13 - 6) / 4;
    for (int i = 0; i < HEAD / 2; i++) {
        double angle = position * pow(10000, -2.0 * i / HEAD);
        cosines[i] = (float)cos(angle), sines[i] = (float)sin(angle);
    }
}

// The result replaces x, in place.
static void bind_attend(int length) {
    jit_tensor inputs[] = {TENSOR(JIT_F32, x, WIDTH), TENSOR(JIT_F32, out_weights, WIDTH, WIDTH),
                           TENSOR(JIT_F32, q, HEADS, HEAD), TENSOR(JIT_F16, keys, length, HEADS, HEAD),
                           TENSOR(JIT_F16, values, length, HEADS, HEAD)};
    check(jit_call_bind(attend, inputs, 5, inputs, 1, &error));
}

// Every thread calls this, and runs its own part of each step.
static void run_together(jit_call *call, void *const *outputs, size_t thread) {
    static size_t step_count;
    if (thread == 0) check(jit_call_begin(call, NULL, outputs, &step_count, &error));
    pthread_barrier_wait(&barrier);
    for (size_t step = 0, count = step_count; step < count; step++) {
        check(jit_call_run_part(call, step, thread, THREADS, &error));
        pthread_barrier_wait(&barrier);
    }
}

static void *decode(void *number) {
    size_t thread = *(size_t *)number;
    for (int position = 0; position < TOKENS; position++) {
        if (thread == 0) {
            embed(position);
            bind_attend(position + 1);
        }
        run_together(project, (void *[]){q, keys[position], values[position]}, thread);
        run_together(attend, NULL, thread);
    }
    return NULL;
}

int main(void) {
    for (int i = 0; i < 3 * WIDTH * WIDTH; i++) qkv_weights[i] = (float)(i * i % 31 - 15) / 32;
    for (int i = 0; i < WIDTH * WIDTH; i++) out_weights[i] = (float)(i * i % 29 - 14) / 32;
    add_matvec();
    project = compile(project_text, NULL);
    attend = compile(attend_text, &(jit_dim_range){"L", 1, TOKENS});
    bind_project();
    long prepared = jit_engine_counter(NULL, "kernels_compiled");

    pthread_t threads[THREADS];
    size_t numbers[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++) {
        numbers[i] = i;
        if (pthread_create(&threads[i], NULL, decode, &numbers[i])) return 1;
    }
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

    printf("token %d gives %.2f %.2f %.2f ...\n", TOKENS, x[0], x[1], x[2]);
    printf("%ld kernels compiled while preparing, %ld while decoding\n", prepared,
           jit_engine_counter(NULL, "kernels_compiled") - prepared);
    jit_call_destroy(project);
    jit_call_destroy(attend);
    return 0;
}
