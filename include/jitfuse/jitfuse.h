// jitfuse compiles a tensor graph to fused, vectorized CPU kernels. Include this header alone, from C or C++.
//
//   graph.h    build, parse or load a graph       program.h  compile it, run it, save it, look inside it
//   ops.h      shorthands such as jit_add         call.h     bind once and run many times; the host's own threads
//   options.h  how to compile and run             engine.h   shared state, and ops of your own
//   rules.h    rewrite rules of your own          partition.h  regions, for a runtime with its own executor
//   listing.h  walk operators and kernels         pass.h     passes of your own
//   types.h    tensors, dtypes and errors         syntax.h   the expression parser alone
//
// Handles are opaque and may be destroyed in any order; destroying NULL does nothing. Callers own all tensor data.
// Strings and structs are copied before a function returns. A struct of callbacks starts with its own size: set that
// to its sizeof, and the fields that you do not use to zero. Nothing prints unless a debugging variable is set.
// Bad input never aborts; a failed assertion, which is a bug of ours, does, and so does LLVM if its own heap runs out.
#ifndef JITFUSE_JITFUSE_H
#define JITFUSE_JITFUSE_H

#include <jitfuse/call.h>
#include <jitfuse/engine.h>
#include <jitfuse/graph.h>
#include <jitfuse/listing.h>
#include <jitfuse/ops.h>
#include <jitfuse/options.h>
#include <jitfuse/partition.h>
#include <jitfuse/pass.h>
#include <jitfuse/program.h>
#include <jitfuse/rules.h>
#include <jitfuse/syntax.h>
#include <jitfuse/types.h>

JIT_API const char *jit_version(void); // "major.minor.patch"

JIT_API const char *jit_dtype_name(jit_dtype dtype); // "f32"; NULL if it is not a dtype
JIT_API size_t jit_dtype_size(jit_dtype dtype);      // in bytes; 0 if it is not a dtype

#endif
