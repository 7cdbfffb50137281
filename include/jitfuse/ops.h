// Shorthands for attributes and the common ops. Each is one jit_graph_apply, which reaches all the others by name.
#ifndef JITFUSE_OPS_H
#define JITFUSE_OPS_H

#include <jitfuse/graph.h>

// clang-format off
#define JIT_ATTR_BODY(kind, count, field, value) jit_attr a = {name, kind, count, {0}}; a.as.field = value; return a;
static inline jit_attr jit_attr_int(const char *name, int64_t i) { JIT_ATTR_BODY(JIT_ATTR_INT, 0, i, i) }
static inline jit_attr jit_attr_float(const char *name, double f) { JIT_ATTR_BODY(JIT_ATTR_FLOAT, 0, f, f) }
static inline jit_attr jit_attr_string(const char *name, const char *s) { JIT_ATTR_BODY(JIT_ATTR_STRING, 0, string, s) }
static inline jit_attr jit_attr_dtype(const char *name, jit_dtype t) { JIT_ATTR_BODY(JIT_ATTR_DTYPE, 0, dtype, t) }
static inline jit_attr jit_attr_value(const char *name, jit_id id) { JIT_ATTR_BODY(JIT_ATTR_VALUE, 0, value, id) }
static inline jit_attr jit_attr_ints(const char *name, const int64_t *ints, int32_t count) {
    JIT_ATTR_BODY(JIT_ATTR_INTS, count, ints, ints)
}
static inline jit_attr jit_attr_floats(const char *name, const float *floats, int32_t count) {
    JIT_ATTR_BODY(JIT_ATTR_FLOATS, count, floats, floats)
}
#undef JIT_ATTR_BODY

// jit_exp(graph, x)
#define JIT_UNARY(op) \
    static inline jit_id jit_##op(jit_graph *graph, jit_id x) { return jit_graph_apply(graph, #op, &x, 1, NULL, 0); }
JIT_UNARY(abs) JIT_UNARY(negative) JIT_UNARY(sqrt) JIT_UNARY(rsqrt) JIT_UNARY(exp) JIT_UNARY(log) JIT_UNARY(sin)
JIT_UNARY(cos) JIT_UNARY(tanh) JIT_UNARY(erf) JIT_UNARY(relu) JIT_UNARY(sigmoid) JIT_UNARY(silu) JIT_UNARY(gelu)
#undef JIT_UNARY

// jit_add(graph, a, b)
#define JIT_BINARY(op) \
    static inline jit_id jit_##op(jit_graph *graph, jit_id a, jit_id b) { \
        const jit_id operands[] = {a, b}; \
        return jit_graph_apply(graph, #op, operands, 2, NULL, 0); \
    }
JIT_BINARY(add) JIT_BINARY(subtract) JIT_BINARY(multiply) JIT_BINARY(divide) JIT_BINARY(pow) JIT_BINARY(maximum)
JIT_BINARY(minimum) JIT_BINARY(equal) JIT_BINARY(less) JIT_BINARY(greater) JIT_BINARY(matmul)
#undef JIT_BINARY

// jit_sum(graph, x, axis, keepdims)
#define JIT_REDUCTION(op) \
    static inline jit_id jit_##op(jit_graph *graph, jit_id x, int64_t axis, int keepdims) { \
        const jit_attr attrs[] = {jit_attr_int("axis", axis), jit_attr_int("keepdims", keepdims != 0)}; \
        return jit_graph_apply(graph, #op, &x, 1, attrs, 2); \
    }
JIT_REDUCTION(sum) JIT_REDUCTION(mean) JIT_REDUCTION(max) JIT_REDUCTION(min)
#undef JIT_REDUCTION

static inline jit_id jit_where(jit_graph *graph, jit_id condition, jit_id a, jit_id b) {
    const jit_id operands[] = {condition, a, b};
    return jit_graph_apply(graph, "where", operands, 3, NULL, 0);
}

static inline jit_id jit_astype(jit_graph *graph, jit_id x, jit_dtype dtype) {
    const jit_attr attr = jit_attr_dtype("dtype", dtype);
    return jit_graph_apply(graph, "astype", &x, 1, &attr, 1);
}

static inline jit_id jit_softmax(jit_graph *graph, jit_id x, int64_t axis) {
    const jit_attr attr = jit_attr_int("axis", axis);
    return jit_graph_apply(graph, "softmax", &x, 1, &attr, 1);
}

static inline jit_id jit_reshape(jit_graph *graph, jit_id x, const int64_t *shape, int32_t rank) {
    const jit_attr attr = jit_attr_ints("shape", shape, rank);
    return jit_graph_apply(graph, "reshape", &x, 1, &attr, 1);
}

static inline jit_id jit_permute_dims(jit_graph *graph, jit_id x, const int64_t *axes, int32_t rank) {
    const jit_attr attr = jit_attr_ints("axes", axes, rank);
    return jit_graph_apply(graph, "permute_dims", &x, 1, &attr, 1);
}

// x with `update` written at `offset`, an integer value of the graph, along one axis.
static inline jit_id jit_update_slice(jit_graph *graph, jit_id x, jit_id update, jit_id offset, int64_t axis) {
    const jit_id operands[] = {x, update, offset};
    const jit_attr attr = jit_attr_int("axes", axis);
    return jit_graph_apply(graph, "update_slice", operands, 3, &attr, 1);
}

static inline jit_id jit_dynamic_slice(jit_graph *graph, jit_id x, jit_id offset, int64_t size, int64_t axis) {
    const jit_id operands[] = {x, offset};
    const jit_attr attrs[] = {jit_attr_int("sizes", size), jit_attr_int("axes", axis)};
    return jit_graph_apply(graph, "dynamic_slice", operands, 2, attrs, 2);
}

#endif
