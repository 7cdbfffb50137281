// Running a bound call, and jit_program_run, which borrows a call from its program and rebinds it only if it must.
#include "jit/runtime/call.h"

#include "jit/runtime/arguments.h"
#include "jit/runtime/machine.h"
#include "jit/runtime/profile.h"

__attribute__((cold, noinline)) static jit_status refuse_port(const jit_call *call, int port, const char *cause,
                                                              jit_error *error) {
    return blame_port(call->program, port, fail(error, JIT_ERR_ARGUMENT, "%s", cause), error);
}

// The first input whose value decides a shape and is not what the call was bound to, or -1.
static int changed_decider(const jit_call *call) {
    EACH (chore, call->bound.deciders) {
        const Operand *operand = &call->bound.operands[chore->input];
        if (operand->high && !call->data[chore->input]) return chore->input;
        copy_to_row_major(chore->spare, call->data[chore->input], operand);
        if (memcmp(chore->spare, operand->elements, (size_t)type_bytes(&operand->type)) != 0) return chore->input;
    }
    return -1;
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
    int input_count = call->program->input_count, count = port_count(call->program);
    void **data = call->data, **buffers = call->workspace.frame->buffers + FIRST_PORT_SLOT;
    for (int i = 0; i < count; i++) {
        void *given =
            i < input_count ? (inputs ? (void *)inputs[i] : data[i]) : (outputs ? outputs[i - input_count] : data[i]);
        if (!given && call->bound.operands[i].high) return refuse_port(call, i, "its data is NULL", error);
        buffers[i] = data[i] = given;
    }
    int changed = call->bound.deciders.count ? changed_decider(call) : -1;
    if (changed >= 0) return refuse_port(call, changed, "its value decides a shape and has changed; bind again", error);
    if (call->bound.copies.count) copy_endangered_inputs(call);
    call->workspace.frame->finished_chunks = 0; // the host may have given up on a run between two parts
    return JIT_OK;
}

__attribute__((noinline)) static jit_status run_timed(const jit_call *call, const Step *step, jit_error *error) {
    int64_t start = now_nanoseconds();
    jit_status status = step_run(step, &call->workspace, &call->team, error);
    profile_record(call->program->profile, step->timer, start);
    return status;
}

jit_status jit_call_run(jit_call *call, const void *const *inputs, void *const *outputs, jit_error *error) {
    REQUIRE(call, error);
    TRY(begin(call, inputs, outputs, error));
    EACH (step, call->bound.plan->steps)
        TRY(step->timer ? run_timed(call, step, error) : step_run(step, &call->workspace, &call->team, error));
    return JIT_OK;
}

jit_status jit_call_begin(jit_call *call, const void *const *inputs, void *const *outputs, size_t *step_count,
                          jit_error *error) {
    REQUIRE(call, error);
    REQUIRE(step_count, error);
    *step_count = 0;
    call->bound.has_begun = false;
    TRY(begin(call, inputs, outputs, error));
    call->bound.has_begun = true;
    *step_count = (size_t)call->bound.plan->steps.count;
    return JIT_OK;
}

// Part 0 is in every step, so it stands for the step in a profile.
jit_status jit_call_run_part(jit_call *call, size_t step, size_t part, size_t part_count, jit_error *error) {
    REQUIRE(call, error);
    if (!call->bound.has_begun) return fail(error, JIT_ERR_ARGUMENT, "call has not begun: see jit_call_begin");
    const Plan *plan = call->bound.plan;
    size_t threads = call->team.threads.count;
    if (step >= (size_t)plan->steps.count)
        return fail(error, JIT_ERR_ARGUMENT, "step is %zu, but there are %d", step, plan->steps.count);
    if (part >= part_count) return fail(error, JIT_ERR_ARGUMENT, "part is %zu of %zu", part, part_count);
    if (part_count > threads)
        return fail(error, JIT_ERR_ARGUMENT, "part_count is %zu, but the call has %zu threads", part_count, threads);
    const Step *chosen = &plan->steps.items[step];
    bool is_timed = chosen->timer && part == 0;
    int64_t start = is_timed ? now_nanoseconds() : 0;
    jit_status status = step_run_part(chosen, &call->workspace, (int)part, (int)part_count, error);
    if (is_timed) profile_record(call->program->profile, chosen->timer, start);
    return status;
}

// ---- jit_program_run

static jit_call *borrow_call(jit_program *program) {
    for (int i = 0; i < MAX_IDLE_CALLS; i++) {
        if (!atomic_load_explicit(&program->idle_calls[i], memory_order_relaxed)) continue;
        jit_call *call = atomic_exchange(&program->idle_calls[i], NULL);
        if (call) return call;
    }
    return NULL;
}

static void return_call(jit_program *program, jit_call *call) {
    for (int i = 0; i < MAX_IDLE_CALLS; i++) {
        jit_call *none = NULL;
        if (atomic_compare_exchange_strong(&program->idle_calls[i], &none, call)) return;
    }
    jit_call_destroy(call);
}

// Takes the tensors' pointers, and returns whether the call's binding is right for them.
static bool adopt(jit_call *call, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                  size_t output_count) {
    const jit_program *program = call->program;
    if (!call->bound.is_ready || input_count != (size_t)program->input_count ||
        output_count != (size_t)program->output_count || (input_count && !inputs) || (output_count && !outputs))
        return false;
    bool has_moved = false;
    for (size_t i = 0; i < input_count + output_count; i++) {
        const jit_tensor *tensor = i < input_count ? &inputs[i] : &outputs[i - input_count];
        if (!operand_describes(&call->bound.operands[i], tensor)) return false;
        has_moved |= call->data[i] != tensor->data;
        call->data[i] = tensor->data;
    }
    if (changed_decider(call) >= 0) return false;
    if (!has_moved) return true;
    int found = 0;
    return !call->bound.copies.count &&
           !find_endangered_inputs(program, call->bound.plan, call->data, call->extents, call->is_copied, &found,
                                   NULL) &&
           !found;
}

jit_status jit_program_run(jit_program *program, const jit_tensor *inputs, size_t input_count,
                           const jit_tensor *outputs, size_t output_count, jit_error *error) {
    REQUIRE(program, error);
    jit_call *call = borrow_call(program);
    if (!call) TRY(call_create(program, false, &call, error));
    jit_status status = adopt(call, inputs, input_count, outputs, output_count)
                            ? JIT_OK
                            : jit_call_bind(call, inputs, input_count, outputs, output_count, error);
    if (status == JIT_OK) status = jit_call_run(call, NULL, NULL, error);
    return_call(program, call);
    return status;
}

// ---- jit_program_output_specs, which tries an idle call, then the plans, and only then inference

static bool has_these_inputs(jit_call *call, const jit_tensor *inputs, size_t count) {
    if (!call->bound.plan || call->bound.deciders.count || count != (size_t)call->program->input_count) return false;
    for (size_t i = 0; i < count; i++)
        if (!inputs || !operand_describes(&call->bound.operands[i], &inputs[i])) return false;
    return true;
}

static void read_specs(const jit_program *program, const Plan *plan, jit_spec *outputs) {
    for (int i = 0; i < program->output_count; i++)
        outputs[i] = spec_of(&plan->ports[program->input_count + i].operand.type);
}

static jit_status infer_specs(Arena *scratch, jit_program *program, const jit_tensor *inputs, size_t input_count,
                              jit_spec *outputs, jit_error *error) {
    Request request;
    TRY(request_from_inputs(scratch, program, inputs, input_count, &request, error));
    const Plan *plan = entry_give(scratch, table_find(program->plans, request_key(program, &request)));
    if (plan) {
        read_specs(program, plan, outputs);
        return JIT_OK;
    }
    Graph *graph = NULL;
    TRY(request_specialize(scratch, program, &request, &graph, error));
    for (int i = 0; i < program->output_count; i++) outputs[i] = spec_of(input_type(graph->results.items[i], 0));
    return JIT_OK;
}

static bool read_specs_from_idle_call(jit_program *program, const jit_tensor *inputs, size_t count, jit_spec *outputs) {
    jit_call *call = borrow_call(program);
    if (!call) return false;
    bool knows = has_these_inputs(call, inputs, count);
    if (knows) read_specs(program, call->bound.plan, outputs);
    return_call(program, call);
    return knows;
}

jit_status jit_program_output_specs(jit_program *program, const jit_tensor *inputs, size_t input_count,
                                    jit_spec *outputs, size_t output_count, jit_error *error) {
    REQUIRE(program, error);
    TRY(check_count("output", outputs, output_count, program->output_count, error));
    if (read_specs_from_idle_call(program, inputs, input_count, outputs)) return JIT_OK;
    RETURN_GUARDED(error, infer_specs(scratch, program, inputs, input_count, outputs, error));
}
