// jit_program_run has no call of its own, so it borrows one of the runner's idle calls and returns it afterwards.
#include "jit/run/call.h"
#include "lib/graph/spec.h"

static void destroy_idle_calls(void *resource) {
    Runner *runner = resource;
    for (int i = 0; i < MAX_IDLE_CALLS; i++) call_destroy(atomic_exchange(&runner->idle_calls[i], NULL));
}

Runner *runner_create(Arena *owner, Planner *planner, Team team, Profile *profile) {
    Runner *runner = NEW(owner, Runner, 1);
    *runner = (Runner){planner, team, .profile = profile};
    arena_defer(owner, destroy_idle_calls, runner);
    return runner;
}

static jit_call *borrow_call(Runner *runner) {
    for (int i = 0; i < MAX_IDLE_CALLS; i++) {
        if (!atomic_load_explicit(&runner->idle_calls[i], memory_order_relaxed)) continue;
        jit_call *call = atomic_exchange(&runner->idle_calls[i], NULL);
        if (call) return call;
    }
    return NULL;
}

static void return_call(Runner *runner, jit_call *call) {
    for (int i = 0; i < MAX_IDLE_CALLS; i++) {
        jit_call *none = NULL;
        if (atomic_compare_exchange_strong(&runner->idle_calls[i], &none, call)) return;
    }
    call_destroy(call);
}

// Stores the tensors' pointers in the call, and returns whether its current binding is valid for them.
static bool adopt(jit_call *call, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                  size_t output_count) {
    const Planner *planner = call->planner;
    if (!call->bound.is_ready || input_count != (size_t)planner->input_count ||
        output_count != (size_t)planner->output_count || (input_count && !inputs) || (output_count && !outputs))
        return false;
    bool has_moved = false;
    for (size_t i = 0; i < input_count + output_count; i++) {
        const jit_tensor *tensor = i < input_count ? &inputs[i] : &outputs[i - input_count];
        if (!operand_describes(&call->bound.operands[i], tensor)) return false;
        has_moved |= call->data[i] != tensor->data;
        call->data[i] = tensor->data;
    }
    if (call->bound.deciders.count && call_changed_decider(call) >= 0) return false;
    return !has_moved || (!call->bound.copies.count && call_check_overlaps(call, NULL) == JIT_OK);
}

// Large blocks are kept only during a series of large runs. An isolated large run frees its block at once, and the
// first small run after a series frees the large blocks of all idle calls.
__attribute__((cold, noinline)) static void switch_size_class(Runner *runner, jit_call *call, bool is_large) {
    runner->runs_large = is_large;
    call_destroy(call);
    if (!is_large) destroy_idle_calls(runner);
}

jit_status runner_run(Runner *runner, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                      size_t output_count, jit_error *error) {
    jit_call *call = borrow_call(runner);
    if (!call) TRY(call_create(runner, NULL, &call, error));
    jit_status status = adopt(call, inputs, input_count, outputs, output_count)
                            ? JIT_OK
                            : call_bind(call, inputs, input_count, outputs, output_count, error);
    if (status == JIT_OK) status = call_run(call, NULL, NULL, error);
    bool is_large = call->block_bytes > LARGE_BLOCK_BYTES;
    if (is_large == atomic_load_explicit(&runner->runs_large, memory_order_relaxed))
        return_call(runner, call);
    else
        switch_size_class(runner, call, is_large);
    return status;
}

// ---- Output types. We try an idle call first, then the cached plans, and run inference only if both miss.

static bool has_these_inputs(jit_call *call, const jit_tensor *inputs, size_t count) {
    if (!call->bound.plan || call->bound.deciders.count || count != (size_t)call->planner->input_count) return false;
    for (size_t i = 0; i < count; i++)
        if (!inputs || !operand_describes(&call->bound.operands[i], &inputs[i])) return false;
    return true;
}

static void read_specs(const Planner *planner, const Plan *plan, jit_spec *outputs) {
    for (int i = 0; i < planner->output_count; i++)
        outputs[i] = spec_of(&plan->ports[planner->input_count + i].operand.type);
}

static jit_status infer_specs(Arena *scratch, Planner *planner, const jit_tensor *inputs, size_t input_count,
                              jit_spec *outputs, jit_error *error) {
    Request request;
    TRY(request_from_inputs(scratch, planner, inputs, input_count, &request, error));
    const Plan *plan = entry_give(scratch, table_find(planner->plans, request_key(planner, &request)));
    if (plan) {
        read_specs(planner, plan, outputs);
        return JIT_OK;
    }
    const FusedGraph *fused = NULL;
    TRY(fused_graph_for(scratch, planner, &request, &fused, error));
    const int64_t *values = dim_values_for(scratch, fused, &request);
    for (int i = 0; i < planner->output_count; i++) {
        const Type *type = input_type(fused->graph->results.items[i], 0);
        outputs[i] = (jit_spec){.dtype = type->dtype, .rank = type->rank};
        for (int axis = 0; axis < type->rank; axis++) outputs[i].shape[axis] = dim_evaluate(type->dim[axis], values);
    }
    return JIT_OK;
}

static bool read_specs_from_idle_call(Runner *runner, const jit_tensor *inputs, size_t count, jit_spec *outputs) {
    jit_call *call = borrow_call(runner);
    if (!call) return false;
    bool knows = has_these_inputs(call, inputs, count);
    if (knows) read_specs(runner->planner, call->bound.plan, outputs);
    return_call(runner, call);
    return knows;
}

jit_status runner_output_specs(Runner *runner, const jit_tensor *inputs, size_t input_count, jit_spec *outputs,
                               jit_error *error) {
    if (read_specs_from_idle_call(runner, inputs, input_count, outputs)) return JIT_OK;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, infer_specs(scratch, runner->planner, inputs, input_count, outputs, error));
}
