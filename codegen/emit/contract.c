// The contracting stage: a matrix product, one block of registers at a time.
//
//     for each panel of columns, band of rows, and slab of the depth:      a slab of a panel stays in cache
//         for each block of `rows` rows in the band: add the slab's products to the block's sums
//
// Each step down a panel loads one row of it, and multiplies that by one broadcast element from each row of the left
// operand. Every result is summed in order within a slab, and then from slab to slab. That keeps the error of a long
// product down, and its bits do not depend on the block that it falls in.
#include "codegen/emit/block.h"
#include "codegen/emit/memory.h"
#include "lib/base/arithmetic.h"

enum { LEFT, RIGHT, RESULT };
enum { MAX_BLOCK_ROWS = 8, BAND_BLOCKS = 16, SLAB_STEPS = 256, BYTES_PER_PREFETCH = 128 };

typedef struct {
    Emitter *e;
    const Stage *stage;
    jit_dtype dtype;
    LLVMTypeRef vector;
    int column_loop, row_loop, depth_loop, width;
    LLVMValueRef depth;
    Block zeros;
    Block band; // on the stack: sums between slabs, and results that cannot be stored as whole vectors

    LLVMValueRef columns, is_narrow; // of the panel; a narrow one needs only half of the vectors
    LLVMValueRef slab, steps;
    LLVMValueRef ahead, ahead_step; // the block's share of the next slab, and the bytes of it to fetch in each step
} Contraction;

// A block's rows in the left operand, and where its sums come from and go to.
typedef struct {
    Block left, from, to;
    LLVMValueRef live;
} Rows;

static LLVMValueRef part_at(const Contraction *c, LLVMValueRef row, int part) {
    return element_at(c->e, c->dtype, row, integer(c->e, (int64_t)part * c->stage->lanes));
}

static LLVMValueRef multiply_add(const Contraction *c, LLVMValueRef a, LLVMValueRef b, LLVMValueRef sum) {
    const Emitter *e = c->e;
    LLVMTypeRef type = c->vector;
    if (e->module->target->has_fma)
        return call_intrinsic(e->module, "llvm.fma", &type, 1, (LLVMValueRef[]){a, b, sum}, 3);
    return LLVMBuildFAdd(e->builder, sum, LLVMBuildFMul(e->builder, a, b, ""), "");
}

static int prefetches_per_step(const Contraction *c) {
    return (int)ceil_div((int64_t)c->width * dtype_size(c->dtype), BYTES_PER_PREFETCH);
}

static void accumulate(const Contraction *c, const LLVMValueRef *left_rows, LLVMValueRef left_stride, int rows,
                       int parts, LLVMValueRef *sums) {
    const Emitter *e = c->e;
    int carried = rows * parts;
    LLVMValueRef *panel_row = &sums[carried++], *ahead = &sums[carried++], right[MAX_PARTS];
    *panel_row = c->slab;
    *ahead = c->ahead;
    CountedLoop down = {"depth", .limit = c->steps, .step = 1, .carried = sums, .carried_count = carried};
    LLVMValueRef left_offset = index_mul(e, loop_begin(e, &down), left_stride);
    for (int i = 0; i < prefetches_per_step(c); i++) {
        prefetch(e, *ahead, 1, INTO_SECOND_LEVEL);
        *ahead = LLVMBuildFreeze(e->builder, element_at(e, JIT_U8, *ahead, c->ahead_step), "");
    }
    for (int part = 0; part < parts; part++) right[part] = load_from(e, c->vector, part_at(c, *panel_row, part));
    for (int row = 0; row < rows; row++) {
        LLVMValueRef element =
            load_from(e, memory_type(e, c->dtype), element_at(e, c->dtype, left_rows[row], left_offset));
        LLVMValueRef factor = fill_lanes(e, element, c->stage->lanes);
        for (int part = 0; part < parts; part++)
            sums[row * parts + part] = multiply_add(c, factor, right[part], sums[row * parts + part]);
    }
    *panel_row = LLVMBuildFreeze(e->builder, element_at(e, c->dtype, *panel_row, integer(e, c->width)), "");
    loop_end(e, &down);
}

// Rows past the end repeat the last one.
static void emit_block(const Contraction *c, const Rows *block, int rows, int parts) {
    const Emitter *e = c->e;
    LLVMValueRef sums[MAX_BLOCK_ROWS * MAX_PARTS + 2], left_rows[MAX_BLOCK_ROWS], clamped[MAX_BLOCK_ROWS];
    LLVMValueRef last = index_sub(e, block->live, integer(e, 1));
    for (int row = 0; row < rows; row++) {
        clamped[row] = row ? lesser(e, integer(e, row), last) : integer(e, 0);
        left_rows[row] = row_start(e, c->dtype, block->left, clamped[row]);
    }
    for (int i = 0; i < rows * parts; i++) sums[i] = LLVMConstNull(c->vector);
    accumulate(c, left_rows, quantity(e, block->left.column_stride), rows, parts, sums);
    for (int row = 0; row < rows; row++) {
        LLVMValueRef start = row_start(e, c->dtype, block->from, clamped[row]), *sum = &sums[(ptrdiff_t)row * parts];
        for (int part = 0; part < parts; part++)
            sum[part] = LLVMBuildFAdd(e->builder, sum[part], load_from(e, c->vector, part_at(c, start, part)), "");
    }
    for (int row = 0; row < rows; row++) {
        LLVMValueRef start = row_start(e, c->dtype, block->to, clamped[row]);
        for (int part = 0; part < parts; part++) store_to(e, sums[row * parts + part], part_at(c, start, part));
    }
}

// The last rows take a block of two thirds or one third of the height, so that few sums are wasted.
static void emit_block_that_fits(const Contraction *c, const Rows *block, int rows) {
    int fewer = rows - c->stage->rows / 3;
    if (fewer <= 0) {
        emit_block(c, block, rows, c->stage->parts);
        return;
    }
    Branch needed = branch_if(c->e, is_less(c->e, integer(c->e, fewer), block->live), "block");
    emit_block(c, block, rows, c->stage->parts);
    branch_otherwise(c->e, &needed);
    emit_block_that_fits(c, block, fewer);
    branch_end(c->e, &needed);
}

// What follows a slab in memory is needed next. Each block fetches an even share of it.
static void emit_slab(Contraction *c, Rows band) {
    const Emitter *e = c->e;
    int height = c->stage->rows;
    LLVMValueRef blocks =
        LLVMBuildUDiv(e->builder, index_add(e, band.live, integer(e, height - 1)), integer(e, height), "");
    LLVMValueRef row_bytes = integer(e, (int64_t)c->width * dtype_size(c->dtype) / prefetches_per_step(c));
    c->ahead_step = LLVMBuildUDiv(e->builder, index_add(e, row_bytes, index_sub(e, blocks, integer(e, 1))), blocks, "");
    c->ahead = element_at(e, c->dtype, c->slab, index_mul(e, c->steps, integer(e, c->width)));
    LLVMValueRef share = index_mul(e, c->ahead_step, index_mul(e, c->steps, integer(e, prefetches_per_step(c))));

    CountedLoop down = {"rows", .limit = band.live, .step = height, .carried = &c->ahead, .carried_count = 1};
    LLVMValueRef row = loop_begin(e, &down);
    Rows block = band;
    block.left.first = row_start(e, c->dtype, band.left, row);
    block.from.first = row_start(e, c->dtype, band.from, row);
    block.to.first = row_start(e, c->dtype, band.to, row);
    block.live = index_sub(e, band.live, row);
    Branch narrow = branch_if(e, c->is_narrow, "narrow");
    emit_block(c, &block, height, c->stage->parts / 2);
    branch_otherwise(e, &narrow);
    emit_block_that_fits(c, &block, height);
    branch_end(e, &narrow);
    c->ahead = LLVMBuildFreeze(e->builder, element_at(e, JIT_U8, c->ahead, share), "");
    loop_end(e, &down);
}

static void emit_band(Contraction *c, Addresses addresses, LLVMValueRef rows) {
    const Emitter *e = c->e;
    Block left = block_of(e, c->stage, addresses, LEFT, c->row_loop, c->depth_loop);
    Block result = block_of(e, c->stage, addresses, RESULT, c->row_loop, c->column_loop);
    LLVMValueRef whole = choose(e, c->is_narrow, integer(e, c->width / 2), integer(e, c->width));
    bool is_contiguous = quantity_is(result.column_stride, 1);
    LLVMValueRef is_staged = is_less(e, c->columns, is_contiguous ? whole : integer(e, INT64_MAX));
    Block destination = choose_block(e, is_staged, c->band, result);

    CountedLoop slabs = {"slab", .limit = c->depth, .step = SLAB_STEPS};
    LLVMValueRef first = loop_begin(e, &slabs), left_over = index_sub(e, c->depth, first);
    c->steps = lesser(e, left_over, integer(e, slabs.step));
    c->slab = element_at(e, c->dtype, addresses[RIGHT], index_mul(e, first, integer(e, c->width)));
    Rows band = {left, .live = rows};
    band.left.first = element_at(e, c->dtype, left.first, index_mul(e, first, quantity(e, left.column_stride)));
    band.from = choose_block(e, is_less(e, integer(e, 0), first), c->band, c->zeros);
    band.to = choose_block(e, is_less(e, c->steps, left_over), c->band, destination);
    emit_slab(c, band);
    loop_end(e, &slabs);

    Branch staged = branch_if(e, is_staged, "staged");
    copy_block(e, c->stage, c->band, result, rows, c->columns);
    branch_end(e, &staged);
}

static Contraction begin_contraction(Emitter *e, const Stage *stage) {
    int last = stage->loop_count - 1, width = stage->lanes * stage->parts;
    jit_dtype dtype = stage->accesses[RESULT].dtype;
    LLVMTypeRef vector = LLVMVectorType(memory_type(e, dtype), (unsigned)stage->lanes);
    LLVMTypeRef row = LLVMArrayType2(vector, (uint64_t)stage->parts);
    Contraction c = {
        e, stage, dtype, vector, last - 2, last - 1, last, width, .depth = trip_count(e, &stage->loops[last])};
    c.band = block_on_stack(e, row, width, BAND_BLOCKS * stage->rows);
    c.zeros = block_on_stack(e, row, 0, 1);
    LLVMBuildStore(e->builder, LLVMConstNull(row), c.zeros.first);
    return c;
}

static void emit_tile(Emitter *e, const Stage *stage, Addresses addresses) {
    Contraction c = begin_contraction(e, stage);
    CountedLoop panels = {"panel", .limit = trip_count(e, &stage->loops[c.column_loop]), .step = c.width};
    e->index[c.column_loop] = loop_begin(e, &panels);
    addresses = enter_loop(e, stage, addresses, c.column_loop);
    c.columns = lesser(e, index_sub(e, panels.limit, panels.index), integer(e, c.width));
    c.is_narrow = is_less(e, c.columns, integer(e, c.width / 2 + 1));

    CountedLoop bands = {"band", .limit = trip_count(e, &stage->loops[c.row_loop]),
                         .step = (int64_t)BAND_BLOCKS * stage->rows};
    e->index[c.row_loop] = loop_begin(e, &bands);
    LLVMValueRef rows = lesser(e, index_sub(e, bands.limit, bands.index), integer(e, bands.step));
    emit_band(&c, enter_loop(e, stage, addresses, c.row_loop), rows);
    loop_end(e, &bands);
    loop_end(e, &panels);
}

void emit_contracting_stage(Emitter *e, const Stage *stage, int shared_loops) {
    emit_plain_loops(e, stage, stage_addresses(e, stage, shared_loops), shared_loops, stage->loop_count - 3, emit_tile);
}
