// jitfuse bench: measures each model and reports as a table or as JSON.
#include "bench/measure.h"
#include "lib/base/arithmetic.h"
#include "tools/outputs.h"
#include "tools/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct {
    Arena *arena;
    const Arguments *arguments;
    int name_width;
    LIST(Measurement) measured;
    Pairs failures; // each model's name, and its error
    Map dim_names;  // of the models so far
} Bench;

static double speedup(const Measurement *m) { return m->run[UNFUSED] / m->run[FUSED]; }
static double gigabytes_per_second(const Measurement *m) { return (double)m->bytes / m->run[FUSED] * 1e-9; }

static double mean_speedup(const Bench *bench) {
    double sum_of_logs = 0;
    EACH (m, bench->measured) sum_of_logs += log(speedup(m));
    return exp(sum_of_logs / bench->measured.count);
}

static double median_compile(const Bench *bench) {
    double *compiles = NEW(bench->arena, double, bench->measured.count);
    for (int i = 0; i < bench->measured.count; i++) compiles[i] = bench->measured.items[i].compile;
    return median(compiles, bench->measured.count);
}

static void print_heading(int width, bool shapes) {
    printf("%-*s %7s %10s %11s %11s %11s %8s %7s", width, "model", "kernels", "compile ms", "fused us", "prebound us",
           "unfused us", "speed-up", "GB/s");
    puts(shapes ? "  dynamic us new shape us" : "");
}

static void print_time(int width, double seconds) {
    if (seconds > 0)
        printf(" %*.*f", width, seconds < 1e-5 ? 3 : 1, seconds * 1e6);
    else
        printf(" %*s", width, "-");
}

static void print_row(const Measurement *m, int width, bool shapes) {
    printf("%-*s %7" PRId64 " %10.1f", width, m->name, m->kernels, m->compile * 1e3);
    print_time(11, m->run[FUSED]);
    print_time(11, m->run[PREBOUND]);
    print_time(11, m->run[UNFUSED]);
    printf(" %7.2fx %7.1f", speedup(m), gigabytes_per_second(m));
    if (shapes) print_time(11, m->run[DYNAMIC]);
    if (shapes) print_time(12, m->new_shape);
    printf("\n%s", m->profile ? m->profile : "");
    fflush(stdout);
}

static void print_json_string(const char *text) {
    putchar('"');
    for (const char *c = text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
            printf("\\u%04x", *c);
        else
            putchar(*c);
    putchar('"');
}

static void print_json(const Bench *bench) {
    static const char *const keys[CONTENDERS] = {"fused_us", "unfused_us", "prebound_us", "dynamic_us"};
    printf("{\"version\": \"%s\", \"models\": [", jit_version());
    EACH (m, bench->measured) {
        printf("%s\n  {\"name\": ", m > bench->measured.items ? "," : "");
        print_json_string(m->name);
        printf(", \"kernels\": %" PRId64 ", \"unfused_kernels\": %" PRId64 ", \"compile_ms\": %.3f", m->kernels,
               m->unfused_kernels, m->compile * 1e3);
        for (int i = 0; i < CONTENDERS; i++)
            if (m->run[i] > 0) printf(", \"%s\": %.4f", keys[i], m->run[i] * 1e6);
        if (m->new_shape > 0) printf(", \"new_shape_us\": %.2f", m->new_shape * 1e6);
        if (m->profile) printf(", \"profile\": ");
        if (m->profile) print_json_string(m->profile);
        printf(", \"speedup\": %.3f, \"gb_per_s\": %.2f}", speedup(m), gigabytes_per_second(m));
    }
    printf("\n], \"failed\": [");
    EACH (failure, bench->failures) {
        printf("%s\n  {\"name\": ", failure > bench->failures.items ? "," : "");
        print_json_string(failure->name);
        printf(", \"error\": ");
        print_json_string(failure->value);
        putchar('}');
    }
    putchar(']');
    if (bench->measured.count)
        printf(", \"geometric_mean_speedup\": %.3f, \"median_compile_ms\": %.3f", mean_speedup(bench),
               median_compile(bench) * 1e3);
    puts("}");
}

static const char *stem(Arena *arena, const char *path) {
    const char *name = path_base_name(path), *dot = strrchr(name, '.');
    return dot ? arena_string(arena, name, (size_t)(dot - name)) : name;
}

static jit_status load_and_measure(Arena *scratch, Bench *bench, const char *path, Measurement *m, jit_error *error) {
    const Arguments *arguments = bench->arguments;
    Model model;
    TRY(load_model_for(scratch, path, arguments, &model, error));
    EACH (name, model.graph->dim_names) *map_slot(bench->arena, &bench->dim_names, *name, strlen(*name)) = bench;
    const char *trace = arguments->trace;
    if (trace) TRY(check_output_paths(scratch, &model, arguments, (Strings){&trace, 1, 1}, HOLDS_TEXT, error));
    return measure(bench->arena, scratch, &model, arguments, m, error);
}

// Running out of memory, too, is the failure of one model alone.
static jit_status measure_guarded(Bench *bench, const char *path, Measurement *m, jit_error *error) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, load_and_measure(scratch, bench, path, m, error));
}

static void bench_model(Bench *bench, int index) {
    const Arguments *arguments = bench->arguments;
    const char *path = arguments->models.items[index];
    Measurement m = {.name = stem(bench->arena, path)};
    jit_error error;
    progress_show(index, arguments->models.count, m.name);
    jit_status status = measure_guarded(bench, path, &m, &error);
    progress_clear();
    if (status) {
        if (strncmp(error.message, path, strlen(path)) != 0) fail(&error, status, "%s: %s", path, error.message);
        PUSH(bench->arena, &bench->failures, (Pair){m.name, copy_name(bench->arena, error.message)});
        if (arguments->models.count > 1) fprintf(stderr, "jitfuse: %s\n", error.message);
        return;
    }
    if (!arguments->json && !bench->measured.count) print_heading(bench->name_width, arguments->shapes);
    if (!arguments->json) print_row(&m, bench->name_width, arguments->shapes);
    PUSH(bench->arena, &bench->measured, m);
}

jit_status bench_command(Arena *arena, const Arguments *arguments, jit_error *error) {
    Bench bench = {arena, arguments, .name_width = (int)strlen("model")};
    EACH (path, arguments->models) bench.name_width = (int)max64(bench.name_width, (int64_t)strlen(stem(arena, *path)));
    for (int i = 0; i < arguments->models.count; i++) bench_model(&bench, i);
    if (arguments->json)
        print_json(&bench);
    else if (bench.measured.count > 1)
        printf("geometric mean speed-up %.2fx, median compile %.1f ms\n", mean_speedup(&bench),
               median_compile(&bench) * 1e3);

    if (bench.failures.count && arguments->models.count == 1)
        return fail(error, CHECK_FAILED, "%s", bench.failures.items->value);
    if (bench.failures.count)
        return fail(error, CHECK_FAILED, "%d of the %d models failed", bench.failures.count, arguments->models.count);
    EACH (dim, arguments->dims)
        if (!map_get(&bench.dim_names, dim->name, strlen(dim->name)))
            return fail(error, JIT_ERR_ARGUMENT, "no model has a dim called '%s'", dim->name);
    return JIT_OK;
}
