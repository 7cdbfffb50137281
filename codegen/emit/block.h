// Two-dimensional blocks of elements, for the stages that keep one in registers.
#pragma once

#include "codegen/emit/emitter.h"

typedef struct {
    LLVMValueRef first, row_stride;
    Quantity column_stride;
} Block;

// The block that an access walks with these two loops.
Block block_of(const Emitter *e, const Stage *stage, Addresses addresses, int access, int row_loop, int column_loop);
Block block_on_stack(const Emitter *e, LLVMTypeRef row, int width, int rows);
Block choose_block(const Emitter *e, LLVMValueRef condition, Block a, Block b); // whose column strides are equal
// Copies a block with masked vectors. A partial block at an edge is copied through a full-size one on the stack this
// way.
void copy_block(const Emitter *e, const Stage *stage, Block from, Block to, LLVMValueRef rows, LLVMValueRef columns);
