// The moves that add windows, contractions, convolutions and pools. All their sums are of whole numbers.
#include "lib/graph/composites/sliding.h"
#include "test/support/graph_maker.h"

enum { HIGHEST_RANK = 5 };

static int64_t from_one_to(Maker *maker, int64_t most) { return 1 + random_below(maker->random, most); }
static int64_t mostly_one(Maker *maker) { return one_in(maker->random, 2) ? 1 : from_one_to(maker, 3); }

static bool fits(const Maker *maker, const Type *type) {
    return !type_is_too_large(type) && type_elements(type) <= maker->most_elements;
}

// A number of taps that fits in `size` elements.
static int64_t random_taps(Maker *maker, int64_t size, int64_t dilation) {
    static const int64_t usual[] = {1, 2, 3, 3, 3, 4, 5, 7};
    return min64(PICK(maker->random, usual), (size - 1) / dilation + 1);
}

Value *random_window(Maker *maker) {
    Value *x = pick_value(maker, ALL_DTYPES);
    int rank = x->type.rank;
    if (!rank || rank >= HIGHEST_RANK) return NULL;
    int count = (int)from_one_to(maker, min64(rank, HIGHEST_RANK - rank));
    int64_t axes[JIT_MAX_RANK], sizes[JIT_MAX_RANK], strides[JIT_MAX_RANK], dilations[JIT_MAX_RANK];
    random_permutation(maker->random, rank, axes);
    Type result = x->type;
    for (int i = 0; i < count; i++) {
        int64_t size = size_at(&result, (int)axes[i]);
        if (!size) return NULL;
        strides[i] = mostly_one(maker);
        dilations[i] = mostly_one(maker);
        sizes[i] = random_taps(maker, size, dilations[i]);
        result.dim[result.rank++] = dim_of(sizes[i]);
        result.dim[axes[i]] = dim_of((size - (sizes[i] - 1) * dilations[i] - 1) / strides[i] + 1);
    }
    if (!fits(maker, &result)) return NULL;
    return rearranged(maker, x,
                      DO_WITH(WINDOW, x, INTS_ATTR("sizes", sizes, count), INTS_ATTR("axes", axes, count),
                              INTS_ATTR("strides", strides, count), INTS_ATTR("dilations", dilations, count)));
}

// Each axis belongs to x, to y or to both, and is summed or not.
Value *random_contraction(Maker *maker) {
    Random *random = maker->random;
    Value *x = restricted(maker, pick_value(maker, NUMBERS), WHOLE_VALUES);
    while (!x->type.rank || (x->type.rank < HIGHEST_RANK && one_in(random, 2)))
        x = with_new_axes(x, random_below(random, x->type.rank + 1), 1);
    Type y = x->type, products = y, result = y;
    int64_t axes[JIT_MAX_RANK];
    for (int axis = 0; axis < y.rank; axis++) {
        if (size_at(&y, axis) == 1)
            y.dim[axis] = products.dim[axis] = result.dim[axis] = dim_of(random_extent(maker));
        else if (one_in(random, 3))
            y.dim[axis] = dim_of(1);
    }
    random_permutation(random, y.rank, axes);
    int count = (int)from_one_to(maker, min64(y.rank, 3));
    for (int i = 0; i < count; i++) result.dim[axes[i]] = dim_of(1);
    if (type_is_too_large(&products) || type_elements(&products) > MOST_MULTIPLY_ADDS / SMALL_MAGNITUDE / 2 ||
        !fits(maker, &y) || !fits(maker, &result))
        return NULL;
    Value *other = new_weight(maker, &y);
    bool swaps = one_in(random, 3);
    return formula_apply(OP_CONTRACT, VALUES(swaps ? other : x, swaps ? x : other),
                         ATTRS(INTS_ATTR("axis", axes, count), BOOL_ATTR("keepdims", one_in(random, 3))));
}

// ---- Over images

// [batch, channels, spatial...], in memory channels-first or channels-last. Only the first two may be empty.
static Value *as_image(Maker *maker, Value *x) {
    if (x->type.rank > HIGHEST_RANK) return NULL;
    int added = (int)max64(3 - x->type.rank, x->type.rank < HIGHEST_RANK && one_in(maker->random, 2));
    Value *image = with_new_axes(x, 0, added);
    if (one_in(maker->random, 2)) image = channels_first(image);
    return count_over(&image->type, axes_between(2, image->type.rank)) ? rearranged(maker, x, image) : NULL;
}

typedef struct {
    int rank;
    int64_t taps[MAX_SPATIAL], strides[MAX_SPATIAL], dilations[MAX_SPATIAL], pads[2 * MAX_SPATIAL];
    Type largest; // no result with the channels of x is larger
} Geometry;

#define GEOMETRY_ATTRS(g)                                                                                              \
    INTS_ATTR("strides", (g).strides, (g).rank), INTS_ATTR("dilations", (g).dilations, (g).rank),                      \
        INTS_ATTR("pads", (g).pads, 2 * (g).rank)

static Geometry random_geometry(Maker *maker, const Value *x, bool is_transposed) {
    Geometry g = {.rank = x->type.rank - 2, .largest = x->type};
    bool is_plain = one_in(maker->random, 3);
    for (int i = 0; i < g.rank; i++) {
        int64_t size = size_at(&x->type, 2 + i), most_pad = is_transposed ? min64((size - 1) / 2, 2) : 2;
        g.strides[i] = is_plain ? 1 : mostly_one(maker);
        g.dilations[i] = is_plain ? 1 : mostly_one(maker);
        g.pads[i] = random_below(maker->random, most_pad + 1);
        g.pads[g.rank + i] = one_in(maker->random, 3) ? random_below(maker->random, most_pad + 1) : g.pads[i];
        int64_t padded = size + g.pads[i] + g.pads[g.rank + i];
        g.taps[i] = random_taps(maker, padded, g.dilations[i]);
        g.largest.dim[2 + i] = dim_of(is_transposed ? size * g.strides[i] + (g.taps[i] - 1) * g.dilations[i]
                                                    : ceil_div(padded, g.strides[i]) + 1);
    }
    return g;
}

static int64_t random_groups(Maker *maker, int64_t channels) {
    if (!channels || one_in(maker->random, 2)) return 1;
    int64_t groups = one_in(maker->random, 2) ? channels : from_one_to(maker, 4);
    while (channels % groups) groups--;
    return groups;
}

Value *random_convolution(Maker *maker) {
    static const char *const modes[] = {"zeros", "zeros", "zeros", "reflect", "edge", "wrap"};
    Value *x = as_image(maker, restricted(maker, pick_value(maker, NUMBERS), WHOLE_VALUES));
    if (!x) return NULL;
    bool is_transposed = one_in(maker->random, 5);
    Geometry g = random_geometry(maker, x, is_transposed);
    int64_t channels = size_at(&x->type, 1), groups = random_groups(maker, channels);
    g.largest.dim[1] = dim_of(groups * (groups > 1 ? mostly_one(maker) : random_extent(maker)));
    Type weight = x->type, bias = {x->type.dtype, 1, {g.largest.dim[1]}};
    weight.dim[0] = dim_of(is_transposed ? channels : size_at(&bias, 0));
    weight.dim[1] = dim_of((is_transposed ? size_at(&bias, 0) : channels) / groups);
    for (int i = 0; i < g.rank; i++) weight.dim[2 + i] = dim_of(g.taps[i]);
    int64_t depth = count_over(&weight, axes_between(2, weight.rank)) * channels / groups;
    if (!fits(maker, &g.largest) || !fits(maker, &weight) || type_elements(&g.largest) * depth > MOST_MULTIPLY_ADDS)
        return NULL;
    Value *operands[3] = {x, new_weight(maker, &weight)};
    int count = 2;
    if (one_in(maker->random, 2)) operands[count++] = new_weight(maker, &bias);
    Attr own = is_transposed ? INT_ATTR("output_padding", random_below(maker->random, g.strides[0]))
                             : STRING_ATTR("padding_mode", PICK(maker->random, modes));
    return formula_apply(is_transposed ? OP_CONV_TRANSPOSE : OP_CONV, operands, count,
                         ATTRS(GEOMETRY_ATTRS(g), INT_ATTR("groups", groups), own));
}

Value *random_pool(Maker *maker) {
    bool averages = one_in(maker->random, 2), varies = one_in(maker->random, 3);
    Value *x = pick_value(maker, averages ? FLOATS : ALL_DTYPES);
    x = as_image(maker, averages ? restricted(maker, x, WHOLE_VALUES) : x);
    if (!x) return NULL;
    Geometry g = random_geometry(maker, x, false);
    if (!fits(maker, &g.largest)) return NULL;
    Attr own =
        averages ? BOOL_ATTR("count_include_pad", varies) : STRING_ATTR("indices", varies ? "row_major" : "none");
    Value *results = formula_apply(averages ? OP_AVERAGE_POOL : OP_MAX_POOL, VALUES(x),
                                   ATTRS(INTS_ATTR("kernel_shape", g.taps, g.rank), GEOMETRY_ATTRS(g),
                                         BOOL_ATTR("ceil_mode", one_in(maker->random, 2)), own));
    return results ? &results[results->producer->output_count - 1] : NULL;
}
