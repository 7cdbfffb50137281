// A thin layer over LLVM-C: one module in a context of its own, and the way from it to code.
// A module belongs to one thread; any number of threads may each build and emit their own.
#pragma once

#include "codegen/codegen.h"

#include <llvm-c/Core.h>

typedef struct {
    Arena *arena;
    const Target *target;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
} Module;

// The module is freed with the arena.
Module *module_create(Arena *arena, const Target *target);
// Adds a function, with no blocks yet, that may use the target's widest vectors.
LLVMValueRef module_add_function(Module *module, const char *name, LLVMTypeRef type);
// A function that the loader supplies.
LLVMValueRef declare_external(Module *module, const char *name, LLVMTypeRef type);
// Verifies the module and appends its code; an object is position independent. No IR pass runs.
jit_status module_emit(Module *module, CodeForm form, Text *code, jit_error *error);

LLVMAttributeRef enum_attribute(Module *module, const char *name, uint64_t value);

// The rest build at the builder's position.

// A new block, placed after the current one.
LLVMBasicBlockRef add_block(Module *module, const char *name);
// Stack memory, allocated once in the function's entry block.
LLVMValueRef stack_slot(Module *module, LLVMTypeRef type);
// A conditional branch that tells the register allocator to spill on the way to `rare`, not to `usual`.
void branch_rarely(Module *module, LLVMValueRef condition, LLVMBasicBlockRef rare, LLVMBasicBlockRef usual);

// `name` has no type suffix: "llvm.sqrt", with the overloaded types given apart.
LLVMValueRef call_intrinsic(Module *module, const char *name, LLVMTypeRef *overloads, int overload_count,
                            LLVMValueRef *arguments, int argument_count);
LLVMValueRef call_function(Module *module, LLVMValueRef function, LLVMValueRef *arguments, int count);

// `mask` is a vector of i1, and `alignment` counts bytes. Lanes that are off touch no memory and read as zero.
LLVMValueRef masked_load(Module *module, LLVMTypeRef type, LLVMValueRef pointer, int alignment, LLVMValueRef mask);
void masked_store(Module *module, LLVMValueRef value, LLVMValueRef pointer, int alignment, LLVMValueRef mask);
