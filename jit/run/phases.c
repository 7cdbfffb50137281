#include "jit/run/phases.h"

#include "jit/plan/tensor_memory.h"
#include "lib/base/arguments.h"

#include <stdio.h>

jit_status phases_create(Arena *owner, Runner *whole, Phases *phases, jit_error *error) {
    PhaseGraphs cuts;
    TRY(cut_into_phases(owner, whole->planner->graph, &cuts, error));
    *phases = (Phases){COPY(owner, ProgramPhase, &(ProgramPhase){.runner = whole}, 1), .count = 1};
    if (!cuts.count) return JIT_OK;
    *phases = (Phases){NEW(owner, ProgramPhase, cuts.count), .count = cuts.count};
    for (int i = 0; i < cuts.count; i++) {
        Planner *planner = NULL;
        TRY(graph_status(cuts.items[i].graph, error));
        TRY(planner_create(owner, cuts.items[i].graph, &whole->planner->settings, whole->planner->kernels, &planner,
                           error));
        phases->items[i] = (ProgramPhase){cuts.items[i], runner_create(owner, planner, whole->team, whole->profile)};
        if (i + 1 < cuts.count) phases->handed_on += planner->output_count;
    }
    phases->last_reader = NEW(owner, int, phases->handed_on);
    for (int i = 0; i < cuts.count; i++)
        EACH (read, cuts.items[i].reads) phases->last_reader[*read] = i;
    return JIT_OK;
}

jit_status require_one_phase(const Phases *phases, const char *consequence, jit_error *error) {
    if (phases->count == 1) return JIT_OK;
    char cause[256];
    snprintf(cause, sizeof cause, "a size depends on data, so %s", consequence);
    return fail_at_origin(error, phases->items[1].cut.cause, JIT_ERR_UNSUPPORTED, cause);
}

// ---- Running

static void release_tensor(const PhasedRun *run, int number) {
    tensor_memory_release(&next_runner(run)->planner->settings.allocator, run->handed_on[number].data);
    run->handed_on[number].data = NULL;
}

static void release_tensors(void *resource) {
    const PhasedRun *run = resource;
    for (int i = 0; i < run->made; i++) release_tensor(run, i);
}

jit_status phased_run_begin(Arena *scratch, const Phases *phases, const jit_tensor *inputs, size_t input_count,
                            PhasedRun **run, jit_error *error) {
    TRY(check_count("input", inputs, input_count, phases->items->runner->planner->input_count, error));
    jit_tensor *room = NEW(scratch, jit_tensor, input_count + 2 * (size_t)phases->handed_on);
    if (input_count) memcpy(room, inputs, input_count * sizeof *inputs);
    *run = NEW(scratch, PhasedRun, 1);
    **run = (PhasedRun){scratch, phases, 0, room, input_count, room + input_count + phases->handed_on, 0};
    arena_defer(scratch, release_tensors, *run);
    return JIT_OK;
}

static jit_status allocate_result(PhasedRun *run, const jit_spec *spec, jit_error *error) {
    Type type = fixed_type(spec->dtype, spec->rank, spec->shape);
    char *memory = NULL;
    TRY(tensor_memory_allocate(&next_runner(run)->planner->settings.allocator, type_bytes(&type), &memory, error));
    run->handed_on[run->made++] = (jit_tensor){memory, spec->shape, NULL, spec->rank, spec->dtype};
    return JIT_OK;
}

jit_status phased_run_advance(PhasedRun *run, jit_error *error) {
    const ProgramPhase *phase = &run->phases->items[run->next];
    int count = phase->runner->planner->output_count;
    jit_spec *specs = NEW(run->arena, jit_spec, count);
    TRY(runner_output_specs(phase->runner, run->inputs, run->input_count, specs, error));
    for (int i = 0; i < count; i++) TRY(allocate_result(run, &specs[i], error));
    TRY(runner_run(phase->runner, run->inputs, run->input_count, run->handed_on + run->made - count, (size_t)count,
                   error));
    EACH (read, phase->cut.reads)
        if (run->phases->last_reader[*read] == run->next) release_tensor(run, *read);
    run->input_count -= (size_t)phase->cut.reads.count;
    EACH (read, phase[1].cut.reads) run->inputs[run->input_count++] = run->handed_on[*read];
    run->next++;
    return JIT_OK;
}

jit_status phased_run_to_last(Arena *scratch, const Phases *phases, const jit_tensor *inputs, size_t input_count,
                              PhasedRun **run, jit_error *error) {
    TRY(phased_run_begin(scratch, phases, inputs, input_count, run, error));
    while ((*run)->next + 1 < phases->count) TRY(phased_run_advance(*run, error));
    return JIT_OK;
}
