// Finds which outputs may share memory with which inputs. That is safe if no element of the input is read after the
// output has overwritten it. Across kernels, the order of the launches decides. Within one kernel, the accesses are
// compared.
#include "jit/schedule/transform/combine.h"
#include "jit/schedule/transform/transforms.h"

static bool stores_at(const Nest *nest, int output, const Affine *at) {
    EACH (expr, nest->exprs) {
        const Access *store = expr_access(nest, expr);
        if (expr->kind == EXPR_STORE && store->buffer == output && affine_equal(nest, &store->at, at)) return true;
    }
    return false;
}

static bool stay_in_their_chunk(const Group *group, AccessPair pair) {
    for (int loop = 0; loop < group->shared; loop++)
        if (pair.earlier->at.stride[loop] != pair.later->at.stride[loop] ||
            !is_digit(pair.earlier_nest, pair.earlier, loop) || !is_digit(pair.later_nest, pair.later, loop))
            return false;
    return true;
}

// Each element of an output is stored exactly once. So a load is safe if the same iteration stores that element (loads
// come before stores), or if every store to the output is in a later stage and stays within the same chunk.
static bool is_safe_load(const Scheduler *s, const Group *group, int stage, const Access *load, int output) {
    const Nest *reader = group->nests.items[stage];
    Affine at = load->at;
    at.offset -= buffer_at(s, output)->shift;
    if (!load->is_indexed && stores_at(reader, output, &at)) return true;
    if (buffer_at(s, output)->is_box) return false;
    for (int i = 0; i < group->nests.count; i++)
        EACH (store, group->nests.items[i]->accesses) {
            if (store->buffer != output || !store->writes) continue;
            if (i <= stage || !stay_in_their_chunk(group, (AccessPair){reader, group->nests.items[i], load, store}))
                return false;
        }
    return true;
}

static bool is_safe_pair(const Scheduler *s, const Group *group, InPlacePair pair) {
    for (int stage = 0; stage < group->nests.count; stage++)
        EACH (load, group->nests.items[stage]->accesses)
            if (load->buffer == pair.input && !is_safe_load(s, group, stage, load, pair.output)) return false;
    return true;
}

typedef LIST(int) IntList;

static void add_once(Arena *arena, IntList *list, int number) {
    EACH (known, *list)
        if (*known == number) return;
    PUSH(arena, list, number);
}

static void find_pairs_within(Scheduler *s, int index) {
    const Group *group = s->groups.items[index];
    IntList inputs = {0}, outputs = {0};
    EACH (nest, group->nests)
        EACH (access, (*nest)->accesses)
            if (access->buffer != NONE && !is_temporary(s, access->buffer) && s->turning_point[access->buffer] == index)
                add_once(s->arena, is_input(s, access->buffer) ? &inputs : &outputs, access->buffer);
    EACH (input, inputs)
        EACH (output, outputs) {
            InPlacePair pair = {*input, *output};
            const Buffer *a = buffer_at(s, *input), *b = buffer_at(s, *output);
            bool fits = b->is_box ? b->box_of == *input : a->dtype == b->dtype && a->elements == b->elements;
            if (fits && is_safe_pair(s, group, pair)) PUSH(s->arena, &s->safe_within_group, pair);
        }
}

void find_in_place_pairs(Scheduler *s) {
    int count = s->executor->input_count + s->executor->output_count;
    s->turning_point = NEW(s->arena, int, count);
    for (int buffer = 0; buffer < count; buffer++)
        s->turning_point[buffer] = is_input(s, buffer) ? NONE : s->groups.count;
    for (int i = 0; i < s->groups.count; i++)
        EACH (nest, s->groups.items[i]->nests)
            EACH (access, (*nest)->accesses)
                if (is_input(s, access->buffer) ||
                    (is_output(s, access->buffer) && s->turning_point[access->buffer] > i))
                    s->turning_point[access->buffer] = i;
    for (int i = 0; i < s->groups.count; i++) find_pairs_within(s, i);
}
