// Assigns each operator a level. Its earliest level is the maximum over its inputs of the input's level, plus 1 if the
// edge is a cut.
//
// An edge is a cut if it touches a barrier, or if it enters a matrix product, whose operands are read many times and
// must be stored anyway. A product and the operators after it stay at their earliest level, so that a bias, an
// activation or a norm fuses with the product. Every other operator sinks to the latest level that its users allow, to
// fuse with them.
//
// Attention is the exception. In softmax(q @ k) @ v, the edge into the second product is not a cut, and the first
// product sinks, so the scores are never stored. A mask stays one level before the scores.
//
// A stencil, which is a map over the elements of windows, is the other exception. It may be several times as large as
// what it reads, as Winograd's transform is. So the cut is before it, and it goes with the product that it feeds.
#include "jit/passes/grouping.h"
#include "lib/graph/pattern.h"

#include <limits.h>

typedef struct {
    const Node *product; // the latest matrix product that flows into this operator
    bool is_reduced;     // through a reduction
    bool opens_attention, closes_attention;
    bool is_anchored; // stays at its earliest level
    int latest;
} Flow;

typedef struct {
    Grouping *grouping;
    Flow *flows; // by node id
} Leveller;

// Operators that are tied together are placed as one: the first holds the flow and the level of all.
static const Node *unit_of(const Grouping *grouping, const Node *node) {
    const Node *first = notes_of(grouping, node)->tied_to;
    return first ? first : node;
}

static Flow *flow_of(const Leveller *leveller, const Node *node) {
    return &leveller->flows[unit_of(leveller->grouping, node)->id];
}
static int *level_of(const Leveller *leveller, const Node *node) {
    return &notes_of(leveller->grouping, unit_of(leveller->grouping, node))->level;
}

static bool is_barrier(const Leveller *leveller, const Node *node) {
    return notes_of(leveller->grouping, node)->role == ROLE_BARRIER;
}

static bool is_product(const Leveller *leveller, const Node *node) {
    return leveller->grouping->goal == GROUP_FOR_KERNELS && node->op->fuses_as == CONTRACTION;
}

// The operator that produces an input, if it constrains the node's level. Work on constants does not, since it all runs
// first.
static const Node *feeder(const Leveller *leveller, const Node *node, const Read *read) {
    const Node *producer = read->source->producer;
    const Notes *from = notes_of(leveller->grouping, producer), *to = notes_of(leveller->grouping, node);
    return from->role != ROLE_INPUT && from->is_constant == to->is_constant ? producer : NULL;
}

static bool reads_windows(const Leveller *leveller, const Node *node, int index) {
    const Node *view = node_input(node, index)->producer;
    while (view->op->fuses_as == VIEW && !node_is(view, OP_WINDOW) &&
           notes_of(leveller->grouping, view)->role == ROLE_CLONED)
        view = node_input(view, 0)->producer;
    return leveller->grouping->goal == GROUP_FOR_KERNELS && node_is(view, OP_WINDOW);
}

static bool cuts(const Leveller *leveller, const Node *from, const Node *node, int index) {
    if (is_barrier(leveller, from) || is_barrier(leveller, node)) return true;
    if (!is_product(leveller, node)) return node->op->fuses_as == ELEMENTWISE && reads_windows(leveller, node, index);
    if (index > 0 || reads_windows(leveller, node, index)) return true;
    return !flow_of(leveller, node)->closes_attention && !notes_of(leveller->grouping, from)->is_stencil;
}

static bool is_reduced_product(const Value *value, const void *data) {
    const Leveller *leveller = data;
    const Notes *notes = notes_of(leveller->grouping, value->producer);
    if (notes->role == ROLE_CLONED) value = notes->reads.count == 1 ? notes->reads.items->source : NULL;
    return value && !notes->is_constant && flow_of(leveller, value->producer)->is_reduced;
}

static bool varies(const Value *value, const void *grouping) {
    return !notes_of(grouping, value->producer)->is_constant;
}

static void follow_product(const Leveller *leveller, Node *node) {
    const Pattern *attention =
        PAT(OP_CONTRACT, WHEN_WITH(is_reduced_product, leveller), WHEN_WITH(varies, leveller->grouping));
    Flow *flow = flow_of(leveller, node);
    flow->closes_attention = pattern_match(attention, node->outputs, &(Match){0});
    if (flow->closes_attention)
        flow_of(leveller,
                flow_of(leveller, feeder(leveller, node, notes_of(leveller->grouping, node)->reads.items))->product)
            ->opens_attention = true;
    else
        flow->product = node;
}

static int recency(const Leveller *leveller, const Flow *flow) {
    return flow->product ? 2 * *level_of(leveller, flow->product) + flow->is_reduced : -1;
}

static void follow_operator(const Leveller *leveller, const Node *node) {
    bool *is_stencil = &notes_of(leveller->grouping, node)->is_stencil;
    Flow *flow = flow_of(leveller, node);
    EACH_READ (read, leveller->grouping, node) {
        const Node *from = feeder(leveller, node, read);
        if (node->op->fuses_as == ELEMENTWISE && reads_windows(leveller, node, read->input)) {
            *is_stencil = true;
            continue;
        }
        *is_stencil |= from && notes_of(leveller->grouping, from)->is_stencil && node->op->fuses_as != REDUCTION;
        if (!from || recency(leveller, flow_of(leveller, from)) <= recency(leveller, flow)) continue;
        flow->product = flow_of(leveller, from)->product;
        flow->is_reduced = flow_of(leveller, from)->is_reduced;
    }
    *is_stencil &= !flow->product;
    flow->is_reduced |= flow->product && node->op->fuses_as == REDUCTION;
}

static void place_early(const Leveller *leveller) {
    int last_barrier = 0; // barriers keep their order
    EACH (item, leveller->grouping->operators) {
        Node *node = *item;
        int level = is_product(leveller, node) ? 1 : *level_of(leveller, node); // 0 is left for masks
        if (is_barrier(leveller, node))
            level = last_barrier;
        else if (is_product(leveller, node))
            follow_product(leveller, node);
        else
            follow_operator(leveller, node);
        EACH_READ (read, leveller->grouping, node) {
            const Node *from = feeder(leveller, node, read);
            int earliest = from ? *level_of(leveller, from) + cuts(leveller, from, node, read->input) : 0;
            if (earliest > level) level = earliest;
        }
        if (is_barrier(leveller, node)) last_barrier = level;
        *level_of(leveller, node) = level;
    }
}

static bool is_anchored(const Leveller *leveller, const Node *node) {
    if (is_barrier(leveller, node)) return true;
    if (is_product(leveller, node)) return !flow_of(leveller, node)->opens_attention;
    EACH_READ (read, leveller->grouping, node) {
        const Node *from = feeder(leveller, node, read);
        if (from && flow_of(leveller, from)->is_anchored && *level_of(leveller, from) == *level_of(leveller, node))
            return true;
    }
    return false;
}

// Whether the value is a mask that all heads share. If it were fused with the scores, the heads could not be separate
// chunks.
static bool masks_attention(const Leveller *leveller, const Node *from, const Node *node) {
    const Node *product = flow_of(leveller, node)->product;
    return product && flow_of(leveller, product)->opens_attention && flow_of(leveller, from)->product != product &&
           *level_of(leveller, from) < *level_of(leveller, node) && type_is_static(&node->outputs->type) &&
           type_is_static(&from->outputs->type) &&
           type_typical_elements(&from->outputs->type) < type_typical_elements(&node->outputs->type);
}

static void sink(const Leveller *leveller) {
    const NodeList *operators = &leveller->grouping->operators;
    EACH (node, *operators) {
        flow_of(leveller, *node)->is_anchored = is_anchored(leveller, *node);
        flow_of(leveller, *node)->latest = INT_MAX;
    }
    for (int at = operators->count - 1; at >= 0; at--) {
        const Node *node = operators->items[at];
        const Flow *flow = flow_of(leveller, node);
        if (!flow->is_anchored && flow->latest != INT_MAX) *level_of(leveller, node) = flow->latest;
        EACH_READ (read, leveller->grouping, node) {
            const Node *from = feeder(leveller, node, read);
            if (!from) continue;
            bool is_mask = masks_attention(leveller, from, node);
            notes_of(leveller->grouping, from)->is_mask |= is_mask;
            int latest = *level_of(leveller, node) - (is_mask || cuts(leveller, from, node, read->input));
            if (latest < flow_of(leveller, from)->latest) flow_of(leveller, from)->latest = latest;
        }
    }
}

// A stable counting sort, so each operator still follows its inputs.
static void sort_by_level(Grouping *grouping) {
    int count = grouping->operators.count, levels = count + 1;
    int *start = NEW(grouping->arena, int, 2 * levels + 1);
    EACH (node, grouping->operators) {
        Notes *notes = notes_of(grouping, *node);
        if (notes->tied_to)
            notes->level = notes_of(grouping, notes->tied_to)->level;
        else if (!notes->is_constant)
            notes->level += levels;
        start[notes->level + 1]++;
    }
    for (int level = 0; level < 2 * levels; level++) start[level + 1] += start[level];
    Node **sorted = NEW(grouping->arena, Node *, count);
    EACH (node, grouping->operators) sorted[start[notes_of(grouping, *node)->level]++] = *node;
    grouping->operators = (NodeList){sorted, count, count};
}

void assign_levels(Grouping *grouping) {
    Leveller leveller = {grouping, NEW(grouping->arena, Flow, grouping->graph->node_ids)};
    place_early(&leveller);
    sink(&leveller);
    sort_by_level(grouping);
}
