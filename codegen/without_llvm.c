// In libjitfuse_runtime, this file stands in for all that needs LLVM. No other library holds it.
#include "codegen/codegen.h"

#include "lib/base/error.h"

const bool has_code_generator = false;

jit_status kernels_generate(const NamedKernel *kernels, int count, const Target *target, CodeForm form, Text *code,
                            jit_error *error) {
    (void)target, (void)form, (void)code;
    return fail(error, JIT_ERR_UNSUPPORTED, "libjitfuse_runtime cannot compile the kernel %s",
                count ? kernels->symbol : "list");
}
