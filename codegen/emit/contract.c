// The contracting stage: a matrix product, one block of registers at a time.
//
// A block is `rows` rows by one packed panel of columns. Each step down the panel loads one row of it, and multiplies
// that by one broadcast element from each row of the left operand. Every result is summed in order along the depth, so
// its bits do not depend on the block that it falls in.
#include "codegen/emit/block.h"
#include "codegen/emit/memory.h"
#include "lib/base/arithmetic.h"

enum { LEFT, RIGHT, RESULT };
enum { MAX_BLOCK_ROWS = 16, CACHE_LINE = 64 };

typedef struct {
    Emitter *e;
    const Stage *stage;
    jit_dtype dtype;
    LLVMTypeRef vector;
    int column_loop, row_loop, depth_loop, width;
    LLVMValueRef depth;
    Block staging; // for a block that cannot be stored in place
} Contraction;

static LLVMValueRef multiply_add(const Contraction *c, LLVMValueRef a, LLVMValueRef b, LLVMValueRef sum) {
    const Emitter *e = c->e;
    LLVMTypeRef type = c->vector;
    if (e->module->target->has_fma)
        return call_intrinsic(e->module, "llvm.fma", &type, 1, (LLVMValueRef[]){a, b, sum}, 3);
    return LLVMBuildFAdd(e->builder, sum, LLVMBuildFMul(e->builder, a, b, ""), "");
}

// The next panel follows this one in memory, and is fetched into the second-level cache meanwhile.
static void prefetch_next_panel(const Contraction *c, LLVMValueRef panel_row) {
    const Emitter *e = c->e;
    LLVMValueRef ahead = element_at(e, c->dtype, panel_row, times(e, c->depth, integer(e, c->width)));
    for (int byte = 0; byte < c->width * dtype_size(c->dtype); byte += CACHE_LINE) {
        LLVMValueRef read = LLVMConstInt(e->i32, 0, false), locality = LLVMConstInt(e->i32, 2, false);
        LLVMValueRef arguments[] = {element_at(e, JIT_U8, ahead, integer(e, byte)), read, locality,
                                    LLVMConstInt(e->i32, 1, false)};
        call_intrinsic(e->module, "llvm.prefetch", (LLVMTypeRef[]){e->pointer}, 1, arguments, COUNT_OF(arguments));
    }
}

static void accumulate(const Contraction *c, Addresses addresses, int rows, LLVMValueRef live_rows,
                       LLVMValueRef *sums) {
    const Emitter *e = c->e;
    int lanes = c->stage->lanes, parts = c->stage->parts;
    Block left = block_of(e, c->stage, addresses, LEFT, c->row_loop, c->depth_loop);
    LLVMValueRef row_start[MAX_BLOCK_ROWS], last_row = minus(e, live_rows, integer(e, 1));
    // Rows past the end repeat the last one.
    for (int row = 0; row < rows; row++)
        row_start[row] = block_at(e, c->dtype, left, lesser(e, integer(e, row), last_row), integer(e, 0));
    for (int i = 0; i < rows * parts; i++) sums[i] = LLVMConstNull(c->vector);

    CountedLoop down = {"depth", .limit = c->depth, .step = 1, .carried = sums, .carried_count = rows * parts};
    LLVMValueRef step = loop_begin(e, &down), right[MAX_PARTS];
    LLVMValueRef panel_row = element_at(e, c->dtype, addresses[RIGHT], times(e, step, integer(e, c->width)));
    LLVMValueRef left_offset = times(e, step, left.column_stride);
    prefetch_next_panel(c, panel_row);
    for (int part = 0; part < parts; part++)
        right[part] = load_from(e, c->vector, element_at(e, c->dtype, panel_row, integer(e, (int64_t)part * lanes)));
    for (int row = 0; row < rows; row++) {
        LLVMValueRef element =
            load_from(e, memory_type(e, c->dtype), element_at(e, c->dtype, row_start[row], left_offset));
        LLVMValueRef factor = fill_lanes(e, element, lanes);
        for (int part = 0; part < parts; part++)
            sums[row * parts + part] = multiply_add(c, factor, right[part], sums[row * parts + part]);
    }
    loop_end(e, &down);
}

static void emit_block(const Contraction *c, Addresses addresses, int rows, LLVMValueRef live_rows, Block to) {
    const Emitter *e = c->e;
    int lanes = c->stage->lanes, parts = c->stage->parts;
    LLVMValueRef sums[MAX_BLOCK_ROWS * MAX_PARTS], last_row = minus(e, live_rows, integer(e, 1));
    accumulate(c, addresses, rows, live_rows, sums);
    for (int row = 0; row < rows; row++) {
        LLVMValueRef start = block_at(e, c->dtype, to, lesser(e, integer(e, row), last_row), integer(e, 0));
        for (int part = 0; part < parts; part++)
            store_to(e, sums[row * parts + part], element_at(e, c->dtype, start, integer(e, (int64_t)part * lanes)));
    }
}

// The last rows take a block of two thirds or one third of the height, so that few sums are wasted.
static void emit_block_that_fits(const Contraction *c, Addresses addresses, int thirds, LLVMValueRef live_rows,
                                 Block to) {
    int rows = (int)ceil_div((int64_t)c->stage->rows * thirds, 3),
        fewer = (int)ceil_div((int64_t)c->stage->rows * (thirds - 1), 3);
    if (!fewer) {
        emit_block(c, addresses, rows, live_rows, to);
        return;
    }
    Branch needed = branch_if(c->e, is_less(c->e, integer(c->e, fewer), live_rows), "block");
    emit_block(c, addresses, rows, live_rows, to);
    branch_otherwise(c->e, &needed);
    emit_block_that_fits(c, addresses, thirds - 1, live_rows, to);
    branch_end(c->e, &needed);
}

static void emit_panel(const Contraction *c, Addresses addresses, LLVMValueRef columns) {
    Emitter *e = c->e;
    const Stage *stage = c->stage;
    bool is_contiguous = quantity_is(stage->accesses[RESULT].stride[c->column_loop], 1);
    LLVMValueRef is_staged = is_less(e, columns, integer(e, is_contiguous ? c->width : INT64_MAX));
    CountedLoop down = {"rows", .limit = trip_count(e, &stage->loops[c->row_loop]), .step = stage->rows};
    e->index[c->row_loop] = loop_begin(e, &down);
    addresses = enter_loop(e, stage, addresses, c->row_loop);
    LLVMValueRef rows = lesser(e, minus(e, down.limit, down.index), integer(e, stage->rows));

    Block result = block_of(e, stage, addresses, RESULT, c->row_loop, c->column_loop), to = c->staging;
    to.first = LLVMBuildSelect(e->builder, is_staged, to.first, result.first, "");
    to.row_stride = LLVMBuildSelect(e->builder, is_staged, to.row_stride, result.row_stride, "");
    emit_block_that_fits(c, addresses, 3, rows, to);
    Branch staged = branch_if(e, is_staged, "staged");
    copy_block(e, c->dtype, c->staging, result, rows, columns);
    branch_end(e, &staged);
    loop_end(e, &down);
}

static void emit_tile(Emitter *e, const Stage *stage, Addresses addresses) {
    int last = stage->loop_count - 1, width = stage->lanes * stage->parts;
    jit_dtype dtype = stage->accesses[RESULT].dtype;
    LLVMTypeRef vector = LLVMVectorType(memory_type(e, dtype), (unsigned)stage->lanes);
    Contraction c = {
        e, stage, dtype, vector, last - 2, last - 1, last, width, .depth = trip_count(e, &stage->loops[last])};
    LLVMValueRef staging =
        stack_slot(e->module, LLVMArrayType2(vector, (uint64_t)stage->rows * (uint64_t)stage->parts));
    c.staging = (Block){staging, integer(e, width), integer(e, 1)};

    CountedLoop along = {"panel", .limit = trip_count(e, &stage->loops[c.column_loop]), .step = width};
    e->index[c.column_loop] = loop_begin(e, &along);
    LLVMValueRef columns = lesser(e, minus(e, along.limit, along.index), integer(e, width));
    emit_panel(&c, enter_loop(e, stage, addresses, c.column_loop), columns);
    loop_end(e, &along);
}

void emit_contracting_stage(Emitter *e, const Stage *stage, int shared_loops) {
    emit_plain_loops(e, stage, stage_addresses(e, stage, shared_loops), shared_loops, stage->loop_count - 3, emit_tile);
}
