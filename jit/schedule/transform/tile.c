// Tiles each group's shared loops so that a chunk has a good size, and moves temporaries that live within one chunk
// into per-thread scratch memory.
//
// A stage must run its vector and ACROSS loops itself, so if such a loop is shared, it is tiled: the loop over tiles
// stays shared, and each stage gets a private loop over the elements of one tile. If rows are so short that chunks
// would be tiny, the loops around them are tiled too, to put several rows in each chunk.
#include "jit/schedule/cost/choice.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/transform/product_tiles.h"
#include "jit/schedule/transform/transforms.h"

// Limits on the size of a chunk.
enum {
    CHUNK_ELEMENTS = 4096, // large enough to amortize starting a chunk, and small enough for L1
    VECTOR_TILE_STEP = 64,
    STRIP_WIDTHS = 3, // that are tried
    TRANSPOSED_ROWS = 32,
    TRANSPOSED_COLUMNS = 128,
};

// The work of the nest in one chunk, given the tiles chosen so far; 0 stands for no tile.
static int64_t chunk_work(const Group *group, const Nest *nest, const int64_t *tiles) {
    int64_t work = nest_work(nest);
    for (int loop = 0; loop < group->shared; loop++)
        work = max64(work / nest->loops[loop].extent, 1) * max64(tiles[loop], 1);
    return work;
}

static int64_t heaviest_chunk(const Group *group, const int64_t *tiles) {
    int64_t work = 1;
    EACH (nest, group->nests) work = max64(work, chunk_work(group, *nest, tiles));
    return work;
}

// A transpose that streams from main memory needs long contiguous runs in both the source and the destination. If the
// data is already cached, a smaller tile that fits in L1 is faster.
static int64_t transposed_tile(const Target *target, const Nest *nest, LoopRole role) {
    bool is_cached = stays_in_caches(target, nest_work(nest) * dtype_size(nest->exprs.items->dtype));
    return role == LOOP_ACROSS && is_cached ? TRANSPOSED_ROWS : TRANSPOSED_COLUMNS;
}

// The tile size that a transposing stage needs for the loop, or 0.
static int64_t block_tile(const Target *target, const Group *group, int loop) {
    int64_t tile = 0;
    EACH (nest, group->nests) {
        LoopRole role = (*nest)->loops[loop].role;
        if (role == LOOP_PLAIN || (*nest)->kind != STAGE_TRANSPOSE) continue;
        // If the block's other side is not tiled, as under a scan, this one gets just one step of a main loop.
        int other = nest_loop_with_role(*nest, role == LOOP_VECTOR ? LOOP_ACROSS : LOOP_VECTOR);
        bool is_long = other >= group->shared && (*nest)->loops[other].extent > TRANSPOSED_COLUMNS;
        tile =
            max64(tile, is_long ? max64(TRANSPOSED_ROWS, target->vector_bytes) : transposed_tile(target, *nest, role));
    }
    return tile;
}

static int64_t vector_tile(const Group *group, int loop, const int64_t *tiles) {
    int64_t heaviest = heaviest_chunk(group, tiles), tile = 0;
    EACH (nest, group->nests) {
        if ((*nest)->loops[loop].role != LOOP_VECTOR) continue;
        bool is_heavy = chunk_work(group, *nest, tiles) * 4 >= heaviest;
        tile = max64(tile, round_up(ceil_div(CHUNK_ELEMENTS, heaviest), is_heavy ? VECTOR_TILE_STEP : 1));
    }
    int64_t extent = group->nests.items[0]->loops[loop].extent;
    return extent < 2 * tile ? extent : tile; // an uncut row is one sequential run
}

// A chunk of many rows is a strip of them. A narrow strip stays in a nearer cache and leaves more chunks for threads,
// whereas a wide one has longer runs of addresses.
static void widen_strip(const Scheduler *s, const Group *group, int loop, int64_t *tiles) {
    Candidate candidates[STRIP_WIDTHS];
    int64_t extent = group->nests.items[0]->loops[loop].extent;
    int count = 0;
    for (int64_t tile = tiles[loop]; count < STRIP_WIDTHS && tiles[loop] < extent; tile *= 4) {
        tiles[loop] = extent < 2 * tile ? extent : tile;
        candidates[count++] =
            (Candidate){"strips of", tiles[loop], expected_nanoseconds(s->target, estimate_kernel(s, group, tiles))};
    }
    if (count) tiles[loop] = candidates[choose_candidate(s, "tile", NULL, candidates, count)].number;
}

// Whether the loop can be tiled. One over segments or panels cannot, and a tile takes one more loop in each nest.
static bool may_tile(const Group *group, int loop, const int64_t *tiles) {
    int added = 1;
    for (int other = 0; other < group->shared; other++) added += tiles[other] > 0;
    EACH (nest, group->nests) {
        if ((*nest)->loop_count + added > MAX_LOOPS) return false;
        for (int inner = group->shared; inner < (*nest)->loop_count; inner++)
            if ((*nest)->loops[inner].tiled_by == loop) return false;
    }
    return true;
}

// Rows come from the innermost loop that has no tile. If it is too short to fill a chunk, those around it are tiled
// too. That makes another kernel, so there must be enough chunks to repay it.
static void gather_rows(const Target *target, const Group *group, int64_t *tiles) {
    const Nest *nest = group->nests.items[0];
    bool is_first = true;
    for (int loop = group->shared - 1; loop >= 0; loop--) {
        if (tiles[loop]) continue;
        int64_t rows = CHUNK_ELEMENTS / 2 / heaviest_chunk(group, tiles);
        int64_t chunks = nest_work(nest) / chunk_work(group, nest, tiles);
        if (!may_tile(group, loop, tiles) || !(is_first || (rows > QUAD && repays_own_code(target, chunks)))) return;
        tiles[loop] = clamp64(rows, 1, nest->loops[loop].extent);
        is_first = false;
    }
}

void choose_tiles(const Scheduler *s, const Group *group, int64_t *tiles) {
    const Target *target = s->target;
    const Loop *loops = group->nests.items[0]->loops;
    bool has_blocks = contracts(group);
    if (has_blocks) choose_product_tiles(target, group, tiles);
    for (int loop = 0; loop < group->shared; loop++) {
        if (!tiles[loop]) tiles[loop] = min64(block_tile(target, group, loop), loops[loop].extent);
        has_blocks |= tiles[loop] > 0;
    }
    for (int loop = group->shared - 1; loop >= 0; loop--) {
        if (tiles[loop]) continue;
        tiles[loop] = min64(vector_tile(group, loop, tiles), loops[loop].extent);
        if (!has_blocks && tiles[loop] >= VECTOR_TILE_STEP && tiles[loop] < CHUNK_ELEMENTS / 4 &&
            group->nests.count > 1)
            widen_strip(s, group, loop, tiles);
    }
    if (!has_blocks) gather_rows(target, group, tiles);
}

// Marks a temporary as scratch if only the stages of one group access it. Finishing stages read what all chunks wrote,
// so their temporaries stay in shared memory.
static void find_scratch_buffers(Scheduler *s) {
    const Group **toucher = NEW(s->arena, const Group *, s->buffers.count);
    EACH (group, s->groups) {
        EACH (nest, (*group)->nests)
            EACH (access, (*nest)->accesses) {
                if (!is_temporary(s, access->buffer)) continue;
                Buffer *buffer = buffer_at(s, access->buffer);
                buffer->is_scratch =
                    !toucher[access->buffer] || (buffer->is_scratch && toucher[access->buffer] == *group);
                toucher[access->buffer] = *group;
            }
        EACH (nest, (*group)->finish)
            EACH (access, (*nest)->accesses) {
                if (!is_temporary(s, access->buffer)) continue;
                buffer_at(s, access->buffer)->is_scratch = false;
                toucher[access->buffer] = *group;
            }
    }
}

static bool in_scratch(const Scheduler *s, const Access *access) {
    return access->buffer != NONE && buffer_at(s, access->buffer)->is_scratch;
}

// Shrinks the scratch buffers along one shared loop, since a chunk needs only one tile of it. The loop is a digit of
// every scratch address (see is_digit), so its range drops from the extent to the tile size, and the larger strides
// shrink in proportion.
static void shrink_digit(Scheduler *s, Group *group, int loop, int64_t tile) {
    int64_t extent = group->nests.items[0]->loops[loop].extent, kept = max64(tile, 1);
    bool *is_shrunk = NEW(s->arena, bool, s->buffers.count);
    EACH (nest, group->nests)
        EACH (access, (*nest)->accesses) {
            if (!in_scratch(s, access)) continue;
            Affine *at = &access->at;
            int64_t period = at->stride[loop] * extent, new_period = at->stride[loop] * kept;
            at->offset = at->offset / period * new_period + at->offset % period;
            for (int other = 0; other < (*nest)->loop_count; other++)
                if (other != loop && at->stride[other] % period == 0)
                    at->stride[other] = at->stride[other] / period * new_period;
            if (!tile) at->stride[loop] = 0;
            Buffer *buffer = buffer_at(s, access->buffer);
            if (!is_shrunk[access->buffer]) buffer->elements = ceil_div(buffer->elements, period) * new_period;
            is_shrunk[access->buffer] = true;
        }
}

static void tile_nest(const Scheduler *s, Nest *nest, int shared, const int64_t *tiles) {
    for (int loop = shared - 1; loop >= 0; loop--) {
        if (!tiles[loop] && is_product_row(nest, loop))
            nest->loops[loop].role = LOOP_PLAIN; // a chunk has one step of it
        if (!tiles[loop]) continue;
        nest_tile_loop(nest, loop, tiles[loop]);
        nest_move_loop(nest, loop + 1, shared);
        EACH (access, nest->accesses)
            if (in_scratch(s, access)) access->at.stride[loop] = 0;
    }
    nest_sort_loops(nest, shared);
}

static bool uses_scratch(const Scheduler *s, const Group *group) {
    EACH (nest, group->nests)
        EACH (access, (*nest)->accesses)
            if (in_scratch(s, access)) return true;
    return false;
}

// If the next chunk would be evicted before its turn, it would only be fetched twice. The prefetches stay in the code,
// so that the kernel is the same for all sizes, and fetch what is being loaded anyway.
static void limit_prefetches(const Scheduler *s, const Group *group, const int64_t *tiles) {
    EACH (nest, group->nests)
        EACH (access, (*nest)->accesses)
            if (access->leads_by_chunk)
                access->leads_by_chunk = cache_taken_by_chunk(s, group, tiles) <= (double)s->target->l2_bytes;
}

void tile_groups(Scheduler *s) {
    find_scratch_buffers(s);
    EACH (each, s->groups) {
        Group *group = *each;
        int64_t tiles[MAX_LOOPS] = {0};
        if (contracts(group)) order_product_loops(s, group);
        choose_tiles(s, group, tiles);
        limit_prefetches(s, group, tiles);
        for (int loop = 0; loop < group->shared && uses_scratch(s, group); loop++)
            shrink_digit(s, group, loop, tiles[loop]);
        EACH (nest, group->nests) tile_nest(s, *nest, group->shared, tiles);
    }
}
