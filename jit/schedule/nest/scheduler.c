#include "jit/schedule/nest/scheduler.h"

int add_buffer(Scheduler *s, jit_dtype dtype, int64_t elements, const char *name) {
    PUSH(s->arena, &s->buffers, (Buffer){dtype, elements, name, .location = NONE});
    return s->buffers.count - 1;
}

int add_buffer_over(Scheduler *s, const Nest *nest, uint64_t loops, const Expr *held, Affine *at) {
    *at = (Affine){0};
    int vector = nest_loop_with_role(nest, LOOP_VECTOR);
    uint64_t inner = vector == NONE ? 0 : loops & bit(vector);
    int64_t elements = nest_lay_out(nest, loops & ~inner, nest_lay_out(nest, inner, 1, at), at);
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

Group *group_copy(Arena *arena, const Group *group) {
    Group *copy = NEW(arena, Group, 1);
    copy->shared = group->shared;
    EACH (nest, group->nests) PUSH(arena, &copy->nests, nest_copy(arena, *nest));
    return copy;
}

bool contracts(const Group *group) {
    EACH (nest, group->nests)
        if ((*nest)->kind == STAGE_CONTRACT) return true;
    return false;
}

bool reads_only_constants(const Scheduler *s, const Nest *nest) {
    EACH (access, nest->accesses)
        if (access->buffer != NONE && !access->writes && !buffer_at(s, access->buffer)->is_constant) return false;
    return true;
}

bool widens(const Scheduler *s, const Nest *nest) {
    int64_t growth = 0;
    EACH (access, nest->accesses) {
        if (access->buffer == NONE) continue;
        const Buffer *buffer = buffer_at(s, access->buffer);
        growth += (access->writes ? 1 : -1) * buffer->elements * dtype_size(buffer->dtype);
    }
    return growth > 0;
}
