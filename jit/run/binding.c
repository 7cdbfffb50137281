// Binding a call: finding its plan, deciding which inputs to copy, and making room in its block.
#include "jit/plan/tensor_memory.h"
#include "jit/run/call.h"
#include "lib/base/arithmetic.h"

#include <inttypes.h>

static void unbind(jit_call *call) {
    arena_release(call->bound.arena);
    call->bound = (CallBinding){0};
}

static void release_block(void *resource) {
    jit_call *call = resource;
    if (!call->has_host_block) tensor_memory_release(&call->planner->settings.allocator, call->block);
    call->block = NULL;
    call->block_bytes = 0;
}

static jit_status create_call(Arena *scratch, const Runner *runner, Arena *held, jit_call **created) {
    Arena *arena = arena_create(scratch);
    if (held) arena_hold(arena, held);
    Planner *planner = runner->planner;
    jit_call *call = NEW(arena, jit_call, 1);
    *call = (jit_call){arena, planner, runner->profile, .team = runner->team};
    arena_defer(arena, release_block, call);
    call->data = NEW(arena, void *, port_count(planner));
    call->extents = NEW(arena, Extent, port_count(planner));
    call->is_copied = NEW(arena, bool, planner->input_count);
    call->is_endangered = NEW(arena, bool, planner->input_count);
    arena_detach(arena);
    *created = call;
    return JIT_OK;
}

jit_status call_create(const Runner *runner, Arena *held, jit_call **call, jit_error *error) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, create_call(scratch, runner, held, call));
}

void call_destroy(jit_call *call) {
    if (call) arena_release(call->arena);
}

// ---- The block

static int64_t needed_bytes(const jit_call *call) {
    const Plan *plan = call->bound.plan;
    if (!plan) return 0;
    return call->bound.scratch_offset +
           min64(plan->most_parts, (int64_t)call->team.threads.count) * plan->scratch_stride;
}

// A block from the host may have any alignment, so the size includes padding to align it.
size_t call_scratch_size(const jit_call *call) {
    int64_t bytes = needed_bytes(call);
    return bytes ? (size_t)bytes + CACHE_LINE - 1 : 0;
}

// Our own block grows by at least a quarter, so a decoder whose length creeps up seldom allocates. A large one is given
// back when less than half of it is needed.
static jit_status fit_block(jit_call *call, jit_error *error) {
    int64_t bytes = needed_bytes(call);
    call->bound.is_ready = call->bound.has_begun = false;
    if (!call->bound.plan) return JIT_OK;
    if (call->has_host_block && (int64_t)call_scratch_size(call) > call->block_bytes) return JIT_OK;
    if (!call->has_host_block && call->block_bytes > max64(LARGE_BLOCK_BYTES, 2 * bytes)) release_block(call);
    if (bytes > call->block_bytes) {
        bytes = max64(bytes, call->block_bytes + call->block_bytes / 4);
        release_block(call);
        jit_status status = tensor_memory_allocate(&call->planner->settings.allocator, bytes, &call->block, error);
        if (status != JIT_OK) {
            unbind(call);
            return status;
        }
        call->block_bytes = bytes;
    }
    char *aligned = bytes ? call->block + (-(uintptr_t)call->block & (CACHE_LINE - 1)) : NULL;
    call->workspace.frame->buffers[SLOT_OF_BLOCK] = aligned;
    call->workspace.scratch = aligned ? aligned + call->bound.scratch_offset : NULL;
    call->bound.is_ready = true;
    return JIT_OK;
}

jit_status call_explain_unready(const jit_call *call, jit_error *error) {
    if (!call->bound.plan) return fail(error, JIT_ERR_ARGUMENT, "call is not bound");
    return fail(error, JIT_ERR_ARGUMENT, "the scratch block is too small: its size is %" PRId64 ", and %zu is needed",
                call->block_bytes, call_scratch_size(call));
}

jit_status call_set_scratch(jit_call *call, void *block, size_t size, jit_error *error) {
    release_block(call);
    call->has_host_block = true;
    call->block = block;
    call->block_bytes = size < INT64_MAX ? (int64_t)size : INT64_MAX;
    TRY(fit_block(call, error));
    return call->bound.plan && !call->bound.is_ready ? call_explain_unready(call, error) : JIT_OK;
}

jit_status call_set_threads(jit_call *call, const jit_threads *threads, jit_error *error) {
    TRY(threads_from_host(threads, &call->team.threads, error));
    call->team.offer = NULL;
    return fit_block(call, error);
}

// ---- Binding

// Copying an endangered input makes it row-major, which needs a different plan. That plan may endanger other inputs, so
// we repeat until none is left.
static jit_status find_safe_plan(Arena *scratch, jit_call *call, Request request, const Plan **plan, jit_error *error) {
    Planner *planner = call->planner;
    memset(call->is_copied, 0, (size_t)planner->input_count);
    for (;;) {
        TRY(plan_for(scratch, planner, &request, &call->team, call->bound.arena, plan, error));
        int found = 0;
        TRY(find_endangered_inputs(planner, *plan, call->data, call->extents, call->is_copied, &found, error));
        if (!found) return JIT_OK;
        request.inputs = COPY(scratch, Operand, request.inputs, planner->input_count);
        for (Operand *input = request.inputs; input < request.inputs + planner->input_count; input++) {
            if (!call->is_copied[input - request.inputs]) continue;
            if (input->constant)
                return blame_port(planner, (int)(input - request.inputs),
                                  fail(error, JIT_ERR_ARGUMENT, "it is constant, but an output overlaps it"), error);
            void *elements = input->elements;
            *input = row_major_operand(&input->type);
            input->elements = elements;
        }
    }
}

static jit_status list_chores(jit_call *call, const Plan *plan, jit_error *error) {
    CallBinding *bound = &call->bound;
    bound->scratch_offset = plan->block_bytes;
    for (int i = 0; i < call->planner->input_count; i++) {
        int64_t bytes = type_bytes(&bound->operands[i].type);
        void *spare = bound->operands[i].elements ? NEW(bound->arena, char, bytes) : NULL;
        if (spare || bound->operands[i].constant)
            PUSH(bound->arena, &bound->deciders, (Chore){.input = i, .spare = spare});
        if (!call->is_copied[i]) continue;
        PUSH(bound->arena, &bound->copies, (Chore){.input = i, .offset = bound->scratch_offset});
        bound->scratch_offset += round_up(bytes, CACHE_LINE);
        if (bound->scratch_offset > INT64_MAX / 2)
            return fail(error, JIT_ERR_LIMIT, "the copies of overlapping inputs overflow the limit of 2^62 bytes");
    }
    return JIT_OK;
}

static jit_status bind_call(Arena *scratch, jit_call *call, const jit_tensor *inputs, size_t input_count,
                            const jit_tensor *outputs, size_t output_count, jit_error *error) {
    const Planner *planner = call->planner;
    Arena *arena = call->bound.arena = arena_create(call->arena);
    Request request;
    TRY(request_from_inputs(arena, planner, inputs, input_count, &request, error));
    TRY(request_add_outputs(planner, outputs, output_count, &request, error));
    call->bound.operands = request.inputs;
    call->bound.input_version = request.version;
    for (size_t i = 0; i < input_count; i++) call->data[i] = inputs[i].data;
    for (size_t i = 0; i < output_count; i++) call->data[input_count + i] = outputs[i].data;
    const Plan *plan = NULL;
    TRY(find_safe_plan(scratch, call, request, &plan, error));
    TRY(list_chores(call, plan, error));
    call->workspace.frame = frame_create(arena, port_count(planner) + plan->slice_count);
    call->workspace.scratch_stride = plan->scratch_stride;
    call->workspace.host_tensors = NEW(arena, jit_tensor, plan->most_host_tensors);
    call->bound.timers = NEW(arena, Timer *, call->profile ? plan->steps.count : 0);
    for (int i = 0; call->profile && i < plan->steps.count; i++)
        call->bound.timers[i] = profile_timer(scratch, call->profile, plan->steps.items[i].label);
    call->bound.plan = plan;
    return fit_block(call, error);
}

jit_status call_bind(jit_call *call, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                     size_t output_count, jit_error *error) {
    unbind(call);
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, bind_call(scratch, call, inputs, input_count, outputs, output_count, error));
}
