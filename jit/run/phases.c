#include "jit/run/phases.h"

#include "jit/plan/tensor_memory.h"
#include "lib/base/arguments.h"
#include "lib/graph/control.h"

#include <stdio.h>

// ---- Making

static jit_status runner_for(Arena *owner, const Graph *graph, const Runner *whole, const PlanSettings *settings,
                             Runner **runner, jit_error *error) {
    Planner *planner = NULL;
    TRY(graph_status(graph, error));
    TRY(planner_create(owner, graph, settings, whole->planner->kernels, &planner, error));
    planner->keys_drawn = whole->planner->keys_drawn;
    *runner = runner_create(owner, planner, whole->team, whole->profile);
    return JIT_OK;
}

static jit_status add_bodies(Arena *owner, const Runner *whole, Phases *phases, ProgramPhase *phase, jit_error *error) {
    PlanSettings settings = whole->planner->settings;
    settings.constant_inputs = NULL;
    Phases *bodies = phase->bodies = NEW(owner, Phases, 2 * phase->cut.driven.count);
    EACH (driven, phase->cut.driven) {
        for (int i = 0; i < body_count(driven->node); i++) {
            Runner *runner = NULL;
            TRY(runner_for(owner, driven->bodies[i], whole, &settings, &runner, error));
            TRY(phases_create(owner, runner, &bodies[i], error));
            EACH (planner, bodies[i].planners) PUSH(owner, &phases->planners, *planner);
        }
        phases->tensor_count += driven->node->output_count;
        bodies += 2;
    }
    return JIT_OK;
}

jit_status phases_create(Arena *owner, Runner *whole, Phases *phases, jit_error *error) {
    PhaseGraphs cuts;
    TRY(cut_into_phases(owner, whole->planner->graph, &cuts, error));
    int count = cuts.count ? cuts.count : 1;
    *phases = (Phases){NEW(owner, ProgramPhase, count), .count = count};
    for (int i = 0; i < count; i++) {
        ProgramPhase *phase = &phases->items[i];
        phase->runner = whole;
        if (cuts.count) {
            phase->cut = cuts.items[i];
            TRY(runner_for(owner, phase->cut.graph, whole, &whole->planner->settings, &phase->runner, error));
            TRY(add_bodies(owner, whole, phases, phase, error));
        }
        PUSH(owner, &phases->planners, phase->runner->planner);
        phases->tensor_count += phase->runner->planner->output_count;
    }
    phases->last_reader = NEW(owner, int, phases->tensor_count);
    for (int i = 0; i < count; i++)
        EACH (read, phases->items[i].cut.reads) phases->last_reader[*read] = i;
    return JIT_OK;
}

jit_status require_one_phase(const Phases *phases, const char *consequence, jit_error *error) {
    if (phases->count == 1) return JIT_OK;
    char cause[256];
    snprintf(cause, sizeof cause, "a size depends on data, so %s", consequence);
    return fail_at_origin(error, phases->items[1].cut.cause, JIT_ERR_UNSUPPORTED, cause);
}

// ---- Running

void move_held(const PhasedRun *run, HeldTensor *from, HeldTensor *to) {
    tensor_memory_release(allocator_of(run), to->data);
    *to = *from;
    from->data = NULL;
}

static void release_tensor(const PhasedRun *run, int number) {
    move_held(run, &(HeldTensor){0}, &run->tensors[number]);
}

static void release_tensors(void *resource) {
    const PhasedRun *run = resource;
    for (int i = 0; i < run->made; i++) release_tensor(run, i);
}

jit_status phased_run_begin(Arena *scratch, const Phases *phases, const jit_tensor *inputs, size_t input_count,
                            PhasedRun **run, jit_error *error) {
    TRY(check_count("input", inputs, input_count, phases->items->runner->planner->input_count, error));
    jit_tensor *room = NEW(scratch, jit_tensor, input_count + (size_t)phases->tensor_count);
    if (input_count) memcpy(room, inputs, input_count * sizeof *inputs);
    *run = NEW(scratch, PhasedRun, 1);
    **run = (PhasedRun){scratch, phases, 0, room, input_count, NEW(scratch, HeldTensor, phases->tensor_count), 0};
    arena_defer(scratch, release_tensors, *run);
    return JIT_OK;
}

static jit_status run_phase(PhasedRun *run, Runner *runner, jit_error *error) {
    int count = runner->planner->output_count;
    jit_spec *specs = NEW(run->arena, jit_spec, count);
    jit_tensor *outputs = NEW(run->arena, jit_tensor, count);
    TRY(runner_output_specs(runner, run->inputs, run->input_count, specs, error));
    for (int i = 0; i < count; i++) {
        HeldTensor *result = &run->tensors[run->made++];
        result->spec = specs[i];
        Type type = type_of_held(result);
        TRY(tensor_memory_allocate(allocator_of(run), type_bytes(&type), &result->data, error));
        outputs[i] = view_of_held(result);
    }
    return runner_run(runner, run->inputs, run->input_count, outputs, (size_t)count, error);
}

jit_status phased_run_advance(PhasedRun *run, jit_error *error) {
    const ProgramPhase *phase = &run->phases->items[run->next];
    const Phases *bodies = phase->bodies;
    int first = run->made;
    TRY(run_phase(run, phase->runner, error));
    EACH (read, phase->cut.reads)
        if (run->phases->last_reader[*read] == run->next) release_tensor(run, *read);
    EACH (driven, phase->cut.driven) {
        HeldTensor *outputs = &run->tensors[run->made];
        run->made += driven->node->output_count;
        TRY(drive_control(run, driven, bodies, &run->tensors[first + driven->first_operand], outputs, error));
        for (int i = 0; i < driven->operand_count; i++) release_tensor(run, first + driven->first_operand + i);
        bodies += 2;
    }
    if (++run->next == run->phases->count) return JIT_OK;
    run->input_count -= (size_t)phase->cut.reads.count;
    EACH (read, phase[1].cut.reads) run->inputs[run->input_count++] = view_of_held(&run->tensors[*read]);
    return JIT_OK;
}

jit_status phased_run_to_last(Arena *scratch, const Phases *phases, const jit_tensor *inputs, size_t input_count,
                              PhasedRun **run, jit_error *error) {
    TRY(phased_run_begin(scratch, phases, inputs, input_count, run, error));
    while ((*run)->next + 1 < phases->count) TRY(phased_run_advance(*run, error));
    return JIT_OK;
}
