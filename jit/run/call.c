// Running a bound call, whole or in parts.
#include "jit/run/call.h"

#include "lib/base/clock.h"

__attribute__((cold, noinline)) static jit_status refuse_port(const jit_call *call, int port, const char *cause,
                                                              jit_error *error) {
    return blame_port(call->planner, port, fail(error, JIT_ERR_ARGUMENT, "%s", cause), error);
}

__attribute__((cold, noinline)) static jit_status refuse_changed(const jit_call *call, int input, jit_error *error) {
    return refuse_port(call, input,
                       call->bound.operands[input].constant ? "it is constant, and has moved or changed; bind again"
                                                            : "its value decides a shape and has changed; bind again",
                       error);
}

int call_changed_decider(const jit_call *call) {
    EACH (chore, call->bound.deciders) {
        const Operand *operand = &call->bound.operands[chore->input];
        if (operand->constant && (operand->constant != call->data[chore->input] ||
                                  call->bound.input_version != call->planner->input_version))
            return chore->input;
        if (!chore->spare) continue;
        if (operand->high && !call->data[chore->input]) return chore->input;
        copy_to_row_major(chore->spare, call->data[chore->input], operand);
        if (memcmp(chore->spare, operand->elements, (size_t)type_bytes(&operand->type)) != 0) return chore->input;
    }
    return -1;
}

jit_status call_check_overlaps(jit_call *call, jit_error *error) {
    const Planner *planner = call->planner;
    memcpy(call->is_endangered, call->is_copied, (size_t)planner->input_count);
    int found = 0, input = 0;
    TRY(find_endangered_inputs(planner, call->bound.plan, call->data, call->extents, call->is_endangered, &found,
                               error));
    call->bound.has_moved = found;
    if (!found) return JIT_OK;
    while (call->is_endangered[input] == call->is_copied[input]) input++;
    return refuse_port(call, input, "an output would overwrite it before it is read; bind the call to these pointers",
                       error);
}

static void copy_endangered_inputs(const jit_call *call) {
    void **buffers = call->workspace.frame->buffers;
    EACH (chore, call->bound.copies) {
        char *copy = (char *)buffers[SLOT_OF_BLOCK] + chore->offset;
        copy_to_row_major(copy, call->data[chore->input], &call->bound.operands[chore->input]);
        buffers[FIRST_PORT_SLOT + chore->input] = copy;
    }
}

__attribute__((always_inline)) static inline jit_status begin(jit_call *call, const void *const *inputs,
                                                              void *const *outputs, jit_error *error) {
    if (!call->bound.is_ready) return call_explain_unready(call, error);
    int input_count = call->planner->input_count, count = port_count(call->planner);
    void **data = call->data, **buffers = call->workspace.frame->buffers + FIRST_PORT_SLOT;
    for (int i = 0; i < count; i++) {
        void *given =
            i < input_count ? (inputs ? (void *)inputs[i] : data[i]) : (outputs ? outputs[i - input_count] : data[i]);
        if (!given && call->bound.operands[i].high) return refuse_port(call, i, "its data is NULL", error);
        call->bound.has_moved |= data[i] != given;
        buffers[i] = data[i] = given;
    }
    if (call->bound.has_moved) TRY(call_check_overlaps(call, error));
    int changed = call->bound.deciders.count ? call_changed_decider(call) : -1;
    if (changed >= 0) return refuse_changed(call, changed, error);
    if (call->bound.copies.count) copy_endangered_inputs(call);
    call->workspace.frame->finished_chunks = 0; // the host may have given up on a run between two parts
    return JIT_OK;
}

static void record(const jit_call *call, const Step *step, int64_t start, size_t threads) {
    int parts = worthwhile_parts(threads, step->chunks, step->nanoseconds);
    profile_record(call->profile, call->bound.timers[step - call->bound.plan->steps.items], start,
                   step->label->floor_cycles / parts);
}

// The slow path for a step, used when the run is profiled or is long enough to check for cancellation.
__attribute__((noinline)) static jit_status run_watched(const jit_call *call, const Step *step, jit_error *error) {
    if (call->bound.plan->nanoseconds > SLICE_NANOSECONDS) TRY(check_cancel(&call->team.cancel, error));
    int64_t start = call->profile ? now_nanoseconds() : 0;
    jit_status status = step_run(step, &call->workspace, &call->team, error);
    if (call->profile) record(call, step, start, call->team.threads.count);
    return status;
}

jit_status call_run(jit_call *call, const void *const *inputs, void *const *outputs, jit_error *error) {
    TRY(begin(call, inputs, outputs, error));
    const Plan *plan = call->bound.plan;
    bool is_watched = call->profile || plan->nanoseconds > SLICE_NANOSECONDS;
    EACH (step, plan->steps)
        TRY(is_watched ? run_watched(call, step, error) : step_run(step, &call->workspace, &call->team, error));
    return JIT_OK;
}

jit_status call_begin(jit_call *call, const void *const *inputs, void *const *outputs, size_t *step_count,
                      jit_error *error) {
    *step_count = 0;
    call->bound.has_begun = false;
    TRY(begin(call, inputs, outputs, error));
    call->bound.has_begun = true;
    *step_count = (size_t)call->bound.plan->steps.count;
    return JIT_OK;
}

// Every step has a part 0, so the profile records that part's time for the step.
jit_status call_run_part(jit_call *call, size_t step, size_t part, size_t part_count, jit_error *error) {
    if (!call->bound.has_begun) return fail(error, JIT_ERR_ARGUMENT, "call has not begun: see jit_call_begin");
    const Plan *plan = call->bound.plan;
    size_t threads = call->team.threads.count;
    if (step >= (size_t)plan->steps.count)
        return fail(error, JIT_ERR_ARGUMENT, "step is %zu, but there are %d", step, plan->steps.count);
    if (part >= part_count) return fail(error, JIT_ERR_ARGUMENT, "part is %zu of %zu", part, part_count);
    if (part_count > threads)
        return fail(error, JIT_ERR_ARGUMENT, "part_count is %zu, but the call has %zu threads", part_count, threads);
    const Step *chosen = &plan->steps.items[step];
    bool is_timed = call->profile && part == 0;
    int64_t start = is_timed ? now_nanoseconds() : 0;
    jit_status status = step_run_part(chosen, &call->workspace, &call->team.cancel, (int)part, (int)part_count, error);
    if (is_timed) record(call, chosen, start, part_count);
    return status;
}
