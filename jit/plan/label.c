#include "jit/plan/label.h"

#include "codegen/kernel.h"
#include "codegen/multipliers.h"
#include "lib/base/arithmetic.h"

#include <math.h>

// A product outweighs all that is fused with it, and a view costs nothing.
static double arithmetic_of(const Task *task, const Origin *origin) {
    double total = 0;
    for (const Node *node = node_is(task->node, OP_EXECUTOR) ? task->node->body->first : NULL; node;
         node = node->next) {
        OpClass class = node->op->fuses_as;
        if (node->origin != origin || class == STRUCTURAL || class == VIEW) continue;
        total += class == CONTRACTION ? 1 + task->launch->multiply_adds : fmax(node->op->cost, 1);
    }
    return total;
}

static const char *main_op(Arena *arena, const Task *task) {
    const Origin *main = NULL;
    EACH (origin, task->launch->origins)
        if (!main || arithmetic_of(task, *origin) > arithmetic_of(task, main)) main = *origin;
    if (!main) return "a copy";
    Text text = {.arena = arena};
    print_origin(&text, main);
    if (!main->name && main->place) text_printf(&text, " at %s", main->place);
    return text.data;
}

static double multiply_add_cycles(const Target *target, const Launch *launch) {
    int64_t at_once = 1;
    for (int i = 0; launch->kernel && i < launch->kernel->stage_count; i++) {
        const Stage *stage = &launch->kernel->stages[i];
        const Multiplier *row = stage->kind == STAGE_CONTRACT ? &multipliers[stage->multiplier] : NULL;
        if (row) at_once = max64(at_once, (int64_t)target->vector_bytes / dtype_size(row->sum) * row->group);
    }
    return launch->multiply_adds / (double)at_once * target->machine->fma;
}

static double transfer_cycles(const Target *target, int64_t bytes, int64_t footprint) {
    const Machine *m = target->machine;
    return (double)bytes * (footprint <= target->l1_bytes   ? m->load / target->vector_bytes
                            : footprint <= target->l2_bytes ? m->l2_byte
                            : footprint <= target->l3_bytes ? m->l3_byte
                                                            : m->memory_byte);
}

static bool is_weight(const PlanBuffer *buffer) {
    return buffer->storage == IN_CONSTANT || buffer->storage == PRECOMPUTED;
}

// A buffer counts once, however many accesses it has.
static int64_t touched_bytes(const Task *task, bool of_weights) {
    int64_t total = 0;
    EACH (binding, task->launch->bindings) {
        const PlanBuffer *buffer = bound_buffer(task, binding);
        int64_t before = 0;
        for (const Binding *earlier = task->launch->bindings.items; earlier < binding; earlier++)
            if (bound_buffer(task, earlier) == buffer) before += earlier->bytes;
        if (is_weight(buffer) == of_weights) total += clamp64(buffer->bytes - before, 0, binding->bytes);
    }
    return total;
}

int64_t draft_weight_bytes(const Draft *draft) {
    int64_t total = 0;
    EACH (task, draft->tasks)
        if (!(*task)->is_precomputed) total += touched_bytes(*task, true);
    return total;
}

// A weight is read once a run, so it comes from the cache that holds all of them. Other tensors may be fresh.
StepLabel label_task(Arena *arena, const Draft *draft, const Task *task, int64_t weight_bytes) {
    enum { MOST_OPS_IN_NAME = 8 };
    const Target *target = draft->planner->settings.target;
    Text name = {.arena = arena};
    print_origins(&name, task->launch, MOST_OPS_IN_NAME);
    int64_t others = touched_bytes(task, false);
    double moving =
        transfer_cycles(target, touched_bytes(task, true), weight_bytes) + transfer_cycles(target, others, others);
    return (StepLabel){name.data, main_op(arena, task),
                       task->launch->kernel ? fmax(moving, multiply_add_cycles(target, task->launch)) : 0};
}
