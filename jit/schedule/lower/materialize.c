// Builds the nests for each kind of stored value: maps, reductions, scans and scatters.
#include "jit/schedule/lower/materialize.h"
#include "jit/schedule/lower/lower_steps.h"

#include "lib/graph/operands.h"

static Root root_over(const Type *type, const Value *value, const Place *place,
                      void (*build)(Lowering *, const Root *, const Index *)) {
    Root root = {type->rank, .build = build, .value = value, .place = place, .writer = value->producer};
    memcpy(root.shape, sizes_of(type).at, sizeof(AxisSizes));
    return root;
}

static jit_dtype place_dtype(const Scheduler *s, const Place *place) { return buffer_at(s, place->buffer)->dtype; }

static void store_at(Lowering *l, const Root *root, const Index *index, int expr) {
    Affine address = address_in(l->nest, root->place, &root->value->type, index);
    expr = nest_cast(l->nest, expr, place_dtype(l->scheduler, root->place));
    int store = nest_store(l->nest, root->place->buffer, &address, expr);
    if (root->writer->op->fuses_as != STRUCTURAL) l->nest->exprs.items[store].origin = root->writer->origin;
}

// Whether the root copies an input to the same addresses of an output, as when a concat extends a cache. If the caller
// passes the same memory for both, a launch that does nothing else is skipped.
static bool may_be_in_place(const Scheduler *s, const Root *root) {
    const Value *source =
        node_is(root->value->producer, OP_IDENTITY) ? node_input(root->value->producer, 0) : root->value;
    if (!node_is(source->producer, OP_PARAMETER) || !is_output(s, root->place->buffer)) return false;
    const Place *from = notes_of(s, source)->place;
    for (int axis = 0; axis < root->rank; axis++)
        if (root->shape[axis] > 1 && from->stride[axis] != root->place->stride[axis]) return false;
    return !root->place->offset && !buffer_at(s, from->buffer)->is_constant;
}

static void build_map(Lowering *l, const Root *root, const Index *index) {
    store_at(l, root, index, lower_value(l, root->value, index));
    l->nest->stands_alone = may_be_in_place(l->scheduler, root);
}

// Writes the value to `place`. A concat is written with one root for each operand, so it may have any number of them.
static void write_part(Scheduler *s, const Value *value, const Place *place, const Node *writer) {
    const Node *node = value->producer;
    if (!type_elements(&value->type)) return;
    if (!node_is(node, OP_CONCAT) || notes_of(s, value)->place) {
        Root root = root_over(&value->type, value, place, build_map);
        root.writer = writer;
        add_root(s, &root);
        return;
    }
    Place part = *place;
    for (int i = 0, axis = node_axis(node); i < node->operand_count; i++) {
        write_part(s, node_input(node, i), &part, writer);
        part.offset += size_at(input_type(node, i), axis) * part.stride[axis];
    }
}

static void write_value(Scheduler *s, const Value *value, const Place *place) {
    write_part(s, value, place, value->producer);
}

const Place *copy_to_temporary(Scheduler *s, const Value *value, jit_dtype dtype) {
    const Place *place = temporary_place(s, &value->type, dtype, value->name);
    write_value(s, value, place);
    return place;
}

const Place *store_in_temporary(Scheduler *s, const Value *value) {
    // A reshape needs row-major order, and asks again if it finds a concat in another.
    bool may_follow = node_is(value->producer, OP_CONCAT) && !notes_of(s, value)->place;
    const Place *place = may_follow ? temporary_like_source(s, value, value->type.dtype)
                                    : temporary_place(s, &value->type, value->type.dtype, value->name);
    write_value(s, value, place);
    notes_of(s, value)->is_stored = true;
    return notes_of(s, value)->place = place;
}

int accumulate_as(Nest *nest, OpCode reduction, const Node *node, int term) {
    jit_dtype dtype = nest->exprs.items[term].dtype;
    OpCode op = ops[reduction].combiner;
    if (dtype == JIT_BOOL && op == OP_MAXIMUM) op = OP_LOGICAL_OR;
    if (dtype == JIT_BOOL && op == OP_MINIMUM) op = OP_LOGICAL_AND;
    Expr model = {
        .op = op, .value = reduction_identity(reduction, dtype), .name = node->outputs->name, .origin = node->origin};
    return nest_accumulate(nest, &model, term);
}

static OpCode reduction_of(const Node *node) { return node->op->fuses_as == CONTRACTION ? OP_SUM : node->op->code; }

static void build_identity(Lowering *l, const Root *root, const Index *index) {
    const Node *node = root->value->producer;
    jit_dtype dtype = root->value->type.dtype;
    store_at(l, root, index, nest_constant(l->nest, dtype, reduction_identity(reduction_of(node), dtype)));
}

static int lower_term(Lowering *l, const Node *node, const Index *index) {
    return nest_cast(l->nest, lower_value(l, node_input(node, 0), index),
                     accumulating_dtype(node->outputs->type.dtype));
}

Affine total_address(const Nest *nest, const Node *node, const Place *place, const Index *index) {
    Type domain = reduced_domain(node);
    uint64_t reduced = reduced_axes(node);
    bool keeps_dims = node->outputs->type.rank == domain.rank;
    Place spread = {place->buffer, .offset = place->offset};
    for (int axis = 0, result_axis = 0; axis < domain.rank; axis++) {
        if (!(reduced & bit(axis))) spread.stride[axis] = place->stride[result_axis];
        result_axis += keeps_dims || !(reduced & bit(axis));
    }
    return address_in(nest, &spread, &domain, index);
}

static void build_reduction(Lowering *l, const Root *root, const Index *index) {
    const Node *node = root->value->producer;
    Affine address = total_address(l->nest, node, root->place, index);
    int total = accumulate_as(l->nest, node->op->code, node, lower_term(l, node, index));
    nest_store_total(l->nest, root->place->buffer, &address, total);
    bool reduces_rows =
        rounds_by_order(&l->nest->exprs.items[total]) && root->rank && root->reduced_axes & bit(root->rank - 1);
    for (int axis = next_bit(root->reduced_axes, 0); axis < root->rank; axis++)
        reduces_rows &= root->reduced_axes & bit(axis) || root->shape[axis] == 1;
    for (int loop = 0; loop < l->nest->loop_count; loop++)
        l->nest->loops[loop].is_in_row = reduces_rows && l->nest->loops[loop].is_reduced;
}

static void build_scan(Lowering *l, const Root *root, const Index *index) {
    const Node *node = root->value->producer;
    store_at(l, root, index, accumulate_as(l->nest, node->op->code, node, lower_term(l, node, index)));
}

static void build_scatter_base(Lowering *l, const Root *root, const Index *index) {
    store_at(l, root, index, lower_value(l, node_input(root->value->producer, 0), index));
    l->nest->stands_alone = true; // so that it can be skipped, when the update is in place
}

// The loops run over the updates tensor. Its leading axes select an update, and the others select an element of that
// update's slice.
static void build_scatter(Lowering *l, const Root *root, const Index *index) {
    const Node *node = root->value->producer;
    const Type *target = &root->value->type, *indices = input_type(node, 1), *updates = input_type(node, 2);
    int listing_axes = indices->rank - 1, indexed_axes = (int)size_at(indices, listing_axes);
    int offset = nest_constant(l->nest, JIT_I64, (Scalar){0});
    for (int axis = 0; axis < indexed_axes; axis++) {
        Index *entry = index_create(l->nest->arena, indices->rank);
        memcpy(entry->axis, index->axis, (size_t)listing_axes * sizeof(Affine));
        entry->axis[listing_axes].offset = axis;
        int position =
            checked_position(l->nest, node, lower_value(l, node_input(node, 1), entry), size_at(target, axis));
        offset = add_to_offset(l->nest, axis ? offset : NONE, position, root->place->stride[axis]);
    }
    Place slice = {root->place->buffer, .offset = root->place->offset};
    for (int axis = indexed_axes; axis < target->rank; axis++)
        slice.stride[listing_axes + axis - indexed_axes] = root->place->stride[axis];
    const Op *combiner = scatter_combiner(node);
    Expr update = {EXPR_STORE_UPDATE,
                   combiner ? combiner->code : OP_IDENTITY,
                   target->dtype,
                   .operand_count = 2,
                   .operand = {lower_value(l, node_input(node, 2), index), offset},
                   .origin = node->origin};
    nest_add(l->nest, update, &(Access){slice.buffer, true, true, .at = address_in(l->nest, &slice, updates, index)});
    l->nest->stands_alone = true;
}

static void add_scatter(Scheduler *s, const Node *node, const Place *place) {
    Root base = root_over(&node->outputs->type, node->outputs, place, build_scatter_base);
    add_root(s, &base);
    if (!type_elements(input_type(node, 2))) return;
    Root updates = root_over(input_type(node, 2), node->outputs, place, build_scatter);
    updates.reduced_axes = bit(input_type(node, 1)->rank - 1) - 1;
    add_root(s, &updates);
}

static void add_accumulation(Scheduler *s, const Node *node, const Place *place) {
    bool is_scan = node->op->fuses_as == SCAN;
    Type domain = reduced_domain(node);
    Root root = root_over(&domain, node->outputs, place, is_scan ? build_scan : build_reduction);
    if (!type_elements(&domain)) {
        root = root_over(&node->outputs->type, node->outputs, place, build_identity);
    } else if (node_is(node, OP_CONTRACT)) {
        if (!add_contraction(s, node, place)) add_dot(s, node, place);
        return;
    } else {
        root.reduced_axes = is_scan ? bit(node_axis(node)) : reduced_axes(node);
    }
    add_root(s, &root);
}

static void materialize(Scheduler *s, const Value *value) {
    const Node *node = value->producer;
    OpClass class = node->op->fuses_as;
    ValueNotes *notes = notes_of(s, value);
    bool has_totals = class == REDUCTION || class == CONTRACTION;
    jit_dtype dtype = has_totals ? accumulating_dtype(value->type.dtype) : value->type.dtype;
    const Place *place = notes->destination;
    if (!place || dtype != value->type.dtype) place = temporary_like_source(s, value, dtype);
    if (has_totals || class == SCAN)
        add_accumulation(s, node, place);
    else if (class == SCATTER)
        add_scatter(s, node, place);
    else
        write_value(s, value, place);
    if (!notes->place) notes->place = place;
    if (notes->destination && notes->destination != place) write_value(s, value, notes->destination);
}

// A kernel replaces a bad index with a valid one and reports it afterwards. An empty axis has no valid index, so the
// scheduler reports that case itself.
static bool indexes_an_empty_axis(const Node *node) {
    if (node_is(node, OP_GATHER)) return !type_elements(input_type(node, 0)) && type_elements(&node->outputs->type);
    return node_is(node, OP_SCATTER_ND) && !type_elements(input_type(node, 0)) && type_elements(input_type(node, 2));
}

jit_status make_nests(Scheduler *s) {
    EACH_NODE (node, s->executor->body) {
        if (indexes_an_empty_axis(node))
            return fail_at_origin(s->error, node->origin, JIT_ERR_INDEX,
                                  "every index is out of range for an axis of size 0");
        const ValueNotes *notes = node->output_count ? notes_of(s, node->outputs) : NULL;
        if (!notes || !notes->is_needed) continue;
        if (notes->is_stored && (notes->destination || !find_place(s, node->outputs))) materialize(s, node->outputs);
    }
    return JIT_OK;
}
