#include "jit/schedule/lower/deep.h"

#include "jit/schedule/cost/choice.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/lower/materialize.h"

#include <math.h>

// ---- Segments

// Limits. A segment is long enough that storing its sums costs little beside making them.
enum { LEAST_SEGMENT_DEPTH = 512, MOST_CHUNKS = 32, TILE_ROWS = 128, TILE_COLUMNS = 256 };

// Only a sum down the columns of two matrices is cut. An ordinary product then gives a row the same bits among any
// number of rows.
static bool sums_over_outermost(const Scheduler *s, const Nest *products, int summed) {
    for (int i = 0; i < 2; i++) {
        const Access *operand = &products->accesses.items[i], *other = &products->accesses.items[!i];
        uint64_t own = (bit(summed) - 1) & ~affine_loops(products, &other->at);
        if (!own || buffer_at(s, operand->buffer)->is_constant) return false;
        EACH_BIT (loop, own)
            if (abs64(operand->at.stride[loop]) >= abs64(operand->at.stride[summed])) return false;
    }
    return true;
}

static int64_t count_tiles(const Nest *products, const Method *method) {
    ProductSizes sizes = product_sizes(products, method);
    return (int64_t)(sizes.batch * ceil(sizes.rows / TILE_ROWS) * ceil(sizes.columns / TILE_COLUMNS));
}

static int64_t count_segments(const Scheduler *s, const Node *node, const Nest *products, const Method *method) {
    const Target *target = s->target;
    int summed = nest_first_reduced(products);
    int64_t depth = nest_reuse(products, bit(summed) - 1), tiles = count_tiles(products, method);
    int64_t segments = min64(depth / LEAST_SEGMENT_DEPTH, MOST_CHUNKS / tiles);
    while (segments > 1 && products->loops[summed].extent % segments) segments--;
    if (segments < 2 || !sums_over_outermost(s, products, summed)) return 1;
    double bytes =
        (double)nest_work(products) / (double)depth * (double)(segments * dtype_size(method->multiplier->sum));
    double whole = to_nanoseconds(target, method->cycles);
    double adding = to_nanoseconds(target, target->machine->launch + 2 * bytes * cycles_per_byte(target, bytes));
    double cut = expected_nanoseconds(target, (KernelEstimate){whole, (double)(tiles * segments)}) + adding;
    return choose_whether(s, "cut the depth of", name_of(node->outputs),
                          expected_nanoseconds(target, (KernelEstimate){whole, (double)tiles}), cut)
               ? segments
               : 1;
}

Nest *cut_depth_for_threads(Scheduler *s, const Node *node, Nest *products, Method *method) {
    if (method->multiplier->group > 1 || products->loop_count >= MAX_SPLIT_LOOPS) return NULL;
    int64_t segments = count_segments(s, node, products, method);
    if (segments == 1) return NULL;
    int summed = nest_first_reduced(products);
    jit_dtype dtype = method->multiplier->sum;
    nest_split_loop(products, summed, products->loops[summed].extent / segments);
    products->loops[summed].is_reduced = false;
    nest_move_loop(products, summed, 0);
    products->loops[++method->columns].role = LOOP_VECTOR;

    Access *result = &products->accesses.items[CONTRACTION_RESULT], partial = {.writes = true};
    uint64_t kept = bit(summed + 1) - 1;
    partial.buffer =
        add_buffer_over(s, products, kept, &(Expr){.dtype = dtype, .name = node->outputs->name}, &partial.at);
    Nest *total = nest_with_loops_of(products);
    total->loops[method->columns].role = LOOP_PLAIN;
    total->loops[0].is_reduced = true;
    int sum = accumulate_as(total, OP_SUM, node, nest_load(total, partial.buffer, dtype, &partial.at));
    nest_store_total(total, result->buffer, &result->at, sum);
    nest_keep_loops(total, kept);
    nest_sort_loops(total, 0);
    total->stands_alone = true; // in one kernel with the products, it would take the segments away from the threads
    *result = partial;
    return total;
}

// ---- Strips

// The one loop over rows, if the left operand is a plain matrix that is contiguous along it. Otherwise NONE.
static int contiguous_rows(const Nest *products, const Method *method) {
    const int64_t *left = products->accesses.items[!method->right].at.stride;
    int summed = nest_first_reduced(products);
    uint64_t rows = (bit(summed) - 1) & ~affine_loops(products, &products->accesses.items[method->right].at);
    if (!is_one_bit(rows) || left[method->columns] || summed != products->loop_count - 1) return NONE;
    return left[next_bit(rows, 0)] == 1 ? next_bit(rows, 0) : NONE;
}

// A slab that is spread over more addresses than L2 holds is evicted between one panel and the next.
static bool repays_strips(const Scheduler *s, const Node *node, const Nest *products, const Method *method) {
    const Target *target = s->target;
    const Access *left = &products->accesses.items[!method->right];
    int summed = products->loop_count - 1;
    int64_t pitch = abs64(left->at.stride[summed]) * dtype_size(method->multiplier->left);
    if (pitch * min64(products->loops[summed].extent, method->slab) < target->l2_bytes) return false;
    const ProductCosts *costs = &target->machine->products;
    return choose_whether(
        s, "copy strips for", name_of(node->outputs), to_nanoseconds(target, method->cycles * (1 + costs->eviction)),
        to_nanoseconds(target, method->cycles + (double)bytes_touched(s, products, left) * costs->packed_byte[1]));
}

// A chunk takes all the columns that its strip serves. Blocks of them become a batch, each with its own copy of the
// strip, which leaves more chunks and smaller tiles of the result.
static void block_columns(Nest *products, Method *method) {
    enum { LEAST_COLUMNS = 512, WHOLE_PANELS = 64 };
    int64_t columns = products->loops[method->columns].extent, blocks = columns / LEAST_COLUMNS;
    while (blocks > 1 && columns % (blocks * WHOLE_PANELS)) blocks--;
    if (blocks < 2) return;
    nest_split_loop(products, method->columns, columns / blocks);
    nest_move_loop(products, method->columns++, 0);
}

Nest *copy_strips(Scheduler *s, const Node *node, Nest *products, Method *method) {
    Access *left = &products->accesses.items[!method->right], strips = {0};
    if (contiguous_rows(products, method) == NONE || method->multiplier->group > 1 ||
        buffer_at(s, left->buffer)->is_constant ||
        buffer_at(s, products->accesses.items[method->right].buffer)->is_constant ||
        products->loop_count >= MAX_SPLIT_LOOPS || !repays_strips(s, node, products, method))
        return NULL;
    block_columns(products, method);
    int rows = contiguous_rows(products, method), summed = products->loop_count - 1;
    uint64_t loops = (bit(summed + 1) - 1) & ~bit(method->columns);
    Nest *copy = nest_with_loops_of(products);
    for (int loop = 0; loop <= summed; loop++) copy->loops[loop].role = loop == rows ? LOOP_VECTOR : LOOP_PLAIN;
    copy->loops[summed].is_reduced = false;
    Expr held = {.dtype = method->multiplier->left, .name = node_input(node, !method->right)->name};
    strips.buffer = add_buffer_over(s, copy, loops, &held, &strips.at);
    copy->loops[rows].role = LOOP_PLAIN;
    int store = nest_store(copy, strips.buffer, &strips.at, nest_load(copy, left->buffer, held.dtype, &left->at));
    copy->exprs.items[store].origin = node->origin;
    nest_move_loop(copy, rows, summed);
    nest_keep_loops(copy, affine_loops(copy, &copy->accesses.items[1].at));
    *left = strips;
    return copy;
}
