// Joins groups into one kernel, in which their nests run as consecutive stages under common outer loops.
//
// A softmax, for example, needs a row's maximum before it can exponentiate that row, so its nests cannot merge. They
// can still share the loop over rows, and then each row stays in cache from one stage to the next. Sharing a loop is
// legal if no dependence crosses from one of its iterations to another. The join is profitable if the loops that remain
// shared still give chunks that fit in cache and can be spread over threads.
#include "jit/schedule/transform/combine.h"
#include "jit/schedule/transform/transforms.h"
#include "jit/schedule/transform/vectorize.h"

enum {
    MAX_STAGES = 16,
    LIGHT_RATIO = 4, // a nest with this many times less work than another is "light"
    LEAST_TILE = 64, // the smallest vector tile that fills cache lines and interleaved vectors
    LEAST_ACROSS_TILE = 16,
    MOST_PRIVATE_BATCH = 16,
    MANY_PRODUCT_ROWS = 256,
    FEWEST_CHUNKS = 4,
    MOST_UNSHARED_COST = 1 << 20, // elements times instructions: about 10 microseconds
};

// One of the two groups in a join, with the loops that would remain shared, in their new order.
typedef struct {
    Group *group;
    int order[MAX_LOOPS], count;
    uint64_t kept;
    int64_t work; // of its heaviest nest
} JoinSide;

static void keep_loop(JoinSide *side, int loop) {
    side->order[side->count++] = loop;
    side->kept |= bit(loop);
}

static int common_twin(const Group *later, const AccessPairs *pairs, int loop) {
    int twin = twin_loop(later, pairs->items[0], loop);
    EACH (pair, *pairs) {
        if (twin == NONE || twin_loop(later, *pair, loop) != twin) return NONE;
        if (is_dependence(*pair) &&
            !(is_digit(pair->earlier_nest, pair->earlier, loop) && is_digit(pair->later_nest, pair->later, twin)))
            return NONE;
    }
    return twin;
}

static JoinSide side_of(Group *group) {
    JoinSide side = {.group = group};
    EACH (nest, group->nests) side.work = max64(side.work, nest_work(*nest));
    return side;
}

static bool drops(const JoinSide *side, int loop) { return loop < side->group->shared && !(side->kept & bit(loop)); }

static bool has_many_rows(const Nest *product) {
    return nest_reuse(product, affine_loops(product, &product->accesses.items[1].at)) >= MANY_PRODUCT_ROWS;
}

// Returns why a matrix product forbids the join, or NULL. Its row loops must stay shared, so that they can be tiled.
// Its column loop may become private to the stage, as in attention, unless the right operand is a weight: such a
// product may have few rows, and then only its columns can be divided among threads. A product with many rows gives
// them up to have its left operand made in the same chunk. A small batch may become private too, as the points of a
// Winograd convolution do.
static const char *check_contractions(const JoinSide *side, bool is_fed) {
    EACH (each, side->group->nests) {
        const Nest *nest = *each;
        int64_t batch = 1;
        for (int loop = 0; nest->kind == STAGE_CONTRACT && loop < side->group->shared; loop++) {
            if (!drops(side, loop) || nest->loops[loop].extent == 1) continue;
            if (nest->loops[loop].role == LOOP_ACROSS) return "is needed across the rows of a matrix product";
            if (nest->loops[loop].role == LOOP_VECTOR && nest->has_weights && !(is_fed && has_many_rows(nest)))
                return "is needed in whole rows, and a product with weights runs in tiles of columns";
            if (nest->loops[loop].role == LOOP_PLAIN) batch *= nest->loops[loop].extent;
            if (batch > MOST_PRIVATE_BATCH) return "is needed across a large batch of matrix products";
        }
    }
    return NULL;
}

// The number of elements in the smallest chunk for which the nest still runs efficiently. Cutting a vector loop into
// strips has a cost, so for a light partner the whole loop is counted.
static int64_t least_chunk(const JoinSide *side, const Nest *nest, bool partner_is_light) {
    int64_t elements = nest_work(nest);
    EACH_BIT (loop, side->kept) {
        const Loop *shared = &nest->loops[loop];
        int64_t tile = shared->role == LOOP_PLAIN    ? 1
                       : shared->role == LOOP_ACROSS ? LEAST_ACROSS_TILE
                       : partner_is_light            ? shared->extent
                                                     : LEAST_TILE;
        elements = elements / shared->extent * min64(tile, shared->extent);
    }
    return elements;
}

static const char *check_chunks(const Scheduler *s, const JoinSide *side, const JoinSide *partner) {
    // A group that keeps all of its shared loops loses nothing, unless it is a single nest: segment.c can spread a long
    // reduction over threads only if it is alone in its kernel.
    bool keeps_its_chunks = side->count == side->group->shared && side->group->nests.count > 1;
    if (keeps_its_chunks || side->work * LIGHT_RATIO < partner->work) return NULL;
    bool partner_is_light = partner->work * LIGHT_RATIO < side->work;
    EACH (each, side->group->nests) {
        const Nest *nest = *each;
        if (nest_work(nest) * LIGHT_RATIO < side->work) continue;
        for (int loop = 0; partner_is_light && loop < side->group->shared; loop++)
            if (drops(side, loop) && nest->loops[loop].role == LOOP_PLAIN)
                return "is shared by many rows, so it is computed once";
        int64_t chunk = least_chunk(side, nest, partner_is_light);
        if (chunk > cached_elements(s->target)) return "is needed across more elements than stay in cache";
        if ((!side->count || (side->count < side->group->shared && chunk * FEWEST_CHUNKS > nest_work(nest))) &&
            chunk * nest_cost(nest) > MOST_UNSHARED_COST)
            return "is needed whole, and takes long enough to share among threads";
    }
    return NULL;
}

static bool has_product_loop(const JoinSide *side, int kept, LoopRole role) {
    EACH (nest, side->group->nests)
        if ((*nest)->kind == STAGE_CONTRACT && (*nest)->loops[side->order[kept]].role == role) return true;
    return false;
}

static const char *check(const Scheduler *s, const JoinSide *a, const JoinSide *b) {
    for (int kept = 0; kept < a->count; kept++)
        if ((has_product_loop(a, kept, LOOP_VECTOR) && has_product_loop(b, kept, LOOP_ACROSS)) ||
            (has_product_loop(a, kept, LOOP_ACROSS) && has_product_loop(b, kept, LOOP_VECTOR)))
            return "has rows in one product that are columns in another";
    bool has_product = contracts(a->group) || contracts(b->group);
    const char *refusal = has_product ? check_contractions(a, false) : check_chunks(s, a, b);
    return refusal ? refusal : has_product ? check_contractions(b, true) : check_chunks(s, b, a);
}

// Moves the loops that stay shared to the front of each nest. The others become private to each stage.
static void narrow(JoinSide *side) {
    EACH (each, side->group->nests) {
        Nest *nest = *each;
        int count = side->count;
        for (int loop = 0; loop < nest->loop_count; loop++)
            if (!(side->kept & bit(loop))) side->order[count++] = loop;
        nest_reorder_loops(nest, side->order, count);
        coalesce_loops(&nest, 1, side->count, nest->loop_count);
        nest_sort_loops(nest, side->count);
    }
    side->group->shared = side->count;
}

static const char *try_to_join(Scheduler *s, Group *earlier, Group *later, const AccessPairs *pairs) {
    if (earlier->nests.items[0]->stands_alone || later->nests.items[0]->stands_alone)
        return "is packed or updated as a whole";
    if (earlier->nests.count + later->nests.count > MAX_STAGES) return "comes from a kernel that has enough stages";
    EACH (pair, *pairs) align_loops(earlier, later, *pair);
    JoinSide a = side_of(earlier), b = side_of(later);
    for (int loop = 0; loop < earlier->shared; loop++) {
        int twin = common_twin(later, pairs, loop);
        if (twin == NONE || b.kept & bit(twin)) continue;
        keep_loop(&a, loop);
        keep_loop(&b, twin);
    }
    // Groups with no dependence gain only from reading a buffer together, so they join only if they keep nearly all of
    // their shared loops.
    bool are_siblings = !is_dependence(pairs->items[0]);
    if (are_siblings &&
        (!a.count || a.count + 1 < max64(earlier->shared, later->shared) || contracts(earlier) || contracts(later)))
        return "is read in another order";
    const char *refusal = check(s, &a, &b);
    if (refusal) return refusal;
    narrow(&a);
    narrow(&b);
    EACH (nest, later->nests) PUSH(s->arena, &earlier->nests, *nest);
    return NULL;
}

static const char *join(Scheduler *s, Group *earlier, Group *later) {
    AccessPairs pairs = related_accesses(s->arena, earlier, later);
    if (!pairs.count) return "it shares no work with the kernels before it";
    const char *refusal = try_to_join(s, earlier, later, &pairs);
    coalesce_group(earlier);
    if (!refusal) return NULL;
    coalesce_group(later);
    const char *name = buffer_at(s, pairs.items[0].earlier->buffer)->name;
    return arena_printf(s->arena, "%s %s", name ? name : "an intermediate value", refusal);
}

void join_groups(Scheduler *s) { combine_groups(s, join); }
