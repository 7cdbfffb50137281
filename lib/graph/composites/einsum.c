// The definition of einsum: diagonals, sums over what one operand alone has, and then contractions of pairs in the
// order that takes the fewest multiplications.
#include "lib/graph/composites/equation.h"

#include <math.h>

enum { MOST_SEARCHED = 8 }; // operands whose best order is searched for, in 3^n steps

// An operand or a partial product, with distinct labels and no axis of size 1.
typedef struct {
    Value *value;
    Subscripts subscripts;
} Labelled;

typedef struct {
    const Node *node;
    Equation equation;
    Labelled factors[MAX_TERMS];
    int count;
} Einsum;

static int axis_of(const Subscripts *subscripts, int label) {
    for (int axis = 0; axis < subscripts->rank; axis++)
        if (subscripts->label[axis] == label) return axis;
    return -1;
}

static void append_labels(Subscripts *list, const Subscripts *source, uint64_t wanted) {
    for (int axis = 0; axis < source->rank; axis++)
        if (wanted & bit(source->label[axis])) list->label[list->rank++] = source->label[axis];
}

// The labels of `subscripts` that are in a set, and the axes that have the others.
static uint64_t keep_only(Subscripts *subscripts, uint64_t labels) {
    Subscripts kept = {0};
    uint64_t dropped = 0;
    for (int axis = 0; axis < subscripts->rank; axis++)
        if (!(labels & bit(subscripts->label[axis]))) dropped |= bit(axis);
    append_labels(&kept, subscripts, labels);
    *subscripts = kept;
    return dropped;
}

// With its axes in this order, and an axis of size 1 for each label that it lacks.
static Value *aligned(const Labelled *x, const Subscripts *order) {
    if (!x->value) return NULL;
    int64_t axes[JIT_MAX_RANK] = {0};
    Type shape = {.rank = order->rank};
    for (int i = 0, found = 0; i < order->rank; i++) {
        int axis = axis_of(&x->subscripts, order->label[i]);
        shape.dim[i] = axis < 0 ? dim_of(1) : x->value->type.dim[axis];
        if (axis >= 0) axes[found++] = axis;
    }
    return with_shape(permuted(x->value, axes), &shape);
}

// ---- Operands

// Every (n + 1)th element of two merged axes. The later axis goes.
static Value *diagonal(Value *x, int first, int second) {
    x = with_axis_moved(x, second, first + 1);
    if (!x) return NULL;
    int64_t size = size_at(&x->type, first);
    x = DO_WITH(FLATTEN, x, INT_ATTR("start_dim", first), INT_ATTR("end_dim", first + 1));
    return sliced(x, first, 0, size, size + 1);
}

static Labelled labelled(Value *x, const Subscripts *written) {
    Subscripts kept = {0};
    for (int i = 0; x && i < written->rank; i++) {
        int earlier = axis_of(&kept, written->label[i]);
        if (dim_equal(x->type.dim[kept.rank], 1))
            x = DO_WITH(SQUEEZE, x, INT_ATTR("axis", kept.rank));
        else if (earlier >= 0)
            x = diagonal(x, earlier, kept.rank);
        else
            kept.label[kept.rank++] = written->label[i];
    }
    return (Labelled){x, kept};
}

static uint64_t labels_in(const Einsum *e, uint64_t factors) {
    uint64_t labels = 0;
    for (int i = 0; i < e->count; i++)
        if (factors & bit(i)) labels |= labels_of(&e->factors[i].subscripts);
    return labels;
}

// The labels that the product of a set of factors keeps: those that the output or another factor has.
static uint64_t kept_by(const Einsum *e, uint64_t factors) {
    return labels_in(e, factors) & (labels_of(&e->equation.output) | labels_in(e, ~factors));
}

// Halves are widened unless one primitive does all the arithmetic, so that they are rounded once.
static void sum_own_labels(Einsum *e) {
    bool has_steps = e->count > 2;
    for (int i = 0; i < e->count; i++) has_steps |= e->count > 1 && kept_by(e, bit(i)) != labels_in(e, bit(i));
    for (int i = 0; i < e->count; i++) {
        Labelled *x = &e->factors[i];
        uint64_t axes = keep_only(&x->subscripts, kept_by(e, bit(i)));
        x->value = reduced(OP_SUM, has_steps ? widened(x->value) : x->value, axes, false);
    }
}

// ---- Products

static Labelled product_of(const Einsum *e, const Labelled *x, const Labelled *y, uint64_t kept) {
    uint64_t left = labels_of(&x->subscripts), right = labels_of(&y->subscripts);
    Labelled product = {0};
    if (!x->value || !y->value || check_rank_limit(e->node, __builtin_popcountll(left | right))) return product;
    append_labels(&product.subscripts, &x->subscripts, kept);
    append_labels(&product.subscripts, &x->subscripts, ~kept);
    append_labels(&product.subscripts, &y->subscripts, ~left);
    Value *a = aligned(x, &product.subscripts), *b = aligned(y, &product.subscripts);
    product.value = contracted(a, b, keep_only(&product.subscripts, kept));
    return product;
}

static double multiplications(const Einsum *e, uint64_t labels) {
    double count = 1;
    EACH_BIT (label, labels) count *= (double)dim_size(e->equation.size[label]);
    return count;
}

static void multiply_cheapest_pair(Einsum *e) {
    int first = 0, second = 1;
    double least = INFINITY;
    for (int j = 1; j < e->count; j++)
        for (int i = 0; i < j; i++) {
            double cost =
                multiplications(e, labels_of(&e->factors[i].subscripts) | labels_of(&e->factors[j].subscripts));
            if (cost >= least) continue;
            least = cost;
            first = i;
            second = j;
        }
    e->factors[first] = product_of(e, &e->factors[first], &e->factors[second], kept_by(e, bit(first) | bit(second)));
    e->factors[second] = e->factors[--e->count];
}

// The cheapest way to the product of a set of factors: as that of `right` and that of the others.
typedef struct {
    double cost;
    uint64_t kept, right;
} Bracketing;

static void find_bracketings(const Einsum *e, Bracketing *best) {
    for (uint64_t set = 1; set < bit(e->count); set++) {
        uint64_t later = set & (set - 1); // the first factor stays on the left
        best[set] = (Bracketing){later ? INFINITY : 0, kept_by(e, set), later};
        for (uint64_t right = later; right; right = (right - 1) & later) {
            const Bracketing *x = &best[set & ~right], *y = &best[right];
            double cost = x->cost + y->cost + multiplications(e, x->kept | y->kept);
            if (cost <= best[set].cost) best[set] = (Bracketing){cost, best[set].kept, right};
        }
    }
}

static Labelled bracketed(const Einsum *e, const Bracketing *best, uint64_t set) {
    if (!best[set].right) return e->factors[next_bit(set, 0)];
    Labelled x = bracketed(e, best, set & ~best[set].right), y = bracketed(e, best, best[set].right);
    return product_of(e, &x, &y, best[set].kept);
}

DEFINITION(einsum) {
    for (int i = 0; i < node->operand_count; i++)
        if (type_is_empty(input_type(node, i))) return zeros_for(node);
    Einsum e = {.node = node, .count = node->operand_count};
    read_equation(node, &e.equation);
    for (int i = 0; i < e.count; i++) e.factors[i] = labelled(node_input(node, i), &e.equation.operands[i]);
    sum_own_labels(&e);
    while (e.count > MOST_SEARCHED) multiply_cheapest_pair(&e);
    Bracketing best[1 << MOST_SEARCHED] = {0};
    find_bracketings(&e, best);
    Labelled product = bracketed(&e, best, bit(e.count) - 1);
    return aligned(&product, &e.equation.output);
}
