// A contraction as an ordinary reduction of products, for when a block of registers would be mostly idle: tiny
// matrices, and a matrix times one vector or a few.
//
// The second is how a language model decodes, and there the matrix may be an expression over packed weights. It is
// lowered like any other, so the weights go from memory to registers and are never stored wide. A format usually keeps
// the two halves of a block in the two halves of its bytes, which is a concat. root.c unrolls the loop over such
// pieces, and the products of all pieces are added here, in one iteration.
#include "jit/schedule/cost/products.h"
#include "jit/schedule/lower/materialize.h"
#include "lib/graph/operands.h"

static int lower_factor(Lowering *l, const Node *node, int operand, const Index *index) {
    return nest_cast(l->nest, lower_value(l, node_input(node, operand), index),
                     accumulating_dtype(node->outputs->type.dtype));
}

static int multiply_add(const Target *target, Nest *nest, int a, int b, int sum) {
    jit_dtype dtype = nest->exprs.items[a].dtype;
    if (sum != NONE && target->has_fma && dtype_in(dtype, FLOATS))
        return nest_add(nest, (Expr){EXPR_APPLY, OP_FMA, dtype, .operand_count = 3, .operand = {a, b, sum}}, NULL);
    int product = nest_apply(nest, OP_MULTIPLY, a, b);
    return sum == NONE ? product : nest_apply(nest, OP_ADD, sum, product);
}

static void build_dot(Lowering *l, const Root *root, const Index *index) {
    const Node *node = root->value->producer;
    int term = NONE;
    for (const Index *piece = index; piece < index + l->unrolled; piece++) {
        int a = lower_factor(l, node, 0, piece), b = lower_factor(l, node, 1, piece);
        term = multiply_add(l->scheduler->target, l->nest, a, b, term);
    }
    Affine address = total_address(l->nest, node, root->place, index);
    nest_store_total(l->nest, root->place->buffer, &address, accumulate_as(l->nest, OP_SUM, node, term));
}

static bool is_strided(const Access *access, int loop) { return access->at.stride[loop] & ~INT64_C(1); }

// A strided load will do if it is of the small operand, which is worth copying into the order in which it is read.
static bool may_fill_lanes(const Nest *nest, int loop) {
    EACH (expr, nest->exprs) {
        const Access *access = expr_access(nest, expr);
        if (!access || !is_strided(access, loop)) continue;
        if (expr->kind != EXPR_LOAD || access->is_indexed ||
            nest_reuse(nest, affine_loops(nest, &access->at)) < LEAST_COPIED_REUSE)
            return false;
    }
    return true;
}

static void copy_into_order(Scheduler *s, Nest *nest, const Expr *load) {
    Access *access = &nest->accesses.items[load->access], copied = {0};
    uint64_t loops = affine_loops(nest, &access->at);
    copied.buffer = add_buffer_over(s, nest, loops, load, &copied.at);
    Nest *copy = nest_with_loops_of(nest);
    nest_store(copy, copied.buffer, &copied.at, nest_load(copy, access->buffer, load->dtype, &access->at));
    nest_keep_loops(copy, loops);
    for (int loop = 0; loop < copy->loop_count; loop++) copy->loops[loop].is_reduced = false;
    add_nest(s, copy);
    *access = copied;
}

// A block of a format is a short loop inside the loop over blocks. If it is whole vectors, it takes exactly one step.
static void fit_vectors_to_blocks(Scheduler *s, Nest *nest) {
    int first = nest_first_reduced(nest), last = nest->loop_count - 1, block = last;
    while (block >= first && !may_fill_lanes(nest, block)) block--;
    if (first >= last || block < first) return;
    int64_t extent = nest->loops[block].extent;
    int64_t lanes = min64(s->target->vector_bytes / nest_accumulator_size(nest), extent & -extent);
    if (lanes < QUAD || extent > MAX_STAGE_PARTS * lanes) return;
    nest_move_loop(nest, block, last);
    EACH (expr, nest->exprs)
        if (expr->kind == EXPR_LOAD && is_strided(expr_access(nest, expr), last)) copy_into_order(s, nest, expr);
    nest->loops[last].role = LOOP_VECTOR;
    nest->lanes = (int)lanes;
    nest->parts = (int)(extent / lanes);
}

// A depth that is contiguous in both operands is summed as a row is. The number of results, which grows with a cache,
// then changes neither the order of summation nor the kernel.
static bool sums_rows(const Nest *nest) {
    int last = nest->loop_count - 1;
    if (nest_first_reduced(nest) != last || nest->loops[last].extent <= QUAD) return false;
    EACH (access, nest->accesses)
        if (is_strided(access, last)) return false;
    return true;
}

static void finish_dot(Scheduler *s, Nest *nest) {
    coalesce_loops(&nest, 1, 0, nest->loop_count);
    nest_sort_loops(nest, 0);
    if (sums_rows(nest))
        nest->loops[nest->loop_count - 1].is_in_row = true;
    else
        fit_vectors_to_blocks(s, nest);
}

void add_dot(Scheduler *s, const Node *node, const Place *place) {
    Type domain = reduced_domain(node);
    Root root = {domain.rank,         .reduced_axes = reduced_axes(node),
                 .build = build_dot,  .finish = finish_dot,
                 .sums_pieces = true, .value = node->outputs,
                 .place = place};
    memcpy(root.shape, sizes_of(&domain).at, sizeof(AxisSizes));
    add_root(s, &root);
}
