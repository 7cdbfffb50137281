#include "jit/schedule/cost/products.h"

#include "jit/schedule/cost/cost.h"
#include "jit/schedule/nest/neighbours.h"

#include <math.h>

// One step of one block is bound by its multiply-adds, by as many loads, or by how soon one multiply-add can finish.
static double step_cycles(const Machine *machine, int rows, int parts, bool left_has_columns) {
    int loads = parts + (left_has_columns ? rows * parts : rows);
    return fmax(fmax(rows * parts, loads) * machine->fma, machine->products.latency);
}

double sweep_cycles(const Target *target, ProductSizes sizes, ProductBlock block) {
    const Machine *m = target->machine;
    int last = block.rows, width = block.lanes * block.parts;
    double full_blocks = ceil(sizes.rows / block.rows) - 1, left_over = sizes.rows - full_blocks * block.rows;
    while (next_lower_block(block.rows, last) >= left_over) last = next_lower_block(block.rows, last);
    int narrowest = sizes.rows == 1 ? width : narrowest_panel(block.lanes, block.parts);
    double panels = floor((sizes.columns + width - narrowest) / width);
    double last_vectors = ceil(fmax(sizes.columns - panels * width, 0) / block.lanes);
    double panel = full_blocks * step_cycles(m, block.rows, block.parts, block.left_has_columns) +
                   step_cycles(m, last, block.parts, block.left_has_columns);
    double stacked = ceil(panels / STACKED_PANELS) * step_cycles(m, STACKED_PANELS, block.parts, true);
    return (sizes.rows == 1 ? stacked : panels * panel) +
           last_vectors * (full_blocks + 1) * (step_cycles(m, block.rows, 1, block.left_has_columns) + m->fma);
}

double product_cycles(const Target *target, ProductSizes sizes, ProductBlock block, int group) {
    const Machine *m = target->machine;
    double steps = sizes.depth / group + m->products.block_start_steps;
    return sizes.batch * (2 * m->stage_entry + m->loop_entry * sizes.rows + steps * sweep_cycles(target, sizes, block));
}

// A left operand whose steps are far apart gives each tile of rows a short run of addresses that nothing prefetches.
double left_operand_cycles(const Target *target, ProductSizes sizes, int64_t stride, int element_size) {
    const Machine *m = target->machine;
    double bytes = sizes.batch * sizes.rows * sizes.depth * element_size;
    bool is_far = abs64(stride) * element_size > (int64_t)m->ways * CACHE_LINE && bytes > (double)target->l2_bytes;
    return is_far ? bytes * m->products.unforeseen_byte : 0;
}

double packing_cycles(const Target *target, double elements, int element_size, bool is_contiguous) {
    const Machine *m = target->machine;
    double bytes = elements * element_size;
    int level = bytes < (double)target->l2_bytes ? 0 : stays_in_caches(target, 2 * (int64_t)bytes) ? 1 : 2;
    return 2 * m->launch + (is_contiguous ? bytes * m->products.packed_byte[level] : elements * m->lane_load);
}

// A slab's rows must stay in half of L1, where addresses that are equal modulo a page compete for one set. A full slab
// may take all of L1, since a shorter one would give deeper products a kernel of their own. Each row is another stream
// from memory, and each slab loads and stores the sums again.
Streaming stream_in_place(const Target *target, int64_t pitch, double depth, int64_t longest_slab) {
    const Machine *m = target->machine;
    pitch = max64(pitch, 1);
    int64_t lines = PAGE_BYTES / clamp64(pitch & -pitch, CACHE_LINE, PAGE_BYTES) * m->ways;
    int64_t resident = lines >= longest_slab ? lines : lines / 2;
    int64_t slab = clamp64(min64(resident, target->l2_bytes / m->ways / pitch), m->followed_streams / 2, longest_slab);
    return (Streaming){slab, ((double)slab < depth ? m->products.slab_start_steps / (double)slab : 0) +
                                 (fmin((double)slab, depth) > (double)resident ? m->products.eviction : 0)};
}

// ---- As an ordinary reduction, where the general stage loads both factors for every product

// The lanes run along `loop`, where each operand must be contiguous or fixed, or be read often enough to be copied so.
static double looped_dot_cycles(const Target *target, const Nest *nest, int loop, int lanes) {
    const ProductCosts *costs = &target->machine->products;
    double work = (double)nest_work(nest), copying = 0;
    for (const Access *operand = nest->accesses.items; operand < nest->accesses.items + 2; operand++) {
        if (abs64(operand->at.stride[loop]) <= 1) continue;
        int64_t reuse = nest_reuse(nest, affine_loops(nest, &operand->at));
        if (reuse < LEAST_COPIED_REUSE) return INFINITY;
        copying += packing_cycles(target, work / (double)reuse, target->vector_bytes / lanes, false);
    }
    int64_t extent = nest->loops[loop].extent;
    double vectors = work / (double)extent * (double)ceil_div(extent, lanes);
    if (!nest->loops[loop].is_reduced) return copying + vectors * costs->column_dot;
    double results = (double)nest_reuse(nest, ~(bit(nest_first_reduced(nest)) - 1));
    return copying + vectors * (extent < 4 * lanes ? costs->short_dot : costs->long_dot) + costs->fold * results;
}

// Each lane takes one of many short rows of the result, as when a small matrix turns points. The loops within a row and
// the depth are unrolled. Half of the accesses that unrolling allows are left for the ops around the product.
static double unrolled_dot_cycles(const Target *target, const Nest *nest, int loop, int lanes) {
    const Machine *m = target->machine;
    const int64_t *result = nest->accesses.items[CONTRACTION_RESULT].at.stride;
    int64_t extent = nest->loops[loop].extent, gathered = 0;
    if (result[loop] <= 1 || extent <= QUAD) return INFINITY;
    uint64_t outer = 0;
    for (int other = 0; other < nest->loop_count; other++) outer |= result[other] >= result[loop] ? bit(other) : 0;
    int64_t products = nest_reuse(nest, outer), rows = nest_reuse(nest, ~outer);
    if (2 * products > MAX_UNROLLED_ACCESSES) return INFINITY;
    EACH_BIT (inner, ~outer & (bit(nest->loop_count) - 1))
        if (nest->loops[inner].extent > (repays_own_code(target, rows) ? MAX_BUILT_IN_STRIDE : QUAD)) return INFINITY;
    EACH (access, nest->accesses)
        if (abs64(access->at.stride[loop]) > 1) gathered += nest_reuse(nest, outer | ~affine_loops(nest, &access->at));
    double vectors = (double)rows / (double)extent * (double)ceil_div(extent, lanes);
    return vectors * (2 * m->op * (double)products + QUAD * m->shuffle * (double)gathered);
}

double dot_cycles(const Target *target, const Nest *nest, int lanes) {
    double least = target->machine->products.lone_element * (double)nest_work(nest);
    for (int loop = 0; loop < nest->loop_count; loop++)
        least = fmin(
            least, fmin(looped_dot_cycles(target, nest, loop, lanes), unrolled_dot_cycles(target, nest, loop, lanes)));
    return least;
}
