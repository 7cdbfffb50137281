#include "jit/inspect/dump.h"

#include "jit/inspect/profile_report.h"
#include "lib/formats/graphviz.h"
#include "lib/formats/jit.h"

#include <inttypes.h>

static void print_buffer(Text *text, const Draft *draft, const PlanBuffer *buffer) {
    const Value *value = buffer->value;
    if (buffer->storage == IN_PORT)
        text_printf(text, "%s %s", buffer->port < draft->planner->input_count ? "input" : "output",
                    draft->planner->ports[buffer->port].name);
    else if (buffer->storage == IN_BLOCK)
        text_printf(text, "block+%" PRId64, buffer->offset);
    else if (buffer->storage == IN_SLICE)
        text_printf(text, "slice %d", buffer->slice);
    else
        text_put(text, buffer->storage == IN_CONSTANT ? "constant" : "precomputed");
    if (value && value->name && buffer->storage != IN_PORT) text_printf(text, " %s", value->name);
    text_printf(text, ": %s, %" PRId64 " bytes", value ? show(&value->type).text : "a temporary", buffer->bytes);
}

static void print_task(Text *text, const Draft *draft, const Task *task) {
    const Launch *launch = task->launch;
    if (launch->kernel)
        text_printf(text, "%s: %" PRId64 " chunk%s, %" PRId64 " bytes of scratch, about %" PRId64 " ns",
                    kernel_symbol(draft->arena, task->kernel), launch->chunks, launch->chunks == 1 ? "" : "s",
                    launch->scratch_bytes, (int64_t)launch->nanoseconds);
    else if (task->mark)
        text_put(text, mark_name(task));
    else if (task->slice)
        text_printf(text, "find slice %d", task->slice->slice);
    else
        text_printf(text, "%s %s", node_is(task->node, OP_HOST) ? "host op" : "routine", task->node->op->name);
    if (launch->multiply_adds > 0) text_printf(text, ", %.0f multiply-adds", launch->multiply_adds);
    text_put(text, "\n");
    EACH (binding, launch->bindings) {
        text_put(text, binding->writes ? "  writes " : "  reads ");
        const PlanBuffer *buffer = bound_buffer(task, binding);
        print_buffer(text, draft, buffer);
        if (binding->bytes < buffer->bytes) text_printf(text, ", touching %" PRId64, binding->bytes);
        text_put(text, "\n");
    }
}

static jit_status print_loop_nests(Draft *draft, const Request *request, Text *text, jit_error *error) {
    draft->nests = text;
    return draft_schedule(draft, request, error);
}

static jit_status print_plan(Draft *draft, const Request *request, Text *text, jit_error *error) {
    TRY(draft_schedule(draft, request, error));
    text_printf(text, "target %s, a block of %" PRId64 " bytes\n", draft->planner->settings.target->name,
                draft->block_bytes);
    int steps = 0;
    EACH (task, draft->tasks) {
        if ((*task)->is_precomputed)
            text_put(text, "once: ");
        else
            text_printf(text, "step %d: ", steps++);
        print_task(text, draft, *task);
    }
    EACH (kernel, draft->kernels) {
        text_printf(text, "\nkernel %s\n", kernel_symbol(draft->arena, *kernel));
        kernel_print((*kernel)->launch->kernel, text);
    }
    return JIT_OK;
}

// All kernels go into one module, so that LLVM's tools can read the text as one file.
static jit_status print_code(Draft *draft, const Request *request, CodeForm form, Text *text, jit_error *error) {
    TRY(draft_schedule(draft, request, error));
    NamedKernel *kernels = NEW(draft->arena, NamedKernel, draft->kernels.count), *next = kernels;
    EACH (kernel, draft->kernels)
        *next++ = (NamedKernel){(*kernel)->launch->kernel, kernel_symbol(draft->arena, *kernel)};
    return kernels_generate(kernels, draft->kernels.count, draft->planner->settings.target, form, text, error);
}

static jit_status print_llvm(Draft *draft, const Request *request, Text *text, jit_error *error) {
    return print_code(draft, request, CODE_LLVM, text, error);
}

static jit_status print_assembly(Draft *draft, const Request *request, Text *text, jit_error *error) {
    return print_code(draft, request, CODE_ASSEMBLY, text, error);
}

static jit_status print_fused(Draft *draft, const Request *request, Text *text, jit_error *error) {
    (void)request, (void)error;
    print_jit(text, draft->graph);
    return JIT_OK;
}

static jit_status print_dot(Draft *draft, const Request *request, Text *text, jit_error *error) {
    (void)request, (void)error;
    print_graphviz(text, draft->graph);
    return JIT_OK;
}

const PlannedStage planned_stages[] = {
    {"fused", "fused.jit", print_fused},      {"dot", "fused.dot", print_dot},
    {"nests", "nests.txt", print_loop_nests}, {"plan", "plan.txt", print_plan},
    {"llvm", "kernels.ll", print_llvm},       {"asm", "kernels.s", print_assembly},
    {"explain", "explain.txt", explain},      {0},
};

jit_status dump_planned_stage(Planner *planner, const Request *request, const PlannedStage *stage, const char *step,
                              Text *text, jit_error *error) {
    Draft draft = {text->arena, planner,
                   .passes = {.verifies = planner->settings.watch.verifies, .wants_remarks = true}, .nests_step = step};
    TRY(draft_fuse(&draft, request, planner_pipeline(planner), error));
    return stage->print(&draft, request, text, error);
}

jit_status request_for_dump(Arena *arena, Planner *planner, const jit_tensor *inputs, size_t input_count,
                            Request *request, jit_error *error) {
    return input_count ? request_from_inputs(arena, planner, inputs, input_count, request, error)
                       : request_from_declarations(arena, planner, NULL, 0, request, error);
}

static jit_status refuse_stage(Arena *scratch, const char *stage, jit_error *error) {
    Text names = {.arena = scratch};
    for (const PlannedStage *known = planned_stages; known->name; known++) text_printf(&names, "%s, ", known->name);
    return fail(error, JIT_ERR_ARGUMENT, "unknown stage '%s'; the stages are graph, %sprofile, trace", stage,
                names.data);
}

static bool can_run(const Planner *planner, const Request *request, const jit_tensor *inputs, size_t input_count) {
    for (int i = 0; i < planner->input_count; i++)
        if (!input_count || (request->inputs[i].high && !inputs[i].data)) return false;
    return planner->settings.target->runs_here;
}

// A phase can be planned only once those before it have run.
static jit_status dump_phases(const Phases *phases, const jit_tensor *inputs, size_t input_count,
                              const PlannedStage *stage, const char *step, Text *text, jit_error *error) {
    const char *comment = stage->print == print_llvm ? ";" : "#";
    PhasedRun *run = NULL;
    for (const ProgramPhase *phase = phases->items;; phase++) {
        Planner *planner = phase->runner->planner;
        Request request;
        TRY(request_for_dump(text->arena, planner, inputs, input_count, &request, error));
        TRY(dump_planned_stage(planner, &request, stage, step, text, error));
        int next = (int)(phase - phases->items) + 1;
        if (next == phases->count) return JIT_OK;
        text_printf(text, "\n%s phase %d of %d, since a size of %s depends on data\n", comment, next + 1, phases->count,
                    phase[1].cut.cause->op);
        if (!can_run(planner, &request, inputs, input_count)) break;
        if (!run) TRY(phased_run_begin(text->arena, phases, inputs, input_count, &run, error));
        TRY(phased_run_advance(run, error));
        inputs = run->inputs, input_count = run->input_count;
    }
    text_printf(text, "%s to show it, the phase before must run, which takes the inputs' data\n", comment);
    return JIT_OK;
}

jit_status dump_stage(const Inspected *program, const char *stage, const jit_tensor *inputs, size_t input_count,
                      Text *text, jit_error *error) {
    if (!strcmp(stage, "graph")) {
        print_jit(text, program->source);
        return JIT_OK;
    }
    if (!strcmp(stage, "profile") || !strcmp(stage, "trace")) {
        if (!program->profile) return fail(error, JIT_ERR_ARGUMENT, "the stage %s needs the option profile=on", stage);
        (strcmp(stage, "trace") ? print_profile_table : print_chrome_trace)(text, program->profile);
        return JIT_OK;
    }
    const char *step = NULL;
    if (!strncmp(stage, "nests:", strlen("nests:"))) {
        step = stage + strlen("nests:");
        stage = "nests";
        TRY(check_step_name(text->arena, step, error));
    }
    const PlannedStage *known = planned_stages;
    while (known->name && strcmp(known->name, stage) != 0) known++;
    if (!known->name) return refuse_stage(text->arena, stage, error);
    return dump_phases(program->phases, inputs, input_count, known, step, text, error);
}
