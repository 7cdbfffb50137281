#include "jit/schedule/cost/products.h"

#include "lib/base/team.h"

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

// The general stage loads both factors for every product, and needs a loop along which both are contiguous or fixed.
double dot_cycles(const Target *target, const Nest *nest, int lanes) {
    const ProductCosts *costs = &target->machine->products;
    double work = (double)nest_work(nest), results = 1, least = costs->lone_element * work;
    for (int loop = 0; loop < nest->loop_count; loop++)
        results *= nest->loops[loop].is_reduced ? 1 : (double)nest->loops[loop].extent;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        int64_t a = nest->accesses.items[0].at.stride[loop], b = nest->accesses.items[1].at.stride[loop];
        int64_t extent = nest->loops[loop].extent;
        if (abs64(a) > 1 || abs64(b) > 1) continue;
        double vectors = work / (double)extent * (double)ceil_div(extent, lanes);
        least = fmin(least, vectors * (!nest->loops[loop].is_reduced ? costs->column_dot
                                       : extent < 4 * lanes          ? costs->short_dot
                                                                     : costs->long_dot) +
                                (nest->loops[loop].is_reduced ? costs->fold * results : 0));
    }
    return least;
}
