// jitfuse bench: measures each model and reports as a table or as JSON.
#include "bench/measure.h"
#include "lib/base/file.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"

static double speedup(const Measurement *m) { return m->run[UNFUSED] / m->run[FUSED]; }
static double gigabytes_per_second(const Measurement *m) { return (double)m->bytes / m->run[FUSED] * 1e-9; }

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

static void print_json(const Measurement *all, int count, double mean_speedup, double median_compile) {
    static const char *const keys[CONTENDERS] = {"fused_us", "unfused_us", "prebound_us", "dynamic_us"};
    printf("{\"version\": \"%s\", \"models\": [", jit_version());
    for (const Measurement *m = all; m < all + count; m++) {
        printf("%s\n  {\"name\": ", m > all ? "," : "");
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
    printf("\n], \"geometric_mean_speedup\": %.3f, \"median_compile_ms\": %.3f}\n", mean_speedup, median_compile * 1e3);
}

static const char *stem(Arena *arena, const char *path) {
    const char *name = path_base_name(path), *dot = strrchr(name, '.');
    return dot ? arena_string(arena, name, (size_t)(dot - name)) : name;
}

jit_status bench_command(Arena *arena, const Arguments *arguments, jit_error *error) {
    int count = arguments->models.count, width = (int)strlen("model");
    Measurement *all = NEW(arena, Measurement, count);
    for (int i = 0; i < count; i++) {
        all[i].name = stem(arena, arguments->models.items[i]);
        if ((int)strlen(all[i].name) > width) width = (int)strlen(all[i].name);
    }
    double *compiles = NEW(arena, double, count), log_speedups = 0;
    bool shows_progress = isatty(STDERR_FILENO);
    for (int i = 0; i < count; i++) {
        if (shows_progress) fprintf(stderr, "[%d/%d] %s", i + 1, count, all[i].name);
        jit_status status = measure(arena, arguments->models.items[i], arguments, &all[i], error);
        if (shows_progress) fputs(CLEAR_LINE, stderr);
        TRY(status);
        if (!arguments->json && i == 0) print_heading(width, arguments->shapes);
        if (!arguments->json) print_row(&all[i], width, arguments->shapes);
        compiles[i] = all[i].compile;
        log_speedups += log(speedup(&all[i]));
    }
    double mean_speedup = exp(log_speedups / count), median_compile = median(compiles, count);
    if (arguments->json)
        print_json(all, count, mean_speedup, median_compile);
    else if (count > 1)
        printf("geometric mean speed-up %.2fx, median compile %.1f ms\n", mean_speedup, median_compile * 1e3);
    return JIT_OK;
}
