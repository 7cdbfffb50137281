#include "lib/formats/onnx/sequence.h"

#include "lib/formats/onnx/converters.h"
#include "lib/graph/defaults.h"

#include <inttypes.h>

const OnnxSequence *sequence_behind(const Map *sequences, const Value *value) {
    return sequences && value ? map_get(sequences, (const void *)&value, sizeof(Value *)) : NULL;
}

Value *as_sequence(Map *sequences, Value *marker, OnnxSequence sequence) {
    if (!marker) return NULL;
    Arena *arena = marker->producer->graph->arena;
    *map_slot(arena, sequences, (const void *)&marker, sizeof(Value *)) = COPY(arena, OnnxSequence, &sequence, 1);
    return marker;
}

Value *new_sequence(const Conversion *c, jit_dtype dtype, OnnxSequence sequence) {
    if (!c->node->sequences) return refuse_node(c, JIT_ERR_UNSUPPORTED, "sequences are only supported inside a model");
    return as_sequence(c->node->sequences, graph_number(c->graph, dtype, 0), sequence);
}

// After a refusal it is empty.
static OnnxSequence first_input(const Conversion *c) {
    const OnnxSequence *sequence = sequence_input(c, 0);
    if (!sequence) refuse_node(c, JIT_ERR_FORMAT, "input 1 must be a sequence");
    if (sequence && sequence->carried && !(is_op(c, "SequenceInsert") && !input_of(c, 2)))
        refuse_node(c, JIT_ERR_UNSUPPORTED, "a Loop may only append to a sequence that it carries");
    return c->graph->error.status || !sequence ? (OnnxSequence){0} : *sequence;
}

static jit_dtype dtype_of(const Conversion *c) { return c->node->inputs[0]->type.dtype; }

// ---- Parts of a tensor

static Value *part_at(const OnnxSequence *s, Value *position) {
    position = DO_WITH(RESHAPE, position, INTS_ATTR("shape", (int64_t[]){1}, !s->drops_axis));
    if (!s->sizes) return taken(s->whole, position, s->axis);
    Value *end = DO(TAKE, DO(CUMULATIVE_SUM, s->sizes), position);
    return DO_WITH(SLICE, s->whole, LATE_ATTR("starts", minus(end, DO(TAKE, s->sizes, position))),
                   LATE_ATTR("ends", end), INT_ATTR("axes", s->axis));
}

// JIT_DYNAMIC unless the model's own types give it.
static int64_t known_length(const OnnxSequence *s) {
    if (!s->whole) return s->items.count;
    const Type *type = &(s->sizes ? s->sizes : s->whole)->type;
    return type->rank < 0 ? JIT_DYNAMIC : size_at(type, s->sizes ? 0 : wrap_axis(s->axis, type->rank));
}

static ValueList items_of(const Conversion *c, const OnnxSequence *s) {
    if (!s->whole) return s->items;
    ValueList items = {0};
    int64_t length = known_length(s);
    if (length < 0) refuse_node(c, JIT_ERR_UNSUPPORTED, "the sequence's length must not depend on a dynamic size here");
    for (int64_t i = 0; i < length && !c->graph->error.status; i++)
        PUSH(c->graph->arena, &items, part_at(s, integer(c, i)));
    return items;
}

static bool is_one(Value *split) {
    const Tensor *known = split ? final_constant(split) : NULL;
    return known && !known->type.rank && tensor_get(known, 0).i == 1;
}

// By the schema, a split makes `keepdims` void. But PyTorch unbinds with a split of 1 and keepdims=0, and ONNX Runtime
// then drops the axis.
Value *convert_split_to_sequence(const Conversion *c) {
    Value *x = input_of(c, 0), *split = is_one(input_of(c, 1)) ? NULL : as_dtype(input_of(c, 1), JIT_I64);
    OnnxSequence s = {.whole = x, .axis = int_or(c, "axis", 0), .drops_axis = !flag_or(c, "keepdims", true) && !split};
    Value *size = size_along(x, s.axis);
    if (!size || !split) return new_sequence(c, x->type.dtype, s);
    if (split->type.rank < 0) return refuse_node(c, JIT_ERR_UNSUPPORTED, "needs a split of a known rank");
    if (!split->type.rank) {
        int64_t known = known_length(&s);
        if (known >= 0) size = integer(c, known);
        Attr step = LATE_ATTR("step", value_constant(input_of(c, 1)) ? input_of(c, 1) : split);
        Value *starts = APPLY_WITH(c->graph, OP_ARANGE, NULL, 0, ATTRS(LATE_ATTR("stop", size), step));
        split = DO(MINIMUM, split, minus(size, starts));
    }
    s.sizes = split;
    if (!split || known_length(&s) <= 0) return new_sequence(c, x->type.dtype, s);
    Value *parts = DO_WITH(SPLIT, x, LATE_ATTR("sizes", split), INT_ATTR("axis", s.axis)); // checks their sum
    OnnxSequence list = {0};
    for (int i = 0; parts && i < parts->producer->output_count; i++) PUSH(c->graph->arena, &list.items, &parts[i]);
    return new_sequence(c, x->type.dtype, list);
}

// The parts all have one shape, so joining them only moves the axis that counts them.
static Value *joined_parts(const Conversion *c, const OnnxSequence *s, int64_t axis, bool is_new) {
    int rank = s->whole->type.rank, from = wrap_axis(s->axis, rank);
    if (rank < 0) return refuse_node(c, JIT_ERR_UNSUPPORTED, "needs tensors of a known rank");
    int result_rank = rank - s->drops_axis + is_new, to = wrap_axis(axis, result_rank);
    if (axis < -result_rank || axis >= result_rank) return refuse_node(c, JIT_ERR_SHAPE, "the axis is out of range");
    if (!is_new && !s->drops_axis && to == from) return s->whole;
    if (s->sizes)
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "a dynamic number of parts can only be joined as it was split");
    Value *x = with_axis_moved(s->drops_axis ? s->whole : with_axis_at(s->whole, from + 1), from, to);
    return is_new ? x : DO_WITH(FLATTEN, x, INT_ATTR("start_dim", to), INT_ATTR("end_dim", to + 1));
}

// ---- Lists of tensors

Value *convert_sequence_empty(const Conversion *c) {
    return new_sequence(c, dtype_or(c, "dtype", JIT_F32), (OnnxSequence){0});
}

static Value *as_item(const Conversion *c, int index) {
    Value *x = input_of(c, index);
    return x && x->type.dtype == dtype_of(c)
               ? x
               : refuse_node(c, JIT_ERR_DTYPE, "input %d must be of %s", index + 1, dtype_name(dtype_of(c)));
}

Value *convert_sequence_construct(const Conversion *c) {
    OnnxSequence s = {0};
    for (int i = 0; i < c->node->input_count; i++) PUSH(c->graph->arena, &s.items, as_item(c, i));
    return new_sequence(c, dtype_of(c), s);
}

// A position from -length to `last`, made non-negative. It is `last` by default, and -1 after a refusal.
static int known_position(const Conversion *c, Value *given, int length, int last) {
    const Tensor *known = given ? final_constant(given) : NULL;
    if (given && (!known || type_elements(&known->type) != 1 || !dtype_in(known->type.dtype, SIGNED_INTEGERS)))
        refuse_node(c, JIT_ERR_UNSUPPORTED, "the position must be a constant integer");
    int64_t position = known && !c->graph->error.status ? tensor_get(known, 0).i : last;
    if (position < -length || position > last)
        refuse_node(c, JIT_ERR_INDEX, "position %" PRId64 " is out of range for %d tensors", position, length);
    return c->graph->error.status ? -1 : wrap_axis(position, length);
}

// Sequences share a list as far as they agree, so a chain of appends takes linear time and memory. The first to append
// to a list takes its next place, which is NULL until then.
Value *convert_sequence_edit(const Conversion *c) {
    bool inserts = is_op(c, "SequenceInsert");
    OnnxSequence given = first_input(c), edited = {.carried = given.carried};
    ValueList items = items_of(c, &given), *list = &edited.items;
    int at = known_position(c, input_of(c, 1 + inserts), items.count, items.count - !inserts);
    if (at < 0) return NULL;
    assert(at <= items.count && (items.items || !items.count));
    if (at == items.count && at < items.capacity && !items.items[at]) *list = items;
    while (list->count < at) PUSH(c->graph->arena, list, items.items[list->count]);
    if (inserts) PUSH(c->graph->arena, list, as_item(c, 1));
    for (int i = at + !inserts; i < items.count; i++) PUSH(c->graph->arena, list, items.items[i]);
    return new_sequence(c, dtype_of(c), edited);
}

// ---- Either

Value *convert_sequence_length(const Conversion *c) {
    OnnxSequence s = first_input(c);
    if (!s.whole) return integer(c, s.items.count);
    return s.sizes ? DO(SIZE, s.sizes) : size_along(s.whole, s.axis);
}

// To be picked at run time, the tensors of a list must have one shape.
Value *convert_sequence_at(const Conversion *c) {
    OnnxSequence s = first_input(c);
    Value *position = input_of(c, 1);
    if (!s.whole && s.items.count && !final_constant(position))
        s = (OnnxSequence){.whole = formula_apply(OP_STACK, s.items.items, s.items.count, NULL, 0), .drops_axis = true};
    if (s.whole) return part_at(&s, position);
    int at = known_position(c, position, s.items.count, s.items.count - 1);
    return at < 0 || !s.items.items ? NULL : s.items.items[at];
}

Value *convert_concat_from_sequence(const Conversion *c) {
    OnnxSequence s = first_input(c);
    bool is_new = flag_or(c, "new_axis", false);
    if (!attr_of(c, "axis", NULL).kind) return refuse_node(c, JIT_ERR_FORMAT, "attribute 'axis' is missing");
    if (s.whole) return joined_parts(c, &s, int_or(c, "axis", 0), is_new);
    return APPLY_WITH(c->graph, is_new ? OP_STACK : OP_CONCAT, s.items.items, s.items.count,
                      ATTRS(attr_of(c, "axis", "axis")));
}
