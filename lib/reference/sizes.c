#include "lib/reference/sizes.h"

#include "lib/reference/interpreter.h"

static bool is_small(const Type *type) { return type_is_fixed(type) && type_elements(type) <= MAX_SIZES; }

static bool reads_only_sizes(const Node *node) {
    bool reads_sizes = false;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        if (!node_holds_elements(input->producer) || !is_small(&input->type)) return false;
        if (!holds_dims_exactly(input->type.dtype) && (value_sizes(input) || input->type.dtype != JIT_BOOL))
            return false;
        reads_sizes |= value_sizes(input) != NULL;
    }
    return reads_sizes && !has_late_attr(node) && node->output_count == 1 && is_small(&node->outputs->type);
}

static Dim element_of(const Value *value, int64_t index) {
    return value_sizes(value) ? value_sizes(value)[index] : dim_of(tensor_get(value_constant(value), index).i);
}

// The interpreter runs the op on the elements' serial numbers, which tells where each one goes.
static bool move_sizes(Arena *scratch, const Node *node, int moved_operands, Dim *results) {
    LIST(Dim) elements = {0};
    Tensor *inputs = NEW(scratch, Tensor, node->input_count), output;
    for (int i = 0; i < moved_operands; i++) {
        Type type = *input_type(node, i);
        type.dtype = JIT_I64;
        inputs[i] = tensor_create(scratch, &type);
        for (int64_t j = 0; j < type_elements(&type); j++) {
            tensor_set(&inputs[i], j, (Scalar){.i = elements.count});
            PUSH(scratch, &elements, element_of(node_input(node, i), j));
        }
    }
    for (int i = moved_operands; i < node->input_count; i++) {
        if (!value_constant(node_input(node, i))) return false;
        inputs[i] = *value_constant(node_input(node, i));
    }
    if (reference_evaluate(scratch, node, inputs, &output, NULL)) return false;
    for (int64_t i = 0; elements.count && i < type_elements(&output.type); i++)
        results[i] = elements.items[tensor_get(&output, i).i];
    return true;
}

static bool is_moderate(Dim dim) { return !dim_less(dim, -MAX_ELEMENTS) && !dim_less(MAX_ELEMENTS, dim); }

static bool divide_dims(OpCode code, Dim a, Dim b, Dim *result) {
    bool truncates = code == OP_TRUNC_DIVIDE || code == OP_FMOD;
    if (!dim_less(0, b) || (truncates && dim_less(a, 0))) return false;
    *result = code == OP_REMAINDER || code == OP_FMOD ? dim_mod(a, b) : dim_div(a, b);
    return true;
}

static bool apply_to_dims(OpCode code, const Dim *x, Dim *result) {
    switch (code) {
    case OP_IDENTITY:
    case OP_ASTYPE: *result = x[0]; return true;
    case OP_WHERE: *result = x[dim_size(x[0]) ? 1 : 2]; return true;
    case OP_MINIMUM: *result = dim_min(x[0], x[1]); return true;
    case OP_MAXIMUM: *result = dim_max(x[0], x[1]); return true;
    case OP_EQUAL: *result = dim_of(dim_equal(x[0], x[1])); return true;
    case OP_NOT_EQUAL: *result = dim_of(!dim_equal(x[0], x[1])); return true;
    case OP_LESS: *result = dim_of(dim_less(x[0], x[1])); return true;
    case OP_LESS_EQUAL: *result = dim_of(!dim_less(x[1], x[0])); return true;
    case OP_GREATER: *result = dim_of(dim_less(x[1], x[0])); return true;
    case OP_GREATER_EQUAL: *result = dim_of(!dim_less(x[0], x[1])); return true;
    case OP_NEGATIVE: *result = dim_sub(0, x[0]); break;
    case OP_ABS: *result = dim_max(x[0], dim_sub(0, x[0])); break;
    case OP_ADD: *result = dim_add(x[0], x[1]); break;
    case OP_SUBTRACT: *result = dim_sub(x[0], x[1]); break;
    case OP_MULTIPLY: *result = dim_mul(x[0], x[1]); break;
    case OP_FLOOR_DIVIDE:
    case OP_TRUNC_DIVIDE:
    case OP_REMAINDER:
    case OP_FMOD: return divide_dims(code, x[0], x[1], result);
    default: return false;
    }
    return is_moderate(*result); // dims saturate where tensors wrap
}

// The element of `operand` that broadcasts to element `index` of `result`.
static int64_t broadcast_index(const Type *operand, const Type *result, int64_t index) {
    int64_t own = 0, stride = 1;
    for (int back = 1; back <= operand->rank; back++) {
        int64_t size = size_at(operand, operand->rank - back), full = size_at(result, result->rank - back);
        own += index % full % size * stride;
        stride *= size;
        index /= full;
    }
    return own;
}

static bool map_sizes(const Node *node, Dim *results) {
    const Type *type = &node->outputs->type;
    for (int64_t i = 0; i < type_elements(type); i++) {
        Dim operands[MAX_C_ARGUMENTS] = {0};
        for (int j = 0; j < node->operand_count; j++)
            operands[j] = element_of(node_input(node, j), broadcast_index(input_type(node, j), type, i));
        if (!apply_to_dims(node->op->code, operands, &results[i])) return false;
        if (type->dtype == JIT_BOOL) results[i] = dim_of(!dim_equal(results[i], 0));
    }
    return true;
}

static bool reduce_sizes(const Node *node, Dim *result) {
    const Value *x = node_input(node, 0);
    *result = element_of(x, 0);
    for (int64_t i = 1; i < type_elements(&x->type); i++)
        if (!apply_to_dims(node->op->combiner, (Dim[]){*result, element_of(x, i), dim_of(0)}, result)) return false;
    return true;
}

static bool compute_sizes(Arena *scratch, const Node *node, Dim *results) {
    switch (node->op->fuses_as) {
    case ELEMENTWISE: return map_sizes(node, results);
    case VIEW:
    case GATHER: return move_sizes(scratch, node, 1, results);
    case JOIN: return move_sizes(scratch, node, node->operand_count, results);
    case REDUCTION: return type_elements(&node->outputs->type) == 1 && reduce_sizes(node, results);
    default: return false;
    }
}

Value *fold_sizes(const Node *node) {
    if (!reads_only_sizes(node)) return NULL;
    Dim results[MAX_SIZES] = {0};
    Arena *scratch = arena_create(node->graph->arena);
    bool has_form = compute_sizes(scratch, node, results);
    arena_release(scratch);
    return has_form ? graph_sizes(node->graph, &node->outputs->type, results) : NULL;
}
