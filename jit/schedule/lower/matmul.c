// The nests of a matrix product: one that packs the right operand into panels and a contraction, or, when there are too
// few rows or columns to repay packing, an ordinary reduction of products.
#include "jit/schedule/lower/materialize.h"

enum { LEAST_ROWS = 4, LEAST_COLUMNS = 5 };

// The product's axes are the batch's, then rows, columns and depth, with 1 for an axis that a vector operand lacks.
typedef struct {
    int rank, rows, columns, depth;
    int64_t shape[JIT_MAX_RANK + 1];
} Axes;

static Axes axes_of(const Node *matmul) {
    const Type *left = input_type(matmul, 0), *right = input_type(matmul, 1), *result = &matmul->outputs->type;
    int batch = result->rank - (left->rank > 1) - (right->rank > 1);
    Axes axes = {batch + 3, batch, batch + 1, batch + 2, {0}};
    memcpy(axes.shape, result->dim, (size_t)batch * sizeof *axes.shape);
    axes.shape[axes.rows] = left->rank > 1 ? left->dim[left->rank - 2] : 1;
    axes.shape[axes.columns] = right->rank > 1 ? right->dim[right->rank - 1] : 1;
    axes.shape[axes.depth] = left->dim[left->rank - 1];
    return axes;
}

// The index of a matrix whose last two axes are these axes of the product. NONE leaves one out.
static Index *matrix_index(Arena *arena, const Axes *axes, const Index *product, int first, int second) {
    Index *index = index_create(arena, axes->rows + (first != NONE) + (second != NONE));
    memcpy(index->axis, product->axis, (size_t)axes->rows * sizeof(Affine));
    if (first != NONE) index->axis[axes->rows] = product->axis[first];
    if (second != NONE) index->axis[index->rank - 1] = product->axis[second];
    return index;
}

static void build_product(Lowering *l, const Root *root, const Index *index) {
    const Node *matmul = root->value->producer;
    Nest *nest = l->nest;
    Axes axes = axes_of(matmul);
    int rows = input_type(matmul, 0)->rank > 1 ? axes.rows : NONE,
        columns = input_type(matmul, 1)->rank > 1 ? axes.columns : NONE;
    jit_dtype dtype = accumulating_dtype(root->value->type.dtype);
    int left = lower_value(l, node_input(matmul, 0), matrix_index(nest->arena, &axes, index, rows, axes.depth));
    int right = lower_value(l, node_input(matmul, 1), matrix_index(nest->arena, &axes, index, axes.depth, columns));
    left = nest_cast(nest, left, dtype);
    right = nest_cast(nest, right, dtype);
    Affine address =
        address_in(nest, root->place, &root->value->type, matrix_index(nest->arena, &axes, index, rows, columns));
    nest_store_total(nest, root->place->buffer, &address,
                     accumulate_as(nest, OP_SUM, matmul, nest_apply(nest, OP_MULTIPLY, left, right)));
}

// A product of halves reads f32 copies of its operands. The f32 totals of a sum of halves will not do as such a copy,
// since they have not been rounded yet.
static const Place *operand_place(Scheduler *s, const Value *value) {
    ValueNotes *notes = notes_of(s, value);
    jit_dtype dtype = accumulating_dtype(value->type.dtype);
    if (dtype == value->type.dtype) return find_place(s, value) ? notes->place : store_in_temporary(s, value);
    if (!notes->widened) notes->widened = copy_to_temporary(s, value, dtype);
    return notes->widened;
}

static Nest *nest_over(Scheduler *s, const Axes *axes, Index **index) {
    Nest *nest = nest_create(s->arena);
    *index = index_create(s->arena, axes->rank);
    for (int axis = 0; axis < axes->rank; axis++)
        (*index)->axis[axis].stride[nest_add_loop(nest, axes->shape[axis], axis == axes->depth)] = 1;
    return nest;
}

static uint64_t loops_longer_than_one(const Nest *nest) {
    uint64_t loops = 0;
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (nest->loops[loop].extent > 1) loops |= bit(loop);
    return loops;
}

// The last panel's spare columns are multiplied like the others. Their products are never stored, but if they held
// subnormals, the multiplications would be slow.
static void zero_spare_columns(Scheduler *s, const Nest *copy, int64_t columns, int64_t width) {
    if (columns % width == 0) return;
    Nest *fill = nest_with_loops_of(copy);
    Access panels = copy->accesses.items[1];
    int vector = nest_loop_with_role(copy, LOOP_VECTOR), panel = copy->loops[vector].tiled_by;
    panels.at.offset = columns / width * panels.at.stride[panel] + columns % width;
    nest_store(fill, panels.buffer, &panels.at, nest_constant(fill, copy->exprs.items->dtype, (Scalar){0}));
    fill->loops[vector] = (Loop){width - columns % width, LOOP_VECTOR, .tiled_by = NONE};
    fill->parts = 0;
    nest_keep_loops(fill, ~bit(panel));
    nest_sort_loops(fill, 0);
    add_nest(s, fill);
}

// Copies `right` into panels: [batch][panel][depth][width]. Returns the access by which the contraction reads them.
static Access pack(Scheduler *s, const Node *matmul, const Nest *product, const Axes *axes, const Access *right) {
    int64_t width = (int64_t)product->lanes * product->parts, depth = axes->shape[axes->depth];
    uint64_t batch = affine_loops(product, &right->at) & (bit(axes->rows) - 1);
    jit_dtype dtype = buffer_at(s, right->buffer)->dtype;
    Affine at = {0};
    int64_t elements = round_up(axes->shape[axes->columns], width) * depth;
    at.stride[axes->columns] = depth;
    at.stride[axes->depth] = width;
    for (int axis = axes->rows - 1; axis >= 0; axis--) {
        at.stride[axis] = batch & bit(axis) ? elements : 0;
        elements *= batch & bit(axis) ? axes->shape[axis] : 1;
    }
    int buffer = add_buffer(s, dtype, elements, node_input(matmul, 1)->name);

    Nest *copy = nest_with_loops_of(product);
    int store = nest_store(copy, buffer, &at, nest_load(copy, right->buffer, dtype, &right->at));
    copy->exprs.items[store].origin = matmul->origin;
    copy->kind = STAGE_GENERAL;
    copy->stands_alone = true;
    copy->loops[axes->depth].is_reduced = false;
    copy->loops[axes->columns].role = LOOP_VECTOR;
    nest_keep_loops(copy, batch | bit(axes->columns) | bit(axes->depth));
    int columns = copy->loop_count - 2;
    nest_tile_loop(copy, columns, width);
    copy->accesses.items[1].at.stride[columns + 1] = 1;
    zero_spare_columns(s, copy, axes->shape[axes->columns], width);
    if (right->at.stride[axes->depth] == 1 && right->at.stride[axes->columns] != 1)
        make_transposing(s->target, copy, columns + 2);
    nest_sort_loops(copy, 0);
    add_nest(s, copy);
    return (Access){buffer, .at = at};
}

// The rows are the longest loop that the right operand ignores: batches that share it count as more rows.
static void choose_rows(Nest *nest) {
    int rows = NONE;
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (!nest->accesses.items[1].at.stride[loop] &&
            (rows == NONE || nest->loops[loop].extent > nest->loops[rows].extent))
            rows = loop;
    if (rows == NONE) rows = nest_add_loop(nest, 1, false);
    nest->loops[rows].role = LOOP_ACROSS;
    nest_sort_loops(nest, 0);
}

static void add_contraction(Scheduler *s, const Node *matmul, const Place *place, bool has_weights) {
    const Value *left = node_input(matmul, 0), *right = node_input(matmul, 1);
    jit_dtype dtype = accumulating_dtype(left->type.dtype);
    const Place *left_place = operand_place(s, left), *right_place = operand_place(s, right);
    Axes axes = axes_of(matmul);
    Index *index = NULL;
    Nest *nest = nest_over(s, &axes, &index);
    nest->kind = STAGE_CONTRACT;
    nest->has_weights = has_weights;
    nest->lanes = s->target->vector_bytes / dtype_size(dtype);
    nest->parts = s->target->vector_registers / 8;

    int rows = left->type.rank > 1 ? axes.rows : NONE;
    Affine left_at = address_in(nest, left_place, &left->type, matrix_index(s->arena, &axes, index, rows, axes.depth));
    Affine right_at =
        address_in(nest, right_place, &right->type, matrix_index(s->arena, &axes, index, axes.depth, axes.columns));
    Affine result_at =
        address_in(nest, place, &matmul->outputs->type, matrix_index(s->arena, &axes, index, rows, axes.columns));
    Access packed = pack(s, matmul, nest, &axes, &(Access){right_place->buffer, .at = right_at});
    int left_load = nest_load(nest, left_place->buffer, dtype, &left_at);
    int product = nest_apply(nest, OP_MULTIPLY, left_load, nest_load(nest, packed.buffer, dtype, &packed.at));
    nest_store_total(nest, place->buffer, &result_at, accumulate_as(nest, OP_SUM, matmul, product));

    nest->loops[axes.columns].role = LOOP_VECTOR;
    nest_keep_loops(nest, loops_longer_than_one(nest) | bit(axes.depth));
    coalesce_loops(&nest, 1, 0, nest->loop_count);
    choose_rows(nest);
    add_nest(s, nest);
}

static bool is_weight(const Scheduler *s, const Value *value) {
    while (value->producer->op->fuses_as == VIEW) value = node_input(value->producer, 0);
    return node_is(value->producer, OP_PARAMETER) &&
           value_constant(node_input(s->executor, notes_of(s, value)->place->buffer));
}

void add_matmul(Scheduler *s, const Node *matmul, const Place *place) {
    const Value *right = node_input(matmul, 1);
    Axes axes = axes_of(matmul);
    int64_t columns = axes.shape[axes.columns],
            right_matrices = type_elements(&right->type) / columns / axes.shape[axes.depth];
    int64_t rows_per_matrix = type_elements(&matmul->outputs->type) / columns / right_matrices;
    bool has_weights = is_weight(s, right); // weights are packed only once, so any number of rows repays it
    if (dtype_in(right->type.dtype, FLOATS) && columns >= LEAST_COLUMNS &&
        (has_weights || rows_per_matrix >= LEAST_ROWS)) {
        add_contraction(s, matmul, place, has_weights);
        return;
    }
    Root root = {axes.rank, .reduced_axes = bit(axes.depth), .build = build_product, .value = matmul->outputs,
                 .place = place};
    memcpy(root.shape, axes.shape, sizeof axes.shape);
    add_root(s, &root);
}
