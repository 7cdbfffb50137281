// Names and addresses of the library functions that kernels call. Of SLEEF only the deterministic entry points are
// used (finz with FMA, cinz without): the others give a lane different bits depending on its neighbours.
#include "codegen/externals.h"

#include "lib/base/list.h"

#include <math.h>

// All are the versions that are accurate to 1 ULP.
#define SLEEF_FUNCTIONS(X, ...) X(sin, __VA_ARGS__) X(cos, __VA_ARGS__) X(tan, __VA_ARGS__) X(pow, __VA_ARGS__)
#define SLEEF_ISA(X, family, floats, doubles, isa)                                                                     \
    SLEEF_FUNCTIONS(X, family, floats, isa) SLEEF_FUNCTIONS(X, family, doubles, isa)

#if defined(__x86_64__)
#define SLEEF_OF_HOST(X)                                                                                               \
    SLEEF_ISA(X, cinz, f4, d2, sse4) SLEEF_ISA(X, finz, f8, d4, avx2) SLEEF_ISA(X, finz, f16, d8, avx512f)
#else
#define SLEEF_OF_HOST(X) SLEEF_ISA(X, finz, f4, d2, advsimd)
#endif

// sleef.h declares only what the C compiler's own flags could call, and we need just the addresses.
#define DECLARE(function, family, shape, isa) void Sleef_##family##_##function##shape##_u10##isa(void);
SLEEF_OF_HOST(DECLARE)

#define EXTERNAL(name) {#name, (void (*)(void))(name)},
#define SLEEF_EXTERNAL(function, family, shape, isa) EXTERNAL(Sleef_##family##_##function##shape##_u10##isa)
#define C_FUNCTIONS(X) X(fma) X(fmaf) X(fmod) X(fmodf) X(pow) X(memcpy) X(memmove) X(memset)

const External externals[] = {C_FUNCTIONS(EXTERNAL) SLEEF_OF_HOST(SLEEF_EXTERNAL)};
const int external_count = COUNT_OF(externals);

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
