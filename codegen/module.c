// Makes modules, hides what differs between LLVM's versions, and turns a module into code.
#include "codegen/module.h"

#include "lib/base/error.h"

#include <assert.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define REGISTER_BACK_END(name)                                                                                        \
    (LLVMInitialize##name##TargetInfo(), LLVMInitialize##name##Target(), LLVMInitialize##name##TargetMC(),             \
     LLVMInitialize##name##AsmPrinter())

static void register_back_ends(void) {
    REGISTER_BACK_END(X86);
    REGISTER_BACK_END(AArch64);
}

static void llvm_initialize(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_back_ends);
}

// A TargetMachine is slow on first use and is not thread-safe, so we keep a pool of idle ones. Targets of one
// instruction set share them, since each function names its own features.
enum { IDLE_MACHINES = 16 };
static _Atomic(LLVMTargetMachineRef) idle_machines[ISA_COUNT][IDLE_MACHINES];

static LLVMTargetMachineRef take_machine(const Target *target) {
    for (int i = 0; i < IDLE_MACHINES; i++) {
        LLVMTargetMachineRef machine = atomic_exchange(&idle_machines[target->isa][i], NULL);
        if (machine) return machine;
    }
    LLVMTargetRef back_end = NULL;
    LLVMGetTargetFromTriple(target->triple, &back_end, NULL);
    assert(back_end);
    return LLVMCreateTargetMachine(back_end, target->triple, target->cpu, "", LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                   LLVMCodeModelSmall);
}

static void return_machine(const Target *target, LLVMTargetMachineRef machine) {
    for (int i = 0; i < IDLE_MACHINES && machine; i++)
        machine = atomic_exchange(&idle_machines[target->isa][i], machine);
    if (machine) LLVMDisposeTargetMachine(machine);
}

static void dispose_module(void *resource) {
    Module *module = resource;
    if (!module->context) return;
    LLVMDisposeBuilder(module->builder);
    LLVMContextDispose(module->context); // and the module with it
}

static void set_data_layout(Module *module) {
    LLVMTargetMachineRef machine = take_machine(module->target);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetModuleDataLayout(module->module, layout);
    LLVMDisposeTargetData(layout);
    return_machine(module->target, machine);
}

Module *module_create(Arena *arena, const Target *target) {
    llvm_initialize();
    Module *module = NEW(arena, Module, 1);
    arena_defer(arena, dispose_module, module);
    module->arena = arena;
    module->target = target;
    module->context = LLVMContextCreate();
    module->module = LLVMModuleCreateWithNameInContext("jitfuse", module->context);
    module->builder = LLVMCreateBuilderInContext(module->context);
    LLVMSetTarget(module->module, target->triple);
    set_data_layout(module);
    return module;
}

LLVMAttributeRef enum_attribute(Module *module, const char *name, uint64_t value) {
    return LLVMCreateEnumAttribute(module->context, LLVMGetEnumAttributeKindForName(name, strlen(name)), value);
}

LLVMValueRef module_add_function(Module *module, const char *name, LLVMTypeRef type) {
    LLVMValueRef function = LLVMAddFunction(module->module, name, type);
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, enum_attribute(module, "nounwind", 0));
    LLVMAddTargetDependentFunctionAttr(function, "target-cpu", module->target->cpu);
    LLVMAddTargetDependentFunctionAttr(function, "target-features", module->target->features);
    if (module->target->isa == ISA_AVX512) { // or LLVM splits each vector in two, even the arguments of a call
        LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", "512");
        LLVMAddTargetDependentFunctionAttr(function, "min-legal-vector-width", "512");
    }
    return function;
}

static void dispose_message(void *message) { LLVMDisposeMessage(message); }
static void dispose_buffer(void *buffer) { LLVMDisposeMemoryBuffer(buffer); }

static jit_status fail_in_llvm(jit_error *error, const char *what, char *message) {
    jit_status status = fail(error, JIT_ERR_INTERNAL, "%s: %s", what, message);
    LLVMDisposeMessage(message);
    return status;
}

static jit_status emit_machine_code(Module *module, LLVMCodeGenFileType kind, Text *code, jit_error *error) {
    char *message = NULL;
    LLVMMemoryBufferRef buffer = NULL;
    LLVMTargetMachineRef machine = take_machine(module->target);
    bool failed = LLVMTargetMachineEmitToMemoryBuffer(machine, module->module, kind, &message, &buffer);
    return_machine(module->target, machine);
    if (failed) return fail_in_llvm(error, "LLVM cannot compile a kernel", message);
    arena_defer(module->arena, dispose_buffer, buffer);
    text_append(code, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    return JIT_OK;
}

jit_status module_emit(Module *module, CodeForm form, Text *code, jit_error *error) {
    char *message = NULL;
    if (LLVMVerifyModule(module->module, LLVMReturnStatusAction, &message))
        return fail_in_llvm(error, "a kernel's IR is invalid", message);
    LLVMDisposeMessage(message);
    if (form != CODE_LLVM)
        return emit_machine_code(module, form == CODE_OBJECT ? LLVMObjectFile : LLVMAssemblyFile, code, error);
    char *listing = LLVMPrintModuleToString(module->module);
    arena_defer(module->arena, dispose_message, listing);
    text_put(code, listing);
    return JIT_OK;
}

LLVMBasicBlockRef add_block(Module *module, const char *name) {
    LLVMBasicBlockRef block = LLVMCreateBasicBlockInContext(module->context, name);
    LLVMInsertExistingBasicBlockAfterInsertBlock(module->builder, block);
    return block;
}

LLVMValueRef stack_slot(Module *module, LLVMTypeRef type) {
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(LLVMGetInsertBlock(module->builder)));
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(module->context);
    LLVMPositionBuilder(builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef slot = LLVMBuildAlloca(builder, type, "slot");
    LLVMDisposeBuilder(builder);
    return slot;
}

static LLVMValueRef constant_i32(Module *module, int value) {
    return LLVMConstInt(LLVMInt32TypeInContext(module->context), (uint64_t)value, false);
}

void branch_rarely(Module *module, LLVMValueRef condition, LLVMBasicBlockRef rare, LLVMBasicBlockRef usual) {
    LLVMContextRef context = module->context;
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(context, "branch_weights", strlen("branch_weights")),
                                 LLVMValueAsMetadata(constant_i32(module, 1)),
                                 LLVMValueAsMetadata(constant_i32(module, 2000))};
    LLVMValueRef branch = LLVMBuildCondBr(module->builder, condition, rare, usual);
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(context, "prof", strlen("prof")),
                    LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, weights, 3)));
}

LLVMValueRef call_function(Module *module, LLVMValueRef function, LLVMValueRef *arguments, int count) {
    return LLVMBuildCall2(module->builder, LLVMGlobalGetValueType(function), function, arguments, (unsigned)count, "");
}

LLVMValueRef call_intrinsic(Module *module, const char *name, LLVMTypeRef *overloads, int overload_count,
                            LLVMValueRef *arguments, int argument_count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    assert(id != 0);
    LLVMValueRef function = LLVMGetIntrinsicDeclaration(module->module, id, overloads, (size_t)overload_count);
    return call_function(module, function, arguments, argument_count);
}

LLVMValueRef declare_external(Module *module, const char *name, LLVMTypeRef type) {
    LLVMValueRef function = LLVMGetNamedFunction(module->module, name);
    return function ? function : module_add_function(module, name, type);
}

// The alignment of a masked access is the operand after the address, until LLVM 22 makes it the address's attribute.
static LLVMValueRef masked_access(Module *module, const char *name, LLVMTypeRef type, LLVMValueRef arguments[4],
                                  int address, int alignment) {
    LLVMTypeRef overloads[] = {type, LLVMTypeOf(arguments[address])};
#if LLVM_VERSION_MAJOR >= 22
    LLVMValueRef call = call_intrinsic(module, name, overloads, 2, arguments, 3);
    LLVMAddCallSiteAttribute(call, (unsigned)address + 1, enum_attribute(module, "align", (uint64_t)alignment));
    return call;
#else
    for (int i = 3; i > address + 1; i--) arguments[i] = arguments[i - 1];
    arguments[address + 1] = constant_i32(module, alignment);
    return call_intrinsic(module, name, overloads, 2, arguments, 4);
#endif
}

LLVMValueRef masked_load(Module *module, LLVMTypeRef type, LLVMValueRef pointer, int alignment, LLVMValueRef mask) {
    LLVMValueRef arguments[4] = {pointer, mask, LLVMConstNull(type)};
    return masked_access(module, "llvm.masked.load", type, arguments, 0, alignment);
}

void masked_store(Module *module, LLVMValueRef value, LLVMValueRef pointer, int alignment, LLVMValueRef mask) {
    LLVMValueRef arguments[4] = {value, pointer, mask};
    masked_access(module, "llvm.masked.store", LLVMTypeOf(value), arguments, 1, alignment);
}
