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
    for (int64_t done = 0, count = type_elements(x); done < count; done += size_at(x, axis))
        fold(e, cursor_next(&kept), &along, size_at(x, axis), e->output);
    return JIT_OK;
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
