// Every way to run a contraction is given an estimate in cycles (cost/products.c), and the lowest wins.
//
// The left operand is always read where it lies, so any strides will do. That is what makes a convolution a
// contraction with no copy of its windows. The right operand must be contiguous along the columns, and is packed into
// panels if it is not, or if so many rows read it that its strides would cost more than the copy.
#include "jit/schedule/lower/method.h"

#include "jit/schedule/cost/choice.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/cost/products.h"

#include <math.h>

// Numerical rules. With constant weights, they fix the order of summation whatever the number of rows.
enum { SLAB_STEPS = 256, LEAST_WEIGHT_COLUMNS = 5, ROWS_OF_WEIGHTS = 24 };
// A limit: below this many products, a block shape other than the usual one would not repay its compile.
enum { LEAST_TUNED_WORK = 1 << 20 };

ProductSizes product_sizes(const Nest *nest, const Method *method) {
    ProductSizes sizes = {1, 1, (double)nest->loops[method->columns].extent, 1};
    for (int loop = 0; loop < nest->loop_count; loop++) {
        if (loop == method->columns) continue;
        bool moves_right = nest->accesses.items[method->right].at.stride[loop];
        *(nest->loops[loop].is_reduced ? &sizes.depth
          : moves_right                ? &sizes.batch
                                       : &sizes.rows) *= (double)nest->loops[loop].extent;
    }
    return sizes;
}

static ProductBlock block_of(const Method *method, int lanes, bool left_has_columns) {
    return (ProductBlock){method->block_rows, method->parts, lanes, left_has_columns};
}

// Besides its sums, a block needs a register for each vector of the panel's row and one for the left factor.
static int tallest_block(const Target *target, const Multiplier *multiplier, int parts) {
    bool is_fused = dtype_in(multiplier->sum, FLOATS) ? target->has_fma : multiplier->needs_dot_product;
    int factors = fields_at_once(multiplier) * (parts + 1);
    return (int)min64((target->vector_registers - factors - !is_fused) / parts, MAX_BLOCK_ROWS);
}

// Another shape than the usual one must gain a little, since the usual panel is whole cache lines. Each shape is
// another kernel, so it ignores the number of rows. It follows the columns only if they are a weight's, which never
// change, or too few for the usual block. A single row has a kernel of its own anyway, whose block is several panels.
static void choose_block(const Target *target, ProductSizes sizes, int lanes, bool has_weights, bool left_has_columns,
                         Method *method) {
    Method best = *method;
    best.parts = target->vector_registers / 8;
    bool is_large = sizes.batch * sizes.rows * sizes.columns * sizes.depth >= LEAST_TUNED_WORK;
    const ProductCosts *costs = &target->machine->products;
    bool is_stacked = sizes.rows == 1 && !has_weights;
    bool is_tuned = has_weights || sizes.columns <= lanes * (is_large ? best.parts - 1 : 1) ||
                    (is_stacked && sizes.columns < STACKED_PANELS * lanes * best.parts);
    if (!is_stacked) sizes.rows = ROWS_OF_WEIGHTS;
    best.block_rows = tallest_block(target, method->multiplier, best.parts);
    double least = (1 - costs->doubt) * sweep_cycles(target, sizes, block_of(&best, lanes, left_has_columns));
    for (int parts = 3; is_tuned && parts; parts--) {
        method->parts = parts;
        method->block_rows = tallest_block(target, method->multiplier, parts);
        double cycles = sweep_cycles(target, sizes, block_of(method, lanes, left_has_columns)) *
                        (parts == 1 ? costs->lone_part : 1);
        if (cycles < least) best = *method;
        least = fmin(least, cycles);
    }
    *method = best;
}

// Returns the cycles that it takes to bring the right operand to the blocks, given those of the multiply-adds.
static double choose_packing(const Target *target, const Nest *nest, ProductSizes sizes, int element_size,
                             bool has_weights, Method *method) {
    const int64_t *stride = nest->accesses.items[method->right].at.stride;
    double elements = sizes.batch * sizes.columns * sizes.depth;
    method->is_packed = true;
    method->slab = SLAB_STEPS;
    if (has_weights) return 0;
    if (stride[method->columns] != 1 || method->multiplier->group > 1)
        return packing_cycles(target, elements, element_size, false);
    Streaming streaming =
        stream_in_place(target, abs64(stride[nest->loop_count - 1]) * element_size, sizes.depth, SLAB_STEPS);
    double packing = packing_cycles(target, elements, element_size, true);
    double in_place = streaming.loss * method->cycles;
    method->is_packed = packing < in_place;
    method->saved_cycles = fabs(packing - in_place);
    method->streamed_slab = streaming.slab;
    return fmin(packing, in_place);
}

static Method estimate(const Target *target, const Nest *nest, int element_size, bool has_weights, Method method) {
    const Access *accesses = nest->accesses.items;
    int64_t left_stride = accesses[!method.right].at.stride[method.columns];
    int lanes = target->vector_bytes / element_size;
    ProductSizes sizes = product_sizes(nest, &method);
    method.cycles = INFINITY;
    if (!accesses[method.right].at.stride[method.columns] || (left_stride && (left_stride != 1 || sizes.rows == 1)))
        return method;
    // So few lanes do not repay a transposed result, which no later stage could share rows with.
    bool is_staged = accesses[CONTRACTION_RESULT].at.stride[method.columns] != 1;
    if (is_staged && sizes.columns < QUAD) return method;
    choose_block(target, sizes, lanes, has_weights, left_stride, &method);
    double results = sizes.batch * sizes.rows * sizes.columns;
    method.cycles = product_cycles(target, sizes, block_of(&method, lanes, left_stride), method.multiplier->group);
    double packing = choose_packing(target, nest, sizes, element_size, has_weights, &method);
    method.cycles += packing;
    method.cycles +=
        left_operand_cycles(target, sizes, accesses[!method.right].at.stride[nest->loop_count - 1], element_size);
    if (is_staged) method.cycles += target->machine->launch + target->machine->products.lone_element * results;
    return method;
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
    const ContractionOperand *right = &operands[method->right];
    return find_multiplier(target, (Factors){dtype, operands[!method->right].dtype, right->dtype, right->has_fields},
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
    for (int i = 0; i < 2; i++)
        method.cycles += operands[i].is_computed ? target->machine->products.decode * elements_of(nest, i) : 0;
    return method;
}

// The estimates have settled this already, but it may be explained or forced.
static void confirm_packing(const Scheduler *s, Method *method) {
    static const char *const labels[] = {"in place", "packed"};
    Candidate candidates[] = {
        {labels[method->is_packed], 0, to_nanoseconds(s->target, method->cycles)},
        {labels[!method->is_packed], 0, to_nanoseconds(s->target, method->cycles + method->saved_cycles)}};
    if (choose_candidate(s, "read the right operand", NULL, candidates, COUNT_OF(candidates)))
        method->is_packed = !method->is_packed;
    if (!method->is_packed) method->slab = method->streamed_slab;
}

// Weights with enough columns are always the packed operand, so that a row's sum does not depend on the other rows.
Method choose_method(const Scheduler *s, const Nest *nest, jit_dtype dtype, const ContractionOperand operands[2],
                     const Method *kept) {
    const Target *target = s->target;
    Method best = {NONE,
                   .cycles = kept ? INFINITY : dot_cycles(target, nest, target->vector_bytes / dtype_size(dtype))};
    if (operands[0].is_computed || operands[1].is_computed)
        best.cycles += target->machine->products.decode * (double)nest_work(nest);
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
    if (kept && best.streamed_slab) confirm_packing(s, &best);
    return best;
}
