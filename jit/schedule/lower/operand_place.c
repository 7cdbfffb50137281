#include "jit/schedule/lower/operand_place.h"

#include "codegen/multipliers.h"
#include "jit/schedule/lower/materialize.h"

bool is_exact_cast(const Node *node) {
    return node_is(node, OP_ASTYPE) && converts_exactly(input_type(node, 0)->dtype, node->outputs->type.dtype);
}

// The f32 totals of a sum of halves do not count as its storage, since they have not been rounded yet.
const Place *storage_of(Scheduler *s, const Value *value) {
    const Node *node = value->producer;
    const Place *place = find_place(s, value);
    if (place) return buffer_at(s, place->buffer)->dtype == value->type.dtype ? place : NULL;
    if (is_exact_cast(node)) return storage_of(s, node_input(node, 0));
    return node->op->fuses_as == VIEW ? place_through_view(s, node, storage_of(s, node_input(node, 0))) : NULL;
}

// A copy is made beneath such a view. Above a window or a broadcast it would be larger, and above a permute slower.
static bool keeps_every_element(const Node *node) {
    return node->op->fuses_as == VIEW && type_elements(&node->outputs->type) >= type_elements(input_type(node, 0));
}

const Place *likely_place(Scheduler *s, const Value *value) {
    const Place *place = storage_of(s, value);
    if (!place && keeps_every_element(value->producer))
        place = place_through_view(s, value->producer, likely_place(s, node_input(value->producer, 0)));
    if (place) return place;
    Place *row_major = COPY(s->arena, Place, &(Place){.buffer = NONE}, 1);
    type_row_major_strides(&value->type, row_major->stride);
    return row_major;
}

static bool holds(const Scheduler *s, const Place *place, jit_dtype dtype) {
    return place && buffer_at(s, place->buffer)->dtype == dtype;
}

const Place *converted_place(Scheduler *s, const Value *value, jit_dtype dtype) {
    const Node *node = value->producer;
    ValueNotes *notes = notes_of(s, value);
    const Place *place = storage_of(s, value);
    if (holds(s, place, dtype)) return place;
    if (holds(s, notes->converted, dtype)) return notes->converted;
    place =
        keeps_every_element(node) ? place_through_view(s, node, converted_place(s, node_input(node, 0), dtype)) : NULL;
    return notes->converted = place ? place : copy_to_temporary(s, value, dtype);
}
