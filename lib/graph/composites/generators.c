// Composites that read no elements: shapes, ranges and filled tensors.
#include "lib/graph/composites/formula.h"

#include <math.h>

jit_status infer_shape(Node *node) {
    make_unknown_output(node, JIT_I64, 1)->dim[0] = input_type(node, 0)->rank;
    return JIT_OK;
}

DEFINITION(shape) {
    Tensor sizes = tensor_create(node->graph->arena, &node->outputs->type);
    memcpy(sizes.data, input_type(node, 0)->dim, sizes.blob->size);
    return graph_constant(node->graph, &sizes);
}

jit_status infer_size(Node *node) {
    make_unknown_output(node, JIT_I64, 0);
    return check_axes(node, "axis", input_type(node, 0)->rank);
}

DEFINITION(size) {
    return graph_scalar(node->graph, JIT_I64, (Scalar){.i = count_over(input_type(node, 0), reduced_axes(node))});
}

jit_status infer_arange(Node *node) {
    Type *output = make_unknown_output(node, (jit_dtype)int_attr(node, "dtype"), 1);
    if (output->dtype == JIT_BOOL) return fail_at(node, JIT_ERR_DTYPE, "cannot count in bool");
    if (has_late_attr(node)) return JIT_OK;
    double start = real_attr(node, "start"), step = real_attr(node, "step");
    double count = ceil((real_attr(node, "stop") - start) / step);
    if (step == 0 || isnan(count)) return fail_at(node, JIT_ERR_ARGUMENT, "a step cannot be 0, nor a bound NaN");
    if (dtype_in(output->dtype, INTEGERS) && (start != trunc(start) || step != trunc(step) || fabs(start) > 0x1p53))
        return fail_at(node, JIT_ERR_DTYPE, "for %s, start and step must be whole and within 2^53; give a float dtype",
                       dtype_name(output->dtype));
    output->dim[0] = (int64_t)fmin(fmax(count, 0), 2.0 * MAX_ELEMENTS);
    return JIT_OK;
}

DEFINITION(arange) {
    const Type *output = &node->outputs->type;
    Value *index = positions(node->graph, 1, 0, output->dim[0]);
    if (dtype_in(output->dtype, FLOATS)) index = as_dtype(index, output->dtype == JIT_F64 ? JIT_F64 : JIT_F32);
    return shifted(scaled(index, real_attr(node, "step")), real_attr(node, "start"));
}

jit_status infer_full(Node *node) { return make_output_of_shape(node, (jit_dtype)int_attr(node, "dtype"), 0); }

DEFINITION(full) {
    const Type *output = &node->outputs->type;
    return broadcast(graph_number(node->graph, output->dtype, real_attr(node, "fill_value")), output);
}
