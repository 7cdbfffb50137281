// The reference for reductions, scans and products. Floats accumulate in long double and are rounded once.
#include "lib/graph/infer/infer.h"
#include "lib/reference/primitives.h"

// Folds the elements that `along` visits from `base`. A scan passes `partials` to keep each step.
static Scalar fold(const Evaluation *e, int64_t base, Cursor *along, int64_t length, const Tensor *partials) {
    jit_dtype dtype = e->output->type.dtype;
    const Op *combiner = &ops[e->node->op->combiner];
    bool rounds = dtype_in(dtype, FLOATS) && (combiner->code == OP_ADD || combiner->code == OP_MULTIPLY);
    Scalar total = reduction_identity(e->node->op->code, dtype);
    long double precise = rounds ? total.f : 0;
    for (int64_t i = 0; i < length; i++) {
        int64_t offset = base + cursor_next(along);
        Scalar x = tensor_get(e->inputs, offset);
        if (rounds) precise = combiner->code == OP_ADD ? precise + x.f : precise * x.f;
        total = rounds ? (Scalar){.f = (double)precise} : combiner->reference((Scalar[]){total, x}, dtype);
        if (partials) tensor_set(partials, offset, total);
    }
    return total;
}

jit_status evaluate_reduction(const Evaluation *e) {
    const Type *x = &e->inputs->type;
    uint64_t axes = reduced_axes(e->node);
    Cursor kept = cursor_over(x, ~axes, x), along = cursor_over(x, axes, x);
    for (int64_t i = 0, length = count_over(x, axes), count = type_elements(&e->output->type); i < count; i++)
        tensor_set(e->output, i, fold(e, cursor_next(&kept), &along, length, NULL));
    return JIT_OK;
}

jit_status evaluate_scan(const Evaluation *e) {
    const Type *x = &e->inputs->type;
    int axis = node_axis(e->node);
    Cursor kept = cursor_over(x, ~bit(axis), x), along = cursor_over(x, bit(axis), x);
    for (int64_t done = 0, count = type_elements(x); done < count; done += x->dim[axis])
        fold(e, cursor_next(&kept), &along, x->dim[axis], e->output);
    return JIT_OK;
}

static Scalar dot(jit_dtype dtype, const Scalar *a, const Scalar *b, int64_t length) {
    long double real = 0;
    uint64_t integer = 0;
    if (dtype_in(dtype, FLOATS))
        for (int64_t k = 0; k < length; k++) real += (long double)a[k].f * b[k].f;
    else
        for (int64_t k = 0; k < length; k++) integer += a[k].u * b[k].u;
    return dtype_in(dtype, FLOATS) ? (Scalar){.f = (double)real} : (Scalar){.u = integer};
}

static Type batch_of(const Type *matrices) {
    Type batch = *matrices;
    batch.rank = (int)max64(batch.rank - 2, 0);
    return batch;
}

static const Scalar *decoded(Arena *arena, const Tensor *tensor) {
    int64_t count = type_elements(&tensor->type);
    Scalar *elements = NEW(arena, Scalar, count);
    for (int64_t i = 0; i < count; i++) elements[i] = tensor_get(tensor, i);
    return elements;
}

// The offsets in an operand of the terms of one sum.
static const int64_t *term_offsets(Arena *arena, const Type *domain, uint64_t axes, const Type *operand) {
    Cursor along = cursor_over(domain, axes, operand);
    int64_t length = count_over(domain, axes), *offsets = NEW(arena, int64_t, length);
    for (int64_t k = 0; k < length; k++) offsets[k] = cursor_next(&along);
    return offsets;
}

jit_status evaluate_contraction(const Evaluation *e) {
    const Tensor *x = &e->inputs[0], *y = &e->inputs[1];
    Type domain = reduced_domain(e->node);
    uint64_t axes = reduced_axes(e->node);
    int64_t count = type_elements(&e->output->type), length = count_over(&domain, axes);
    if (!count) return JIT_OK;
    const Scalar *xs = decoded(e->scratch, x), *ys = decoded(e->scratch, y);
    const int64_t *x_terms = term_offsets(e->scratch, &domain, axes, &x->type);
    const int64_t *y_terms = term_offsets(e->scratch, &domain, axes, &y->type);
    Cursor x_start = cursor_over(&domain, ~axes, &x->type), y_start = cursor_over(&domain, ~axes, &y->type);
    bool is_float = dtype_in(domain.dtype, FLOATS);
    for (int64_t i = 0; i < count; i++) {
        int64_t a = cursor_next(&x_start), b = cursor_next(&y_start);
        long double real = 0;
        uint64_t integer = 0;
        for (int64_t k = 0; is_float && k < length; k++)
            real += (long double)xs[a + x_terms[k]].f * ys[b + y_terms[k]].f;
        for (int64_t k = 0; !is_float && k < length; k++) integer += xs[a + x_terms[k]].u * ys[b + y_terms[k]].u;
        tensor_set(e->output, i, is_float ? (Scalar){.f = (double)real} : (Scalar){.u = integer});
    }
    return JIT_OK;
}

jit_status evaluate_matmul(const Evaluation *e) {
    if (node_is(e->node, OP_CONTRACT)) return evaluate_contraction(e);
    const Tensor *a = &e->inputs[0], *b = &e->inputs[1];
    int64_t count = type_elements(&e->output->type), inner = a->type.dim[a->type.rank - 1];
    int64_t rows = a->type.rank > 1 ? a->type.dim[a->type.rank - 2] : 1;
    int64_t columns = b->type.rank > 1 ? b->type.dim[b->type.rank - 1] : 1;
    if (!count) return JIT_OK;
    Type batch_a = batch_of(&a->type), batch_b = batch_of(&b->type), batch = batch_a;
    broadcast_shape(&batch, &batch_b);
    Cursor matrices_a = cursor_over(&batch, EVERY_AXIS, &batch_a),
           matrices_b = cursor_over(&batch, EVERY_AXIS, &batch_b);
    Scalar *row = NEW(e->scratch, Scalar, inner), *transposed = NEW(e->scratch, Scalar, columns * inner);
    for (int64_t written = 0; written < count;) {
        int64_t at_a = cursor_next(&matrices_a) * rows * inner, at_b = cursor_next(&matrices_b) * inner * columns;
        for (int64_t k = 0; k < inner; k++)
            for (int64_t j = 0; j < columns; j++) transposed[j * inner + k] = tensor_get(b, at_b++);
        for (int64_t i = 0; i < rows; i++) {
            for (int64_t k = 0; k < inner; k++) row[k] = tensor_get(a, at_a++);
            for (int64_t j = 0; j < columns; j++)
                tensor_set(e->output, written++, dot(a->type.dtype, row, &transposed[j * inner], inner));
        }
    }
    return JIT_OK;
}
