// Cuts each group's shared loops into chunks of a good size, and shrinks the temporaries that only one chunk needs
// to a thread's scratch.
//
// A shared loop that fills some stage's registers must also run inside that stage, so it is tiled: the loop over tiles
// is shared, and each stage gets its own loop over one tile. So is one more loop, if short rows would make small
// chunks.
#include "jit/schedule/transform/transforms.h"
#include "jit/schedule/transform/vectorize.h"

enum {
    CHUNK_ELEMENTS = 4096, // enough to hide the cost of starting a chunk, and few enough for the first-level cache
    VECTOR_TILE_STEP = 64,
    TRANSPOSED_ROWS = 32,
    TRANSPOSED_COLUMNS = 128,
    PRODUCT_ROW_BLOCKS = 16,
    PRODUCT_COLUMNS = 64,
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

// One panel of columns, or rows in even tiles: so many that a panel's way into the cache is repaid, and so few that
// their results stay there for the next stage.
static int64_t product_tile(const Target *target, const Group *group, const Nest *nest, int loop) {
    int64_t width = (int64_t)nest->lanes * nest->parts;
    int columns = nest_loop_with_role(nest, LOOP_VECTOR);
    if (loop == columns) return round_up(PRODUCT_COLUMNS, width);
    int64_t row_bytes = dtype_size(nest->exprs.items->dtype) *
                        (columns < group->shared ? PRODUCT_COLUMNS : nest->loops[columns].extent);
    int64_t most = clamp64(target->l2_bytes / 16 / (row_bytes * BLOCK_ROWS), 4, PRODUCT_ROW_BLOCKS);
    int64_t blocks = ceil_div(nest->loops[loop].extent, BLOCK_ROWS);
    return BLOCK_ROWS * ceil_div(blocks, ceil_div(blocks, most));
}

// From memory, both sides need long runs of addresses. Within the caches, a tile that fits the first level is better.
static int64_t transposed_tile(const Target *target, const Nest *nest, LoopRole role) {
    bool is_cached = stays_in_caches(target, nest_work(nest) * dtype_size(nest->exprs.items->dtype));
    return role == LOOP_ACROSS && is_cached ? TRANSPOSED_ROWS : TRANSPOSED_COLUMNS;
}

// What a stage that works in blocks asks of the loop, or 0. A product has the last word.
static int64_t block_tile(const Target *target, const Group *group, int loop) {
    int64_t tile = 0;
    EACH (each, group->nests) {
        const Nest *nest = *each;
        LoopRole role = nest->loops[loop].role;
        if (role != LOOP_PLAIN && nest->kind == STAGE_CONTRACT) return product_tile(target, group, nest, loop);
        if (role != LOOP_PLAIN && nest->kind == STAGE_TRANSPOSE)
            tile = max64(tile, transposed_tile(target, nest, role));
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
    return extent < 2 * tile ? extent : tile; // a row in one piece is one run of addresses
}

static void choose_tiles(const Target *target, const Group *group, int64_t *tiles) {
    const Loop *loops = group->nests.items[0]->loops;
    int rows = NONE;
    bool has_blocks = false;
    for (int loop = 0; loop < group->shared; loop++) {
        tiles[loop] = min64(block_tile(target, group, loop), loops[loop].extent);
        has_blocks |= tiles[loop] > 0;
    }
    for (int loop = group->shared - 1; loop >= 0; loop--) {
        if (!tiles[loop]) tiles[loop] = min64(vector_tile(group, loop, tiles), loops[loop].extent);
        if (!tiles[loop] && rows == NONE) rows = loop;
    }
    if (rows == NONE || has_blocks) return;
    EACH (nest, group->nests)
        for (int loop = group->shared; loop < (*nest)->loop_count; loop++)
            if ((*nest)->loops[loop].tiled_by == rows) return; // already a loop over segments or panels
    tiles[rows] = clamp64(CHUNK_ELEMENTS / 2 / heaviest_chunk(group, tiles), 1, loops[rows].extent);
}

// A temporary is local to a chunk if one group's stages are all that touch it.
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

// A shared loop is one digit of every address in a scratch buffer. Its range shrinks to a tile, and the digits above
// it move down.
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

void tile_groups(Scheduler *s) {
    find_scratch_buffers(s);
    EACH (each, s->groups) {
        Group *group = *each;
        int64_t tiles[MAX_LOOPS] = {0};
        choose_tiles(s->target, group, tiles);
        for (int loop = 0; loop < group->shared && uses_scratch(s, group); loop++)
            shrink_digit(s, group, loop, tiles[loop]);
        EACH (nest, group->nests) tile_nest(s, *nest, group->shared, tiles);
    }
}
