// Emits the outer structure of a kernel: its signature, the loop over chunks, and the finishing stages.
#include "codegen/abi.h"
#include "codegen/emit/emitter.h"
#include "lib/base/locks.h"

enum { ARGUMENTS, FRAME, BEGIN, END, SCRATCH, PARAMETER_COUNT };

static void emit_stages(Emitter *e, const Kernel *kernel, int first, int last, int shared_loops) {
    static void (*const emitters[])(Emitter *, const Stage *, int) = {
        [STAGE_GENERAL] = emit_general_stage,
        [STAGE_TRANSPOSE] = emit_transposing_stage,
        [STAGE_CONTRACT] = emit_contracting_stage,
    };
    for (int i = first; i < last; i++) emitters[kernel->stages[i].kind](e, &kernel->stages[i], shared_loops);
}

// A chunk's number is a mixed-radix number whose digits are the indices of the shared loops. This decodes the first
// chunk's by division.
static void decode_chunk(Emitter *e, const Kernel *kernel, LLVMValueRef chunk, LLVMValueRef *digits) {
    for (int loop = kernel->shared_loops - 1; loop > 0; loop--) {
        LLVMValueRef extent = quantity(e, kernel->stages->loops[loop].extent);
        digits[loop] = LLVMBuildURem(e->builder, chunk, extent, "");
        chunk = LLVMBuildUDiv(e->builder, chunk, extent, "");
    }
    digits[0] = chunk;
}

// Advances the indices to the next chunk, with carries, so that later chunks need no division.
static void count_up(Emitter *e, const Kernel *kernel, LLVMValueRef *digits) {
    LLVMValueRef carry = integer(e, 1);
    for (int loop = kernel->shared_loops - 1; loop > 0; loop--) {
        LLVMValueRef next = index_add(e, digits[loop], carry);
        LLVMValueRef wraps =
            LLVMBuildICmp(e->builder, LLVMIntEQ, next, quantity(e, kernel->stages->loops[loop].extent), "");
        digits[loop] = choose(e, wraps, integer(e, 0), next);
        carry = LLVMBuildZExt(e->builder, wraps, e->i64, "");
    }
    digits[0] = advance(e, digits[0], carry);
}

static void emit_chunks(Emitter *e, const Kernel *kernel, LLVMValueRef begin, LLVMValueRef end) {
    int shared = kernel->shared_loops;
    if (!shared) {
        emit_stages(e, kernel, 0, kernel->finishing_from, 0);
        return;
    }
    LLVMValueRef digits[MAX_LOOPS];
    decode_chunk(e, kernel, begin, digits);
    CountedLoop chunks = {"chunk", begin, end, 1, .carried = digits, .carried_count = shared};
    loop_begin(e, &chunks);
    for (int loop = 0; loop < shared; loop++) e->index[loop] = digits[loop];
    emit_stages(e, kernel, 0, kernel->finishing_from, shared);
    count_up(e, kernel, digits);
    loop_end(e, &chunks);
}

static bool streams(const Kernel *kernel) {
    for (const Stage *stage = kernel->stages; stage < kernel->stages + kernel->stage_count; stage++)
        for (int i = 0; i < stage->access_count; i++)
            if (stage->accesses[i].streams) return true;
    return false;
}

// Each thread atomically adds its chunks to a counter. The one that completes the count can see all other threads'
// stores, and runs the finishing stages.
static void emit_finish(Emitter *e, const Kernel *kernel, LLVMValueRef own_chunks) {
    LLVMValueRef counter = frame_field(e, offsetof(KernelFrame, finished_chunks));
    LLVMValueRef before = LLVMBuildAtomicRMW(e->builder, LLVMAtomicRMWBinOpAdd, counter, own_chunks,
                                             LLVMAtomicOrderingAcquireRelease, false);
    LLVMValueRef finished = index_add(e, before, own_chunks);
    Branch last =
        branch_if(e, LLVMBuildICmp(e->builder, LLVMIntEQ, finished, quantity(e, kernel->chunks), ""), "finish");
    store_to(e, integer(e, 0), counter);
    emit_stages(e, kernel, kernel->finishing_from, kernel->stage_count, 0);
    branch_end(e, &last);
}

static LLVMValueRef add_kernel_function(Emitter *e, const char *symbol) {
    static const char *const names[] = {"arguments", "frame", "begin", "end", "scratch"};
    LLVMTypeRef types[] = {e->pointer, e->pointer, e->i64, e->i64, e->pointer};
    LLVMValueRef function =
        module_add_function(e->module, symbol, LLVMFunctionType(e->i32, types, PARAMETER_COUNT, false));
    for (unsigned i = 0; i < PARAMETER_COUNT; i++)
        LLVMSetValueName2(LLVMGetParam(function, i), names[i], strlen(names[i]));
    LLVMPositionBuilderAtEnd(e->builder, LLVMAppendBasicBlockInContext(e->module->context, function, "entry"));
    return function;
}

static void emit_kernel(Module *module, const Kernel *kernel, const char *symbol) {
    Emitter e = {module, module->builder, LLVMInt32TypeInContext(module->context),
                 LLVMInt64TypeInContext(module->context), .pointer = LLVMPointerTypeInContext(module->context, 0)};
    LLVMValueRef function = add_kernel_function(&e, symbol);
    LLVMValueRef begin = LLVMGetParam(function, BEGIN), end = LLVMGetParam(function, END);
    e.arguments = LLVMGetParam(function, ARGUMENTS);
    e.frame = LLVMGetParam(function, FRAME);
    e.scratch = LLVMGetParam(function, SCRATCH);

    emit_chunks(&e, kernel, begin, end);
    // Streaming stores are weakly ordered: without a fence, another thread could miss them.
    if (streams(kernel)) LLVMBuildFence(e.builder, LLVMAtomicOrderingSequentiallyConsistent, false, "");
    if (kernel->finishing_from < kernel->stage_count) emit_finish(&e, kernel, index_sub(&e, end, begin));
    LLVMBuildRet(e.builder, e.status ? LLVMBuildLoad2(e.builder, e.i32, e.status, "status") : LLVMConstNull(e.i32));
}

static void leave(void *unused) {
    (void)unused;
    leave_llvm();
}

const bool has_code_generator = true;

jit_status kernels_generate(const NamedKernel *kernels, int count, const Target *target, CodeForm form, Text *code,
                            jit_error *error) {
    Arena *arena = arena_create(code->arena);
    TRY(enter_llvm(error));
    arena_defer(arena, leave, NULL);
    Module *module = module_create(arena, target);
    LLVMContextSetDiscardValueNames(module->context, form != CODE_LLVM);
    for (int i = 0; i < count; i++) emit_kernel(module, kernels[i].kernel, kernels[i].symbol);
    jit_status status = module_emit(module, form, code, error);
    arena_release(arena);
    return status;
}
