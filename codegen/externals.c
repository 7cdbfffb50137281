// Names and addresses of the library functions that kernels call. Of SLEEF only the deterministic entry points are
// used (finz with FMA, cinz without): the others give a lane different bits depending on its neighbours.
#include "codegen/externals.h"

#include "lib/base/list.h"

#include <math.h>

// All are the versions that are accurate to 1 ULP.
#define SLEEF_FUNCTIONS(X, ...) X(sin, __VA_ARGS__) X(cos, __VA_ARGS__) X(tan, __VA_ARGS__)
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

#define EXTERNAL(name) {#name, (ExternalFunction)(name)},
#define SLEEF_EXTERNAL(function, family, shape, isa) EXTERNAL(Sleef_##family##_##function##shape##_u10##isa)
#define C_FUNCTIONS(X) X(fma) X(fmaf) X(fmod) X(fmodf) X(memcpy) X(memmove) X(memset)

static const struct {
    const char *name;
    ExternalFunction address;
} externals[] = {C_FUNCTIONS(EXTERNAL) SLEEF_OF_HOST(SLEEF_EXTERNAL)};

ExternalFunction external_named(const char *name) {
    for (int i = 0; i < COUNT_OF(externals); i++)
        if (!strcmp(name, externals[i].name)) return externals[i].address;
    return NULL;
}
