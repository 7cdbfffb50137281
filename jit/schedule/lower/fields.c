#include "jit/schedule/lower/fields.h"

#include "jit/schedule/lower/operand_place.h"
#include "lib/graph/operands.h"

// Some bits of each of the bytes at a place.
typedef struct {
    const Place *place;
    int64_t shift, bits;
} BitRange;

static BitRange field_of(Scheduler *s, const Value *value) {
    const Node *node = value->producer;
    const Place *place = find_place(s, value);
    if (place || !node->input_count) return (BitRange){place, 0, 8};
    if (node->op->fuses_as == VIEW) {
        BitRange field = field_of(s, node_input(node, 0));
        field.place = place_through_view(s, node, field.place);
        return field;
    }
    bool masks = node_is(node, OP_BITWISE_AND);
    const Tensor *constant =
        masks || node_is(node, OP_BITWISE_RIGHT_SHIFT) ? value_constant(node_input(node, 1)) : NULL;
    if (!constant || !type_same_shape(&value->type, input_type(node, 0))) return (BitRange){0};
    BitRange field = field_of(s, node_input(node, 0));
    int64_t number = tensor_get(constant, 0).i;
    if (!masks) return (BitRange){field.place, field.shift + number, field.bits - number};
    if (number & (number + 1)) return (BitRange){0};
    return (BitRange){field.place, field.shift, min64(field.bits, __builtin_popcountll((uint64_t)number))};
}

static bool is_same_place(const Place *a, const Place *b, const Type *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (size_at(type, axis) > 1 && a->stride[axis] != b->stride[axis]) return false;
    return a->buffer == b->buffer && a->offset == b->offset;
}

static Fields stacked_fields(Scheduler *s, const Node *concat) {
    const Type *type = &concat->outputs->type;
    int count = concat->operand_count, axis = node_axis(concat);
    const Place *bytes = field_of(s, node_input(concat, 0)).place;
    if (!bytes) return (Fields){0};
    for (int i = 0; i < count; i++) {
        BitRange field = field_of(s, node_input(concat, i));
        if (!field.place || size_at(input_type(concat, i), axis) != 1 || field.bits * count != 8 ||
            field.shift != i * field.bits || !is_same_place(field.place, bytes, input_type(concat, i)))
            return (Fields){0};
    }
    Place *place = COPY(s->arena, Place, bytes, 1);
    place->offset *= count;
    for (int i = 0; i < type->rank; i++) place->stride[i] = i == axis ? 1 : place->stride[i] * count;
    return (Fields){place, count};
}

Fields fields_of(Scheduler *s, const Value *value) {
    const Node *node = value->producer;
    if (find_place(s, value)) return (Fields){0};
    if (node_is(node, OP_CONCAT) && value->type.dtype == JIT_U8 && node->operand_count > 1)
        return stacked_fields(s, node);
    if (is_exact_cast(node)) return fields_of(s, node_input(node, 0));
    if (node->op->fuses_as != VIEW) return (Fields){0};
    Fields fields = fields_of(s, node_input(node, 0));
    return (Fields){place_through_view(s, node, fields.place), fields.per_byte};
}

bool take_out_field_loop(Nest *products, int operand, int per_byte, int64_t *other_stride) {
    Affine *at = &products->accesses.items[operand].at;
    int field_loop = NONE;
    for (int loop = 0; loop < products->loop_count; loop++) {
        if (at->stride[loop] % per_byte == 0) continue;
        const Loop *found = &products->loops[loop];
        if (field_loop != NONE || at->stride[loop] != 1 || !found->is_reduced || found->extent % per_byte) return false;
        field_loop = loop;
    }
    if (field_loop == NONE || at->offset % per_byte) return false;
    if (products->loops[field_loop].extent > per_byte) nest_split_loop(products, field_loop++, per_byte);
    *other_stride = products->accesses.items[!operand].at.stride[field_loop];
    nest_keep_loops(products, ~bit(field_loop));
    at->offset /= per_byte;
    for (int loop = 0; loop < products->loop_count; loop++) at->stride[loop] /= per_byte;
    return true;
}
