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
    LLVMValueRef vectors[MAX_LANES];
    for (int i = 0; i < size; i++) {
        vectors[i] = load_from(e, type, from.first);
        from.first = element_at(e, dtype, from.first, from.row_stride);
    }
    transpose_in_registers(e, vectors, size);
    for (int i = 0; i < size; i++) {
        store_to(e, vectors[i], to.first);
        to.first = element_at(e, dtype, to.first, to.row_stride);
    }
}

static void prefetch_square(const Emitter *e, jit_dtype dtype, Block ahead, int size) {
    for (int i = 0; i < size; i++) {
        prefetch(e, ahead.first, 1, INTO_SECOND_LEVEL);
        ahead.first = element_at(e, dtype, ahead.first, ahead.row_stride);
    }
}

// `rows` and `columns` are the destination's.
static void emit_square(const Emitter *e, const Stage *stage, Addresses addresses, LLVMValueRef rows,
                        LLVMValueRef columns) {
    int row_loop = stage->loop_count - 2, column_loop = stage->loop_count - 1, size = stage->lanes;
    jit_dtype dtype = stage->accesses->dtype;
    Block from = block_of(e, stage, addresses, SOURCE, column_loop, row_loop);
    Block to = block_of(e, stage, addresses, DESTINATION, row_loop, column_loop);
    Block staging = block_on_stack(e, LLVMVectorType(memory_type(e, dtype), (unsigned)size), size, size);
    if (stage->access_count > AHEAD)
        prefetch_square(e, dtype, block_of(e, stage, addresses, AHEAD, column_loop, row_loop), size);

    LLVMValueRef is_ragged = is_less(e, lesser(e, rows, columns), integer(e, size));
    Branch ragged = branch_if(e, is_ragged, "stage_in");
    copy_block(e, stage, from, staging, columns, rows);
    branch_end(e, &ragged);
    from = choose_block(e, is_ragged, staging, from);
    copy_square(e, dtype, from, choose_block(e, is_ragged, staging, to), size);
    ragged = branch_if(e, is_ragged, "stage_out");
    copy_block(e, stage, staging, to, rows, columns);
    branch_end(e, &ragged);
}

// A square that would cross the end of an axis is moved back to end with it, if the axis is long enough.
static LLVMValueRef shifted_back(const Emitter *e, const CountedLoop *loop) {
    LLVMValueRef size = integer(e, loop->step), last = index_sub(e, loop->limit, lesser(e, loop->limit, size));
    return lesser(e, loop->index, last);
}

// The source is read in its own order, so that each of its cache lines is used up at once.
static void emit_tile(Emitter *e, const Stage *stage, Addresses addresses) {
    int row_loop = stage->loop_count - 2, column_loop = stage->loop_count - 1, size = stage->lanes;
    CountedLoop down = {"rows", .limit = trip_count(e, &stage->loops[row_loop]), .step = size};
    CountedLoop along = {"columns", .limit = trip_count(e, &stage->loops[column_loop]), .step = size};
    loop_begin(e, &along);
    e->index[column_loop] = shifted_back(e, &along);
    addresses = enter_loop(e, stage, addresses, column_loop);
    LLVMValueRef columns = lesser(e, along.limit, integer(e, size));
    loop_begin(e, &down);
    e->index[row_loop] = shifted_back(e, &down);
    addresses = enter_loop(e, stage, addresses, row_loop);
    emit_square(e, stage, addresses, lesser(e, down.limit, integer(e, size)), columns);
    loop_end(e, &down);
    loop_end(e, &along);
}

void emit_transposing_stage(Emitter *e, const Stage *stage, int shared_loops) {
    emit_plain_loops(e, stage, stage_addresses(e, stage, shared_loops), shared_loops, stage->loop_count - 2, emit_tile);
}
