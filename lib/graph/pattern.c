// The matcher backtracks: each step is given the goals that remain, so a late failure can revise an early choice of
// operand order. It recurses on the size of the pattern, never on the graph.
#include "lib/graph/pattern.h"

// The operands of `node` from `index` on must match those of `pattern`, and then `rest` must hold.
typedef struct Goal {
    const Pattern *pattern;
    const Node *node;
    int index;
    bool swapped;
    const struct Goal *rest;
} Goal;

static bool match_value(const Pattern *pattern, Value *value, const Goal *rest, Match *match);

static bool is_commutative(const Op *op) {
    switch (op->code) {
    case OP_ADD:
    case OP_MULTIPLY:
    case OP_MAXIMUM:
    case OP_MINIMUM:
    case OP_EQUAL:
    case OP_NOT_EQUAL:
    case OP_LOGICAL_AND:
    case OP_LOGICAL_OR:
    case OP_LOGICAL_XOR:
    case OP_BITWISE_AND:
    case OP_BITWISE_OR:
    case OP_BITWISE_XOR: return true;
    default: return false;
    }
}

static bool reach(const Goal *goal, Match *match) {
    while (goal && goal->index == goal->pattern->operand_count) goal = goal->rest;
    if (!goal) return true;
    Goal next = *goal;
    next.index++;
    Value *operand = node_input(goal->node, goal->swapped ? 1 - goal->index : goal->index);
    return match_value(goal->pattern->operands[goal->index], operand, &next, match);
}

static bool match_operands(const Pattern *pattern, const Node *node, const Goal *rest, Match *match) {
    if (node->operand_count != pattern->operand_count || has_late_attr(node)) return false;
    if (reach(&(Goal){pattern, node, 0, false, rest}, match)) return true;
    return is_commutative(node->op) && reach(&(Goal){pattern, node, 0, true, rest}, match);
}

static bool match_value(const Pattern *pattern, Value *value, const Goal *rest, Match *match) {
    if (!pattern) return reach(rest, match);
    if (pattern->op && pattern->op != value->producer->op) return false;
    if (pattern->test && !pattern->test(value)) return false;
    if (pattern->test_with && !pattern->test_with(value, pattern->data)) return false;
    Value **slot = pattern->captures ? &match->at[pattern->slot] : NULL;
    if (slot && *slot) return *slot == value && reach(rest, match);
    if (slot) *slot = value;
    bool matched = pattern->operands ? match_operands(pattern, value->producer, rest, match)
                                     : match_value(pattern->also, value, rest, match);
    if (slot && !matched) *slot = NULL;
    return matched;
}

bool pattern_match(const Pattern *pattern, Value *value, Match *match) {
    match->root = value;
    return match_value(pattern, value, NULL, match);
}
