// The code of elementwise ops. A lane's result depends on that lane's operands and the target, and on nothing else.
// An emitter may add blocks, for rare inputs; it leaves the builder at the end of the last one.
#pragma once

#include "codegen/vec.h"
#include "lib/graph/op.h"

// `result` is the dtype that inference gave the op.
Vec emit_elementwise(OpCode code, jit_dtype result, const Vec *operands);

// Calls the C function at the pointer `address` once for each of the first `live_lanes` lanes, counted through all
// parts. `live_lanes` is an i64, or NULL for all of them; idle lanes give zero. Operands have the arguments' dtypes.
Vec emit_user_call(const ScalarFunction *function, LLVMValueRef address, const Vec *operands, LLVMValueRef live_lanes);
