#include "jit/schedule/lower/place.h"

#include "lib/graph/operands.h"

// Finds strides that express a reshape without a copy. Walks both shapes from the last axis, and divides each
// contiguous run of source axes among the new axes. Fails if a new axis would span two runs.
static bool reshape_place(const Type *from_type, const Place *from, const Type *to_type, Place *to) {
    int64_t stride = 0, left_in_run = 1;
    int source = from_type->rank;
    for (int axis = to_type->rank - 1; axis >= 0; axis--) {
        int64_t size = size_at(to_type, axis);
        while (left_in_run % size) {
            if (size_at(from_type, --source) == 1) continue;
            if (left_in_run == 1) stride = from->stride[source];
            if (from->stride[source] != stride * left_in_run) return false;
            left_in_run *= size_at(from_type, source);
        }
        to->stride[axis] = stride;
        stride *= size;
        left_in_run /= size;
    }
    return true;
}

static void slice_place(const Node *slice, const Place *from, Place *to) {
    int64_t start[JIT_MAX_RANK], step[JIT_MAX_RANK];
    slice_ranges(slice, start, step);
    for (int axis = 0; axis < slice->outputs->type.rank; axis++) {
        to->offset += start[axis] * from->stride[axis];
        to->stride[axis] = step[axis] * from->stride[axis];
    }
}

static void window_place(const Node *window, const Place *from, Place *to) {
    int axes[JIT_MAX_RANK];
    int64_t steps[JIT_MAX_RANK];
    window_walks(window, axes, steps);
    for (int axis = 0; axis < window->outputs->type.rank; axis++)
        to->stride[axis] = steps[axis] * from->stride[axes[axis]];
}

static bool view_place(const Node *view, const Place *from, Place *to) {
    const Type *source = input_type(view, 0), *result = &view->outputs->type;
    *to = (Place){from->buffer, .offset = from->offset};
    int axes[JIT_MAX_RANK];
    switch (view->op->code) {
    case OP_RESHAPE: return reshape_place(source, from, result, to);
    case OP_SLICE: slice_place(view, from, to); return true;
    case OP_WINDOW: window_place(view, from, to); return true;
    case OP_PERMUTE_DIMS:
        permutation(view, axes);
        for (int axis = 0; axis < result->rank; axis++) to->stride[axis] = from->stride[axes[axis]];
        return true;
    default:
        for (int axis = 0; axis < source->rank; axis++)
            if (size_at(source, axis) != 1) to->stride[axis + result->rank - source->rank] = from->stride[axis];
        return true;
    }
}

const Place *place_through_view(Scheduler *s, const Node *view, const Place *source) {
    Place place;
    return source && view_place(view, source, &place) ? COPY(s->arena, Place, &place, 1) : NULL;
}

const Place *find_place(Scheduler *s, const Value *value) {
    ValueNotes *notes = notes_of(s, value);
    if (notes->place || value->producer->op->fuses_as != VIEW) return notes->place;
    return notes->place = place_through_view(s, value->producer, find_place(s, node_input(value->producer, 0)));
}

const Place *temporary_place(Scheduler *s, const Type *type, jit_dtype dtype, const char *name) {
    Place *place = NEW(s->arena, Place, 1);
    place->buffer = add_buffer(s, dtype, type_elements(type), name);
    type_row_major_strides(type, place->stride);
    return place;
}

static bool has_contraction(const Scheduler *s) {
    EACH_NODE (node, s->executor->body)
        if (node->op->fuses_as == CONTRACTION) return true;
    return false;
}

// Follows the largest operand back through ops that keep the axes. Returns the first place that it finds, or NULL.
static const Place *source_place(Scheduler *s, const Value *value) {
    const Node *node = value->producer;
    OpClass class = node->op->fuses_as;
    // Before a contraction, a permute asks for the layout that suits it.
    if (node_is(node, OP_PERMUTE_DIMS) && !has_contraction(s))
        return place_through_view(s, node, source_place(s, node_input(node, 0)));
    if (class != VIEW && notes_of(s, value)->place) return notes_of(s, value)->place;
    if (class != ELEMENTWISE && class != JOIN && class != SCAN && !node_is(node, OP_SLICE)) return NULL;
    const Value *largest = node_input(node, 0);
    for (int i = 1; i < node->operand_count; i++)
        if (type_elements(input_type(node, i)) > type_elements(&largest->type)) largest = node_input(node, i);
    if (largest->type.rank != value->type.rank) return NULL;
    for (int axis = 0; axis < value->type.rank; axis++)
        if (size_at(&largest->type, axis) == 1 && size_at(&value->type, axis) > 1) return NULL;
    return source_place(s, largest);
}

const Place *temporary_like_source(Scheduler *s, const Value *value, jit_dtype dtype) {
    const Type *type = &value->type;
    Place place = *temporary_place(s, type, dtype, value->name);
    const Place *source = source_place(s, value);
    for (int axis = 0; source && axis < type->rank; axis++)
        if (!source->stride[axis] && size_at(type, axis) > 1) source = NULL;
    for (int axis = 0; source && axis < type->rank; axis++) {
        place.stride[axis] = 1;
        for (int inner = 0; inner < type->rank; inner++) {
            int64_t gap = abs64(source->stride[axis]) - abs64(source->stride[inner]);
            if (gap > 0 || (gap == 0 && inner > axis)) place.stride[axis] *= size_at(type, inner);
        }
    }
    return COPY(s->arena, Place, &place, 1);
}

// Finds where to store a view's operand so that the view's result has the place `to`. Fails if there is no such place.
static bool undo_view(const Node *view, const Place *to, Place *from) {
    *from = (Place){to->buffer, .offset = to->offset};
    if (node_is(view, OP_RESHAPE)) return reshape_place(&view->outputs->type, to, input_type(view, 0), from);
    if (!node_is(view, OP_PERMUTE_DIMS)) return false;
    int axes[JIT_MAX_RANK];
    permutation(view, axes);
    for (int axis = 0; axis < view->outputs->type.rank; axis++) from->stride[axes[axis]] = to->stride[axis];
    return true;
}

void set_destination(Scheduler *s, const Value *output, const Place *place) {
    if (!type_elements(&output->type)) return;
    Place earlier;
    while (output->producer->op->fuses_as == VIEW) {
        const Value *source = node_input(output->producer, 0);
        if (!has_one_use(source) || notes_of(s, source)->place || !undo_view(output->producer, place, &earlier)) break;
        output = source;
        place = COPY(s->arena, Place, &earlier, 1);
    }
    notes_of(s, output)->destination = place;
}
