// Composites that read no elements: shapes, ranges and filled tensors.
#include "lib/graph/composites/formula.h"

#include <math.h>

jit_status infer_shape(Node *node) {
    make_unknown_output(node, JIT_I64, 1)->dim[0] = dim_of(input_type(node, 0)->rank);
    return JIT_OK;
}

DEFINITION(shape) { return graph_sizes(node->graph, &node->outputs->type, input_type(node, 0)->dim); }

jit_status infer_size(Node *node) {
    make_unknown_output(node, JIT_I64, 0);
    return check_axes(node, "axis", input_type(node, 0)->rank);
}

DEFINITION(size) {
    Dim size = dim_over(input_type(node, 0), reduced_axes(node));
    return graph_sizes(node->graph, &node->outputs->type, &size);
}

static bool is_integer(const Attr *number) { return number->kind != ATTR_FLOAT; }

static double as_real(const Node *node, const char *name) {
    const Attr *number = node_attr(node, name);
    return is_integer(number) ? (double)dim_size(attr_dim(number, 0)) : number->f;
}

// False if the attribute is a float that may not be the integer that was meant.
static bool read_whole(const Node *node, const char *name, Dim *whole) {
    const Attr *number = node_attr(node, name);
    if (number->kind == ATTR_FLOAT && (number->f != trunc(number->f) || fabs(number->f) > 0x1p53)) return false;
    *whole = is_integer(number) ? attr_dim(number, 0) : dim_of((int64_t)number->f);
    return true;
}

// The distance between two i64 fits only a u64.
static int64_t count_steps(int64_t start, int64_t stop, int64_t step) {
    if (step > 0 ? stop <= start : stop >= start) return 0;
    uint64_t distance = (uint64_t)stop - (uint64_t)start;
    uint64_t count = step > 0 ? (distance - 1) / (uint64_t)step + 1 : (-distance - 1) / -(uint64_t)step + 1;
    return count > MAX_ELEMENTS ? 2 * MAX_ELEMENTS : (int64_t)count;
}

static Dim count_dim_steps(Dim start, Dim stop, int64_t step) {
    if ((dim_is_number(start) && dim_is_number(stop)) || step < -MAX_ELEMENTS || step > MAX_ELEMENTS)
        return dim_of(count_steps(dim_size(start), dim_size(stop), step));
    if (!(step > 0 ? dim_less(start, stop) : dim_less(stop, start))) return dim_of(0);
    Dim distance = step > 0 ? dim_sub(stop, start) : dim_sub(start, stop);
    if (dim_less(MAX_ELEMENTS, distance)) return dim_of(count_steps(dim_size(start), dim_size(stop), step));
    return dim_ceil_div(distance, abs64(step));
}

jit_status infer_arange(Node *node) {
    Type *output = make_unknown_output(node, (jit_dtype)int_attr(node, "dtype"), 1);
    if (output->dtype == JIT_BOOL) return fail_at(node, JIT_ERR_DTYPE, "cannot count in bool");
    if (has_late_attr(node)) return JIT_OK;
    Dim start, stop, step;
    bool is_whole = read_whole(node, "start", &start) && read_whole(node, "step", &step);
    bool is_exact = is_whole && read_whole(node, "stop", &stop);
    double count = is_exact ? 0 : ceil((as_real(node, "stop") - as_real(node, "start")) / as_real(node, "step"));
    if (as_real(node, "step") == 0 || isnan(count))
        return fail_at(node, JIT_ERR_ARGUMENT, "a step cannot be 0, nor a bound NaN");
    if (dtype_in(output->dtype, INTEGERS) && !is_whole)
        return fail_at(node, JIT_ERR_DTYPE, "for %s, start and step must be whole; give a float dtype",
                       dtype_name(output->dtype));
    output->dim[0] = is_exact ? count_dim_steps(start, stop, dim_size(step))
                              : dim_of((int64_t)fmin(fmax(count, 0), 2.0 * MAX_ELEMENTS));
    return JIT_OK;
}

// Integers wrap, so a product that overflows still gives the right sum.
DEFINITION(arange) {
    const Type *output = &node->outputs->type;
    Value *index = positions(node->graph, 1, 0, output->dim[0]);
    Dim start, step;
    if (dtype_in(output->dtype, INTEGERS) && read_whole(node, "start", &start) && read_whole(node, "step", &step)) {
        if (!dim_surely_equal(step, 1)) index = times(index, size_like(index, step));
        return dim_surely_equal(start, 0) ? index : plus(index, size_like(index, start));
    }
    index = as_dtype(index, output->dtype == JIT_F64 ? JIT_F64 : JIT_F32);
    return shifted(scaled(index, as_real(node, "step")), as_real(node, "start"));
}

jit_status infer_full(Node *node) { return make_output_of_shape(node, (jit_dtype)int_attr(node, "dtype"), 0); }

DEFINITION(full) {
    const Type *output = &node->outputs->type;
    return broadcast(graph_number(node->graph, output->dtype, real_attr(node, "fill_value")), output);
}
