#include "jit/schedule/transform/product_tiles.h"

// Limits on the size of a tile.
enum {
    USUAL_ROWS = 96, // enough to reuse each piece of the right operand that is brought into L1
    LEAST_ROWS = 24,
    ROWS_LOST_PER_TILE = 3, // starting a tile costs about as much as this many rows
    LEAST_COLUMNS = 64,
    MOST_COLUMNS = 256,
    STREAMED_COLUMNS = 2048,
    BATCH_IN_LANES = 16,
};

static const Nest *first_contraction(const Group *group) {
    Nest *const *nest = group->nests.items;
    while ((*nest)->kind != STAGE_CONTRACT) nest++;
    return *nest;
}

// Going along the columns keeps the left operand's rows in L2, and reads the right operand again for each tile of
// rows. That is the better way round, since the right operand is the one that is prefetched, unless it would have to
// come from main memory each time.
void order_product_loops(const Scheduler *s, Group *group) {
    const Nest *product = first_contraction(group);
    int columns = nest_loop_with_role(product, LOOP_VECTOR);
    if (columns >= group->shared || !stays_in_caches(s->target, bytes_touched(s, product, &product->accesses.items[1])))
        return;
    EACH (nest, group->nests) nest_move_loop(*nest, columns, group->shared - 1);
}

// The size of equal tiles, each a multiple of `step` and not much over `most`.
static int64_t even_tile(int64_t extent, int64_t most, int64_t step) {
    int64_t steps = ceil_div(extent, step);
    return min64(extent, step * ceil_div(steps, ceil_div(steps, ceil_div(most, step))));
}

// The least multiple of the panels' widths, of all the contractions that have this loop as their columns; 0 if none.
static int64_t common_width(const Group *group, int loop) {
    int64_t common = 0;
    EACH (nest, group->nests) {
        if ((*nest)->kind != STAGE_CONTRACT || (*nest)->loops[loop].role != LOOP_VECTOR) continue;
        int64_t width = (int64_t)(*nest)->lanes * (*nest)->parts, step = common ? common : width;
        for (common = step; common % width;) common += step;
    }
    return common;
}

static int64_t depth_of(const Nest *product) { return nest_reuse(product, bit(nest_first_reduced(product)) - 1); }

// How many products of a batch each chunk computes.
static int64_t private_batch(const Group *group, const Nest *product) {
    int64_t batch = 1;
    for (int loop = group->shared; loop < nest_first_reduced(product); loop++)
        if (product->loops[loop].role == LOOP_PLAIN) batch *= product->loops[loop].extent;
    return batch;
}

// With little depth, the stages after the product take much of the time, and they want long runs of addresses. So does
// a right operand that is read in place from far-apart rows.
static int64_t wanted_columns(const Group *group, const Nest *product) {
    int64_t depth = private_batch(group, product) * depth_of(product);
    if (product->accesses.items[1].at.stride[nest_loop_with_role(product, LOOP_VECTOR)] == 1) return STREAMED_COLUMNS;
    return clamp64(LEAST_COLUMNS * MOST_COLUMNS / depth, LEAST_COLUMNS, MOST_COLUMNS);
}

// How many steps of a loop to take in a tile, if each is `inner` rows, so that few rows of the last blocks are idle.
static int64_t row_tile(int64_t extent, int64_t inner, int64_t wanted, int block_rows) {
    if (inner == 1) return even_tile(extent, wanted, block_rows);
    int64_t best = 1, least = INT64_MAX;
    for (int64_t tile = 1; tile <= extent && tile * inner <= min64(MAX_TILE_ROWS, 2 * wanted + wanted / 8); tile++) {
        int64_t rows = extent / tile * round_up(tile * inner, block_rows) + round_up(extent % tile * inner, block_rows);
        rows += ROWS_LOST_PER_TILE * ceil_div(extent, tile);
        if (rows < least) best = tile;
        least = min64(least, rows);
    }
    return best;
}

static bool is_row_loop(const Group *group, int loop) {
    EACH (nest, group->nests)
        if (is_product_row(*nest, loop)) return true;
    return false;
}

static bool fills_registers_elsewhere(const Group *group, int loop) {
    EACH (nest, group->nests)
        if ((*nest)->loops[loop].role != LOOP_PLAIN && !is_product_row(*nest, loop)) return true;
    return false;
}

// The product takes one item of a batch at a time, but a neighbour whose lanes run along the batch needs several, as
// when a convolution's weight gradient is stored with its taps last. Returns how many products that makes in a chunk.
static int64_t tile_batches(const Group *group, int64_t *tiles) {
    int64_t products = 1;
    for (int loop = 0; loop < group->shared; loop++) {
        if (tiles[loop] || is_row_loop(group, loop) || !fills_registers_elsewhere(group, loop)) continue;
        tiles[loop] = min64(group->nests.items[0]->loops[loop].extent, BATCH_IN_LANES);
        products *= tiles[loop];
    }
    return products;
}

// Rows are taken from the innermost loop outwards: whole lines of an image, say, and then whole images. Use enough of
// them to reuse each panel, but few enough that the tile of the result stays in cache for the next stage.
void choose_product_tiles(const Target *target, const Group *group, int64_t *tiles) {
    const Nest *product = first_contraction(group);
    for (int loop = 0; loop < group->shared; loop++) {
        int64_t width = common_width(group, loop);
        if (nest_loop_with_role(product, LOOP_ACROSS) == NONE) width *= STACKED_PANELS;
        if (width) tiles[loop] = even_tile(product->loops[loop].extent, wanted_columns(group, product), width);
    }
    int columns = nest_loop_with_role(product, LOOP_VECTOR);
    int64_t batch = private_batch(group, product) * tile_batches(group, tiles);
    int64_t row_bytes = dtype_size(product->exprs.items->dtype) * batch *
                        (columns < group->shared ? max64(tiles[columns], 1) : product->loops[columns].extent);
    int64_t wanted = clamp64(target->l2_bytes / 16 / row_bytes, LEAST_ROWS, USUAL_ROWS), rows = 1;
    if (depth_of(product) * dtype_size(product->exprs.items->dtype) > 4 * row_bytes)
        wanted = USUAL_ROWS; // the operands outweigh the tile
    bool is_full = false;
    for (int loop = group->shared - 1; loop >= 0; loop--) {
        int64_t extent = product->loops[loop].extent;
        if (!is_row_loop(group, loop)) continue;
        if (is_full) {
            tiles[loop] = fills_registers_elsewhere(group, loop);
            continue;
        }
        tiles[loop] =
            extent * rows <= wanted + wanted / 3 ? extent : row_tile(extent, rows, wanted, product->block_rows);
        is_full = tiles[loop] < extent;
        rows *= tiles[loop];
    }
}
