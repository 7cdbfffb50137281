#include "codegen/emit/block.h"

#include "codegen/emit/memory.h"

Block block_of(const Emitter *e, const Stage *stage, Addresses addresses, int access, int row_loop, int column_loop) {
    const Quantity *stride = stage->accesses[access].stride;
    return (Block){addresses[access], quantity(e, stride[row_loop]), stride[column_loop]};
}

Block block_on_stack(const Emitter *e, LLVMTypeRef row, int width, int rows) {
    return (Block){stack_slot(e->module, LLVMArrayType2(row, (uint64_t)rows)), integer(e, width), {1, false}};
}

Block choose_block(const Emitter *e, LLVMValueRef condition, Block a, Block b) {
    a.first = choose(e, condition, a.first, b.first);
    a.row_stride = choose(e, condition, a.row_stride, b.row_stride);
    return a;
}

static LLVMValueRef row_start(const Emitter *e, jit_dtype dtype, Block block, LLVMValueRef row) {
    return element_at(e, dtype, block.first, index_mul(e, row, block.row_stride));
}

static Run run_at(const Emitter *e, jit_dtype dtype, Block block, LLVMValueRef row, LLVMValueRef column) {
    LLVMValueRef start = row_start(e, dtype, block, row);
    LLVMValueRef first = element_at(e, dtype, start, index_mul(e, column, quantity(e, block.column_stride)));
    return (Run){dtype, first, block.column_stride, .streams = false};
}

void copy_block(const Emitter *e, const Stage *stage, Block from, Block to, LLVMValueRef rows, LLVMValueRef columns) {
    jit_dtype dtype = stage->accesses->dtype;
    CountedLoop down = {"edge_row", .limit = rows, .step = 1}, along = {"edge", .limit = columns, .step = stage->lanes};
    LLVMValueRef row = loop_begin(e, &down);
    LLVMValueRef column = loop_begin(e, &along);
    VectorStep step = {stage->lanes, 1, .live = lesser(e, index_sub(e, columns, column), integer(e, stage->lanes))};
    Vec elements = emit_load(e, run_at(e, dtype, from, row, column), step);
    emit_store(e, run_at(e, dtype, to, row, column), step, &elements, 1);
    loop_end(e, &along);
    loop_end(e, &down);
}
