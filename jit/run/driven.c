// An `if` or a `loop` that runs between two phases. Each call of a body is a whole run of a program, so the body may
// have any sizes, and costs about a microsecond more than one that is part of a plan.
#include "jit/plan/tensor_memory.h"
#include "jit/run/phases.h"
#include "lib/base/arithmetic.h"
#include "lib/graph/control.h"
#include "lib/graph/spec.h"

// The results are valid while `scratch` lives, and may be moved out.
static jit_status call_body(Arena *scratch, const Phases *body, const HeldTensor *arguments, int count,
                            HeldTensor **results, jit_error *error) {
    jit_tensor *inputs = NEW(scratch, jit_tensor, count);
    for (int i = 0; i < count; i++) inputs[i] = view_of_held(&arguments[i]);
    PhasedRun *run = NULL;
    TRY(phased_run_to_last(scratch, body, inputs, (size_t)count, &run, error));
    *results = &run->tensors[run->made];
    return phased_run_advance(run, error);
}

static jit_status read_single(Arena *scratch, const Node *node, const HeldTensor *held, int64_t *value,
                              jit_error *error) {
    Type type = type_of_held(held);
    if (type_elements(&type) != 1)
        return fail_at_origin(
            error, node->origin, JIT_ERR_SHAPE,
            arena_printf(scratch, "a condition or count must be one number, not %s", show(&type).text));
    *value = scalar_load(type.dtype, held->data).i;
    return JIT_OK;
}

static jit_status drive_if(Arena *scratch, const PhasedRun *run, const DrivenControl *control, const Phases *bodies,
                           const HeldTensor *operands, HeldTensor *outputs, jit_error *error) {
    int64_t condition = 0;
    HeldTensor *results = NULL;
    TRY(read_single(scratch, control->node, operands, &condition, error));
    TRY(call_body(scratch, &bodies[!condition], operands + 1, control->operand_count - 1, &results, error));
    for (int i = 0; i < control->node->output_count; i++) move_held(run, &results[i], &outputs[i]);
    return JIT_OK;
}

// ---- Loops

// The stack's memory doubles whenever its rows reach a power of two.
static jit_status push_row(const PhasedRun *run, const Node *node, const HeldTensor *row, HeldTensor *stack,
                           jit_error *error) {
    Type type = type_of_held(row);
    jit_spec *spec = &stack->spec;
    int64_t rows = spec->shape[0], bytes = type_bytes(&type);
    if (type.rank == JIT_MAX_RANK)
        return fail_at_origin(error, node->origin, JIT_ERR_LIMIT, "a stacked result is past the limit of 16 axes");
    if (rows) TRY(check_turns_agree(node, fixed_type(spec->dtype, spec->rank - 1, spec->shape + 1), type, error));
    spec->rank = type.rank + 1;
    memcpy(spec->shape + 1, row->spec.shape, (size_t)type.rank * sizeof *spec->shape);
    if (bytes && !(rows & (rows - 1))) {
        HeldTensor grown = {*spec, NULL};
        TRY(tensor_memory_allocate(allocator_of(run), max64(2 * rows, 1) * bytes, &grown.data, error));
        if (rows) memcpy(grown.data, stack->data, (size_t)(rows * bytes));
        move_held(run, &grown, stack);
    }
    if (bytes) memcpy(stack->data + rows * bytes, row->data, (size_t)bytes);
    spec->shape[0]++;
    return JIT_OK;
}

static jit_status take_turn(Arena *scratch, const PhasedRun *run, const DrivenControl *control, const Phases *body,
                            HeldTensor *operands, HeldTensor *outputs, jit_error *error) {
    const Node *node = control->node;
    HeldTensor *results = NULL;
    TRY(call_body(scratch, body, operands, control->operand_count, &results, error));
    for (int i = 0; i < carried_count(node); i++) {
        if (!growth_of(node, i))
            TRY(check_turns_agree(node, type_of_held(&operands[1 + i]), type_of_held(&results[i]), error));
        move_held(run, &results[i], &operands[1 + i]);
    }
    for (int i = carried_count(node); i < node->output_count; i++)
        TRY(push_row(run, node, &results[i], &outputs[i], error));
    return check_cancel(&body->items->runner->team.cancel, error);
}

// Once the count is read, its memory holds the index.
static jit_status drive_loop(Arena *scratch, const PhasedRun *run, const DrivenControl *control, const Phases *body,
                             HeldTensor *operands, HeldTensor *outputs, jit_error *error) {
    const Node *node = control->node;
    int64_t count = 0, goes_on = 1;
    TRY(read_single(scratch, node, operands, &count, error));
    operands->spec.rank = 0;
    for (int i = carried_count(node); i < node->output_count; i++)
        outputs[i].spec = spec_of((Type[]){empty_stack_type(&node->outputs[i].type)});
    for (int64_t turn = 0; turn < count; turn++) {
        if (node->control->conditional) TRY(read_single(scratch, node, &operands[1], &goes_on, error));
        if (!goes_on) break;
        scalar_store(JIT_I64, operands->data, (Scalar){.i = turn});
        Arena *home = arena_create(scratch);
        TRY(take_turn(home, run, control, body, operands, outputs, error));
        arena_release(home);
    }
    for (int i = 0; i < carried_count(node); i++) move_held(run, &operands[1 + i], &outputs[i]);
    return JIT_OK;
}

jit_status drive_control(const PhasedRun *run, const DrivenControl *control, const Phases *bodies, HeldTensor *operands,
                         HeldTensor *outputs, jit_error *error) {
    Arena *scratch = arena_create(run->arena);
    TRY(node_is(control->node, OP_IF) ? drive_if(scratch, run, control, bodies, operands, outputs, error)
                                      : drive_loop(scratch, run, control, bodies, operands, outputs, error));
    arena_release(scratch);
    return JIT_OK;
}
