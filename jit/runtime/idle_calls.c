// jit_program_run and jit_program_output_specs. Each borrows one of the program's idle calls, which is still bound as
// it last ran, so the same shapes again need no look-up and no lock.
#include "jit/runtime/arguments.h"
#include "jit/runtime/call.h"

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
    if (call->bound.deciders.count && call_changed_decider(call) >= 0) return false;
    return !has_moved || (!call->bound.copies.count && call_check_overlaps(call, NULL) == JIT_OK);
}

// Large blocks are kept only while one large run follows another. So a lone large run gives its block back at once,
// and the first small run after a series gives back those of every thread.
__attribute__((cold, noinline)) static void switch_size_class(jit_program *program, jit_call *call, bool is_large) {
    program->runs_large = is_large;
    jit_call_destroy(call);
    for (int i = 0; !is_large && i < MAX_IDLE_CALLS; i++)
        jit_call_destroy(atomic_exchange(&program->idle_calls[i], NULL));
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
    bool is_large = call->block_bytes > LARGE_BLOCK_BYTES;
    if (is_large == atomic_load_explicit(&program->runs_large, memory_order_relaxed))
        return_call(program, call);
    else
        switch_size_class(program, call, is_large);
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
