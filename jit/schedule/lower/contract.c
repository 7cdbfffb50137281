// The nests of a contraction: one that packs the right operand into panels, if it is packed, and the contracting nest.
//
// Nothing here knows a matrix product from a convolution. Each loop gets its part from the strides alone: the columns
// run along the lanes, the rows are the loops that the right operand ignores, the summed loops are the depth, and
// whatever is left is a batch.
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/lower/deep.h"
#include "jit/schedule/lower/fields.h"
#include "jit/schedule/lower/materialize.h"
#include "jit/schedule/lower/method.h"
#include "jit/schedule/lower/operand_place.h"
#include "lib/graph/operands.h"

// A loop for each axis of the products, and the accesses that choose_method expects.
static Nest *nest_of_products(Scheduler *s, const Node *node, const Place *const *operands, const Place *result) {
    Type domain = reduced_domain(node);
    uint64_t summed = reduced_axes(node);
    Nest *nest = nest_create(s->arena);
    Index *index = index_create(s->arena, domain.rank);
    for (int is_reduced = 0; is_reduced <= 1; is_reduced++)
        for (int axis = 0; axis < domain.rank; axis++)
            if (size_at(&domain, axis) > 1 && (summed >> axis & 1) == (uint64_t)is_reduced)
                index->axis[axis].stride[nest_add_loop(nest, size_at(&domain, axis), is_reduced)] = 1;
    for (int i = 0; i < 2; i++) {
        const Place *place = operands[i];
        PUSH(s->arena, &nest->accesses,
             (Access){place->buffer, .at = address_in(nest, place, input_type(node, i), index)});
    }
    PUSH(s->arena, &nest->accesses,
         (Access){result->buffer, .writes = true, .at = total_address(nest, node, result, index)});
    coalesce_loops(&nest, 1, 0, nest->loop_count);
    return nest;
}

static int transposable_loop(const Target *target, const Nest *copy) {
    for (int loop = 0; loop < copy->loop_count; loop++)
        if (copy->accesses.items->at.stride[loop] == 1 && copy->loops[loop].tiled_by == NONE &&
            copy->loops[loop].extent >= max64(square_size(target, copy, loop) / 2, QUAD))
            return loop;
    return NONE;
}

// Filling one panel after another would read a single cache line from each row of the source. So fill a few rows of
// every panel, and then the next few.
static void read_rows_in_bands(Nest *copy) {
    enum { BAND_ROWS = 16 }; // a limit on the streams that are read at once
    int last = copy->loop_count - 1;
    if (copy->loops[last].role == LOOP_VECTOR) return;
    nest_tile_loop(copy, last, BAND_ROWS);
    nest_move_loop(copy, last, copy->loops[nest_loop_with_role(copy, LOOP_VECTOR)].tiled_by);
}

// Copies the right operand into panels, [batch][panel][depth][width][group], and returns the access that reads them.
// Its address is right at the start of each panel. A panel of one block of weights is too short a run for a
// prefetcher, so those go [panel][batch]. The width is a panel's columns, and a group is the steps of the depth that
// one instruction takes.
static Access pack(Scheduler *s, const Node *node, const Nest *products, const Method *method, int lanes) {
    const Access *source = &products->accesses.items[method->right];
    enum { SHORT_PANEL_BYTES = 2048 }; // a limit: up to this, a panel is laid out with the others of its columns
    jit_dtype dtype = buffer_at(s, source->buffer)->dtype;
    uint64_t loops = affine_loops(products, &source->at);
    int first_reduced = nest_first_reduced(products), group = method->multiplier->group;
    int64_t width = (int64_t)lanes * method->parts, elements = width * group;
    Affine at = {0};
    if (group > 1) at.stride[products->loop_count - 1] = 1;
    uint64_t depth = loops & ~(bit(first_reduced) - 1) & ~(group > 1 ? bit(products->loop_count - 1) : 0);
    uint64_t batch = loops & (bit(first_reduced) - 1) & ~bit(method->columns);
    elements = nest_lay_out(products, depth, elements, &at);
    bool is_short = buffer_at(s, source->buffer)->is_constant && elements * dtype_size(dtype) <= SHORT_PANEL_BYTES;
    if (is_short) elements = nest_lay_out(products, batch, elements, &at);
    at.stride[method->columns] = elements / width;
    elements *= ceil_div(products->loops[method->columns].extent, width);
    if (!is_short) elements = nest_lay_out(products, batch, elements, &at);
    int buffer = add_buffer(s, dtype, elements, node_input(node, method->right)->name);
    buffer_at(s, buffer)->is_constant = buffer_at(s, source->buffer)->is_constant;

    Nest *copy = nest_with_loops_of(products);
    int store = nest_store(copy, buffer, &at, nest_load(copy, source->buffer, dtype, &source->at));
    copy->exprs.items[store].origin = node->origin;
    copy->stands_alone = true;
    copy->lanes = lanes;
    copy->parts = source->at.stride[method->columns] == 1 && group == 1 ? method->parts : 0;
    copy->loops[method->columns].role = LOOP_VECTOR;
    nest_move_loop(copy, method->columns, first_reduced - 1);
    for (int loop = 0; loop < copy->loop_count; loop++) copy->loops[loop].is_reduced = false;
    nest_keep_loops(copy, affine_loops(copy, &copy->accesses.items->at));
    int columns = nest_loop_with_role(copy, LOOP_VECTOR);
    nest_tile_loop(copy, columns, width);
    copy->accesses.items[1].at.stride[columns + 1] = group;
    coalesce_loops(&copy, 1, 0, copy->loop_count);
    int across = copy->parts || group > 1 ? NONE : transposable_loop(s->target, copy);
    if (across != NONE) make_transposing(copy, across, square_size(s->target, copy, across));
    if (copy->parts && across == NONE) read_rows_in_bands(copy);
    nest_sort_loops(copy, 0);
    add_nest(s, copy);
    return (Access){buffer, .at = at};
}

// The innermost summed loops, up to a slab's worth of steps, run in registers. The loop that crosses that limit is cut
// into even tiles.
static void cut_slabs(Nest *nest, int64_t room) {
    for (int loop = nest->loop_count - 1; loop >= 0 && nest->loops[loop].is_reduced && room > 1; loop--) {
        int64_t extent = nest->loops[loop].extent;
        nest->loops[loop].role = LOOP_DEPTH;
        if (extent > room) nest_tile_loop(nest, loop, ceil_div(extent, ceil_div(extent, room)));
        room /= extent;
    }
}

// Vectors of sums are stored whole. A result that is not contiguous along the columns goes through a temporary, and the
// nest that is returned copies it from there.
static Nest *stage_result(Scheduler *s, const Node *node, Nest *products, jit_dtype dtype) {
    Access *result = &products->accesses.items[CONTRACTION_RESULT], staged = {.writes = true};
    if (result->at.stride[nest_loop_with_role(products, LOOP_VECTOR)] == 1) return NULL;
    uint64_t kept = bit(nest_first_reduced(products)) - 1;
    staged.buffer =
        add_buffer_over(s, products, kept, &(Expr){.dtype = dtype, .name = node->outputs->name}, &staged.at);
    Nest *copy = nest_with_loops_of(products);
    nest_store(copy, result->buffer, &result->at, nest_load(copy, staged.buffer, dtype, &staged.at));
    nest_keep_loops(copy, kept);
    for (int loop = 0; loop < copy->loop_count; loop++) copy->loops[loop].role = LOOP_PLAIN;
    *result = staged;
    return copy;
}

// The right operand is packed in whatever order the depth has, so the depth follows the left operand through memory.
static void order_depth_as_left(Nest *products, int left) {
    const int64_t *stride = products->accesses.items[left].at.stride;
    for (int first = nest_first_reduced(products), loop = first + 1; loop < products->loop_count; loop++)
        for (int at = loop; at > first && abs64(stride[at - 1]) < abs64(stride[at]); at--)
            nest_move_loop(products, at, at - 1);
}

// Views that no strides can express, such as the reshape of a permute, only cost a copy in the stored type.
static const Place *storage_beneath_views(Scheduler *s, const Value *value) {
    const Place *place = storage_of(s, value);
    const Node *node = value->producer;
    return place || (node->op->fuses_as != VIEW && !is_exact_cast(node))
               ? place
               : storage_beneath_views(s, node_input(node, 0));
}

static ContractionOperand describe_operand(Scheduler *s, const Value *value) {
    const Place *stored = storage_beneath_views(s, value);
    return (ContractionOperand){stored ? buffer_at(s, stored->buffer)->dtype : value->type.dtype,
                                notes_of(s, value)->is_constant, .is_computed = !stored};
}

// How the operands are read.
typedef struct {
    Method method;
    Fields fields;        // of the right operand, if it is read as bytes that hold several elements
    int64_t field_stride; // of the left operand, from one of those fields to the next
} Reading;

static Nest *nest_for(Scheduler *s, const Node *node, const Place *const *places, const Place *result,
                      int split_operand, Reading *reading) {
    Nest *products = nest_of_products(s, node, places, result);
    bool is_possible = split_operand == NONE ||
                       take_out_field_loop(products, split_operand, reading->fields.per_byte, &reading->field_stride);
    return is_possible ? products : NULL;
}

// Returns the nest of the products, with the operands where the method wants them, or NULL if there is no method.
// `split_operand` is NONE, or an operand that must be the right one, and be read as fields.
static Nest *place_operands(Scheduler *s, const Node *node, const Place *result, int split_operand, Reading *reading) {
    jit_dtype dtype = accumulating_dtype(node->outputs->type.dtype);
    Method *method = &reading->method;
    const Value *values[] = {node_input(node, 0), node_input(node, 1)};
    ContractionOperand operands[] = {describe_operand(s, values[0]), describe_operand(s, values[1])};
    const Place *places[] = {likely_place(s, values[0]), likely_place(s, values[1])};
    reading->fields = split_operand == NONE ? (Fields){.per_byte = 1} : fields_of(s, values[split_operand]);
    if (split_operand != NONE) {
        places[split_operand] = reading->fields.place;
        if (!places[split_operand]) return NULL;
        operands[split_operand] =
            (ContractionOperand){JIT_U8, buffer_at(s, places[split_operand]->buffer)->is_constant, .has_fields = true};
    }
    Nest *products = nest_for(s, node, places, result, split_operand, reading);
    if (!products) return NULL;
    *method = choose_method(s, products, dtype, operands, NULL);
    if (method->right == NONE || (split_operand != NONE && method->right != split_operand)) return NULL;
    for (int i = 0; i < 2; i++)
        if (i != split_operand)
            places[i] =
                converted_place(s, values[i], i == method->right ? operands[i].dtype : method->multiplier->left);
    products = nest_for(s, node, places, result, split_operand, reading);
    if (!products) return NULL;
    if (operands[!method->right].is_computed) order_depth_as_left(products, !method->right);
    *method = choose_method(s, products, dtype, operands, method); // the strides may be others now
    return method->right == NONE ? NULL : products;
}

// The mask and the bytes take the registers of one row of sums.
static void add_field_loop(Nest *nest, const Reading *reading) {
    int first_depth = nest_loop_with_role(nest, LOOP_DEPTH);
    while (first_depth && nest->loops[first_depth - 1].role == LOOP_DEPTH) first_depth--;
    int loop = nest_add_loop(nest, reading->fields.per_byte, true);
    nest->loops[loop].role = LOOP_DEPTH;
    nest->accesses.items->at.stride[loop] = reading->field_stride;
    nest_move_loop(nest, loop, first_depth);
    nest->block_rows--;
}

bool add_contraction(Scheduler *s, const Node *node, const Place *place) {
    Reading reading;
    Nest *products = NULL;
    static const int split_operands[] = {1, 0, NONE};
    for (int i = 0; !products && i < COUNT_OF(split_operands); i++)
        products = place_operands(s, node, place, split_operands[i], &reading);
    if (!products) return false;
    Method method = reading.method;
    jit_dtype dtype = method.multiplier->sum;
    int lanes = s->target->vector_bytes / dtype_size(dtype), group = method.multiplier->group;
    Nest *total = cut_depth_for_threads(s, node, products, &method);
    Nest *strips = copy_strips(s, node, products, &method);
    if (group > 1) nest_split_loop(products, products->loop_count - 1, group);
    const Access *accesses = products->accesses.items, *left = &accesses[!method.right];
    Access right = method.is_packed ? pack(s, node, products, &method, lanes) : accesses[method.right];
    products->loops[method.columns].role = LOOP_VECTOR;
    Nest *copy = stage_result(s, node, products, dtype), *nest = nest_with_loops_of(products);

    int loaded = nest_load(nest, left->buffer, method.multiplier->left, &left->at);
    int stored = nest_load(nest, right.buffer, buffer_at(s, right.buffer)->dtype, &right.at);
    int factor = nest_cast(nest, loaded, dtype);
    int product = nest_apply(nest, OP_MULTIPLY, factor, nest_cast(nest, stored, dtype));
    const Access *result = &accesses[CONTRACTION_RESULT];
    nest_store_total(nest, result->buffer, &result->at, accumulate_as(nest, OP_SUM, node, product));
    nest->kind = STAGE_CONTRACT;
    nest->lanes = lanes;
    nest->parts = method.parts;
    nest->block_rows = method.block_rows;
    nest->multiplier = (int)(method.multiplier - multipliers);
    nest->fields = reading.fields.per_byte;
    if (group > 1) nest_keep_loops(nest, ~bit(nest->loop_count - 1)); // the multiplier takes a group at once
    for (int loop = 0; loop < nest_first_reduced(nest); loop++)
        if (!right.at.stride[loop]) nest->loops[loop].role = LOOP_ACROSS;
    coalesce_loops(&nest, 1, nest_first_reduced(nest), nest->loop_count);
    cut_slabs(nest, method.slab);
    nest_sort_loops(nest, 0);
    if (nest->fields > 1) add_field_loop(nest, &reading);
    if (strips) add_nest(s, strips);
    add_nest(s, nest);
    if (copy) add_nest(s, copy);
    if (total) add_nest(s, total);
    return true;
}
