// The scheduler turns one executor into kernel launches, by running a fixed list of steps over loop nests.
//
// Lowering (lower/) chooses which values to store in memory and builds one loop nest for each. All other values are
// computed inside the nests that use them. The transforms (transform/) then fuse nests at two levels. Nests that
// iterate over the same elements merge into one loop body, which passes values in registers. Nests that depend on each
// other only within a row or a tile join as the stages of one kernel, which passes values in per-thread scratch memory.
// Any other value goes through a temporary buffer, from one launch to the next. Last, describe.c turns each group of
// nests into a kernel description and its arguments.
#include "jit/schedule/cost/choice.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/describe.h"
#include "jit/schedule/lower/lower_steps.h"
#include "jit/schedule/lower/place.h"
#include "jit/schedule/nest/print.h"
#include "jit/schedule/nest/verify.h"
#include "jit/schedule/transform/transforms.h"

// Lowering makes the nests, and these steps rewrite them. A row here is all that a step needs to be dumped and
// verified.
static const char lowering[] = "lower";
static const struct {
    const char *name;
    void (*run)(Scheduler *s);
} steps[] = {
    {"merge", merge_nests},         {"unroll", unroll_short_loops},  {"interleave", interleave_rows},
    {"vectorize", vectorize_nests}, {"join", join_groups},           {"in_place", find_in_place_pairs},
    {"traffic", plan_traffic},      {"segment", segment_reductions}, {"tile", tile_groups},
};

jit_status check_step_name(Arena *scratch, const char *name, jit_error *error) {
    Text names = {.arena = scratch};
    bool is_known = !strcmp(name, lowering);
    for (int i = 0; i < COUNT_OF(steps); i++) {
        is_known |= !strcmp(name, steps[i].name);
        text_printf(&names, ", %s", steps[i].name);
    }
    if (is_known) return JIT_OK;
    return fail(error, JIT_ERR_ARGUMENT, "unknown step '%s'; the steps are %s%s", name, lowering, names.data);
}

// Prints before it verifies, so that a dump ends with the nests that are broken.
static jit_status after_step(const Scheduler *s, const char *step, const ScheduleWatch *watch,
                             const AddressRange *external) {
    const char *name = executor_name(s);
    if (watch->text && (!watch->step || !strcmp(watch->step, step))) {
        text_printf(watch->text, "%s%s after %s:\n", watch->text->size ? "\n" : "", name, step);
        print_nests(watch->text, s);
    }
    jit_error cause;
    if (!watch->verifies || !verify_nests(s, external, step == steps[COUNT_OF(steps) - 1].name, &cause)) return JIT_OK;
    return fail(s->error, JIT_ERR_INTERNAL, "%s after the step %s: %s", name, step, cause.message);
}

// Returns the addresses that the buffer's elements have.
static AddressRange add_external_buffer(Scheduler *s, const Value *value, const Layout *layout) {
    AddressRange range = {0, 0};
    Place *place = NEW(s->arena, Place, 1);
    place->buffer = add_buffer(s, value->type.dtype, type_elements(&value->type), value->name);
    buffer_at(s, place->buffer)->location = place->buffer;
    buffer_at(s, place->buffer)->is_constant = layout->is_constant;
    for (int axis = 0; axis < value->type.rank; axis++) {
        place->stride[axis] = layout->stride[axis];
        int64_t reach = type_elements(&value->type) ? layout->stride[axis] * (size_at(&value->type, axis) - 1) : 0;
        *(reach < 0 ? &range.low : &range.high) += reach;
    }
    s->external_bytes +=
        (double)min64(type_elements(&value->type), range.high - range.low + 1) * dtype_size(value->type.dtype);
    Buffer *buffer = buffer_at(s, place->buffer);
    buffer->is_box = layout->box.is_wanted, buffer->box_of = layout->box.input, buffer->shift = layout->box.shift;
    if (is_input(s, place->buffer))
        notes_of(s, value)->place = place;
    else
        set_destination(s, value, place);
    return range;
}

// If lowering fails, so will the real one, which reports it.
static double finish_trial(Scheduler *trial) {
    if (make_nests(trial) != JIT_OK) return 0;
    for (int i = 0; i < COUNT_OF(steps); i++) steps[i].run(trial);
    double nanoseconds = 0;
    EACH (group, trial->groups)
        nanoseconds += expected_nanoseconds(trial->target, estimate_kernel(trial, *group, (int64_t[MAX_LOOPS]){0}));
    return nanoseconds;
}

jit_status schedule_executor(Arena *arena, const Node *executor, const Layout *layouts, const Target *target,
                             const ScheduleWatch *watch, Schedule *schedule, jit_error *error) {
    const Graph *body = executor->body;
    Scheduler *s = NEW(arena, Scheduler, 1);
    *s = (Scheduler){arena, target, executor, NEW(arena, ValueNotes, body->value_ids), .error = error};
    s->choices = NEW(arena, Choices, 1);
    TRY(choices_init(s->choices, watch->forcing, watch->choices, error));
    AddressRange *external = NEW(arena, AddressRange, executor->input_count + executor->output_count), *next = external;
    EACH (parameter, body->parameters) *next++ = add_external_buffer(s, (*parameter)->outputs, layouts++);
    EACH (result, body->results) *next++ = add_external_buffer(s, node_input(*result, 0), layouts++);

    choose_stored_values(s, finish_trial);
    TRY(make_nests(s));
    TRY(after_step(s, lowering, watch, external));
    for (int i = 0; i < COUNT_OF(steps); i++) {
        steps[i].run(s);
        TRY(after_step(s, steps[i].name, watch, external));
    }
    *schedule = (Schedule){.scheduler = s};
    describe_groups(s, schedule);
    return JIT_OK;
}

bool schedule_allows_in_place(const Schedule *schedule, int input, int output) {
    const Scheduler *s = schedule->scheduler;
    output += s->executor->input_count;
    if (s->turning_point[input] != s->turning_point[output]) return s->turning_point[input] < s->turning_point[output];
    EACH (pair, s->safe_within_group)
        if (pair->input == input && pair->output == output) return true;
    return false;
}
