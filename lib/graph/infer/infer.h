// Inference: the `infer` column of ops.def, and the checks that those functions share.
//
// Each checks what can be checked with the sizes known so far. The rest is checked when the graph is specialized,
// which infers every node again.
#pragma once

#include "lib/base/arithmetic.h"
#include "lib/graph/operands.h"

typedef jit_status Infer(Node *node);

Infer infer_elementwise, infer_predicate, infer_astype, infer_reinterpret, infer_where, infer_user;
Infer infer_reshape, infer_permute_dims, infer_slice, infer_broadcast_to, infer_window, infer_iota, infer_concat;
Infer infer_reduction, infer_along_axis, infer_contract, infer_gather, infer_scatter_nd;
Infer infer_dynamic_slice, infer_update_slice;

// ---- Outputs

// Gives the node its one output, a copy of `type`, and returns it for changes.
Type *make_output(Node *node, const Type *type);
// The same, with `rank` dims that are all unknown.
Type *make_unknown_output(Node *node, jit_dtype dtype, int rank);
// Whether an attribute is late or an operand's rank unknown, so that little can be said of the output's shape.
bool shape_must_wait(const Node *node);

// ---- Checks. Each records its error on the node.

jit_status check_dtype(const Node *node, int operand, DtypeSet accepted);
// Operands `first` to `end` - 1, as far as they are given, share a dtype that the op takes.
jit_status check_same_dtypes(const Node *node, int first, int end);
jit_status check_matrices(const Node *node, int operand); // a rank of 2 or more
jit_status check_rank_limit(const Node *node, int64_t rank);
// An attribute that names one axis or a list of distinct ones, unless it is absent or late or the rank unknown.
jit_status check_axes(const Node *node, const char *name, int rank);
// `part` is no larger than the first operand along `axes`, and as large along the others.
jit_status check_fits_within(const Node *node, const Type *part, uint64_t axes);
// Records "<problem>: f32[2, 3] and f32[4]".
jit_status fail_on_shapes(const Node *node, const char *problem, const Type *a, const Type *b);

// ---- Shapes

Type unknown_type(jit_dtype dtype, int rank);
// Products of what may be unknown. An overflow gives a size past the limit, which the node is then refused for.
Dim dim_times(Dim dim, Dim count);
int64_t size_times(int64_t size, int64_t count);
// Makes `*dim` what is known of two dims that must be equal, or that must broadcast. False if they cannot.
bool unify_dim(Dim *dim, Dim other);
bool broadcast_dim(Dim *dim, Dim other);
static inline bool may_be_equal(Dim a, Dim b) { return unify_dim(&a, b); }
// Whether a dim is a multiple of a positive number, as far as is known.
bool may_divide(Dim dim, int64_t divisor);
bool broadcast_shape(Type *shape, const Type *other);
// Whether `from` may broadcast to `to` and leave it as it is.
bool may_broadcast_to(const Type *from, const Type *to);
// The product of the dims of `axes`, or JIT_DYNAMIC.
Dim dim_over(const Type *type, uint64_t axes);
static inline int64_t count_over(const Type *type, uint64_t axes) { return dim_size(dim_over(type, axes)); }
// Makes the output from the attribute "shape", whose sizes must be at least `lowest`.
jit_status make_output_of_shape(Node *node, jit_dtype dtype, int64_t lowest);

static inline uint64_t axes_between(int first, int end) { return bit(end) - bit(first); }
