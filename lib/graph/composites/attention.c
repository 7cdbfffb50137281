// Attention and rotary embeddings. Both work on [..., heads, length, size]; with num_heads, their first operand may
// come packed as [batch, length, heads * size], and the result is then packed too.
#include "lib/graph/composites/formula.h"

#include <inttypes.h>
#include <math.h>

enum { QUERY, KEY, VALUE, MASK };

static bool is_packed(const Node *node) { return node_attr(node, "num_heads")->kind && input_type(node, 0)->rank == 3; }

// The type of the first operand with its heads apart.
static jit_status unpacked_type(const Node *node, Type *type) {
    const Type *x = input_type(node, 0);
    *type = *x;
    if (!is_packed(node)) return JIT_OK;
    int64_t heads = int_attr(node, "num_heads");
    Dim width = x->dim[2];
    if (heads < 1 || heads > MAX_ELEMENTS || !may_divide(width, heads))
        return fail_at(node, JIT_ERR_SHAPE, "%s does not split into %" PRId64 " heads", show(x).text, heads);
    *type = (Type){
        x->dtype,
        4,
        {x->dim[0], dim_of(heads), x->dim[1], dim_is_known(width) ? dim_div(width, heads) : dim_of(JIT_DYNAMIC)}};
    return JIT_OK;
}

static Value *heads_swapped(Value *x) { return DO_WITH(PERMUTE_DIMS, x, LIST_ATTR("axes", 0, 2, 1, 3)); }

static Value *unpacked(const Node *node) {
    Value *x = node_input(node, 0);
    if (!is_packed(node)) return x;
    return heads_swapped(with_axis_split(x, 2, int_attr(node, "num_heads")));
}

static Value *repacked(const Node *node, Value *x) {
    x = rounded_for(node, x);
    return is_packed(node) ? with_shape(heads_swapped(x), &node->outputs->type) : x;
}

jit_status infer_split_heads(Node *node) {
    Type *output = make_unknown_output(node, input_type(node, 0)->dtype, JIT_DYNAMIC);
    return shape_must_wait(node) ? JIT_OK : unpacked_type(node, output);
}

DEFINITION(split_heads) { return unpacked(node); }

// ---- Attention

// Keys or values serve the queries if each batch axis broadcasts to theirs, and their heads divide theirs.
static bool serves(const Type *memory, const Type *q) {
    for (int axis = 0; axis < q->rank - 2 && memory->rank == q->rank; axis++) {
        Dim own = memory->dim[axis], wanted = q->dim[axis];
        if (dim_surely_equal(own, wanted) || dim_equal(own, 1)) continue;
        bool divides = axis == q->rank - 3 && dim_less(0, own) && may_divide(wanted, dim_size(own));
        if (!divides && !may_be_equal(own, wanted)) return false;
    }
    return memory->rank == q->rank;
}

static jit_status infer_attention_shapes(Node *node, Type *output, Type *scores) {
    const Type *k = input_type(node, KEY), *v = input_type(node, VALUE);
    Type q;
    TRY(unpacked_type(node, &q));
    int last = q.rank - 1;
    if (!serves(k, &q) || !unify_dim(&q.dim[last], k->dim[last]))
        return fail_on_shapes(node, "q and k do not fit", &q, k);
    if (!serves(v, &q) || !may_be_equal(k->dim[last - 1], v->dim[last - 1]))
        return fail_on_shapes(node, "k and v do not fit", k, v);
    *output = *scores = q;
    output->dim[last] = v->dim[last];
    scores->dim[last] = k->dim[last - 1];
    if (is_packed(node)) *output = (Type){q.dtype, 3, {q.dim[0], q.dim[2], dim_times(v->dim[last], q.dim[1])}};
    if (node->operand_count <= MASK || may_broadcast_to(input_type(node, MASK), scores)) return JIT_OK;
    return fail_on_shapes(node, "the mask does not broadcast to the scores", input_type(node, MASK), scores);
}

static bool shows(const Node *node, const char *stage) { return attr_is(node, "scores", stage); }

jit_status infer_attention(Node *node) {
    const Type *q = input_type(node, QUERY);
    TRY(check_same_dtypes(node, QUERY, VALUE));
    TRY(check_dtype(node, VALUE, FLOATS));
    if (node->operand_count > MASK) TRY(check_dtype(node, MASK, FLOATS | BOOLS));
    TRY(check_matrices(node, QUERY));
    Type types[] = {unknown_type(q->dtype, q->rank), unknown_type(q->dtype, JIT_DYNAMIC)};
    if (!shape_must_wait(node)) TRY(infer_attention_shapes(node, &types[0], &types[1]));
    node_make_outputs(node, shows(node, "none") ? 1 : 2);
    for (int i = 0; i < node->output_count; i++) node->outputs[i].type = types[i];
    return JIT_OK;
}

// Keys or values in the dtype of q, with each head repeated for the group of queries that shares it.
static Value *memory_for(Value *memory, const Type *q) {
    int axis = q->rank - 3;
    Dim heads = axis < 0 ? dim_of(1) : memory->type.dim[axis];
    memory = as_dtype(memory, q->dtype);
    if (dim_equal(heads, 1) || dim_equal(heads, q->dim[axis])) return memory;
    return DO_WITH(REPEAT, memory, INT_ATTR("repeats", size_at(q, axis) / dim_size(heads)), INT_ATTR("axis", axis));
}

static bool has_mask(const Node *node, DtypeSet dtypes) {
    return node->operand_count > MASK && dtype_in(input_type(node, MASK)->dtype, dtypes);
}

// Adds a mask of floats, and gives -inf to the keys that a query may not see, even where their score is inf or NaN.
static Value *masked(const Node *node, Value *scores) {
    if (scores && has_mask(node, FLOATS)) {
        Value *bias = as_dtype(node_input(node, MASK), scores->type.dtype);
        Value *hides = DO(EQUAL, bias, number_like(bias, -INFINITY));
        scores = DO(WHERE, hides, bias, plus(scores, bias));
    }
    if (has_mask(node, BOOLS)) scores = DO(WHERE, node_input(node, MASK), scores, number_like(scores, -INFINITY));
    if (!scores || !int_attr(node, "is_causal")) return scores;
    Value *past =
        against_diagonal(node->graph, &scores->type, OP_LESS_EQUAL, attr_dim(node_attr(node, "causal_offset"), 0));
    return DO(WHERE, past, scores, number_like(scores, -INFINITY));
}

void expand_attention(const Node *node, Value **results) {
    results[0] = results[node->output_count - 1] = NULL;
    Value *q = widened(unpacked(node));
    if (!q) return;
    const Attr *scale = node_attr(node, "scale");
    double cap = real_attr(node, "softcap");
    Value *product = DO(MATMUL, q, DO(MATRIX_TRANSPOSE, memory_for(node_input(node, KEY), &q->type)));
    product = scaled(product, scale->kind ? scale->f : 1 / sqrt((double)size_at(&q->type, q->type.rank - 1)));
    Value *capped = cap > 0 ? scaled(DO(TANH, scaled(product, 1 / cap)), cap) : product;
    Value *scores = masked(node, capped), *weights = DO(SAFE_SOFTMAX, scores);
    results[0] = repacked(node, DO(MATMUL, weights, memory_for(node_input(node, VALUE), &q->type)));
    if (shows(node, "none")) return;
    results[1] = rounded_for(node, shows(node, "scaled")   ? product
                                   : shows(node, "capped") ? capped
                                   : shows(node, "masked") ? scores
                                                           : weights);
}

// ---- Rotary embedding

// Angles of [batch, length, pairs] serve every head.
static bool lacks_heads(const Type *angles, const Type *x) { return angles->rank == 3 && x->rank == 4; }

jit_status infer_rotary_embedding(Node *node) {
    TRY(check_same_dtypes(node, 0, 3));
    make_output(node, input_type(node, 0));
    Type x, angles = *input_type(node, 1);
    if (shape_must_wait(node) || !type_is_static(&angles) || !type_is_static(input_type(node, 2))) return JIT_OK;
    if (!type_same_shape(&angles, input_type(node, 2)))
        return fail_on_shapes(node, "cos and sin differ", &angles, input_type(node, 2));
    TRY(unpacked_type(node, &x));
    if (lacks_heads(&angles, &x))
        angles = (Type){angles.dtype, 4, {angles.dim[0], dim_of(1), angles.dim[1], angles.dim[2]}};
    if (x.rank && angles.rank) {
        Dim size = x.dim[--x.rank], pairs = angles.dim[--angles.rank];
        if ((!dim_is_known(size) || !dim_less(size, dim_mul(2, pairs))) && may_broadcast_to(&angles, &x)) return JIT_OK;
    }
    return fail_on_shapes(node, "the angles do not fit x", input_type(node, 1), input_type(node, 0));
}

static Value *angles_for(Value *angles, const Type *x) {
    return with_new_axes(widened(angles), 1, lacks_heads(&angles->type, x));
}

// (a + ib)(cos + i sin), where a and b are the two halves of what rotates, or its even and odd elements.
DEFINITION(rotary_embedding) {
    Value *x = widened(unpacked(node));
    if (!x) return NULL;
    Type rotated = x->type;
    int last = rotated.rank - 1;
    bool interleaved = int_attr(node, "interleaved");
    int64_t pairs = size_at(input_type(node, 1), input_type(node, 1)->rank - 1),
            rest = size_at(&rotated, last) - 2 * pairs;
    rotated.dim[last] = dim_of(2 * pairs);
    Value *cosine = angles_for(node_input(node, 1), &rotated), *sine = angles_for(node_input(node, 2), &rotated);
    Value *a = sliced(x, last, 0, pairs, 1 + interleaved),
          *b = sliced(x, last, interleaved ? 1 : pairs, pairs, 1 + interleaved);
    Value *real = minus(times(a, cosine), times(b, sine)), *imaginary = plus(times(a, sine), times(b, cosine));
    Value *y = formula_apply(interleaved ? OP_STACK : OP_CONCAT, VALUES(real, imaginary), ATTRS(INT_ATTR("axis", -1)));
    y = with_shape(y, &rotated);
    return repacked(node, rest ? joined(VALUES(y, sliced(x, last, 2 * pairs, rest, 1)), last) : y);
}
