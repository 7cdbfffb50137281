// The scheduler turns one executor into kernel launches, by running a fixed list of steps over loop nests.
//
// Lowering (lower/) chooses which values to store in memory and builds one loop nest for each. All other values are
// computed inside the nests that use them. The transforms (transform/) then fuse nests at two levels. Nests that
// iterate over the same elements merge into one loop body, which passes values in registers. Nests that depend on each
// other only within a row or a tile join as the stages of one kernel, which passes values in per-thread scratch memory.
// Any other value goes through a temporary buffer, from one launch to the next. Last, describe.c turns each group of
// nests into a kernel description and its arguments.
#include "jit/schedule/describe.h"
#include "jit/schedule/lower/lower_steps.h"
#include "jit/schedule/lower/place.h"
#include "jit/schedule/transform/transforms.h"

static void add_external_buffer(Scheduler *s, const Value *value, const Layout *layout) {
    Place *place = NEW(s->arena, Place, 1);
    place->buffer = add_buffer(s, value->type.dtype, type_elements(&value->type), value->name);
    buffer_at(s, place->buffer)->location = place->buffer;
    for (int axis = 0; axis < value->type.rank; axis++) place->stride[axis] = layout->stride[axis];
    if (is_input(s, place->buffer))
        notes_of(s, value)->place = place;
    else
        set_destination(s, value, place);
}

jit_status schedule_executor(Arena *arena, const Node *executor, const Layout *layouts, const Target *target,
                             Schedule *schedule, jit_error *error) {
    const Graph *body = executor->body;
    Scheduler *s = NEW(arena, Scheduler, 1);
    *s = (Scheduler){arena, target, executor, NEW(arena, ValueNotes, body->value_ids), .error = error};
    EACH (parameter, body->parameters) add_external_buffer(s, (*parameter)->outputs, layouts++);
    EACH (result, body->results) add_external_buffer(s, node_input(*result, 0), layouts++);

    choose_stored_values(s);
    TRY(make_nests(s));
    merge_nests(s);
    if (unroll_short_loops(s)) merge_nests(s);
    vectorize_nests(s);
    join_groups(s);
    find_in_place_pairs(s);
    plan_traffic(s);
    segment_reductions(s);
    tile_groups(s);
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
