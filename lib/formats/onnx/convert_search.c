// ONNX's operators that sort, or that pick as many elements as the data say.
#include "lib/formats/onnx/converters.h"
#include "lib/graph/control.h"

static Value *true_positions(Value *mask) { return flattened(DO(NONZERO, flattened(mask))); }

Value *convert_top_k(const Conversion *c) {
    ignore_attr(c, "sorted"); // without it, any order will do
    return all_outputs(c, DO_WITH(TOP_K, input_of(c, 0), input_or_attr(c, 1, "k", "k"), attr_of(c, "axis", "axis"),
                                  BOOL_ATTR("largest", flag_or(c, "largest", true))));
}

Value *convert_compress(const Conversion *c) {
    Value *x = attr_of(c, "axis", "axis").kind ? input_of(c, 0) : flattened(input_of(c, 0));
    return taken(x, true_positions(input_of(c, 1)), int_or(c, "axis", 0));
}

// Each kept box gives its image, its class and its own index.
Value *convert_non_max_suppression(const Conversion *c) {
    Value *overlap = input_of(c, 3) ? input_of(c, 3) : graph_number(c->graph, JIT_F32, 0);
    Value *operands[] = {input_of(c, 0), input_of(c, 1), overlap, input_of(c, 4)};
    Attr limit = input_of(c, 2) ? LATE_ATTR("limit", input_of(c, 2)) : INT_ATTR("limit", 0);
    Value *chosen = formula_apply(OP_NON_MAX_SUPPRESSION, operands, operands[3] ? 4 : 3,
                                  ATTRS(limit, BOOL_ATTR("centered", flag_or(c, "center_point_box", false))));
    Value *places = DO(MATRIX_TRANSPOSE, DO(NONZERO, DO(GREATER_EQUAL, chosen, number_like(chosen, 0))));
    Value *groups = part_of(places, 1, 0, 2);
    return joined(VALUES(groups, with_axis_at(DO(GATHER_ND, chosen, places), 1)), 1);
}

// ---- Unique

// The slices along the axis, as the columns of a matrix. An extra axis at each end leaves neither side without one.
static Value *as_columns(Value *x, int64_t axis) {
    axis = clamp64(axis, INT32_MIN, INT32_MAX);
    x = DO_WITH(EXPAND_DIMS, x, LIST_ATTR("axis", 0, -1));
    x = DO_WITH(FLATTEN, DO_WITH(FLATTEN, x, INT_ATTR("start_dim", axis < 0 ? axis : axis + 2)),
                INT_ATTR("end_dim", -3));
    return DO_WITH(FLATTEN, DO(MATRIX_TRANSPOSE, x), INT_ATTR("end_dim", 1));
}

// Sorting is stable, so sorting by each row in turn, the last one first, puts the columns in lexicographic order.
static Value *order_of_columns(Graph *graph, Value *keys) {
    if (!keys) return NULL;
    Graph *body = graph_create_like(graph->arena, graph);
    body->name = "sort_by_row";
    body->origin = graph->origin;
    Value *turn = graph_parameter(body, NULL, &(Type){.dtype = JIT_I64});
    Value *order = graph_parameter(body, NULL, &FIXED_TYPE(JIT_I64, JIT_DYNAMIC));
    Value *matrix = graph_parameter(body, NULL, &FIXED_TYPE(keys->type.dtype, JIT_DYNAMIC, JIT_DYNAMIC));
    Value *row = taken(matrix, DO(BITWISE_INVERT, turn), 0);
    graph_result(body, NULL, taken(order, DO(ARGSORT, taken(row, order, 0)), 0));
    Value *inputs[] = {size_along(keys, 0), indices_below(size_along(keys, 1)), keys};
    return first_output(graph_add_control(graph, OP_LOOP, (Control){.bodies = {body}}, inputs, COUNT_OF(inputs)));
}

static Value *inverted(Value *permutation) {
    Value *places = indices_below(DO(SIZE, permutation));
    return DO(SCATTER_ND, places, with_axis_at(permutation, 1), places);
}

// After sorting, equal slices form runs, and each run starts with the one that came first.
Value *convert_unique(const Conversion *c) {
    bool has_axis = attr_of(c, "axis", "axis").kind;
    int64_t axis = int_or(c, "axis", 0);
    Value *x = has_axis ? input_of(c, 0) : flattened(input_of(c, 0)), *keys = sort_keys(as_columns(x, axis));
    Value *order = has_axis ? order_of_columns(c->graph, keys) : DO(ARGSORT, flattened(keys));
    Value *length = size_along(keys, 1), *places = indices_below(length), *sorted = taken(keys, order, 1);
    Value *differs = DO_WITH(ANY, DO(NOT_EQUAL, sorted, taken(sorted, shifted(places, -1), 1)), INT_ATTR("axis", 0));
    Value *is_start = DO(LOGICAL_OR, differs, DO(EQUAL, places, number_like(places, 0)));
    Value *starts = true_positions(is_start), *first = taken(order, starts, 0);
    Value *bounds = joined(VALUES(starts, flattened(length)), 0);
    Value *counts = minus(part_of(bounds, 0, 1, INT64_MAX), starts);
    Value *runs = taken(shifted(DO(CUMULATIVE_SUM, as_dtype(is_start, JIT_I64)), -1), inverted(order), 0);
    if (!flag_or(c, "sorted", true)) {
        Value *by_arrival = DO(ARGSORT, first);
        first = taken(first, by_arrival, 0);
        counts = taken(counts, by_arrival, 0);
        runs = taken(inverted(by_arrival), runs, 0);
    }
    set_output(c, 1, first);
    set_output(c, 2, runs);
    set_output(c, 3, counts);
    return taken(x, first, axis);
}
