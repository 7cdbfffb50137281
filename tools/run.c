// jitfuse run: writes each output to its file, or prints the first elements of each.
#include "lib/base/arithmetic.h"
#include "tools/compare.h"
#include "tools/inputs.h"

#include <stdio.h>

enum { MOST_PRINTED = 32 };

static void print_output(Arena *arena, const char *name, const Tensor *tensor) {
    int64_t count = type_elements(&tensor->type);
    printf("%s: %s = [", name, show(&tensor->type).text);
    for (int64_t i = 0; i < min64(count, MOST_PRINTED); i++)
        printf("%s%s", i ? ", " : "", element_string(arena, tensor, i));
    puts(count > MOST_PRINTED ? ", ...]" : "]");
}

jit_status run_command(Arena *arena, const Arguments *arguments, jit_error *error) {
    Model model;
    Tensor *inputs;
    Run run;
    TRY(load_model(arena, arguments->models.items[0], &model, error));
    TRY(gather_inputs(arena, &model, arguments, GIVEN_ONLY, &inputs, error));
    TRY(compile_and_run(arena, &model, arguments, (Pair){0}, inputs, &run, error));
    const Strings *files = &arguments->outputs;
    if (files->count && (size_t)files->count != run.output_count)
        return fail(error, JIT_ERR_ARGUMENT, "%s needs one -o for each output: %zu, not %d", model.path,
                    run.output_count, files->count);
    for (size_t i = 0; i < run.output_count; i++)
        if (files->count)
            TRY(save_tensor(arena, files->items[i], output_name(&run, i), &run.results[i], error));
        else
            print_output(arena, output_name(&run, i), &run.results[i]);
    return JIT_OK;
}
