// Two-dimensional blocks of elements, for the stages that keep one in registers.
#pragma once

#include "codegen/emit/emitter.h"

typedef struct {
    LLVMValueRef first, row_stride, column_stride;
} Block;

// The block that an access walks with these two loops.
Block block_of(const Emitter *e, const Stage *stage, Addresses addresses, int access, int row_loop, int column_loop);
LLVMValueRef block_at(const Emitter *e, jit_dtype dtype, Block block, LLVMValueRef row, LLVMValueRef column);
// Copies one element at a time. This is for the ragged edges, where a block in registers would not fit.
void copy_block(const Emitter *e, jit_dtype dtype, Block from, Block to, LLVMValueRef rows, LLVMValueRef columns);
