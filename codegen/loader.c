// An ORC LLJIT used as a linker alone. Each kernel has a resource tracker of its own, so memory stays flat.
#include "codegen/loader.h"

#include "codegen/externals.h"
#include "lib/base/error.h"
#include "lib/base/locks.h"

#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>
#include <stdlib.h>

struct Loader {
    LLVMOrcLLJITRef jit;
    unsigned announcements;
};

// ORC links on the thread that asks for a symbol. It tells that thread only that linking failed, and reports the cause
// to the session, which would print it.
static _Thread_local jit_error link_failure;

static jit_status check(LLVMErrorRef failure, const char *what, jit_error *error) {
    if (!failure) return JIT_OK;
    char *message = LLVMGetErrorMessage(failure);
    jit_status status = fail(error, JIT_ERR_INTERNAL, "%s: %s", what, message);
    LLVMDisposeErrorMessage(message);
    return status;
}

static void remember_failure(void *context, LLVMErrorRef failure) {
    (void)context;
    check(failure, "cannot link a kernel", &link_failure);
}

// The listeners work only with the older RuntimeDyld layer; without them LLJIT links with JITLink.
static LLVMOrcObjectLayerRef create_announcing_layer(void *context, LLVMOrcExecutionSessionRef session,
                                                     const char *triple) {
    (void)triple;
    const Loader *loader = context;
    LLVMOrcObjectLayerRef layer = LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(session);
    if (loader->announcements & ANNOUNCE_TO_GDB)
        LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer, LLVMCreateGDBRegistrationListener());
    LLVMJITEventListenerRef perf = loader->announcements & ANNOUNCE_TO_PERF ? LLVMCreatePerfJITEventListener() : NULL;
    if (perf) LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer, perf); // LLVM may be built without it
    return layer;
}

static jit_status define_external(Loader *loader, const External *external, jit_error *error) {
    LLVMJITSymbolFlags flags = {LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0};
    LLVMOrcCSymbolMapPair symbol = {LLVMOrcLLJITMangleAndIntern(loader->jit, external->name),
                                    {(uintptr_t)external->address, flags}};
    LLVMOrcMaterializationUnitRef unit = LLVMOrcAbsoluteSymbols(&symbol, 1);
    LLVMErrorRef failure = LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(loader->jit), unit);
    if (failure) LLVMOrcDisposeMaterializationUnit(unit);
    return check(failure, external->name, error);
}

static jit_status start_jit(Loader *loader, jit_error *error) {
    llvm_initialize();
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    if (loader->announcements)
        LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_announcing_layer, loader);
    TRY(check(LLVMOrcCreateLLJIT(&loader->jit, builder), "cannot start LLVM's JIT", error));
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(loader->jit), remember_failure, NULL);
    for (int i = 0; i < external_count; i++) TRY(define_external(loader, &externals[i], error));
    return JIT_OK;
}

jit_status loader_create(unsigned announcements, Loader **loader, jit_error *error) {
    *loader = heap_try_alloc(sizeof(Loader), _Alignof(max_align_t));
    if (!*loader) return fail(error, JIT_ERR_MEMORY, "out of memory");
    **loader = (Loader){.announcements = announcements};
    jit_status status = enter_llvm(error);
    if (status == JIT_OK) {
        status = start_jit(*loader, error);
        leave_llvm();
    }
    if (status != JIT_OK) {
        loader_destroy(*loader);
        *loader = NULL;
    }
    return status;
}

// Here and in loader_unload, what cannot be released because the process is exiting goes with the process.
void loader_destroy(Loader *loader) {
    if (loader && loader->jit && enter_llvm(NULL) == JIT_OK) {
        LLVMConsumeError(LLVMOrcDisposeLLJIT(loader->jit));
        leave_llvm();
    }
    free(loader);
}

static jit_status link_object(Loader *loader, LLVMMemoryBufferRef object, const char *symbol, LoadedKernel *kernel,
                              jit_error *error) {
    TRY(check(LLVMOrcLLJITAddObjectFileWithRT(loader->jit, kernel->tracker, object), "cannot load a kernel", error));
    link_failure.status = JIT_OK;
    LLVMOrcExecutorAddress address = 0;
    jit_status status = check(LLVMOrcLLJITLookup(loader->jit, &address, symbol), "cannot find a kernel", error);
    if (status != JIT_OK && link_failure.status != JIT_OK) return fail(error, status, "%s", link_failure.message);
    kernel->function = (KernelFunction)address; // NOLINT(performance-no-int-to-ptr): ORC gives addresses as integers
    return status;
}

jit_status loader_load(Loader *loader, const void *object, size_t size, const char *symbol, LoadedKernel *kernel,
                       jit_error *error) {
    *kernel = (LoadedKernel){0};
    TRY(enter_llvm(error));
    *kernel = (LoadedKernel){.tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(loader->jit))};
    LLVMMemoryBufferRef copy = LLVMCreateMemoryBufferWithMemoryRangeCopy(object, size, symbol);
    jit_status status = link_object(loader, copy, symbol, kernel, error);
    leave_llvm();
    if (status != JIT_OK) loader_unload(loader, kernel);
    return status;
}

void loader_unload(Loader *loader, LoadedKernel *kernel) {
    if (!kernel->tracker || enter_llvm(NULL) != JIT_OK) return;
    LLVMConsumeError(LLVMOrcResourceTrackerRemove(kernel->tracker));
    LLVMOrcReleaseResourceTracker(kernel->tracker);
    LLVMOrcExecutionSessionRef session = LLVMOrcLLJITGetExecutionSession(loader->jit);
    LLVMOrcSymbolStringPoolClearDeadEntries(LLVMOrcExecutionSessionGetSymbolStringPool(session));
    leave_llvm();
    *kernel = (LoadedKernel){0};
}
