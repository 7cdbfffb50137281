#include "codegen/multipliers.h"

#include "lib/base/list.h"

#define BYTES (1 << JIT_I8 | 1 << JIT_U8)
#define SHORTS (BYTES | 1 << JIT_I16)
#define VNNI(instruction)                                                                                              \
    {[ISA_AVX2] = "llvm.x86.avx512." instruction ".256", [ISA_AVX512] = "llvm.x86.avx512." instruction ".512"}

// The better rows come first.
const Multiplier multipliers[] = {
    {"vpdpbusd", JIT_I32, JIT_U8, JIT_I8, 1 << JIT_I8, 4, true, VNNI("vpdpbusd"), TAKES_SUM},
    {"vpdpbusd", JIT_I32, JIT_I8, JIT_U8, 1 << JIT_U8, 4, true, VNNI("vpdpbusd"), TAKES_RIGHT_FIRST},
    {"sdot", JIT_I32, JIT_I8, JIT_I8, 1 << JIT_I8, 4, true, {[ISA_NEON] = "llvm.aarch64.neon.sdot"}, TAKES_RIGHT_FIRST},
    {"udot", JIT_I32, JIT_U8, JIT_U8, 1 << JIT_U8, 4, true, {[ISA_NEON] = "llvm.aarch64.neon.udot"}, TAKES_RIGHT_FIRST},
    {"pmaddubsw",
     JIT_I32,
     JIT_I8,
     JIT_U8,
     1 << JIT_U8,
     4,
     false,
     {[ISA_SSE4] = "llvm.x86.ssse3.pmadd.ub.sw.128",
      [ISA_AVX2] = "llvm.x86.avx2.pmadd.ub.sw",
      [ISA_AVX512] = "llvm.x86.avx512.pmaddubs.w.512"},
     GIVES_PAIRS},
    {"vpdpwssd", JIT_I32, JIT_I16, JIT_I16, SHORTS, 2, true, VNNI("vpdpwssd"), TAKES_SUM},
    {"pmaddwd",
     JIT_I32,
     JIT_I16,
     JIT_I16,
     SHORTS,
     2,
     false,
     {[ISA_SSE4] = "llvm.x86.sse2.pmadd.wd",
      [ISA_AVX2] = "llvm.x86.avx2.pmadd.wd",
      [ISA_AVX512] = "llvm.x86.avx512.pmaddw.d.512"},
     GIVES_PRODUCTS},
    {"multiply and add", JIT_I32, JIT_I32, JIT_I32, SHORTS | 1 << JIT_U16 | 1 << JIT_I32, .group = 1},
    {"fma", JIT_F32, JIT_F32, JIT_F32, SHORTS | 1 << JIT_U16 | HALVES | 1 << JIT_F32, .group = 1},
    {"fma", JIT_F64, JIT_F64, JIT_F64, FLOATS | SHORTS | 1 << JIT_U16 | 1 << JIT_I32 | 1 << JIT_U32, .group = 1},
};

bool converts_exactly(jit_dtype from, jit_dtype to) {
    if (from == to) return true;
    if (from == JIT_BOOL || dtype_size(from) >= dtype_size(to)) return false;
    return dtype_in(to, FLOATS) ||
           (dtype_in(from, INTEGERS) && (dtype_in(to, SIGNED_INTEGERS) || !dtype_in(from, SIGNED_INTEGERS)));
}

// A field is the same number as a signed byte and as an unsigned one.
static bool takes_right(const Multiplier *row, Factors factors) {
    if (factors.right_has_fields) return row->stored & BYTES;
    return dtype_in(factors.right, row->stored) && row->form != GIVES_PAIRS;
}

const Multiplier *find_multiplier(const Target *target, Factors factors, int64_t depth) {
    for (const Multiplier *row = multipliers; row < multipliers + COUNT_OF(multipliers); row++) {
        bool exists =
            row->group == 1 || (row->intrinsic[target->isa] && target->has_dot_product >= row->needs_dot_product);
        if (exists && row->sum == factors.sum && converts_exactly(factors.left, row->left) &&
            takes_right(row, factors) && depth % row->group == 0)
            return row;
    }
    return NULL;
}
