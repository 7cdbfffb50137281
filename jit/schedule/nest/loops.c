// Splits, reorders and collapses the loops of a nest.
#include "jit/schedule/nest/nest.h"

#include <assert.h>

void nest_reorder_loops(Nest *nest, const int *order, int count) {
    assert(count <= MAX_LOOPS);
    Loop loops[MAX_LOOPS];
    int new_index[MAX_LOOPS];
    bool changes = count != nest->loop_count;
    for (int i = count - 1; i >= 0; i--) {
        loops[i] = nest->loops[order[i]];
        new_index[order[i]] = i;
        changes |= order[i] != i;
    }
    if (!changes) return;
    for (int i = 0; i < count; i++) {
        nest->loops[i] = loops[i];
        if (loops[i].tiled_by != NONE) nest->loops[i].tiled_by = new_index[loops[i].tiled_by];
    }
    EACH (access, nest->accesses) {
        int64_t strides[MAX_LOOPS];
        for (int i = 0; i < count; i++) strides[i] = access->at.stride[order[i]];
        for (int i = 0; i < count || i < nest->loop_count; i++) access->at.stride[i] = i < count ? strides[i] : 0;
    }
    nest->loop_count = count;
}

void nest_keep_loops(Nest *nest, uint64_t loops) {
    int order[MAX_LOOPS], count = 0;
    for (int loop = 0; loop < nest->loop_count; loop++)
        if (loops & bit(loop)) order[count++] = loop;
    nest_reorder_loops(nest, order, count);
}

void nest_move_loop(Nest *nest, int from, int to) {
    int order[MAX_LOOPS];
    for (int i = 0, next = 0; i < nest->loop_count; i++) {
        next += i != to && next == from;
        order[i] = i == to ? from : next++;
    }
    nest_reorder_loops(nest, order, nest->loop_count);
}

void nest_split_loop(Nest *nest, int loop, int64_t inner) {
    int order[MAX_LOOPS + 1];
    for (int i = 0; i <= nest->loop_count; i++) order[i] = i > loop ? i - 1 : i;
    nest_reorder_loops(nest, order, nest->loop_count + 1);
    nest->loops[loop].extent = ceil_div(nest->loops[loop].extent, inner);
    if (!is_product_row(nest, loop)) nest->loops[loop].role = LOOP_PLAIN;
    nest->loops[loop + 1].extent = inner;
    EACH (access, nest->accesses) access->at.stride[loop] *= inner;
}

void nest_tile_loop(Nest *nest, int loop, int64_t inner) {
    int64_t total = nest->loops[loop].extent;
    nest_split_loop(nest, loop, inner);
    nest->loops[loop].role = LOOP_PLAIN;
    nest->loops[loop + 1].tiled_by = loop;
    nest->loops[loop + 1].total = total;
}

// The sort key of nest_sort_loops. A contraction wants its vector loop outside its ACROSS loop, and a transpose inside.
static int depth_class(const Nest *nest, const Loop *loop) {
    int role = loop->role == LOOP_PLAIN ? 0 : (loop->role == LOOP_VECTOR) == (nest->kind == STAGE_CONTRACT) ? 1 : 2;
    return 3 * loop->is_reduced + role;
}

void nest_sort_loops(Nest *nest, int first) {
    int order[MAX_LOOPS], count = 0;
    for (; count < first; count++) order[count] = count;
    for (int depth = 0; count < nest->loop_count; depth++)
        for (int loop = first; loop < nest->loop_count; loop++)
            if (depth_class(nest, &nest->loops[loop]) == depth) order[count++] = loop;
    nest_reorder_loops(nest, order, count);
}

static bool is_tile(const Nest *nest, int loop) {
    for (int i = 0; i < nest->loop_count; i++)
        if (nest->loops[i].tiled_by == loop) return true;
    return nest->loops[loop].tiled_by != NONE;
}

// Two loops can collapse into one if, in every access, one step of the outer equals a full run of the inner.
static bool walk_as_one(const Nest *nest, int outer, int inner) {
    const Loop *a = &nest->loops[outer], *b = &nest->loops[inner];
    if ((a->role != LOOP_PLAIN && !is_product_row(nest, outer)) || a->is_reduced != b->is_reduced) return false;
    if (a->is_reduced && inner != outer + 1 && nest_is_sequential(nest)) return false;
    EACH (access, nest->accesses)
        if (access->at.stride[outer] != access->at.stride[inner] * b->extent) return false;
    return !is_tile(nest, outer) && !is_tile(nest, inner);
}

static bool merge_pair(Nest *const *nests, int count, int outer, int inner) {
    for (int i = 0; i < count; i++)
        if (!walk_as_one(nests[i], outer, inner)) return false;
    for (int i = 0; i < count; i++) {
        nests[i]->loops[inner].extent *= nests[i]->loops[outer].extent;
        nest_keep_loops(nests[i], ~bit(outer));
    }
    return true;
}

int coalesce_loops(Nest *const *nests, int count, int first, int last) {
    for (int outer = first; outer < last; outer++)
        for (int inner = first; inner < last; inner++)
            if (inner != outer && merge_pair(nests, count, outer, inner))
                return coalesce_loops(nests, count, first, last - 1);
    return last;
}

void make_transposing(Nest *copy, int across, int square) {
    copy->kind = STAGE_TRANSPOSE;
    copy->loops[across].role = LOOP_ACROSS;
    copy->lanes = square;
    copy->parts = 1;
    nest_sort_loops(copy, 0);
}
