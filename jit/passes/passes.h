// The passes rewrite the user's graph until all of its work is inside executors, which the scheduler can compile.
//
// First `decompose` expands composites, so that later code sees only a few primitives. Folding, simplification, CSE and
// dead code elimination then clean up, until nothing changes. Last, `fuse` groups the operators and replaces each group
// with one executor. A pipeline is a string of pass names; docs/passes.md describes each pass.
#pragma once

#include "lib/graph/pass.h"

// Needs no shapes, so it runs once, on the graph as the user wrote it.
#define SHAPE_FREE_PIPELINE "fold,cse,dce"

// These two run on a specialized graph. Afterwards:
// - Only parameters, constants, results, executors, host ops and slices at run-time offsets are left, in the order in
//   which to run them. Each update_slice can be done in place: see in_place.h. Parameters and results are the same
//   nodes as before.
// - Bodies hold primitives and constants of one element, and are of bounded size.
// - Each result is a distinct output of an executor, a host op or an update_slice.
// - Work on constants alone is in executors of its own, whose inputs (there may be none) are constants or outputs of
//   other such executors. One of these may still give a result of the graph.
#define FUSED_PIPELINE                                                                                                 \
    "rules,quantized,fixpoint(taps),winograd,symmetry,decompose,layout,fixpoint(fold,simplify,cse,dce),fuse"
#define UNFUSED_PIPELINE                                                                                               \
    "rules,quantized,fixpoint(taps),winograd,symmetry,decompose,layout,fixpoint(fold,simplify,cse,dce),isolate"

// Edits `graph` in place; new nodes, bodies and remarks live in its arena. `context` may be NULL.
jit_status run_pipeline(const char *pipeline, Graph *graph, PassContext *context, jit_error *error);

extern const Pass rules_pass;     // the user's rules, which see the ops as they were written
extern const Pass quantized_pass; // products of dequantized values sum integers
extern const Pass taps_pass;      // convolutions with few outputs or many phases multiply first, and shift afterwards
extern const Pass winograd_pass;  // 3x3 convolutions take fewer multiplications
extern const Pass symmetry_pass;  // and so does a matrix times its own transpose
extern const Pass decompose_pass; // composites and users' executors become primitives
extern const Pass layout_pass;    // values between windowed layers become channels-last
extern const Pass fold_pass;      // small operators on constants become constants
extern const Pass simplify_pass;  // rewrites that keep every bit
extern const Pass cse_pass;       // equal operators become one
extern const Pass dce_pass;       // operators that nothing needs go
extern const Pass fuse_pass;      // operators are grouped into executors; a remark explains each boundary
extern const Pass isolate_pass;   // the same, with one executor for each op that the user wrote
