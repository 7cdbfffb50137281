// A kernel description in, machine code out. Any number of threads may call these at once.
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

// Appends the code of one module, which has a KernelFunction for each kernel. The symbols must differ.
jit_status kernels_generate(const NamedKernel *kernels, int count, const Target *target, CodeForm form, Text *code,
                            jit_error *error);
