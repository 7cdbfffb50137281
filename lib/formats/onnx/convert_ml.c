// What a scikit-learn pipeline on numbers is made of: ai.onnx.ml's linear models and transformers, and TfIdfVectorizer.
// Where the schemas are silent, they follow ONNX Runtime.
#include "lib/formats/onnx/converters.h"

#define LAST_AXIS INT_ATTR("axis", -1)

// One that is of a kind we lack, such as a list of strings, is the better cause to report.
static Value *missing(const Conversion *c, const char *name) {
    for (int i = 0; i < c->node->attr_count; i++)
        if (!c->node->attrs[i].kind)
            refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute '%s' is not supported", c->node->attrs[i].name);
    return refuse_node(c, JIT_ERR_FORMAT, "attribute '%s' is missing", name);
}

static Value *needed(const Conversion *c, const char *name) {
    return tensor_attr(c, name) ? tensor_attr(c, name) : missing(c, name);
}

// A lone vector is a batch of one.
static Value *as_rows(const Conversion *c, int index) {
    Value *x = with_axis_at(as_dtype(input_of(c, index), JIT_F32), 0);
    return DO_WITH(FLATTEN, x, INT_ATTR("end_dim", -2));
}

// ---- Transformers

Value *convert_scaler(const Conversion *c) {
    jit_dtype dtype = input_of(c, 0)->type.dtype == JIT_F64 ? JIT_F64 : JIT_F32;
    Value *x = as_dtype(input_of(c, 0), dtype), *offset = tensor_attr(c, "offset"), *scale = tensor_attr(c, "scale");
    if (offset) x = minus(x, as_dtype(offset, dtype));
    return as_dtype(scale ? times(x, as_dtype(scale, dtype)) : x, JIT_F32);
}

Value *convert_normalizer(const Conversion *c) {
    Value *x = as_dtype(input_of(c, 0), JIT_F32);
    int order = choice_of(c, "norm", WORDS("MAX", "L1", "L2"));
    Value *norm = order ? DO_WITH(VECTOR_NORM, x, LAST_AXIS, KEEPDIMS, INT_ATTR("ord", order))
                        : DO_WITH(MAX, x, LAST_AXIS, KEEPDIMS);
    Value *is_divisor = as_dtype(norm, JIT_BOOL);
    return over(x, DO(WHERE, is_divisor, norm, number_like(x, 1)));
}

Value *convert_binarizer(const Conversion *c) {
    Value *x = input_of(c, 0), *real = x->type.dtype == JIT_F32 ? x : as_dtype(x, JIT_F64);
    return as_dtype(DO(GREATER, real, number_like(real, real_or(c, "threshold", 0))), x->type.dtype);
}

// A NaN matches a NaN.
static Value *matches(Value *x, Value *key) {
    Value *is_equal = DO(EQUAL, x, key);
    if (!is_equal || !dtype_in(x->type.dtype, FLOATS)) return is_equal;
    Value *is_nan = DO(ISNAN, x);
    return DO(LOGICAL_OR, is_equal, DO(LOGICAL_AND, is_nan, DO(ISNAN, key)));
}

Value *convert_imputer(const Conversion *c) {
    Value *x = input_of(c, 0), *real = number_like(x, real_or(c, "replaced_value_float", 0));
    Value *whole = integer(c, int_or(c, "replaced_value_int64", 0));
    bool is_float = dtype_in(x->type.dtype, FLOATS);
    Value *values = as_dtype(needed(c, is_float ? "imputed_value_floats" : "imputed_value_int64s"), x->type.dtype);
    return DO(WHERE, matches(x, is_float ? real : as_dtype(whole, x->type.dtype)), values, x);
}

Value *convert_array_feature_extractor(const Conversion *c) {
    Value *x = input_of(c, 0);
    if (x->type.rank < 0) return refuse_node(c, JIT_ERR_UNSUPPORTED, "needs an input of a known rank");
    return taken(x->type.rank == 1 ? with_axis_at(x, 0) : x, flattened(input_of(c, 1)), -1);
}

// Each input is cut or padded to its width.
Value *convert_feature_vectorizer(const Conversion *c) {
    Attr widths = attr_of(c, "inputdimensions", NULL);
    if (widths.kind != ATTR_INTS || widths.count != c->node->input_count)
        return refuse_node(c, JIT_ERR_FORMAT, "attribute 'inputdimensions' must list a width for each input");
    Value **parts = NEW(c->graph->arena, Value *, widths.count);
    for (int i = 0; i < widths.count; i++) {
        if (!input_of(c, i)) return refuse_node(c, JIT_ERR_FORMAT, "input %d is required, but missing", i + 1);
        Value *x = as_rows(c, i), *growth = minus(integer(c, widths.ints[i]), size_along(x, 1));
        parts[i] = DO_WITH(PAD, x, LATE_ATTR("pads", DO(STACK, integer(c, 0), growth)), INT_ATTR("axes", 1));
    }
    return joined(parts, widths.count, 1);
}

// The index of the last key that each element matches, or else the number of keys.
static Value *index_among(Value *x, Value *keys) {
    Value *is_match = matches(with_axis_at(x, -1), keys), *count = DO(SIZE, keys), *index = indices_below(count);
    index = DO_WITH(MAX, DO(WHERE, is_match, index, number_like(index, -1)), LAST_AXIS);
    return DO(WHERE, DO(LESS, index, number_like(index, 0)), count, index);
}

// Without `zeros`, an unknown category fails the run as an index out of range.
Value *convert_one_hot_encoder(const Conversion *c) {
    Value *keys = needed(c, "cats_int64s"), *count = DO(SIZE, keys);
    Value *index = index_among(as_dtype(input_of(c, 0), JIT_I64), keys);
    if (!flag_or(c, "zeros", true)) index = DO(TAKE, indices_below(count), index);
    return as_dtype(DO_WITH(ONE_HOT, index, LATE_ATTR("depth", count)), JIT_F32);
}

static Value *in_any_form(const Conversion *c, const char *stem) {
    static const char *const forms[] = {"tensor", "floats", "int64s"};
    Value *list = NULL;
    for (int i = 0; i < COUNT_OF(forms) && !list; i++)
        list = tensor_attr(c, arena_printf(c->graph->arena, "%s_%s", stem, forms[i]));
    return list ? list : missing(c, stem);
}

Value *convert_label_encoder(const Conversion *c) {
    Value *keys = in_any_form(c, "keys"), *values = in_any_form(c, "values"), *other = tensor_attr(c, "default_tensor");
    Value *real = number_like(values, real_or(c, "default_float", -0.0));
    Value *whole = integer(c, int_or(c, "default_int64", -1));
    ignore_attr(c, "default_string");
    if (!values) return NULL;
    if (!other) other = dtype_in(values->type.dtype, FLOATS) ? real : as_dtype(whole, values->type.dtype);
    values = DO(CONCAT, shaped_like(values, keys), DO_WITH(RESHAPE, other, INT_ATTR("shape", 1)));
    return DO(TAKE, values, index_among(input_of(c, 0), keys));
}

// ---- Linear models

static Value *linear_scores(const Conversion *c, int64_t count) {
    Value *weights = DO_WITH(RESHAPE, needed(c, "coefficients"), LIST_ATTR("shape", count, -1));
    Value *scores = DO(MATMUL, as_rows(c, 0), DO(MATRIX_TRANSPOSE, weights)), *bias = tensor_attr(c, "intercepts");
    return bias ? plus(scores, DO_WITH(RESHAPE, bias, INT_ATTR("shape", count))) : scores;
}

Value *convert_linear_regressor(const Conversion *c) {
    choice_of(c, "post_transform", WORDS("NONE"));
    return linear_scores(c, attr_of(c, "targets", NULL).kind ? count_attr(c, "targets") : 1);
}

Value *convert_linear_classifier(const Conversion *c) {
    ignore_attr(c, "multi_class"); // says how it was trained
    Value *labels = needed(c, "classlabels_ints"), *bias = tensor_attr(c, "intercepts");
    if (!labels) return NULL;
    int64_t count = type_elements(&labels->type);
    if (count < 2 || (bias && type_elements(&bias->type) != count))
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "needs two classes or more, with coefficients for each");
    Value *scores = linear_scores(c, count);
    int transform = choice_of(c, "post_transform", WORDS("NONE", "LOGISTIC", "SOFTMAX"));
    set_output(c, 1, !transform ? scores : transform == 1 ? DO(SIGMOID, scores) : DO(SOFTMAX, scores));
    return DO(TAKE, labels, DO_WITH(ARGMAX, scores, LAST_AXIS));
}

// ---- TfIdfVectorizer

// How often each of `grams`, a matrix of n columns, occurs in each row with its items `distance` apart.
static Value *occurrences(Value *rows, Value *grams, int64_t n, int64_t distance) {
    Value *is_match = NULL;
    for (int64_t i = 0; i < n && (is_match || !i); i++) {
        Value *items = part_of(rows, 1, i * distance, i == n - 1 ? INT64_MAX : (i + 1 - n) * distance);
        Value *is_equal = DO(EQUAL, with_axis_at(items, 1), part_of(grams, 1, i, i + 1));
        is_match = i ? DO(LOGICAL_AND, is_match, is_equal) : is_equal;
    }
    return DO_WITH(SUM, as_dtype(is_match, JIT_F32), LAST_AXIS);
}

Value *convert_tf_idf(const Conversion *c) {
    Value *pool = needed(c, "pool_int64s"), *columns = needed(c, "ngram_indexes"), *weights = tensor_attr(c, "weights");
    Attr starts = attr_of(c, "ngram_counts", NULL);
    int64_t shortest = count_attr(c, "min_gram_length"), longest = count_attr(c, "max_gram_length");
    int64_t skips = clamp64(int_or(c, "max_skip_count", 0), 0, INT32_MAX), seen = 0;
    if (!pool || !columns || starts.kind != ATTR_INTS) return missing(c, "ngram_counts");
    Value *x = as_dtype(input_of(c, 0), JIT_I64), *rows = DO_WITH(FLATTEN, with_axis_at(x, 0), INT_ATTR("end_dim", -2));
    if (x && x->type.rank > 0 && dim_is_known(x->type.dim[x->type.rank - 1]))
        skips = min64(skips, size_at(&x->type, x->type.rank - 1));
    Value *width = shifted(DO(MAX, columns), 1);
    Value *shape = DO(STACK, size_along(rows, 0), width);
    Value *counts = DO_WITH(BROADCAST_TO, graph_number(c->graph, JIT_F32, 0), LATE_ATTR("shape", shape));
    for (int64_t n = 1; n <= min64(starts.count, longest) && counts; n++) {
        Value *grams = part_of(pool, 0, starts.ints[n - 1], n < starts.count ? starts.ints[n] : INT64_MAX);
        grams = DO_WITH(RESHAPE, grams, LIST_ATTR("shape", -1, n));
        if (!grams) return NULL;
        Value *own = with_axis_at(part_of(columns, 0, seen, seen + size_at(&grams->type, 0)), 0);
        seen += size_at(&grams->type, 0);
        for (int64_t distance = 1; n >= shortest && distance <= (n > 1 ? skips + 1 : 1) && counts; distance++)
            counts = formula_apply(OP_SCATTER_ELEMENTS, VALUES(counts, own, occurrences(rows, grams, n, distance)),
                                   ATTRS(LAST_AXIS, STRING_ATTR("reduction", "add")));
    }
    int mode = choice_of(c, "mode", WORDS("TF", "IDF", "TFIDF"));
    if (mode == 1) counts = DO(SIGN, counts);
    if (mode && weights) counts = times(counts, weights);
    return with_sizes(counts, DO(CONCAT, part_of(DO(SHAPE, x), 0, 0, -1), flattened(width)));
}
