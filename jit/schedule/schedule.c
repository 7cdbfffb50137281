// The scheduler's pipeline.
//
// Each value that is stored becomes a loop nest, with all that is not stored computed inside it. Nests over the same
// elements merge into one, which passes values in registers. Nests that depend on each other only within a row, or
// within a tile, join as the stages of one kernel, which passes values in a thread's scratch. The rest is passed
// through memory, from one launch to the next.
#include "jit/schedule/place.h"

int add_buffer(Scheduler *s, jit_dtype dtype, int64_t elements, const char *name) {
    PUSH(s->arena, &s->buffers, (Buffer){dtype, elements, name, .location = NONE});
    return s->buffers.count - 1;
}

int add_buffer_over(Scheduler *s, const Nest *nest, uint64_t loops, const Expr *held, Affine *at) {
    *at = (Affine){0};
    int vector = nest_loop_with_role(nest, LOOP_VECTOR);
    int64_t elements = 1;
    if (vector != NONE && loops & bit(vector)) {
        at->stride[vector] = 1;
        elements = nest->loops[vector].extent;
    }
    for (int loop = nest->loop_count - 1; loop >= 0; loop--) {
        if (!(loops & bit(loop)) || loop == vector) continue;
        at->stride[loop] = elements;
        elements *= nest->loops[loop].extent;
    }
    return add_buffer(s, held->dtype, elements, held->name);
}

int64_t bytes_touched(const Scheduler *s, const Nest *nest, const Access *access) {
    if (access->buffer == NONE || access->is_ahead || buffer_at(s, access->buffer)->is_scratch) return 0;
    const Buffer *buffer = buffer_at(s, access->buffer);
    double elements = 1;
    EACH_BIT (loop, affine_loops(nest, &access->at)) elements *= (double)nest->loops[loop].extent;
    return (elements < (double)buffer->elements ? (int64_t)elements : buffer->elements) * dtype_size(buffer->dtype);
}

Group *group_of(Nest *nest) {
    Group *group = NEW(nest->arena, Group, 1);
    PUSH(nest->arena, &group->nests, nest);
    while (group->shared < nest_first_reduced(nest) && nest->loops[group->shared].tiled_by == NONE) group->shared++;
    return group;
}

bool contracts(const Group *group) {
    EACH (nest, group->nests)
        if ((*nest)->kind == STAGE_CONTRACT) return true;
    return false;
}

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
