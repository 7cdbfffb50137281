// An elementwise op has a bound in ULP, which docs/numerics.md states. A sum has none: its order is the compiler's
// choice, and what that changes is magnified without limit by cancellation, or by a softmax of large scores further on.
// So where results lie further apart than usual, we measure how sensitive each element is. The reference runs again
// with noise of the size of a few roundings, and an element may be off by a few times as much as the noise moves it.
#include "tools/tolerance.h"

#include "lib/graph/control.h"
#include "lib/reference/interpreter.h"
#include "lib/reference/ulp.h"
#include "tools/compare.h"

#include <stdlib.h>

enum { SUM_ULPS = 256, HALF_ULPS = 2 };        // the usual error, in ULP of the largest element; halves sum in f32
static const double usual_fusion_error = 1e-4; // relative to the largest element too

enum { NOISE_ULPS = 32, HALF_NOISE_ULPS = 4, NOISE_MARGIN = 4, TRIALS = 8 };

// ---- Sensitivity

typedef struct {
    unsigned short seed[3];
    double sign;
} Noise;

// Trials come in pairs with opposite noise, so that a value beside a step, as of floor, crosses it in one of them.
static Noise noise_of_trial(int trial) {
    return (Noise){{0x330E, (unsigned short)(trial / 2 * 7919), 1}, trial % 2 ? -1 : 1};
}

static void add_noise(Noise *noise, const Tensor *from, const Tensor *to) {
    jit_dtype dtype = from->type.dtype;
    double size = noise->sign * epsilon_of(dtype) * (dtype_in(dtype, HALVES) ? HALF_NOISE_ULPS : NOISE_ULPS);
    for (int64_t i = 0, count = type_elements(&from->type); i < count; i++)
        tensor_set(to, i, (Scalar){.f = tensor_get(from, i).f * (1 + size * (2 * erand48(noise->seed) - 1))});
}

// One result of an operator or of a whole graph, and what it is computed from.
typedef struct {
    const Node *node; // for a graph, its result
    int output;
    const Tensor *inputs;
} Subject;

typedef jit_status NoisyRun(Arena *arena, const Subject *subject, Noise *noise, Tensor *result);

static const char *unexplained_difference(Arena *arena, NoisyRun *run, const Subject *subject, const Tensor *actual,
                                          const Tensor *expected, Closeness closeness) {
    const char *where = difference(arena, actual, expected, closeness);
    if (!where || !type_equal(&actual->type, &expected->type)) return where;
    int64_t count = type_elements(&expected->type);
    double *slack = NEW(arena, double, count);
    closeness.slack = slack;
    for (int trial = 0; where && trial < TRIALS; trial++) {
        Arena *scratch = arena_create(arena);
        Noise noise = noise_of_trial(trial);
        Tensor noisy;
        if (run(scratch, subject, &noise, &noisy) == JIT_OK && type_equal(&noisy.type, &expected->type))
            for (int64_t i = 0; i < count; i++)
                slack[i] = fmax(slack[i], NOISE_MARGIN * distance_at(&noisy, expected, i));
        arena_release(scratch);
        where = difference(arena, actual, expected, closeness);
    }
    return where;
}

// ---- One operator

// Whether its result depends on the order of a sum, or is a formula that the reference evaluates in more precision.
static bool is_inexact(const Node *node) {
    if (body_count(node)) return true;
    const Op *op = node->op;
    bool sums = op->code == OP_SUM || op->code == OP_PROD || op->fuses_as == SCAN || op->fuses_as == CONTRACTION;
    return (sums || op->approximates) && dtype_in(node->outputs->type.dtype, FLOATS);
}

static double elementwise_bound(OpCode code, jit_dtype dtype, double expected) {
    double bound = code == OP_FLOOR_DIVIDE && fabs(expected) >= LEAST_ROUNDED_QUOTIENT ? 2 : ulp_bound(code);
    if (bound == 0) return 0;
    return dtype_in(dtype, HALVES) ? 1 : bound + 0.5; // the reference's result is rounded too
}

static const char *elementwise_difference(Arena *arena, OpCode code, const Tensor *x, const Tensor *actual,
                                          const Tensor *expected) {
    const Type *type = &expected->type;
    const char *where = difference(arena, actual, expected, (Closeness){0});
    if (!where || !type_equal(&actual->type, type) || !dtype_in(type->dtype, FLOATS)) return where;
    bool x_lines_up = type_equal(&x->type, type); // as in every op whose unit depends on x
    for (int64_t i = 0, count = type_elements(type); i < count; i++) {
        double a = tensor_get(actual, i).f, e = tensor_get(expected, i).f, at = x_lines_up ? tensor_get(x, i).f : 0;
        // A reference that has overflowed may stand for a number just past the largest.
        double error = isinf(e) ? ulp_error(code, type->dtype, at, e, a) : ulp_error(code, type->dtype, at, a, e);
        double bound = elementwise_bound(code, type->dtype, e);
        if (error > bound || (bound == 0 && distance_at(actual, expected, i) > 0))
            return difference_at(arena, actual, expected, i);
    }
    return NULL;
}

static jit_status run_on_noisy_inputs(Arena *arena, const Subject *subject, Noise *noise, Tensor *result) {
    const Node *node = subject->node;
    Tensor *inputs = COPY(arena, Tensor, subject->inputs, node->input_count);
    for (int i = 0; i < node->operand_count; i++) {
        if (!dtype_in(inputs[i].type.dtype, FLOATS)) continue;
        inputs[i] = tensor_create(arena, &inputs[i].type);
        add_noise(noise, &subject->inputs[i], &inputs[i]);
    }
    Tensor *outputs = NEW(arena, Tensor, node->output_count);
    TRY(reference_evaluate(arena, node, inputs, outputs, NULL));
    *result = outputs[subject->output];
    return JIT_OK;
}

// A scan or a product may take its terms one after another, and each step adds up to half an ULP.
static double usual_error(const Node *node, const Tensor *inputs, jit_dtype dtype) {
    double ulps = SUM_ULPS;
    for (int axis = 0; (node->op->fuses_as == SCAN || node_is(node, OP_PROD)) && axis < inputs->type.rank; axis++)
        ulps = fmax(ulps, (double)size_at(&inputs->type, axis) / 2);
    return dtype_in(dtype, HALVES) ? fmax(HALF_ULPS * epsilon_of(dtype), ulps * epsilon_of(JIT_F32))
                                   : ulps * epsilon_of(dtype);
}

static Closeness relative_to_largest(double relative, const Tensor *expected, double least_scale) {
    double scale =
        fmax(largest_finite(expected), fmax(least_scale, float_format(expected->type.dtype).smallest_normal));
    return (Closeness){.relative = relative, .absolute = relative * scale};
}

const char *op_difference(Arena *arena, const Node *node, const Tensor *inputs, int output, const Tensor *actual,
                          const Tensor *expected) {
    if (node->op->fuses_as == ELEMENTWISE)
        return elementwise_difference(arena, node->op->code, inputs, actual, expected);
    if (!is_inexact(node) && node->op->fuses_as != COMPOSITE)
        return difference(arena, actual, expected, (Closeness){0});
    jit_dtype dtype = expected->type.dtype;
    bool reduces = node->input_count && type_elements(&expected->type) < type_elements(&inputs->type);
    Closeness usual =
        relative_to_largest(usual_error(node, inputs, dtype), expected, reduces ? largest_finite(inputs) : 0);
    if (!is_inexact(node)) return difference(arena, actual, expected, usual);
    return unexplained_difference(arena, run_on_noisy_inputs, &(Subject){node, output, inputs}, actual, expected,
                                  usual);
}

// ---- Fusion

static jit_status disturb_sums(void *noise, const Node *node, const Tensor *inputs, const Tensor *outputs,
                               jit_error *error) {
    (void)inputs, (void)error;
    for (int i = 0; is_inexact(node) && i < node->output_count; i++)
        if (dtype_in(outputs[i].type.dtype, FLOATS)) add_noise(noise, &outputs[i], &outputs[i]);
    return JIT_OK;
}

static jit_status run_with_noisy_sums(Arena *arena, const Subject *subject, Noise *noise, Tensor *result) {
    const Graph *graph = subject->node->graph;
    Tensor *outputs = NEW(arena, Tensor, graph->results.count);
    TRY(reference_run(arena, graph, subject->inputs, outputs, &(Observer){disturb_sums, noise}, NULL));
    *result = outputs[subject->output];
    return JIT_OK;
}

static bool may_sum(const Graph *graph) {
    EACH_NODE (node, graph)
        if (is_inexact(node)) return true;
    return false;
}

const char *fusion_difference(Arena *arena, const Graph *graph, const Tensor *inputs, int output, const Tensor *fused,
                              const Tensor *unfused) {
    if (!may_sum(graph)) return difference(arena, fused, unfused, (Closeness){0});
    double relative = fmax(usual_fusion_error, HALF_ULPS * epsilon_of(unfused->type.dtype));
    const Subject subject = {graph->results.items[output], output, inputs};
    return unexplained_difference(arena, run_with_noisy_sums, &subject, fused, unfused,
                                  relative_to_largest(relative, unfused, 0));
}
