#include "codegen/math/sleef.h"

typedef struct {
    const char *name;
    int argument_count;
} SleefCall;

static LLVMValueRef call_on_register(Module *module, LLVMValueRef *operands, const void *context) {
    const SleefCall *call = context;
    LLVMTypeRef type = LLVMTypeOf(operands[0]);
    LLVMTypeRef signature = LLVMFunctionType(type, (LLVMTypeRef[]){type, type}, (unsigned)call->argument_count, false);
    return call_function(module, declare_external(module, call->name, signature), operands, call->argument_count);
}

Vec call_sleef(const char *function, const Vec *operands, int count) {
    static const char *const isa_names[ISA_COUNT] = {
        [ISA_SSE4] = "sse4", [ISA_AVX2] = "avx2", [ISA_AVX512] = "avx512f", [ISA_NEON] = "advsimd"};
    Vec x = operands[0];
    const Target *target = x.module->target;
    int lanes = target->vector_bytes / dtype_size(x.dtype);
    SleefCall call = {arena_printf(x.module->arena, "Sleef_%s_%s%c%d_u10%s", target->has_fma ? "finz" : "cinz",
                                   function, x.dtype == JIT_F32 ? 'f' : 'd', lanes, isa_names[target->isa]),
                      count};
    return vec_in_pieces(lanes, x.dtype, operands, count, call_on_register, &call);
}
