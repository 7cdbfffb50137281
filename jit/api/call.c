// The public ways to run a program. Each checks its pointers, and jit/run does the rest.
#include "jit/run/call.h"

#include "jit/api/program.h"
#include "lib/base/arguments.h"

#include <jitfuse/call.h>

jit_status jit_program_run(jit_program *program, const jit_tensor *inputs, size_t input_count,
                           const jit_tensor *outputs, size_t output_count, jit_error *error) {
    REQUIRE(program, error);
    return runner_run(program->runner, inputs, input_count, outputs, output_count, error);
}

jit_status jit_program_output_specs(jit_program *program, const jit_tensor *inputs, size_t input_count,
                                    jit_spec *outputs, size_t output_count, jit_error *error) {
    REQUIRE(program, error);
    TRY(check_count("output", outputs, output_count, program->planner->output_count, error));
    return runner_output_specs(program->runner, inputs, input_count, outputs, error);
}

jit_status jit_call_create(jit_program *program, jit_call **call, jit_error *error) {
    REQUIRE(call, error);
    *call = NULL;
    REQUIRE(program, error);
    return call_create(program->runner, program->arena, call, error);
}

void jit_call_destroy(jit_call *call) { call_destroy(call); }

jit_status jit_call_bind(jit_call *call, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                         size_t output_count, jit_error *error) {
    REQUIRE(call, error);
    return call_bind(call, inputs, input_count, outputs, output_count, error);
}

jit_status jit_call_run(jit_call *call, const void *const *inputs, void *const *outputs, jit_error *error) {
    REQUIRE(call, error);
    return call_run(call, inputs, outputs, error);
}

jit_status jit_call_set_threads(jit_call *call, const jit_threads *threads, jit_error *error) {
    REQUIRE(call, error);
    return call_set_threads(call, threads, error);
}

size_t jit_call_scratch_size(const jit_call *call) { return call ? call_scratch_size(call) : 0; }

jit_status jit_call_set_scratch(jit_call *call, void *block, size_t size, jit_error *error) {
    REQUIRE(call, error);
    if (size) REQUIRE(block, error);
    return call_set_scratch(call, block, size, error);
}

jit_status jit_call_begin(jit_call *call, const void *const *inputs, void *const *outputs, size_t *step_count,
                          jit_error *error) {
    REQUIRE(call, error);
    REQUIRE(step_count, error);
    return call_begin(call, inputs, outputs, step_count, error);
}

jit_status jit_call_run_part(jit_call *call, size_t step, size_t part, size_t part_count, jit_error *error) {
    REQUIRE(call, error);
    return call_run_part(call, step, part, part_count, error);
}
