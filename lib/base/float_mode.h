// The floating-point control register. The standard mode rounds to nearest, keeps subnormals and traps on nothing.
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
enum { STANDARD_FLOAT_MODE = 0x1F80, FLOAT_MODE_BITS = 0xFFC0 };
static inline uint64_t read_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void write_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#else
enum { STANDARD_FLOAT_MODE = 0, FLOAT_MODE_BITS = 0x07FFFFFF };
static inline uint64_t read_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void write_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif

// All floating-point work runs between these two calls, so that a host's flush-to-zero mode never changes a result.
// Writing the register is slow, so they do it only if the mode differs.
static inline uint64_t enter_standard_float_mode(void) {
    uint64_t mode = read_float_mode();
    if ((mode & FLOAT_MODE_BITS) != STANDARD_FLOAT_MODE) write_float_mode(STANDARD_FLOAT_MODE);
    return mode;
}

static inline void restore_float_mode(uint64_t mode) {
    if ((mode & FLOAT_MODE_BITS) != STANDARD_FLOAT_MODE) write_float_mode(mode);
}
