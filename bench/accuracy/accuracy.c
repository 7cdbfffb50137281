// Measures the largest error of the math ops against long double, and fails if one is past its bound.
//
// A sweep takes all 2^32 inputs of a unary f32 op. Asking the C library about each would take minutes an op, so the
// op's f64 kernel screens them: the library judges every input that the screen finds worse than the worst so far, and
// the ends of every block whatever the screen says.
#include "bench/accuracy/exact.h"
#include "test/support/op_loop.h"
#include "test/support/ulp.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK = 4096 };

typedef struct {
    const Target *target;
    long samples;
    bool sweep;
} Settings;

typedef struct {
    OpCode code;
    jit_dtype dtype;
    LoadedKernel kernel;
    double worst, worst_at[2];
} Study;

static void judge(Study *study, double x, double y, double actual) {
    const Exact *exact = &exact_ops[study->code];
    double error =
        ulp_error(study->code, study->dtype, x, actual, exact->unary ? exact->unary(x) : exact->binary(x, y));
    if (error <= study->worst) return;
    study->worst = error;
    study->worst_at[0] = x;
    study->worst_at[1] = y;
}

static void sample(Study *study, long count) {
    static double buffers[3][BLOCK]; // the result and the operands; f32 uses the front of each
    size_t size = (size_t)dtype_size(study->dtype);
    Random random = {1};
    for (long done = 0; done < count; done += BLOCK) {
        for (int k = 1; k < 3; k++)
            for (size_t i = 0; i < BLOCK; i++)
                scalar_store(study->dtype, (char *)buffers[k] + i * size, probe_float(study->dtype, &random));
        loop_run(&study->kernel, (void *[]){buffers[0], buffers[1], buffers[2]}, 3, BLOCK);
        for (size_t i = 0; i < BLOCK; i++) {
            double at[3];
            for (int k = 0; k < 3; k++) at[k] = scalar_load(study->dtype, (char *)buffers[k] + i * size).f;
            judge(study, at[1], at[2], at[0]);
        }
    }
}

typedef union {
    float values[BLOCK];
    uint32_t bits[BLOCK];
} Block;

// Most floats are tiny or huge, and there the results stay the same or step with the inputs. The error is then largest
// at an end of the block.
static bool is_linear(const Block *results) {
    uint32_t step = results->bits[1] - results->bits[0], expected = results->bits[0], departures = 0;
    for (int i = 0; i < BLOCK; i++, expected += step) departures |= results->bits[i] ^ expected;
    return step <= 1 && !departures;
}

static double binade_of(double x) {
    Scalar power = {.f = x};
    power.u &= 0x7ff0000000000000;
    return power.f;
}

static void screen(Study *study, const Study *wide, const Block *inputs, const Block *results) {
    static double x[BLOCK], y[BLOCK];
    for (int i = 0; i < BLOCK; i++) x[i] = inputs->values[i];
    loop_run(&wide->kernel, (void *[]){y, x}, 2, BLOCK);
    double least = binade_of(fmax(ulp_floor(study->code, JIT_F32, x[0]), FLT_MIN));
    for (int i = 0; i < BLOCK; i++) {
        double binade = binade_of(y[i]), unit = (binade > least ? binade : least) * FLT_EPSILON;
        if (!(fabs(results->values[i] - y[i]) < study->worst * unit)) judge(study, x[i], 0, results->values[i]);
    }
}

static void sweep(Study *study, const Study *wide) {
    static Block inputs, results;
    for (uint64_t first = 0; first <= UINT32_MAX; first += BLOCK) {
        for (uint32_t i = 0; i < BLOCK; i++) inputs.bits[i] = (uint32_t)first + i;
        loop_run(&study->kernel, (void *[]){&results, &inputs}, 2, BLOCK);
        judge(study, inputs.values[0], 0, results.values[0]);
        judge(study, inputs.values[BLOCK - 1], 0, results.values[BLOCK - 1]);
        if (!is_linear(&results)) screen(study, wide, &inputs, &results);
    }
}

static jit_status begin_study(Arena *arena, const Settings *settings, Study *study, jit_error *error) {
    jit_dtype dtype = study->dtype;
    OpLoop loop = {study->code, {dtype, dtype}, dtype, settings->target->vector_bytes / dtype_size(dtype),
                   4,           NULL,           NULL};
    TRY(loop_load_kernel(arena, settings->target, &loop, dtype_name(dtype), &study->kernel, error));
    sample(study, settings->samples);
    return JIT_OK;
}

static void print_study(const Study *study) {
    printf(" %5.2f at %-23a", study->worst, study->worst_at[0]);
    if (exact_ops[study->code].binary) printf(" and %-23a", study->worst_at[1]);
}

static bool is_within_bound(Arena *arena, const Settings *settings, OpCode code) {
    Study narrow = {.code = code, .dtype = JIT_F32}, wide = {.code = code, .dtype = JIT_F64};
    jit_error error;
    bool ran = begin_study(arena, settings, &narrow, &error) == JIT_OK &&
               begin_study(arena, settings, &wide, &error) == JIT_OK;
    if (ran && settings->sweep && exact_ops[code].unary) sweep(&narrow, &wide);
    loader_unload(&narrow.kernel);
    loader_unload(&wide.kernel);
    bool within = ran && fmax(narrow.worst, wide.worst) <= ulp_bound(code);
    printf("%-10s %-4s bound %.1f   f32", ops[code].name, within ? "ok" : "FAIL", ulp_bound(code));
    print_study(&narrow);
    printf(" f64");
    print_study(&wide);
    puts(ran ? "" : error.message);
    return fflush(stdout) == 0 && within;
}

static jit_status read_options(int argc, char **argv, Settings *settings, jit_error *error) {
    static const struct option options[] = {{"sweep", no_argument, NULL, 'w'},
                                            {"samples", required_argument, NULL, 's'},
                                            {"target", required_argument, NULL, 't'},
                                            {0}};
    const char *target = "host";
    for (int option = 0; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'w') settings->sweep = true;
        if (option == 't') target = optarg;
        if (option == 's') settings->samples = strtol(optarg, NULL, 10);
        if (option == '?' || settings->samples <= 0)
            return fail(error, JIT_ERR_ARGUMENT, "usage: accuracy [--sweep] [--samples N] [--target NAME] [OP]...");
    }
    for (int i = optind; i < argc; i++) {
        const Op *op = op_named(NULL, argv[i]);
        if (!op || ulp_bound(op->code) == 0) return fail(error, JIT_ERR_ARGUMENT, "'%s' is not a math op", argv[i]);
    }
    TRY(target_named(target, &settings->target, error));
    if (!settings->target->runs_here) return fail(error, JIT_ERR_UNSUPPORTED, "this CPU cannot run %s", target);
    return JIT_OK;
}

int main(int argc, char **argv) {
    Settings settings = {.samples = 1000000};
    jit_error error;
    if (read_options(argc, argv, &settings, &error) != JIT_OK) {
        (void)fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    Arena *arena = arena_create(NULL);
    int failures = 0;
    for (int i = optind; i < argc; i++) failures += !is_within_bound(arena, &settings, op_named(NULL, argv[i])->code);
    for (int code = 0; code < OP_COUNT && optind == argc; code++)
        if (ulp_bound((OpCode)code) > 0) failures += !is_within_bound(arena, &settings, (OpCode)code);
    arena_release(arena);
    return failures != 0;
}
