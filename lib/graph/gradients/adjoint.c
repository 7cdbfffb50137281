#include "lib/graph/gradients/adjoint.h"

#include "lib/graph/composites/formula.h"

#include <stdlib.h>

typedef struct {
    Value *value;
    Dim start;
    int axis, arrival;
} Piece;

typedef struct {
    Value *left, *right;
    uint64_t axes;
    const Origin *origin;
} PendingProduct;

struct Adjoint {
    Arena *scratch;
    const Value *of;
    Value *sum; // may be NULL
    LIST(Piece) pieces;
    LIST(PendingProduct) products; // all alike
};

Adjoint *adjoint_create(Arena *scratch, const Value *of) {
    return COPY(scratch, Adjoint, (&(Adjoint){scratch, .of = of}), 1);
}

bool adjoint_is_empty(const Adjoint *adjoint) {
    return !adjoint->sum && !adjoint->pieces.count && !adjoint->products.count;
}

Value *zeros_like(const Value *x) { return broadcast(graph_number(x->producer->graph, x->type.dtype, 0), &x->type); }

static void add_whole(Adjoint *adjoint, Value *whole) {
    if (whole) adjoint->sum = adjoint->sum ? plus(adjoint->sum, whole) : whole;
}

void add_share(Adjoint *adjoint, Value *share) {
    if (!share) return;
    const Type *type = &adjoint->of->type;
    int added = share->type.rank - type->rank;
    uint64_t repeated = 0;
    for (int axis = 0; axis < share->type.rank; axis++) {
        Dim own = axis < added ? dim_of(1) : type->dim[axis - added];
        if (!dim_surely_equal(own, share->type.dim[axis]) && dim_equal(own, 1)) repeated |= bit(axis);
    }
    share = as_dtype(reduced(OP_SUM, share, repeated, true), type->dtype);
    if (share && added > 0) {
        Type kept = *type;
        memcpy(kept.dim, share->type.dim + added, (size_t)kept.rank * sizeof(Dim));
        share = with_shape(share, &kept);
    }
    add_whole(adjoint, broadcast(share, type));
}

// ---- Pieces

void add_piece(Adjoint *adjoint, int axis, Dim start, Value *piece) {
    if (piece) PUSH(adjoint->scratch, &adjoint->pieces, (Piece){piece, start, axis, adjoint->pieces.count});
}

static Dim length_of(const Piece *piece) { return piece->value->type.dim[piece->axis]; }
static int compare_dims(Dim a, Dim b) { return dim_less(a, b) ? -1 : dim_less(b, a); }

static int compare_pieces(const void *first, const void *second) {
    const Piece *a = first, *b = second;
    if (a->axis != b->axis) return a->axis - b->axis;
    int order = compare_dims(a->start, b->start);
    if (!order) order = compare_dims(length_of(a), length_of(b));
    return order ? order : a->arrival - b->arrival;
}

// Adds up the sorted pieces that have one range. Each would take a layer of its own, as large as the whole value.
static void add_up_equal_pieces(Adjoint *adjoint) {
    Piece *kept = adjoint->pieces.items;
    for (const Piece *piece = kept + 1; piece < adjoint->pieces.items + adjoint->pieces.count; piece++) {
        bool is_equal = piece->axis == kept->axis && dim_surely_equal(piece->start, kept->start) &&
                        dim_surely_equal(length_of(piece), length_of(kept));
        Value *sum = is_equal ? plus(kept->value, piece->value) : NULL;
        if (sum)
            kept->value = sum;
        else
            *++kept = *piece;
    }
    adjoint->pieces.count = (int)(kept + 1 - adjoint->pieces.items);
}

static void push_gap(const Adjoint *adjoint, ValueList *parts, int axis, Dim start, Dim end) {
    Type gap = adjoint->of->type;
    gap.dim[axis] = dim_sub(end, start);
    if (dim_surely_equal(start, end)) return;
    PUSH(adjoint->scratch, parts, broadcast(graph_number(adjoint->of->producer->graph, gap.dtype, 0), &gap));
}

// Joins the first of the sorted pieces with each later one that fits behind it, and leaves the others.
static void add_layer(Adjoint *adjoint) {
    ValueList parts = {0};
    int axis = adjoint->pieces.items->axis, left = 0;
    Dim end = dim_of(0);
    EACH (piece, adjoint->pieces) {
        if (piece->axis != axis || dim_less(piece->start, end)) {
            adjoint->pieces.items[left++] = *piece;
            continue;
        }
        push_gap(adjoint, &parts, axis, end, piece->start);
        PUSH(adjoint->scratch, &parts, piece->value);
        end = dim_add(piece->start, length_of(piece));
    }
    adjoint->pieces.count = left;
    push_gap(adjoint, &parts, axis, end, adjoint->of->type.dim[axis]);
    add_whole(adjoint, joined(parts.items, parts.count, axis));
}

// ---- Products

static Value *product_of(Value *left, Value *right, uint64_t axes) {
    Value *sums = contracted(left, right, axes);
    EACH_BIT (axis, axes) sums = with_new_axes(sums, axis, 1);
    return sums;
}

// Stacking the factors adds one more axis to sum over.
static Value *sum_of_products(Arena *scratch, const PendingProduct *products, int count) {
    if (count == 1) return product_of(products->left, products->right, products->axes);
    Value **lefts = NEW(scratch, Value *, count), **rights = NEW(scratch, Value *, count);
    for (int i = 0; i < count; i++) {
        lefts[i] = products[i].left;
        rights[i] = products[i].right;
    }
    Value *left = formula_apply(OP_STACK, lefts, count, NULL, 0);
    return product_of(left, formula_apply(OP_STACK, rights, count, NULL, 0), products->axes << 1 | 1);
}

static void add_pending_products(Adjoint *adjoint) {
    if (!adjoint->products.count) return;
    Graph *graph = adjoint->of->producer->graph;
    const Origin *current = graph->origin;
    graph->origin = adjoint->products.items->origin;
    add_share(adjoint, sum_of_products(adjoint->scratch, adjoint->products.items, adjoint->products.count));
    graph->origin = current;
    adjoint->products.count = 0;
}

// Copying the factors pays if they are smaller than the sum, which each product would read and write.
static bool stacks_with(const Adjoint *adjoint, const PendingProduct *a, const PendingProduct *b) {
    const Type *left = &a->left->type, *right = &a->right->type;
    return a->axes == b->axes && left->rank < JIT_MAX_RANK && type_same_shape(left, &b->left->type) &&
           type_same_shape(right, &b->right->type) &&
           dim_less(dim_add(type_count(left), type_count(right)), type_count(&adjoint->of->type));
}

void add_product(Adjoint *adjoint, Value *left, Value *right, uint64_t axes) {
    if (!left || !right) return;
    // What computes a factor may be replaced while the product waits, and only a node's inputs follow that.
    PendingProduct product = {DO(IDENTITY, left), DO(IDENTITY, right), axes, adjoint->of->producer->graph->origin};
    if (!product.left || !product.right) return;
    if (adjoint->products.count && !stacks_with(adjoint, adjoint->products.items, &product))
        add_pending_products(adjoint);
    PUSH(adjoint->scratch, &adjoint->products, product);
}

// ---- Totals

Value *total_of(Adjoint *adjoint) {
    if (!adjoint) return NULL;
    add_pending_products(adjoint);
    if (!adjoint->pieces.count) return adjoint->sum;
    qsort(adjoint->pieces.items, (size_t)adjoint->pieces.count, sizeof(Piece), compare_pieces);
    add_up_equal_pieces(adjoint);
    while (adjoint->pieces.count) add_layer(adjoint);
    return adjoint->sum;
}

Value *take_total(Adjoint *adjoint) {
    Value *sum = adjoint->sum;
    adjoint->sum = NULL;
    return sum ? sum : zeros_like(adjoint->of);
}
