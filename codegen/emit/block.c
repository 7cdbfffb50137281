#include "codegen/emit/block.h"

Block block_of(const Emitter *e, const Stage *stage, Addresses addresses, int access, int row_loop, int column_loop) {
    Block block = {addresses[access], .row_stride = quantity(e, stage->accesses[access].stride[row_loop])};
    block.column_stride = quantity(e, stage->accesses[access].stride[column_loop]);
    return block;
}

LLVMValueRef block_at(const Emitter *e, jit_dtype dtype, Block block, LLVMValueRef row, LLVMValueRef column) {
    LLVMValueRef row_start = element_at(e, dtype, block.first, times(e, row, block.row_stride));
    return element_at(e, dtype, row_start, times(e, column, block.column_stride));
}

void copy_block(const Emitter *e, jit_dtype dtype, Block from, Block to, LLVMValueRef rows, LLVMValueRef columns) {
    CountedLoop down = {"edge_row", .limit = rows, .step = 1}, along = {"edge_column", .limit = columns, .step = 1};
    LLVMValueRef row = loop_begin(e, &down);
    LLVMValueRef column = loop_begin(e, &along);
    LLVMValueRef element = load_from(e, memory_type(e, dtype), block_at(e, dtype, from, row, column));
    store_to(e, element, block_at(e, dtype, to, row, column));
    loop_end(e, &along);
    loop_end(e, &down);
}
