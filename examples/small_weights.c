// Products with weights in ggml's Q8_0 and Q4_0, and in NF4, over blocks of bytes that the host owns. Each format runs
// twice, with its blocks borrowed and as an input. docs/weights.md explains them.
#include <jitfuse/jitfuse.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { OUTPUTS = 4, DEPTH = 128, MOST_BYTES = 2 * OUTPUTS * DEPTH };

// ---- Four shorthands

// x[..., start:end], read as this dtype.
static jit_id field(jit_graph *g, jit_id x, int64_t start, int64_t end, jit_dtype dtype) {
    const jit_attr range[] = {jit_attr_int("starts", start), jit_attr_int("ends", end), jit_attr_int("axes", -1)};
    const jit_attr as = jit_attr_dtype("dtype", dtype);
    x = jit_graph_apply(g, "slice", &x, 1, range, 3);
    return jit_graph_apply(g, "bitcast", &x, 1, &as, 1);
}

static jit_id low(jit_graph *g, jit_id bytes) {
    return jit_graph_apply(g, "bitwise_and", (jit_id[]){bytes, jit_graph_scalar(g, JIT_U8, 15)}, 2, NULL, 0);
}

static jit_id high(jit_graph *g, jit_id bytes) {
    return jit_graph_apply(g, "bitwise_right_shift", (jit_id[]){bytes, jit_graph_scalar(g, JIT_U8, 4)}, 2, NULL, 0);
}

// "concat" or "stack", on the last axis.
static jit_id join(jit_graph *g, const char *op, jit_id first, jit_id second) {
    const jit_attr last = jit_attr_int("axis", -1);
    return jit_graph_apply(g, op, (jit_id[]){first, second}, 2, &last, 1);
}

// ---- The formats

static const float nf4_levels[16] = {-1.0f,         -0.6961928f, -0.52507305f, -0.3949175f, -0.28444138f, -0.18477343f,
                                     -0.091050036f, 0.0f,        0.0795803f,   0.1609302f,  0.2461123f,   0.33791524f,
                                     0.44070983f,   0.562617f,   0.72295684f,  1.0f};

static jit_id q8_0(jit_graph *g, jit_id blocks) {
    jit_id scale = jit_astype(g, field(g, blocks, 0, 2, JIT_F16), JIT_F32);
    return jit_multiply(g, jit_astype(g, field(g, blocks, 2, 34, JIT_I8), JIT_F32), scale);
}

static jit_id q4_0(jit_graph *g, jit_id blocks) {
    jit_id scale = jit_astype(g, field(g, blocks, 0, 2, JIT_F16), JIT_F32), pairs = field(g, blocks, 2, 18, JIT_U8);
    jit_id codes = jit_astype(g, join(g, "concat", low(g, pairs), high(g, pairs)), JIT_F32);
    return jit_multiply(g, jit_subtract(g, codes, jit_graph_scalar(g, JIT_F32, 8)), scale);
}

static jit_id nf4(jit_graph *g, jit_id blocks) {
    jit_id scale = field(g, blocks, 0, 4, JIT_F32), pairs = field(g, blocks, 4, 36, JIT_U8);
    jit_id levels = jit_graph_constant(g, &(jit_tensor){(void *)nf4_levels, (int64_t[]){16}, NULL, 1, JIT_F32});
    jit_id codes = jit_reshape(g, join(g, "stack", high(g, pairs), low(g, pairs)), (int64_t[]){OUTPUTS, -1, 64}, 3);
    return jit_multiply(g, jit_graph_apply(g, "take", (jit_id[]){levels, codes}, 2, NULL, 0), scale);
}

static jit_id linear(jit_graph *g, jit_id x, jit_id weights) {
    jit_id matrix = jit_reshape(g, weights, (int64_t[]){OUTPUTS, DEPTH}, 2);
    return jit_matmul(g, x, jit_permute_dims(g, matrix, (int64_t[]){1, 0}, 2));
}

// ---- Running them

typedef struct {
    const char *name;
    jit_id (*decode)(jit_graph *g, jit_id blocks);
    int64_t codes, bytes; // of a block
    size_t scale_bytes;
    unsigned char half[4]; // a scale of 0.5
} Format;

static const Format formats[] = {{"Q8_0", q8_0, 32, 34, 2, {0, 0x38}},
                                 {"Q4_0", q4_0, 32, 18, 2, {0, 0x38}},
                                 {"NF4", nf4, 64, 36, 4, {0, 0, 0, 0x3f}}};

static jit_status multiply(const Format *format, bool borrows, jit_error *error) {
    const int64_t shape[] = {OUTPUTS, DEPTH / format->codes, format->bytes}, x_shape[] = {DEPTH}, y_shape[] = {OUTPUTS};
    unsigned char bytes[MOST_BYTES];
    float xs[DEPTH], ys[OUTPUTS];
    for (int i = 0; i < MOST_BYTES; i++) bytes[i] = (unsigned char)(i * i % 251);
    for (int64_t i = 0; i < shape[0] * shape[1]; i++) memcpy(bytes + i * shape[2], format->half, format->scale_bytes);
    for (int i = 0; i < DEPTH; i++) xs[i] = (float)(i % 7 - 3);
    const jit_tensor inputs[] = {{xs, x_shape, NULL, 1, JIT_F32}, {bytes, shape, NULL, 3, JIT_U8}};
    const jit_tensor output = {ys, y_shape, NULL, 1, JIT_F32};

    jit_graph *g = jit_graph_create();
    jit_id x = jit_graph_input(g, "x", JIT_F32, 1, x_shape);
    jit_id blocks = borrows ? jit_graph_borrow_constant(g, &inputs[1]) : jit_graph_input(g, "blocks", JIT_U8, 3, shape);
    jit_graph_output(g, "y", linear(g, x, format->decode(g, blocks)));

    jit_program *program = NULL;
    jit_status status = jit_compile_graph(g, NULL, &program, error);
    if (status == JIT_OK) status = jit_program_run(program, inputs, borrows ? 1 : 2, &output, 1, error);
    if (status == JIT_OK) printf("%s %.2f %.2f %.2f %.2f\n", format->name, ys[0], ys[1], ys[2], ys[3]);
    jit_program_destroy(program);
    jit_graph_destroy(g);
    return status;
}

int main(void) {
    jit_error error;
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (multiply(&formats[i], true, &error) == JIT_OK && multiply(&formats[i], false, &error) == JIT_OK) continue;
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    return 0;
}
