#include "jit/plan/plan.h"

#include "jit/plan/precompute.h"
#include "lib/base/arguments.h"
#include "lib/base/arithmetic.h"
#include "lib/base/locks.h"
#include "lib/base/stack.h"
#include "lib/graph/control.h"

typedef struct {
    Draft *draft;
    const Request *request;
} Drafting;

static jit_status schedule_and_report(Arena *scratch, void *argument, jit_error *error) {
    Draft *draft = ((const Drafting *)argument)->draft;
    const Request *request = ((const Drafting *)argument)->request;
    const PlanSettings *settings = &draft->planner->settings;
    draft->passes = settings->watch;

    TRY(draft_schedule(draft, request, error));
    if (settings->after_draft) settings->after_draft(settings->watch.observer, scratch, draft->planner, request);
    return JIT_OK;
}

static jit_status make_draft(Draft *draft, const Request *request, jit_error *error) {
    TRY(fused_graph_for(draft->arena, draft->planner, request, &draft->fused, error));
    return on_own_stack(schedule_and_report, &(Drafting){draft, request}, error);
}

// Counts the distinct kernels that a run calls.
static int64_t count_kernels(const Draft *draft) {
    Map seen = {0};
    EACH (task, draft->tasks)
        if ((*task)->kernel && !(*task)->is_precomputed)
            *map_slot(draft->arena, &seen, &(*task)->kernel->key, sizeof(Digest)) = *task;
    return (int64_t)seen.count;
}

// Also loads the kernels whose results another program has precomputed, since a saved program will need them.
static jit_status load_code(const Draft *draft, const Request *request, const Team *team, Arena *holder,
                            jit_error *error) {
    jit_status status = load_kernels(draft->arena, draft->planner->kernels, draft->kernels, team, holder, error);
    if (status != JIT_ERR_UNSUPPORTED || has_code_generator) return status;
    return blame(error, status, "%s", request_how_to_prepare(draft->arena, draft->planner, request));
}

static void count_plan(const Draft *draft) {
    int launches = 0;
    EACH (task, draft->tasks) launches += (*task)->kernel && !(*task)->is_precomputed;
    Planner *planner = draft->planner;
    planner->last_launches = launches;
    planner->last_kernels = count_kernels(draft);
    planner->last_intermediate_bytes = draft->block_bytes;
    planner->plans_made++;
}

static double add_steps(Plan *plan, const Draft *draft, int *next, StepList *steps);

// Takes the tasks up to the mark that ends the node. The count of turns is not known yet, so the estimate guesses it.
static void add_bodies(Plan *plan, const Draft *draft, const Node *node, int *next, Step *step) {
    enum { TYPICAL_TURNS = 64, TURN_NANOSECONDS = 20, UNCHECKED_NANOSECONDS = 100000 };
    ControlStep *control = NEW(plan->entry.arena, ControlStep, 1);
    double nanoseconds = TURN_NANOSECONDS;
    for (int i = 0; i < body_count(node); i++, ++*next)
        nanoseconds += add_steps(plan, draft, next, &control->bodies[i]);
    control->is_loop = node_is(node, OP_LOOP);
    control->is_conditional = node->control->conditional;
    control->has_effects = node->control->has_effects;
    control->turns_between_checks = control->has_effects ? 1 : (int64_t)(UNCHECKED_NANOSECONDS / nanoseconds);
    step->control = control;
    step->nanoseconds = control->is_loop ? TYPICAL_TURNS * nanoseconds : nanoseconds;
}

static Step make_step(Plan *plan, const Draft *draft, int *next) {
    const Task *task = draft->tasks.items[(*next)++];
    Step step = step_from_task(plan->entry.arena, draft, task);
    if (draft->planner->settings.labels_steps) {
        StepLabel label = label_task(plan->entry.arena, draft, task, plan->weight_bytes);
        step.label = COPY(plan->entry.arena, StepLabel, &label, 1);
    }
    if (task->mark) add_bodies(plan, draft, task->node, next, &step);
    plan->scratch_stride = max64(plan->scratch_stride, round_up(task->launch->scratch_bytes, SCRATCH_ALIGNMENT));
    plan->most_parts = (int)max64(plan->most_parts, worthwhile_parts(MAX_THREADS, step.chunks, step.nanoseconds));
    if (step.host) plan->most_host_tensors = (int)max64(plan->most_host_tensors, step.host->count);
    return step;
}

static bool ends_body(const Task *task) { return task->mark == BEGINS_ELSE || task->mark == ENDS_CONTROL; }

// Takes the tasks from `next` to the end of their body or of the draft. Returns their estimated time.
static double add_steps(Plan *plan, const Draft *draft, int *next, StepList *steps) {
    double nanoseconds = 0;
    while (*next < draft->tasks.count && !ends_body(draft->tasks.items[*next])) {
        if (draft->tasks.items[*next]->is_precomputed) {
            ++*next;
            continue;
        }
        PUSH(plan->entry.arena, steps, make_step(plan, draft, next));
        nanoseconds += steps->items[steps->count - 1].nanoseconds;
    }
    return nanoseconds;
}

static void take_from_draft(Plan *plan, const Draft *draft) {
    Arena *arena = plan->entry.arena;
    Port *ports = COPY(arena, Port, draft->ports, port_count(draft->planner));
    for (Port *port = ports; port < ports + port_count(draft->planner); port++)
        port->in_place_inputs.items = COPY(arena, int, port->in_place_inputs.items, port->in_place_inputs.count);
    plan->ports = ports;
    plan->block_bytes = draft->block_bytes;
    plan->slice_count = draft->slice_count;
    if (draft->planner->settings.labels_steps) plan->weight_bytes = draft_weight_bytes(draft);
    plan->nanoseconds = add_steps(plan, draft, &(int){0}, &plan->steps);
    EACH (buffer, draft->buffers)
        if ((*buffer)->storage == IN_CONSTANT && (*buffer)->port < 0)
            blob_hold(arena, value_constant((*buffer)->value)->blob);
}

static jit_status make_plan(Draft *draft, const Request *request, const Team *team, Plan *plan, jit_error *error) {
    Arena *arena = plan->entry.arena;
    TRY(make_draft(draft, request, error));
    precompute_find(draft, arena);
    TRY(load_code(draft, request, team, arena, error));
    TRY(precompute_run(draft, team, arena, &plan->entry.bytes, error));
    take_from_draft(plan, draft);
    count_plan(draft);
    return JIT_OK;
}

// When several threads need the same plan, the first makes it and the others wait. With the host's thread pool that
// could deadlock, since the first thread may need the waiting ones for its parallel_for. In that case each thread makes
// its own plan, but each kernel is still compiled only once.
static jit_status find_or_claim(Arena *claims, Planner *planner, Digest key, const Team *team, Arena *holder,
                                const Plan **plan, jit_error *error) {
    for (bool is_claimed = false;;) {
        *plan = entry_give(holder, table_find(planner->plans, key));
        if (*plan || is_claimed || team->threads.parallel_for) return JIT_OK;
        is_claimed = try_to_claim(claims, planner->plans, key);
        if (!is_claimed) TRY(check_cancel(&team->cancel, error));
    }
}

static int constant_input_without_data(const Planner *planner, const Request *request) {
    for (int i = 0; i < planner->input_count; i++)
        if (planner->constant_inputs[i] && request->inputs[i].high && !request->inputs[i].constant) return i;
    return -1;
}

jit_status plan_for(Arena *scratch, Planner *planner, const Request *request, const Team *team, Arena *holder,
                    const Plan **plan, jit_error *error) {
    const Target *target = planner->settings.target;
    if (!target->runs_here)
        return fail(error, JIT_ERR_UNSUPPORTED, "this machine cannot run code for the target %s", target->name);
    int absent = constant_input_without_data(planner, request);
    if (absent >= 0)
        return blame_port(planner, absent, fail(error, JIT_ERR_ARGUMENT, "it is constant, but its data is NULL"),
                          error);
    Digest key = request_key(planner, request);
    Draft draft = {.arena = arena_create(scratch), .planner = planner};
    TRY(find_or_claim(draft.arena, planner, key, team, holder, plan, error));
    if (!*plan) {
        Plan *fresh = entry_create(draft.arena, key, sizeof(Plan));
        TRY(make_plan(&draft, request, team, fresh, error));
        *plan = entry_give(holder, table_add(planner->plans, &fresh->entry));
        // The plans from before a change go only now, so that this one could take over the weights that are the same.
        if (atomic_exchange(&planner->planned_version, request->version) != request->version)
            table_keep_newest(planner->plans);
    }
    arena_release(draft.arena);
    for (int i = 0; i < planner->output_count; i++)
        TRY(request_check_output(planner, request, i, &(*plan)->ports[planner->input_count + i].operand.type, error));
    return JIT_OK;
}

jit_status plan_without_data(Arena *scratch, Planner *planner, const Request *request, const Team *team,
                             bool for_any_target, jit_error *error) {
    bool runs_here = planner->settings.target->runs_here;
    if (runs_here && constant_input_without_data(planner, request) < 0)
        return plan_for(scratch, planner, request, team, scratch, &(const Plan *){NULL}, error);
    Draft draft = {.arena = scratch, .planner = planner};
    TRY(make_draft(&draft, request, error));
    if (runs_here || for_any_target) TRY(load_code(&draft, request, team, scratch, error));
    count_plan(&draft);
    return JIT_OK;
}
