// The public ways to run a program. Each checks its pointers, and jit/run does the rest.
#include "jit/run/call.h"

#include "jit/api/program.h"
#include "lib/base/arguments.h"

#include <jitfuse/call.h>

// What to do once only the last phase is left. With no `specs` or `provider`, it runs into `outputs`.
typedef struct {
    const jit_tensor *outputs;
    size_t output_count;
    jit_spec *specs; // to be filled, in place of running
    jit_output_provider provider;
    void *context;
} Ending;

static jit_status ask_for_outputs(Arena *scratch, const PhasedRun *run, Ending *ending, jit_error *error) {
    jit_spec *specs = NEW(scratch, jit_spec, ending->output_count);
    TRY(runner_output_specs(next_runner(run), run->inputs, run->input_count, specs, error));
    jit_tensor *outputs = NEW(scratch, jit_tensor, ending->output_count);
    for (size_t i = 0; i < ending->output_count; i++)
        outputs[i] = (jit_tensor){NULL, specs[i].shape, NULL, specs[i].rank, specs[i].dtype};
    ending->outputs = outputs;
    jit_status status = ending->provider(ending->context, outputs, ending->output_count);
    return status == JIT_OK ? JIT_OK : fail(error, status, "the provider gave no memory for the outputs");
}

static jit_status run_phases(Arena *scratch, jit_program *program, const jit_tensor *inputs, size_t input_count,
                             Ending ending, jit_error *error) {
    PhasedRun *run = NULL;
    TRY(phased_run_to_last(scratch, &program->phases, inputs, input_count, &run, error));
    if (ending.specs) return runner_output_specs(next_runner(run), run->inputs, run->input_count, ending.specs, error);
    if (ending.provider) TRY(ask_for_outputs(scratch, run, &ending, error));
    return runner_run(next_runner(run), run->inputs, run->input_count, ending.outputs, ending.output_count, error);
}

__attribute__((noinline)) static jit_status run_guarded(jit_program *program, const jit_tensor *inputs,
                                                        size_t input_count, Ending ending, jit_error *error) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, run_phases(scratch, program, inputs, input_count, ending, error));
}

jit_status jit_program_run(jit_program *program, const jit_tensor *inputs, size_t input_count,
                           const jit_tensor *outputs, size_t output_count, jit_error *error) {
    REQUIRE(program, error);
    if (program->phases.count == 1)
        return runner_run(program->runner, inputs, input_count, outputs, output_count, error);
    return run_guarded(program, inputs, input_count, (Ending){outputs, .output_count = output_count}, error);
}

jit_status jit_program_run_with_provider(jit_program *program, const jit_tensor *inputs, size_t input_count,
                                         jit_output_provider provider, void *context, jit_error *error) {
    REQUIRE(program, error);
    REQUIRE(provider, error);
    Ending ending = {.output_count = (size_t)program->planner->output_count, .provider = provider, .context = context};
    return run_guarded(program, inputs, input_count, ending, error);
}

jit_status jit_program_output_specs(jit_program *program, const jit_tensor *inputs, size_t input_count,
                                    jit_spec *outputs, size_t output_count, jit_error *error) {
    REQUIRE(program, error);
    TRY(check_count("output", outputs, output_count, program->planner->output_count, error));
    if (program->phases.count == 1) return runner_output_specs(program->runner, inputs, input_count, outputs, error);
    return run_guarded(program, inputs, input_count, (Ending){.specs = outputs}, error);
}

jit_status jit_call_create(jit_program *program, jit_call **call, jit_error *error) {
    REQUIRE(call, error);
    *call = NULL;
    REQUIRE(program, error);
    TRY(require_one_phase(&program->phases, "a call cannot have fixed steps; use jit_program_run_with_provider",
                          error));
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
