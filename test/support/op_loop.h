// The plainest loop around one elementwise op, for the tests of codegen and the accuracy tool.
#pragma once

#include "codegen/elementwise.h"
#include "codegen/loader.h"
#include "lib/base/error.h"

#include <stdlib.h>

typedef struct {
    OpCode code;
    jit_dtype operands[MAX_C_ARGUMENTS], result;
    int lanes, parts;
    const ScalarFunction *function; // of OP_USER
    const Scalar *constant;         // if set, the second operand is this, known at compile time
} OpLoop;

static inline int loop_arity(const OpLoop *loop) {
    return loop->function ? loop->function->argument_count : ops[loop->code].arity;
}

static inline LLVMValueRef loop_index(Module *module, int64_t value) {
    return LLVMConstInt(element_type(module, JIT_I64), (uint64_t)value, true);
}

// The address of a part of `x` in the frame's buffer of that number.
static inline LLVMValueRef loop_place(Vec x, LLVMValueRef frame, int buffer, LLVMValueRef position, int part) {
    LLVMBuilderRef builder = x.module->builder;
    LLVMValueRef slot = loop_index(x.module, (int64_t)(offsetof(KernelFrame, buffers) / sizeof(void *)) + buffer);
    LLVMTypeRef pointer = LLVMTypeOf(frame);
    LLVMValueRef base = LLVMBuildLoad2(builder, pointer, LLVMBuildGEP2(builder, pointer, frame, &slot, 1, ""), "");
    LLVMValueRef index = LLVMBuildAdd(builder, position, loop_index(x.module, (int64_t)part * x.lanes), "");
    return LLVMBuildGEP2(builder, element_type(x.module, x.dtype), base, &index, 1, "");
}

static inline Vec loop_load(Vec x, LLVMValueRef frame, int buffer, LLVMValueRef position) {
    if (x.dtype == JIT_BOOL) {
        x.dtype = JIT_U8;
        return vec_cast(LLVMTrunc, loop_load(x, frame, buffer, position), JIT_BOOL);
    }
    for (int p = 0; p < x.parts; p++) {
        x.part[p] = LLVMBuildLoad2(x.module->builder, vec_type(x), loop_place(x, frame, buffer, position, p), "");
        LLVMSetAlignment(x.part[p], 1);
    }
    return x;
}

static inline void loop_store(Vec x, LLVMValueRef frame, LLVMValueRef position) {
    if (x.dtype == JIT_BOOL) x = vec_cast(LLVMZExt, x, JIT_U8);
    for (int p = 0; p < x.parts; p++)
        LLVMSetAlignment(LLVMBuildStore(x.module->builder, x.part[p], loop_place(x, frame, 0, position, p)), 1);
}

static inline Vec loop_apply(const OpLoop *loop, const Vec *x, LLVMValueRef remaining) {
    if (!loop->function) return emit_elementwise(loop->code, loop->result, x);
    Module *module = x->module;
    LLVMValueRef address = loop_index(module, (int64_t)(intptr_t)loop->function->address);
    return emit_user_call(loop->function, LLVMConstIntToPtr(address, LLVMPointerTypeInContext(module->context, 0)), x,
                          remaining);
}

// A KernelFunction whose chunks are elements. It has no tail: it reads and writes whole steps.
static inline Module *loop_build(Arena *arena, const Target *target, const OpLoop *loop, const char *symbol) {
    Module *module = module_create(arena, target);
    LLVMBuilderRef builder = module->builder;
    LLVMTypeRef pointer = LLVMPointerTypeInContext(module->context, 0), i64 = element_type(module, JIT_I64);
    LLVMTypeRef status = element_type(module, JIT_I32), parameters[] = {pointer, pointer, i64, i64, pointer};
    LLVMValueRef function = module_add_function(module, symbol, LLVMFunctionType(status, parameters, 5, false));
    LLVMValueRef frame = LLVMGetParam(function, 1), end = LLVMGetParam(function, 3);
    LLVMBasicBlockRef entry = LLVMAppendBasicBlockInContext(module->context, function, "entry");
    LLVMPositionBuilderAtEnd(builder, entry);
    LLVMBasicBlockRef done = add_block(module, "done"), body = add_block(module, "body");
    LLVMBuildBr(builder, body);
    LLVMPositionBuilderAtEnd(builder, body);
    LLVMValueRef position = LLVMBuildPhi(builder, i64, "position");
    Vec x[MAX_C_ARGUMENTS] = {0};
    for (int i = 0; i < loop_arity(loop); i++)
        x[i] = loop_load((Vec){module, loop->operands[i], loop->lanes, loop->parts, {0}}, frame, 1 + i, position);
    if (loop->constant) x[1] = vec_constant(module, loop->operands[1], loop->lanes, loop->parts, *loop->constant);
    loop_store(loop_apply(loop, x, LLVMBuildSub(builder, end, position, "")), frame, position);
    LLVMValueRef next = LLVMBuildAdd(builder, position, loop_index(module, (int64_t)loop->lanes * loop->parts), "");
    LLVMAddIncoming(position, (LLVMValueRef[]){LLVMGetParam(function, 2), next},
                    (LLVMBasicBlockRef[]){entry, LLVMGetInsertBlock(builder)}, 2);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, next, end, ""), body, done);
    LLVMPositionBuilderAtEnd(builder, done);
    LLVMBuildRet(builder, LLVMConstNull(status));
    return module;
}

static inline jit_status loop_load_kernel(Arena *arena, const Target *target, const OpLoop *loop, const char *symbol,
                                          LoadedKernel *kernel, jit_error *error) {
    Text object = {.arena = arena};
    TRY(module_emit(loop_build(arena, target, loop, symbol), CODE_OBJECT, &object, error));
    return loader_load(&(Object){symbol, object.data, object.size}, 0, kernel, error);
}

// `buffers` holds the result and then the operands.
static inline void loop_run(const LoadedKernel *kernel, void *const *buffers, int buffer_count, int64_t elements) {
    union {
        KernelFrame frame;
        char room[sizeof(KernelFrame) + (1 + MAX_C_ARGUMENTS) * sizeof(void *)];
    } storage;
    for (int i = 0; i < buffer_count; i++) storage.frame.buffers[i] = buffers[i];
    kernel->function(NULL, &storage.frame, 0, elements, NULL);
}
