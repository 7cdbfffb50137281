#include "bench/measure.h"

#include "lib/base/file.h"
#include "tools/check.h"
#include "tools/inputs.h"

#include <stdlib.h>
#include <time.h>

enum { FEWEST_ROUNDS = 5, MOST_ROUNDS = 2000, COMPILES = 3, NEW_SHAPES = 31, PROFILED_RUNS = 10 };
static const double shortest_sample = 100e-6; // far above the cost of reading the clock

typedef struct {
    Run run;
    jit_call *call; // if set, it runs in place of the program
    int repeats;
    double *samples;
} Timed;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *samples, int count) {
    qsort(samples, (size_t)count, sizeof *samples, ascending);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

static void destroy_call(void *call) { jit_call_destroy(call); }
static void destroy_engine(void *engine) { jit_engine_destroy(engine); }

static bool can_be_bound(jit_program *program) { return jit_program_counter(program, "phases") == 1; }

static jit_status bind_call(Arena *arena, jit_program *program, const Run *run, jit_call **call, jit_error *error) {
    TRY(jit_call_create(program, call, error));
    arena_defer(arena, destroy_call, *call);
    return jit_call_bind(*call, run->inputs, run->input_count, run->outputs, run->output_count, error);
}

static jit_status sample(const Timed *timed, double *seconds, jit_error *error) {
    const Run *run = &timed->run;
    double start = now();
    for (int i = 0; i < timed->repeats; i++)
        TRY(timed->call
                ? jit_call_run(timed->call, NULL, NULL, error)
                : jit_program_run(run->program, run->inputs, run->input_count, run->outputs, run->output_count, error));
    *seconds = (now() - start) / timed->repeats;
    return JIT_OK;
}

static jit_status time_runs(Arena *arena, Timed *timed, int count, double seconds, double *medians, jit_error *error) {
    for (Timed *t = timed; t < timed + count; t++) {
        t->run.outputs = timed->run.outputs; // the same buffers for all, so that none finds a warmer cache
        t->samples = NEW(arena, double, MOST_ROUNDS);
        for (t->repeats = 1;; t->repeats *= 2) {
            TRY(sample(t, t->samples, error));
            if (*t->samples * t->repeats >= shortest_sample) break;
        }
    }
    int rounds = 0;
    for (double end = now() + seconds; rounds < FEWEST_ROUNDS || (rounds < MOST_ROUNDS && now() < end); rounds++)
        for (int i = 0; i < count; i++) {
            TRY(sample(&timed[i], &timed[i].samples[rounds],
                       error)); // undoes what the last contender left in the cache
            TRY(sample(&timed[i], &timed[i].samples[rounds], error));
        }
    for (int i = 0; i < count; i++) medians[i] = median(timed[i].samples, rounds);
    return JIT_OK;
}

static jit_status time_compile(Arena *arena, const Model *model, const Arguments *arguments, const Run *run,
                               double *seconds, jit_error *error) {
    jit_engine *engine;
    jit_options *options;
    jit_program *program;
    jit_call *call;
    TRY(jit_engine_create(&engine, error));
    arena_defer(arena, destroy_engine, engine);
    TRY(make_options(arena, arguments, (Pair){0}, &options, error));
    TRY(jit_options_set_engine(options, engine, error));
    double start = now();
    TRY(compile_with(arena, model, options, &program, error));
    // A size that depends on data leaves nothing to bind, and its kernels are compiled only by a run.
    TRY(can_be_bound(program)
            ? bind_call(arena, program, run, &call, error)
            : jit_program_run(program, run->inputs, run->input_count, run->outputs, run->output_count, error));
    *seconds = now() - start;
    return JIT_OK;
}

// ---- A dynamic dim: the first size above 1 of the first input, wherever it appears among the inputs.

static int64_t leading_size(const Type *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (size_at(type, axis) > 1) return size_at(type, axis);
    return JIT_DYNAMIC;
}

static Type resized(Type type, int64_t from, int64_t to) {
    for (int axis = 0; axis < type.rank; axis++)
        if (size_at(&type, axis) == from) type.dim[axis] = dim_of(to);
    return type;
}

static jit_status run_dynamic(Arena *arena, const Model *model, const Arguments *arguments, const Tensor *inputs,
                              Run *run, jit_error *error) {
    Type *types = NEW(arena, Type, model->graph->parameters.count);
    for (int i = 0; i < model->graph->parameters.count; i++)
        types[i] = resized(inputs[i].type, leading_size(&inputs->type), JIT_DYNAMIC);
    Model dynamic = copy_model(arena, model, types);
    return compile_and_run(arena, &dynamic, arguments, (Pair){0}, inputs, run, error);
}

// The time to plan for new sizes, with no data. Returns 0 if the model runs at no other size.
static double time_new_shapes(Arena *arena, const Run *run, const Tensor *inputs) {
    double samples[NEW_SHAPES];
    int64_t size = leading_size(&inputs->type);
    Tensor *shapes = NEW(arena, Tensor, run->input_count);
    jit_spec *specs = NEW(arena, jit_spec, run->output_count);
    for (int round = 0; round < NEW_SHAPES; round++) {
        for (size_t i = 0; i < run->input_count; i++) shapes[i].type = resized(inputs[i].type, size, size + 1 + round);
        Run resized_run = {.input_count = run->input_count,
                           .output_count = run->output_count,
                           .inputs = as_public(arena, shapes, run->input_count),
                           .outputs = NEW(arena, jit_tensor, run->output_count)};
        jit_call *call;
        double start = now();
        if (jit_program_output_specs(run->program, resized_run.inputs, run->input_count, specs, run->output_count,
                                     NULL))
            return 0;
        for (size_t i = 0; i < run->output_count; i++)
            resized_run.outputs[i] = (jit_tensor){NULL, specs[i].shape, NULL, specs[i].rank, specs[i].dtype};
        if (bind_call(arena, run->program, &resized_run, &call, NULL)) return 0;
        samples[round] = now() - start;
    }
    return median(samples, NEW_SHAPES);
}

// ---- The whole.

static jit_status dump_text(Arena *arena, jit_program *program, const char *stage, const char **copy,
                            jit_error *error) {
    char *text;
    TRY(jit_program_dump(program, stage, NULL, 0, &text, error));
    *copy = arena_string(arena, text, strlen(text));
    jit_string_destroy(text);
    return JIT_OK;
}

static jit_status profile(Arena *results, Arena *arena, const Model *model, const Arguments *arguments,
                          const Tensor *inputs, Measurement *m, jit_error *error) {
    Timed timed = {.repeats = PROFILED_RUNS - 1};
    TRY(compile_and_run(arena, model, arguments, (Pair){"profile", "on"}, inputs, &timed.run, error));
    TRY(sample(&timed, &(double){0}, error));
    if (arguments->profile) TRY(dump_text(results, timed.run.program, "profile", &m->profile, error));
    if (!arguments->trace) return JIT_OK;
    const char *trace;
    TRY(dump_text(arena, timed.run.program, "trace", &trace, error));
    return file_write(arena, arguments->trace, &(Bytes){trace, strlen(trace)}, 1, error);
}

jit_status measure(Arena *results, Arena *arena, const Model *model, const Arguments *arguments, Measurement *m,
                   jit_error *error) {
    Tensor *inputs;
    Timed timed[CONTENDERS] = {0};
    Run *fused = &timed[FUSED].run, *unfused = &timed[UNFUSED].run;
    TRY(gather_inputs(arena, model, arguments, MADE_UP, &inputs, error));
    TRY(compile_and_run(arena, model, arguments, (Pair){0}, inputs, fused, error));
    TRY(compile_and_run(arena, model, arguments, (Pair){"fuse", "off"}, inputs, unfused, error));
    TRY(check_runs(arena, model, arguments, inputs, fused, unfused, error));
    m->kernels = jit_program_counter(fused->program, "launches");
    m->unfused_kernels = jit_program_counter(unfused->program, "launches");
    for (size_t i = 0; i < fused->input_count; i++) m->bytes += type_bytes(&inputs[i].type);
    for (size_t i = 0; i < fused->output_count; i++) m->bytes += type_bytes(&fused->results[i].type);

    double compiles[COMPILES];
    for (int i = 0; i < COMPILES; i++) TRY(time_compile(arena, model, arguments, fused, &compiles[i], error));
    m->compile = median(compiles, COMPILES);

    timed[PREBOUND].run = *fused;
    if (can_be_bound(fused->program)) TRY(bind_call(arena, fused->program, fused, &timed[PREBOUND].call, error));
    bool is_dynamic = arguments->shapes && fused->input_count && leading_size(&inputs->type) > 0;
    if (is_dynamic) TRY(run_dynamic(arena, model, arguments, inputs, &timed[DYNAMIC].run, error));
    TRY(time_runs(arena, timed, is_dynamic ? CONTENDERS : DYNAMIC, arguments->seconds, m->run, error));
    if (!timed[PREBOUND].call) m->run[PREBOUND] = 0;
    if (is_dynamic) m->new_shape = time_new_shapes(arena, &timed[DYNAMIC].run, inputs);
    if (arguments->profile || arguments->trace) TRY(profile(results, arena, model, arguments, inputs, m, error));
    return JIT_OK;
}
