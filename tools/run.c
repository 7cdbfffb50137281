// jitfuse run: writes each output to its file, or prints the first elements of each.
#include "lib/base/arithmetic.h"
#include "tools/compare.h"
#include "tools/inputs.h"
#include "tools/outputs.h"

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
    jit_program *program;
    Run run;
    TRY(load_model_for(arena, arguments->models.items[0], arguments, &model, error));
    const Strings *paths = &arguments->outputs;
    TRY(check_output_paths(arena, &model, arguments, *paths, HOLDS_TENSORS, error));
    TRY(gather_inputs(arena, &model, arguments, GIVEN_ONLY, &inputs, error));
    TRY(compile_model(arena, &model, arguments, (Pair){0}, &program, error));
    if (paths->count && (size_t)paths->count != jit_program_output_count(program))
        return fail(error, JIT_ERR_ARGUMENT, "%s needs one -o for each output: %zu, not %d", model.path,
                    jit_program_output_count(program), paths->count);
    TRY(run_program(arena, program, inputs, &run, error));
    FilesToWrite files = {0};
    for (size_t i = 0; i < run.output_count; i++)
        if (paths->count)
            PUSH(arena, &files, tensor_file(arena, paths->items[i], output_name(&run, i), &run.results[i]));
        else
            print_output(arena, output_name(&run, i), &run.results[i]);
    return files_write(arena, files, error);
}
