// The scheduler's pipeline.
//
// Each value that is stored becomes a loop nest, with all that is not stored computed inside it. Nests over the same
// elements merge into one, which passes values in registers. Nests that depend on each other only within a row, or
// within a tile, join as the stages of one kernel, which passes values in a thread's scratch. The rest is passed
// through memory, from one launch to the next.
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
