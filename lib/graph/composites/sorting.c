// Sorting, and finding elements. A kernel turns elements of any dtype into integer keys, a routine finds positions, and
// another kernel gathers what is at them.
#include "lib/graph/composites/formula.h"
#include "lib/graph/routines/routine.h"

// ---- Sorting

// Signed integers in the order of x, with both zeros equal and every NaN last. A float's bits are a sign and a
// magnitude.
Value *sort_keys(Value *x) {
    x = widened(x);
    if (!x) return NULL;
    bool is_wide = dtype_size(x->type.dtype) == 8;
    jit_dtype dtype = is_wide ? JIT_I64 : JIT_I32;
    if (dtype_size(x->type.dtype) < 4 || x->type.dtype == dtype) return as_dtype(x, dtype);
    Value *highest = graph_scalar(x->producer->graph, dtype, (Scalar){.i = is_wide ? INT64_MAX : INT32_MAX});
    Value *bits = DO_WITH(REINTERPRET, x, DTYPE_ATTR("dtype", dtype));
    if (dtype_in(x->type.dtype, INTEGERS)) return DO(BITWISE_XOR, bits, DO(BITWISE_INVERT, highest));
    Value *magnitude = DO(BITWISE_AND, bits, highest);
    Value *key = DO(WHERE, DO(LESS, bits, number_like(bits, 0)), DO(NEGATIVE, magnitude), magnitude);
    return DO(WHERE, DO(ISNAN, x), highest, key);
}

static Value *ordered_positions(const Node *node, bool descending, Dim count) {
    int axis = node_axis(node), last = input_type(node, 0)->rank - 1;
    Value *keys = sort_keys(with_axis_moved(node_input(node, 0), axis, last));
    if (descending) keys = DO(BITWISE_INVERT, keys);
    return with_axis_moved(DO_WITH(ORDER, keys, DIM_ATTR("count", count)), last, axis);
}

static Value *elements_at(const Node *node, Value *positions) {
    return formula_apply(OP_GATHER, VALUES(node_input(node, 0), positions), ATTRS(INT_ATTR("axes", node_axis(node))));
}

jit_status infer_sort(Node *node) {
    Type *output = make_output(node, input_type(node, 0));
    if (node_is(node, OP_ARGSORT)) output->dtype = JIT_I64;
    TRY(check_axes(node, "axis", output->rank));
    return shape_must_wait(node) ? JIT_OK : check_sorted_axis(node, node_axis(node), dim_of(0));
}

DEFINITION(argsort) {
    return ordered_positions(node, int_attr(node, "descending"), input_type(node, 0)->dim[node_axis(node)]);
}

DEFINITION(sort) { return elements_at(node, define_argsort(node)); }

jit_status infer_top_k(Node *node) {
    const Type *x = input_type(node, 0);
    Value *outputs = node_make_outputs(node, 2);
    Type type = unknown_type(x->dtype, x->rank);
    Dim k;
    TRY(check_axes(node, "axis", x->rank));
    TRY(read_size(node, "k", &k));
    if (x->rank >= 0 && node_attr(node, "axis")->kind != ATTR_LATE) {
        TRY(check_sorted_axis(node, node_axis(node), k));
        type = *x;
        type.dim[node_axis(node)] = k;
    }
    outputs[0].type = outputs[1].type = type;
    outputs[1].type.dtype = JIT_I64;
    return JIT_OK;
}

void expand_top_k(const Node *node, Value **results) {
    results[1] = ordered_positions(node, int_attr(node, "largest"), attr_dim(node_attr(node, "k"), 0));
    results[0] = elements_at(node, results[1]);
}

// ---- Finding

Value *count_nonzero(Value *x) { return DO(SUM, as_dtype(as_dtype(x, JIT_BOOL), JIT_I64)); }

DEFINITION(nonzero) {
    return DO_WITH(FIND_TRUE, as_dtype(node_input(node, 0), JIT_BOOL), DIM_ATTR("size", node->outputs->type.dim[1]));
}
