// Every way to run a contraction is given an estimate in cycles, and the lowest wins.
//
// The left operand is always read where it lies, so any strides will do. That is what makes a convolution a
// contraction with no copy of its windows. The right operand must be contiguous along the columns, and is packed into
// panels if it is not, or if so many rows read it that its strides would cost more than the copy.
#include "jit/schedule/lower/method.h"

#include <math.h>

// Numerical rules. With constant weights, they fix the order of summation whatever the number of rows.
enum { SLAB_STEPS = 256, LEAST_WEIGHT_COLUMNS = 5 };
// Each step of an operand that is read in place is another stream from memory, and prefetchers follow only so many.
enum { STREAMED_SLAB_STEPS = 8 };
// Below this many products, a block shape other than the usual one would not repay its compile.
enum { LEAST_TUNED_WORK = 1 << 20 };

#define DECODING_CYCLES 0.2 // for each element of an operand that is computed

typedef struct {
    double batch, rows, columns, depth;
} Sizes;

static Sizes product_sizes(const Nest *nest, const Method *method) {
    Sizes sizes = {1, 1, (double)nest->loops[method->columns].extent, 1};
    for (int loop = 0; loop < nest->loop_count; loop++) {
        if (loop == method->columns) continue;
        bool moves_right = nest->accesses.items[method->right].at.stride[loop];
        *(nest->loops[loop].is_reduced ? &sizes.depth
          : moves_right                ? &sizes.batch
                                       : &sizes.rows) *= (double)nest->loops[loop].extent;
    }
    return sizes;
}

// One step of one block: two multiply-adds or two loads a cycle, and no faster than one multiply-add can finish.
static double step_cycles(int rows, int parts, bool left_has_columns) {
    int loads = parts + (left_has_columns ? rows * parts : rows);
    return fmax(fmax(rows * parts, loads) / 2, 4);
}

// One step of all the rows and columns.
static double sweep_cycles(Sizes sizes, int lanes, const Method *method, bool left_has_columns) {
    int height = method->block_rows, last = height, width = lanes * method->parts;
    double full_blocks = ceil(sizes.rows / height) - 1, left_over = sizes.rows - full_blocks * height;
    while (next_lower_block(height, last) >= left_over) last = next_lower_block(height, last);
    double panels = floor(sizes.columns / width), last_vectors = ceil((sizes.columns - panels * width) / lanes);
    double panel = full_blocks * step_cycles(height, method->parts, left_has_columns) +
                   step_cycles(last, method->parts, left_has_columns);
    return panels * panel + last_vectors * (full_blocks + 1) * (step_cycles(height, 1, left_has_columns) + 0.5);
}

// Besides its sums, a block needs a register for each vector of the panel's row and one for the left factor.
static int tallest_block(const Target *target, const Multiplier *multiplier, int parts) {
    bool is_fused = dtype_in(multiplier->sum, FLOATS) ? target->has_fma : multiplier->needs_dot_product;
    return (int)min64((target->vector_registers - parts - (is_fused ? 1 : 2)) / parts, MAX_BLOCK_ROWS);
}

// Another shape than the usual one must gain a little, since the usual panel is whole cache lines. Each shape is
// another kernel, so it ignores the number of rows. It follows the columns only if they are a weight's, which never
// change, or too few for the usual panel.
static void choose_block(const Target *target, Sizes sizes, int lanes, bool has_weights, bool left_has_columns,
                         Method *method) {
    Method best = *method;
    best.parts = target->vector_registers / 8;
    bool is_large = sizes.batch * sizes.rows * sizes.columns * sizes.depth >= LEAST_TUNED_WORK;
    bool is_tuned = has_weights || sizes.columns <= lanes * (is_large ? best.parts - 1 : 1);
    sizes.rows = 24;
    best.block_rows = tallest_block(target, method->multiplier, best.parts);
    double least = 0.96 * sweep_cycles(sizes, lanes, &best, left_has_columns);
    for (int parts = 3; is_tuned && parts; parts--) {
        method->parts = parts;
        method->block_rows = tallest_block(target, method->multiplier, parts);
        double cycles = sweep_cycles(sizes, lanes, method, left_has_columns) * (parts == 1 ? 1.15 : 1);
        if (cycles < least) best = *method;
        least = fmin(least, cycles);
    }
    *method = best;
}

// How many rows of a panel that is read in place stay in half of L1. Addresses that are equal modulo a page compete for
// one set of 8 lines, so a pitch that is a multiple of a large power of two leaves room for few. A full slab may take
// all of L1, since a shorter one would give deeper products a kernel of their own.
static int64_t resident_steps(int64_t pitch) {
    enum { PAGE = 4096, LINE = 64, WAYS = 8 };
    int64_t lines = PAGE / clamp64(pitch & -pitch, LINE, PAGE) * WAYS;
    return lines >= SLAB_STEPS ? lines : lines / 2;
}

// Returns the cycles that it takes to bring the right operand to the blocks, given those of the multiply-adds.
static double choose_packing(const Target *target, const Nest *nest, Sizes sizes, int element_size, bool has_weights,
                             Method *method) {
    const int64_t *stride = nest->accesses.items[method->right].at.stride;
    double elements = sizes.batch * sizes.columns * sizes.depth, bytes = elements * element_size;
    method->is_packed = true;
    method->slab = SLAB_STEPS;
    if (has_weights) return 0;
    if (stride[method->columns] != 1 || method->multiplier->group > 1) return 200 + 0.8 * elements;
    int64_t pitch = max64(abs64(stride[nest->loop_count - 1]) * element_size, 1), resident = resident_steps(pitch);
    int64_t slab = clamp64(min64(resident, target->l2_bytes / 8 / pitch), STREAMED_SLAB_STEPS, SLAB_STEPS);
    double loss = ((double)slab < sizes.depth ? 5.0 / (double)slab : 0) +
                  (fmin((double)slab, sizes.depth) > (double)resident ? 0.3 : 0);
    double packing = 200 + bytes / (bytes < (double)target->l2_bytes              ? 12
                                    : stays_in_caches(target, 2 * (int64_t)bytes) ? 5
                                                                                  : 2.5);
    if (packing < loss * method->cycles) return packing;
    method->is_packed = false;
    method->slab = slab;
    return loss * method->cycles;
}

// A left operand whose steps are far apart gives each tile of rows a short run of addresses that nothing prefetches.
static double left_operand_cycles(const Target *target, const Nest *nest, Sizes sizes, int element_size,
                                  const Method *method) {
    int64_t step_bytes = abs64(nest->accesses.items[!method->right].at.stride[nest->loop_count - 1]) * element_size;
    double bytes = sizes.batch * sizes.rows * sizes.depth * element_size;
    return step_bytes > 512 && bytes > (double)target->l2_bytes ? bytes / 4 : 0;
}

static Method estimate(const Target *target, const Nest *nest, int element_size, bool has_weights, Method method) {
    const Access *accesses = nest->accesses.items;
    int64_t left_stride = accesses[!method.right].at.stride[method.columns];
    int lanes = target->vector_bytes / element_size;
    Sizes sizes = product_sizes(nest, &method);
    method.cycles = INFINITY;
    if (!accesses[method.right].at.stride[method.columns] || (left_stride && (left_stride != 1 || sizes.rows == 1)))
        return method;
    // So few lanes do not repay a transposed result, which no later stage could share rows with.
    bool is_staged = accesses[CONTRACTION_RESULT].at.stride[method.columns] != 1;
    if (is_staged && sizes.columns < QUAD) return method;
    choose_block(target, sizes, lanes, has_weights, left_stride, &method);
    double results = sizes.batch * sizes.rows * sizes.columns;
    method.cycles =
        sizes.batch * (30 + 2 * sizes.rows +
                       (sizes.depth / method.multiplier->group + 3) * sweep_cycles(sizes, lanes, &method, left_stride));
    double packing = choose_packing(target, nest, sizes, element_size, has_weights, &method);
    method.cycles += packing;
    method.cycles += left_operand_cycles(target, nest, sizes, element_size, &method);
    if (is_staged) method.cycles += 100 + 0.7 * results;
    return method;
}

// The general stage loads both factors for every product, and needs a loop along which both are contiguous or fixed.
static double reduction_cycles(const Nest *nest, int lanes) {
    double work = (double)nest_work(nest), results = 1, least = 0.7 * work;
    for (int loop = 0; loop < nest->loop_count; loop++)
        results *= nest->loops[loop].is_reduced ? 1 : (double)nest->loops[loop].extent;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        int64_t a = nest->accesses.items[0].at.stride[loop], b = nest->accesses.items[1].at.stride[loop];
        int64_t extent = nest->loops[loop].extent;
        if (abs64(a) > 1 || abs64(b) > 1) continue;
        double vectors = work / (double)extent * (double)ceil_div(extent, lanes);
        least = fmin(least, vectors * (!nest->loops[loop].is_reduced ? 3.2
                                       : extent < 4 * lanes          ? 2.5
                                                                     : 1.2) +
                                (nest->loops[loop].is_reduced ? 6 * results : 0));
    }
    return least;
}

static double elements_of(const Nest *nest, int operand) {
    return (double)nest_work(nest) / (double)nest_reuse(nest, affine_loops(nest, &nest->accesses.items[operand].at));
}

// A multiplier that takes several steps at once needs them side by side in the left operand, and the same in every
// lane.
static const Multiplier *multiplier_for(const Target *target, const Nest *nest, jit_dtype dtype,
                                        const ContractionOperand *operands, const Method *method) {
    const int64_t *left = nest->accesses.items[!method->right].at.stride;
    int last = nest->loop_count - 1;
    bool may_group = left[last] == 1 && !left[method->columns] && nest->accesses.items[method->right].at.stride[last];
    return find_multiplier(target, dtype, operands[!method->right].dtype, operands[method->right].dtype,
                           may_group ? nest->loops[last].extent : 1);
}

// A computed left operand is made a tile at a time, but a right one would have to be stored whole. That rules it out
// for decoded weights: a constant, or the larger operand.
static Method try_method(const Target *target, const Nest *nest, jit_dtype dtype, const ContractionOperand *operands,
                         Method method) {
    const ContractionOperand *right = &operands[method.right];
    method.multiplier = multiplier_for(target, nest, dtype, operands, &method);
    method.cycles = INFINITY;
    bool is_weights = (right->is_constant && !operands[!method.right].is_constant) ||
                      elements_of(nest, method.right) > elements_of(nest, !method.right);
    if (!method.multiplier || (right->is_computed && is_weights)) return method;
    method = estimate(target, nest, dtype_size(dtype), right->is_constant, method);
    for (int i = 0; i < 2; i++) method.cycles += operands[i].is_computed ? DECODING_CYCLES * elements_of(nest, i) : 0;
    return method;
}

// Weights with enough columns are always the packed operand, so that a row's sum does not depend on the other rows.
Method choose_method(const Target *target, const Nest *nest, jit_dtype dtype, const ContractionOperand operands[2],
                     const Method *kept) {
    Method best = {NONE, .cycles = kept ? INFINITY : reduction_cycles(nest, target->vector_bytes / dtype_size(dtype))};
    if (operands[0].is_computed || operands[1].is_computed) best.cycles += DECODING_CYCLES * (double)nest_work(nest);
    bool is_settled = false;
    for (int right = 1; right >= 0 && nest_first_reduced(nest) < nest->loop_count; right--)
        for (int loop = nest->loop_count - 1; loop >= 0; loop--) {
            if (nest->loops[loop].is_reduced || (kept && kept->right != right)) continue;
            Method method = try_method(target, nest, dtype, operands, (Method){right, .columns = loop});
            if (isinf(method.cycles) || (kept && kept->multiplier->left != method.multiplier->left)) continue;
            bool settles = operands[right].is_constant && !operands[!right].is_constant &&
                           nest->loops[loop].extent >= LEAST_WEIGHT_COLUMNS;
            if (settles < is_settled || (settles == is_settled && method.cycles >= best.cycles)) continue;
            best = method;
            is_settled = settles;
        }
    return best;
}
