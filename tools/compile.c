// jitfuse compile: prepares a model for ranges of sizes, or runs it on given inputs, and saves the program.
#include "lib/base/text.h"
#include "tools/inputs.h"
#include "tools/outputs.h"
#include "tools/progress.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_COMBINATIONS = 1 << 20, MOST_DIGITS = 18 };

static bool read_size(const char **text, int64_t *size) {
    size_t digits = strspn(*text, "0123456789");
    *size = strtoll(*text, NULL, 10);
    *text += digits;
    return digits && digits <= MOST_DIGITS;
}

bool read_size_ranges(Arena *arena, const Pair *dim, DimRanges *ranges) {
    *ranges = (DimRanges){0};
    for (const char *at = dim->value;; at++) {
        jit_dim_range range = {.name = dim->name};
        if (!read_size(&at, &range.low)) return false;
        range.high = range.low;
        if (!strncmp(at, "..", 2)) {
            at += 2;
            if (!read_size(&at, &range.high) || range.high < range.low) return false;
        }
        PUSH(arena, ranges, range);
        if (*at != ',') return !*at;
    }
}

// Each --dim becomes a list of ranges of one size.
static jit_status list_sizes(Arena *arena, const Arguments *arguments, DimRanges *sizes, int64_t *combinations,
                             jit_error *error) {
    *combinations = 1;
    EACH (dim, arguments->dims) {
        DimRanges ranges;
        read_size_ranges(arena, dim, &ranges);
        EACH (range, ranges)
            for (int64_t size = range->low; size <= range->high; size++) {
                PUSH(arena, sizes, (jit_dim_range){dim->name, size, size});
                if (*combinations * sizes->count > MAX_COMBINATIONS)
                    return fail(error, JIT_ERR_LIMIT, "--dim is past the limit of %d combinations of sizes",
                                MAX_COMBINATIONS);
            }
        *combinations *= sizes++->count;
    }
    return JIT_OK;
}

static jit_status prepare_combination(Arena *parent, jit_program *program, const DimRanges *sizes, int dim_count,
                                      int64_t index, int64_t combinations, jit_error *error) {
    Arena *arena = arena_create(parent);
    jit_dim_range *chosen = NEW(arena, jit_dim_range, dim_count);
    Text label = {.arena = arena};
    for (int64_t i = 0, rest = index; i < dim_count; rest /= sizes[i++].count) {
        chosen[i] = sizes[i].items[rest % sizes[i].count];
        text_printf(&label, "%s%s=%" PRId64, i ? " " : "", chosen[i].name, chosen[i].low);
    }
    progress_show(index, combinations, text_string(&label));
    jit_status status = jit_program_prepare(program, chosen, (size_t)dim_count, error);
    if (status && dim_count) fail(error, status, "at %s: %s", label.data, error->message);
    arena_release(arena);
    return status;
}

static jit_status check_dims_have_sizes(const jit_program *program, const Arguments *arguments, jit_error *error) {
    const jit_port *port;
    for (size_t i = 0; (port = jit_program_input(program, i)); i++)
        for (int axis = 0; axis < port->spec.rank; axis++) {
            const char *name = port->dim_names[axis];
            bool has_size = port->spec.shape[axis] >= 0;
            EACH (dim, arguments->dims) has_size |= name && !strcmp(name, dim->name);
            if (has_size) continue;
            return name ? fail(error, JIT_ERR_ARGUMENT, "the dim %s needs its sizes, as in --dim %s=1..512", name, name)
                        : fail(error, JIT_ERR_ARGUMENT, "dim %d of %s has no name, so give a file for each input", axis,
                               port->name);
        }
    return JIT_OK;
}

static jit_status prepare_sizes(Arena *arena, jit_program *program, const Arguments *arguments, jit_error *error) {
    DimRanges *sizes = NEW(arena, DimRanges, arguments->dims.count);
    int64_t combinations;
    TRY(list_sizes(arena, arguments, sizes, &combinations, error));
    TRY(check_dims_have_sizes(program, arguments, error));
    jit_status status = JIT_OK;
    for (int64_t i = 0; i < combinations && !status; i++)
        status = prepare_combination(arena, program, sizes, arguments->dims.count, i, combinations, error);
    progress_clear();
    return status;
}

// Running also reaches the code for sizes that depend on data.
static jit_status run_on_given(Arena *arena, const Model *model, jit_program *program, const Arguments *arguments,
                               jit_error *error) {
    Arguments without_dims = *arguments;
    without_dims.dims.count = 0;
    Tensor *inputs;
    Run run;
    TRY(gather_inputs(arena, model, &without_dims, GIVEN_ONLY, &inputs, error));
    return run_program(arena, program, inputs, &run, error);
}

jit_status compile_command(Arena *arena, const Arguments *arguments, jit_error *error) {
    Model model;
    jit_program *program;
    const char *path = arguments->outputs.items[0];
    TRY(load_model_for(arena, arguments->models.items[0], arguments, &model, error));
    TRY(check_output_paths(arena, &model, arguments, arguments->outputs, HOLDS_PROGRAM, error));
    TRY(compile_model(arena, &model, arguments, (Pair){0}, &program, error));
    bool must_run = jit_program_counter(program, "phases") > 1;
    if (must_run && !arguments->inputs.count && jit_program_input_count(program))
        return fail(error, JIT_ERR_ARGUMENT,
                    "a size depends on data, and only a run reaches its code, so give a file for each input");
    if (must_run || arguments->inputs.count) TRY(run_on_given(arena, &model, program, arguments, error));
    if (arguments->dims.count || !arguments->inputs.count) TRY(prepare_sizes(arena, program, arguments, error));
    return jit_program_save(program, path, error);
}
