// A small runtime that decodes token by token through one attention layer.
//
// It owns the threads, the weights, the f16 cache and the matrix product. jitfuse supplies what lies between the
// products: RMS norm, RoPE, the write into the cache, and attention with grouped heads, for a length that grows each
// token.
#include <jitfuse/jitfuse.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 2, TOKENS = 2048, KEY_HEADS = 2, HEAD = 16, WIDTH = 64, PROJECTED = WIDTH + 2 * KEY_HEADS * HEAD };
enum { INPUTS = 7, OUTPUTS = 3 };

static const char layer_text[] =
    "def layer(x: f32[64], w_in: f32[128, 64], w_out: f32[64, 64], cos: f32[8], sin: f32[8],\n"
    "          past_keys: f16[2, P, 16], past_values: f16[2, P, 16]):\n"
    "    q, k, v = split(reshape(matvec(w_in, rms_norm(x)), [8, 1, 16]), sizes=[4, 2, 2])\n"
    "    keys = concat(past_keys, f16(rotary_embedding(k, cos, sin)), axis=1)\n"
    "    values = concat(past_values, f16(v), axis=1)\n"
    "    heads = attention(rotary_embedding(q, cos, sin), f32(keys), f32(values))\n"
    "    return x + matvec(w_out, flatten(heads)), keys, values\n";

static float in_weights[PROJECTED * WIDTH], out_weights[WIDTH * WIDTH];
static float x[WIDTH], cosines[HEAD / 2], sines[HEAD / 2];
static uint16_t keys[KEY_HEADS][TOKENS][HEAD], values[KEY_HEADS][TOKENS][HEAD];

static jit_call *layer;
static pthread_barrier_t barrier;
static _Thread_local jit_error error;

static void check(jit_status status) {
    if (status == JIT_OK) return;
    fprintf(stderr, "decode: %s\n", error.message);
    exit(1);
}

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

// ---- The layer's tensors. Each cache is there twice: its past rows are an input, and those and one more an output.
// The two start at one address and have the same strides, so only the new row is written. The result replaces x.

static const int64_t cache_strides[] = {(int64_t)TOKENS * HEAD, HEAD, 1};
static int64_t past_shape[] = {KEY_HEADS, 0, HEAD}, present_shape[] = {KEY_HEADS, 1, HEAD};

static const jit_tensor inputs[INPUTS] = {
    {x, (const int64_t[]){WIDTH}, NULL, 1, JIT_F32},
    {in_weights, (const int64_t[]){PROJECTED, WIDTH}, NULL, 2, JIT_F32},
    {out_weights, (const int64_t[]){WIDTH, WIDTH}, NULL, 2, JIT_F32},
    {cosines, (const int64_t[]){HEAD / 2}, NULL, 1, JIT_F32},
    {sines, (const int64_t[]){HEAD / 2}, NULL, 1, JIT_F32},
    {keys, past_shape, cache_strides, 3, JIT_F16},
    {values, past_shape, cache_strides, 3, JIT_F16},
};
static const jit_tensor outputs[OUTPUTS] = {
    {x, (const int64_t[]){WIDTH}, NULL, 1, JIT_F32},
    {keys, present_shape, cache_strides, 3, JIT_F16},
    {values, present_shape, cache_strides, 3, JIT_F16},
};

// ---- Before the first token

static void compile_layer(void) {
    jit_graph *graph = NULL;
    jit_program *program = NULL;
    jit_options *options = jit_options_create();
    check(jit_options_set_threads(options, &(jit_threads){.size = sizeof(jit_threads), .count = THREADS}, &error));
    check(jit_graph_parse(NULL, "layer.jit", layer_text, strlen(layer_text), &graph, &error));
    check(jit_compile_graph(graph, options, &program, &error));
    jit_dim_range lengths = {"P", 0, TOKENS - 1};
    check(jit_program_prepare_like(program, &lengths, 1, inputs, INPUTS, outputs, OUTPUTS, &error));
    check(jit_call_create(program, &layer, &error));
    jit_program_destroy(program); // the call keeps it alive
    jit_graph_destroy(graph);
    jit_options_destroy(options);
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

static void bind_layer(int position) {
    past_shape[1] = position;
    present_shape[1] = position + 1;
    check(jit_call_bind(layer, inputs, INPUTS, outputs, OUTPUTS, &error));
}

// Every thread calls this, and runs its own part of each step.
static void run_together(jit_call *call, size_t thread) {
    static size_t step_count;
    if (thread == 0) check(jit_call_begin(call, NULL, NULL, &step_count, &error));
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
            bind_layer(position);
        }
        run_together(layer, thread);
    }
    return NULL;
}

int main(void) {
    for (int i = 0; i < PROJECTED * WIDTH; i++) in_weights[i] = (float)(i * i % 31 - 15) / 32;
    for (int i = 0; i < WIDTH * WIDTH; i++) out_weights[i] = (float)(i * i % 29 - 14) / 32;
    add_matvec();
    compile_layer();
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
    jit_call_destroy(layer);
    return 0;
}
