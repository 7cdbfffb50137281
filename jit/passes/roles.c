// Gives each node its role in grouping: an input, a node cloned into its users, a member of one group, or a barrier.
#include "jit/passes/grouping.h"
#include "jit/passes/rule_parts.h"
#include "lib/graph/control.h"
#include "lib/graph/operands.h"
#include "lib/graph/visitor.h"

enum {
    MAX_CLONE_SIZE = 16, // past this a chain of views is stored, so that cloning stays linear
    MAX_CLONED_COST = 2, // in vector instructions
};

static void note_parameter(void *state, Node *node) {
    *notes_of(state, node) = (Notes){.role = ROLE_INPUT, .is_constant = node->is_constant_input};
}

static void note_constant(void *state, Node *node) {
    Grouping *grouping = state;
    bool is_cloned = grouping->goal == GROUP_FOR_HOST || type_elements(&node->outputs->type) == 1;
    *notes_of(grouping, node) =
        (Notes){.role = is_cloned ? ROLE_CLONED : ROLE_INPUT, .is_constant = true, .clone_size = 1};
}

// When we partition a graph for a host, only its own ops are barriers.
static bool is_barrier(const Grouping *grouping, const Node *node) {
    OpClass kind = node->op->fuses_as;
    if (grouping->goal == GROUP_FOR_HOST) return node_is(node, OP_HOST);
    return kind == OPAQUE || kind == AT_OFFSETS || kind == ROUTINE || body_count(node);
}

static bool must_be_stored(const Grouping *grouping, const Value *value) {
    EACH_USE (use, value)
        if (node_is(use->user, OP_RESULT) || is_barrier(grouping, use->user)) return true;
    return false;
}

static bool has_axis_of_stride(const Type *type, Dim stride) {
    Dim inner = dim_of(1);
    for (int axis = type->rank - 1; !dim_surely_equal(inner, stride); inner = dim_mul(inner, type->dim[axis--]))
        if (axis < 0) return false;
    return true;
}

// Whether a reshape merges axes that a transpose has brought together, as when attention's heads are joined.
static bool has_no_strides(const Node *view) {
    if (!node_is(view, OP_RESHAPE) || !is_static_view(node_input(view, 0), OP_PERMUTE_DIMS)) return false;
    const Type *type = input_type(view, 0);
    int axes[JIT_MAX_RANK];
    permutation(node_input(view, 0)->producer, axes);
    Dim stride = dim_of(1);
    for (int axis = type->rank - 1; axis > 0 && !type_is_empty(type); axis--) {
        stride = dim_mul(stride, type->dim[axis]);
        if (axes[axis - 1] + 1 != axes[axis] && !has_axis_of_stride(&view->outputs->type, stride)) return true;
    }
    return false;
}

// A matrix product cannot read such a view through strides, and would copy it. If the view stays in its producer's
// group, the producer writes that layout directly.
static bool is_copied_by_product(const Node *view) {
    EACH_USE (use, view->outputs)
        if (use->user->op->fuses_as == CONTRACTION) return has_no_strides(view);
    return false;
}

static bool maps_one_varying_value(const Node *node, const Notes *notes) {
    EACH (read, notes->reads)
        if (read->source != notes->reads.items->source) return false;
    return !notes->is_constant && type_is_static(&node->outputs->type);
}

// As when a quantized value is dequantized: its bytes are the smallest form in which it can pass between groups.
static bool widens_bytes(const Node *node, const Notes *notes) {
    return dtype_in(notes->reads.items->source->type.dtype, BYTES) && dtype_size(node->outputs->type.dtype) > 1;
}

// Cheap arithmetic on iota, such as a causal mask, is cloned too, because storing it could take more memory than all
// the inputs.
static bool is_cheap_to_redo(const Grouping *grouping, const Node *node, const Notes *notes) {
    if (grouping->goal == GROUP_FOR_HOST || has_late_attr(node)) return false;
    if (node->op->fuses_as == VIEW) return grouping->goal != GROUP_FOR_KERNELS || !is_copied_by_product(node);
    if (node->op->fuses_as == GENERATOR) return true;
    if (grouping->goal != GROUP_FOR_KERNELS || node->op->fuses_as != ELEMENTWISE || node->op->cost > MAX_CLONED_COST ||
        node_is(node, OP_USER))
        return false;
    if (!notes->reads.count) return true;
    return maps_one_varying_value(node, notes) && (widens_bytes(node, notes) || is_streamed_by_product(node->outputs));
}

static void note_read(Arena *arena, Notes *notes, Value *source, int input) {
    for (int at = notes->reads.count - 1; at >= 0 && notes->reads.items[at].input == input; at--)
        if (notes->reads.items[at].source == source) return;
    PUSH(arena, &notes->reads, (Read){source, input});
}

static bool is_cloned(const Grouping *grouping, const Node *node, const Notes *notes) {
    if (node_is(node, OP_DEFAULT_INPUT) && grouping->goal == GROUP_FOR_HOST && value_constant(node_input(node, 0)))
        return true;
    if (must_be_stored(grouping, node->outputs)) return false;
    return notes_of(grouping, node)->decodes || grouping->is_recomputed[node->id] ||
           (notes->clone_size <= MAX_CLONE_SIZE && is_cheap_to_redo(grouping, node, notes));
}

static void note_operator(void *state, Node *node) {
    Grouping *grouping = state;
    Notes notes = {.role = ROLE_MEMBER, .is_constant = grouping->goal != GROUP_FOR_HOST, .clone_size = 1};
    for (int i = 0; i < node->input_count; i++) {
        const Notes *input = notes_of(grouping, node_input(node, i)->producer);
        notes.is_constant &= input->is_constant;
        notes.clone_size += input->role == ROLE_CLONED ? input->clone_size : 0;
        if (input->role != ROLE_CLONED) {
            note_read(grouping->arena, &notes, node_input(node, i), i);
            continue;
        }
        EACH (read, input->reads) note_read(grouping->arena, &notes, read->source, i);
    }
    if (is_barrier(grouping, node))
        notes = (Notes){.role = ROLE_BARRIER, .reads = notes.reads};
    else if (is_cloned(grouping, node, &notes))
        notes.role = ROLE_CLONED;
    *notes_of(grouping, node) = notes;
    if (notes.role != ROLE_CLONED) PUSH(grouping->arena, &grouping->operators, node);
}

// One op of the host, such as an ONNX node, may be several consecutive operators here. Ties them together, so that no
// partition splits them.
static void tie_by_origin(Grouping *grouping) {
    const Node *first = NULL;
    grouping->operators.count = 0;
    EACH_NODE (node, grouping->graph) {
        Notes *notes = notes_of(grouping, node);
        if (notes->role != ROLE_MEMBER && notes->role != ROLE_BARRIER) continue;
        PUSH(grouping->arena, &grouping->operators, node);
        if (notes->role == ROLE_MEMBER && first && first->origin == node->origin)
            notes->tied_to = first;
        else
            first = notes->role == ROLE_MEMBER ? node : NULL;
    }
}

void assign_roles(Grouping *grouping) {
    grouping->notes = NEW(grouping->arena, Notes, grouping->graph->node_ids);
    if (grouping->goal == GROUP_FOR_KERNELS) find_decoders(grouping);
    visit_graph(grouping->arena, grouping->graph,
                &(Visitor){note_parameter, note_constant, note_operator, grouping, false});
    if (grouping->goal == GROUP_FOR_HOST) tie_by_origin(grouping);
}
