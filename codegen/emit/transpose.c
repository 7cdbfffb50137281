// The transposing stage: square blocks are read along the source's contiguous axis and written along the destination's.
#include "codegen/emit/block.h"
#include "codegen/emit/memory.h"

enum { SOURCE, DESTINATION, AHEAD };

// Each round swaps the off-diagonal quarters of every square of twice the gap. These shuffles are single instructions,
// or a duplicate and a blend, on every target.
static void transpose_in_registers(const Emitter *e, LLVMValueRef *rows, int size) {
    for (int gap = size / 2; gap; gap /= 2) {
        int upper[MAX_LANES], lower[MAX_LANES];
        for (int lane = 0; lane < size; lane++) {
            upper[lane] = lane & gap ? size + lane - gap : lane;
            lower[lane] = upper[lane] + gap;
        }
        for (int row = 0; row < size; row++) {
            if (row & gap) continue;
            LLVMValueRef a = rows[row], b = rows[row + gap];
            rows[row] = shuffle(e, a, b, upper, size);
            rows[row + gap] = shuffle(e, a, b, lower, size);
        }
    }
}

static void copy_square(const Emitter *e, jit_dtype dtype, Block from, Block to, int size) {
    LLVMTypeRef type = LLVMVectorType(memory_type(e, dtype), (unsigned)size);
    LLVMValueRef vectors[MAX_LANES], zero = integer(e, 0);
    for (int i = 0; i < size; i++) vectors[i] = load_from(e, type, block_at(e, dtype, from, zero, integer(e, i)));
    transpose_in_registers(e, vectors, size);
    for (int i = 0; i < size; i++) store_to(e, vectors[i], block_at(e, dtype, to, integer(e, i), zero));
}

// The source is read in its own order, so that each of its cache lines is used up at once.
static void emit_tile(Emitter *e, const Stage *stage, Addresses addresses) {
    int row_loop = stage->loop_count - 2, column_loop = stage->loop_count - 1, size = stage->lanes;
    jit_dtype dtype = stage->accesses->dtype;
    CountedLoop down = {"rows", .limit = trip_count(e, &stage->loops[row_loop]), .step = size};
    CountedLoop along = {"columns", .limit = trip_count(e, &stage->loops[column_loop]), .step = size};
    e->index[column_loop] = loop_begin(e, &along);
    addresses = enter_loop(e, stage, addresses, column_loop);
    LLVMValueRef columns = lesser(e, minus(e, along.limit, along.index), integer(e, size));
    e->index[row_loop] = loop_begin(e, &down);
    addresses = enter_loop(e, stage, addresses, row_loop);
    LLVMValueRef rows = lesser(e, minus(e, down.limit, down.index), integer(e, size));

    Block from = block_of(e, stage, addresses, SOURCE, row_loop, column_loop);
    Block to = block_of(e, stage, addresses, DESTINATION, row_loop, column_loop);
    Branch whole = branch_if(e, is_less(e, integer(e, size - 1), lesser(e, rows, columns)), "square");
    copy_square(e, dtype, from, to, size);
    if (stage->access_count > AHEAD) {
        Block ahead = block_of(e, stage, addresses, AHEAD, row_loop, column_loop);
        for (int i = 0; i < size; i++)
            prefetch(e, block_at(e, dtype, ahead, integer(e, 0), integer(e, i)), 1, INTO_SECOND_LEVEL);
    }
    branch_otherwise(e, &whole);
    copy_block(e, dtype, from, to, rows, columns);
    branch_end(e, &whole);
    loop_end(e, &down);
    loop_end(e, &along);
}

void emit_transposing_stage(Emitter *e, const Stage *stage, int shared_loops) {
    emit_plain_loops(e, stage, stage_addresses(e, stage, shared_loops), shared_loops, stage->loop_count - 2, emit_tile);
}
