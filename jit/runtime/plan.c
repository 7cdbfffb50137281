#include "jit/runtime/plan.h"

#include "jit/runtime/debug.h"
#include "jit/runtime/kernels.h"
#include "jit/runtime/precompute.h"
#include "jit/runtime/profile.h"
#include "lib/base/arithmetic.h"
#include "lib/base/locks.h"
#include "lib/base/stack.h"

typedef struct {
    Draft *draft;
    const Request *request;
} Drafting;

static jit_status fuse_and_schedule(Arena *scratch, void *argument, jit_error *error) {
    Draft *draft = ((const Drafting *)argument)->draft;
    const Request *request = ((const Drafting *)argument)->request;
    draft->passes = debug_pass_context(draft->program);
    TRY(draft_fuse(draft, request, program_pipeline(draft->program), error));
    TRY(draft_schedule(draft, request, error));
    identify_kernels(draft);
    debug_dump_stages(scratch, draft->program, request);
    return JIT_OK;
}

static jit_status make_draft(Draft *draft, const Request *request, jit_error *error) {
    return on_own_stack(fuse_and_schedule, &(Drafting){draft, request}, error);
}

static void count_plan(const Draft *draft) {
    TaskList launches = {0};
    EACH (task, draft->tasks)
        if (!(*task)->is_precomputed && (*task)->launch->kernel) PUSH(draft->arena, &launches, *task);
    jit_program *program = draft->program;
    program->last_launches = launches.count;
    program->last_kernels = distinct_kernels(draft->arena, launches).count;
    program->last_intermediate_bytes = draft->block_bytes;
    program->plans_made++;
}

jit_status plan_without_code(Arena *scratch, jit_program *program, const Request *request, jit_error *error) {
    Draft draft = {.arena = scratch, .program = program};
    TRY(make_draft(&draft, request, error));
    count_plan(&draft);
    return JIT_OK;
}

static void add_step(Plan *plan, const Draft *draft, const Task *task) {
    Arena *arena = plan->entry.arena;
    Step step = step_from_task(arena, draft, task);
    if (draft->program->profile) step.timer = profile_timer(draft, task);
    PUSH(arena, &plan->steps, step);
    plan->nanoseconds += step.nanoseconds;
    plan->scratch_stride = max64(plan->scratch_stride, round_up(task->launch->scratch_bytes, SCRATCH_ALIGNMENT));
    plan->most_parts = (int)max64(plan->most_parts, worthwhile_parts(MAX_THREADS, step.chunks, step.nanoseconds));
    if (step.host) plan->most_host_tensors = (int)max64(plan->most_host_tensors, step.host->count);
}

static void take_from_draft(Plan *plan, const Draft *draft) {
    Arena *arena = plan->entry.arena;
    Port *ports = COPY(arena, Port, draft->ports, port_count(draft->program));
    for (Port *port = ports; port < ports + port_count(draft->program); port++)
        port->in_place_inputs.items = COPY(arena, int, port->in_place_inputs.items, port->in_place_inputs.count);
    plan->ports = ports;
    plan->block_bytes = draft->block_bytes;
    EACH (task, draft->tasks)
        if (!(*task)->is_precomputed) add_step(plan, draft, *task);
    EACH (buffer, draft->buffers)
        if ((*buffer)->storage == IN_CONSTANT) blob_hold(arena, value_constant((*buffer)->value)->blob);
}

static jit_status make_plan(Draft *draft, const Request *request, const Team *team, Plan *plan, jit_error *error) {
    Arena *arena = plan->entry.arena;
    TRY(make_draft(draft, request, error));
    precompute_find(draft, arena);
    TaskList to_load = {0};
    EACH (task, draft->tasks)
        if (!(*task)->is_precomputed || (*task)->must_run_now) PUSH(draft->arena, &to_load, *task);
    TRY(load_kernels(draft, to_load, team, arena, error));
    TRY(precompute_run(draft, team, arena, &plan->entry.bytes, error));
    take_from_draft(plan, draft);
    count_plan(draft);
    return JIT_OK;
}

// Threads that need one plan take turns, so only the first makes it. The host's threads do not: the first might be
// waiting in parallel_for for the very threads that wait for it. They still compile each kernel once.
static jit_status find_or_claim(Arena *claims, jit_program *program, Digest key, const Team *team, Arena *holder,
                                const Plan **plan, jit_error *error) {
    for (bool is_claimed = false;;) {
        *plan = entry_give(holder, table_find(program->plans, key));
        if (*plan || is_claimed || team->threads.parallel_for) return JIT_OK;
        is_claimed = try_to_claim(claims, program->plans, key);
        if (!is_claimed) TRY(check_cancel(&team->cancel, error));
    }
}

jit_status plan_for(Arena *scratch, jit_program *program, const Request *request, const Team *team, Arena *holder,
                    const Plan **plan, jit_error *error) {
    const Target *target = program->options.target;
    if (!target->runs_here)
        return fail(error, JIT_ERR_UNSUPPORTED, "this machine cannot run code for the target %s", target->name);
    Digest key = request_key(program, request);
    Draft draft = {.arena = arena_create(scratch), .program = program};
    TRY(find_or_claim(draft.arena, program, key, team, holder, plan, error));
    if (!*plan) {
        Plan *fresh = entry_create(draft.arena, key, sizeof(Plan));
        TRY(make_plan(&draft, request, team, fresh, error));
        *plan = entry_give(holder, table_add(program->plans, &fresh->entry));
    }
    arena_release(draft.arena);
    for (int i = 0; i < program->output_count; i++)
        TRY(request_check_output(program, request, i, &(*plan)->ports[program->input_count + i].operand.type, error));
    return JIT_OK;
}
