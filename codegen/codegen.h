// The code generator takes a kernel description (kernel.h) and returns machine code.
//
// The scheduler has already decided every loop, vector width and access, so this layer only translates. emit/ writes
// each stage as vector LLVM IR, and math/ supplies the formula of each elementwise op. LLVM then selects instructions
// and allocates registers, but runs no IR pass. loader.h loads the result. These functions are thread-safe.
#pragma once

#include "codegen/target.h"
#include "lib/base/text.h"

typedef struct Kernel Kernel;

typedef enum { CODE_OBJECT, CODE_LLVM, CODE_ASSEMBLY } CodeForm;

// Appends the bytes that identify the kernel's code on a given target. They hold no address, size or name.
void kernel_key(const Kernel *kernel, Text *key);
// Appends a readable form of the description.
void kernel_print(const Kernel *kernel, Text *text);

typedef struct {
    const Kernel *kernel;
    const char *symbol;
} NamedKernel;

// False in libjitfuse_runtime, where kernels_generate always fails.
extern const bool has_code_generator;

// Appends the code of one module, which has a KernelFunction for each kernel. The symbols must differ.
jit_status kernels_generate(const NamedKernel *kernels, int count, const Target *target, CodeForm form, Text *code,
                            jit_error *error);
