// A loop nest: the scheduler's working form of a stage, with every extent and stride still a number.
#pragma once

#include "codegen/kernel.h"
#include "lib/base/arithmetic.h"

// Lowering and matching split loops only up to this count, which leaves room for tiling.
enum { MAX_SPLIT_LOOPS = MAX_LOOPS - 8 };

typedef struct {
    int64_t extent;
    LoopRole role;
    bool is_reduced;
    int tiled_by; // as in KernelLoop
    int64_t total;
} Loop;

// offset + the sum of each loop's index times its stride
typedef struct {
    int64_t offset, stride[MAX_LOOPS];
} Affine;

typedef struct {
    int buffer; // NONE for a position
    bool writes;
    bool is_indexed; // an offset that is computed at run time is added
    Affine at;
    bool is_ahead; // by one chunk, for a prefetch
    bool bypasses_cache;
} Access;

typedef struct {
    Arena *arena;
    StageKind kind;
    int loop_count;
    Loop loops[MAX_LOOPS];
    LIST(Access) accesses;
    LIST(Expr) exprs;
    int lanes, parts;   // 0 lanes until the nest is vectorized
    bool is_sequential; // the reduced loops must run one step at a time, in order
    bool reduces_rows;  // it reduces a tensor's last axis, so its order of summation must not depend on the others
    bool moves_quads;   // a narrow loop has been unrolled, so it needs vectors of one part
    bool stands_alone;  // it shares a kernel with no other nest
    bool has_weights;   // a contraction whose right operand is constant
} Nest;

Nest *nest_create(Arena *arena);
Nest *nest_with_loops_of(const Nest *model); // the same loops and flags, and no accesses or expressions
int nest_add_loop(Nest *nest, int64_t extent, bool is_reduced);

int64_t nest_work(const Nest *nest);                  // iterations
int64_t nest_reuse(const Nest *nest, uint64_t loops); // iterations that share each element over these loops
int nest_loop_with_role(const Nest *nest, LoopRole role);
int nest_first_reduced(const Nest *nest); // loop_count if there is none
bool nest_is_copy(const Nest *nest);
bool affine_equal(const Nest *nest, const Affine *a, const Affine *b);
uint64_t affine_loops(const Nest *nest, const Affine *affine);
// The least and the greatest value that it takes.
void affine_range(const Nest *nest, const Affine *affine, int64_t *low, int64_t *high);

// ---- Expressions. Each builder returns an index, that of an equal expression if there already is one.

int nest_add(Nest *nest, Expr expr, const Access *access_or_null);
// Adds an expression of another nest. `renamed` gives its operands' new indices, and `access` replaces its own.
int nest_import(Nest *nest, const Expr *expr, const int *renamed, const Access *access_or_null);
int nest_constant(Nest *nest, jit_dtype dtype, Scalar value);
int nest_apply(Nest *nest, OpCode op, int a, int b); // both of the result's dtype
int nest_cast(Nest *nest, int operand, jit_dtype dtype);
int nest_load(Nest *nest, int buffer, jit_dtype dtype, const Affine *at);
int nest_store(Nest *nest, int buffer, const Affine *at, int operand);
// The running total of `term` by the op and identity of `model`, and its store. With no reduced loop, they are plain.
int nest_accumulate(Nest *nest, const Expr *model, int term);
int nest_store_total(Nest *nest, int buffer, const Affine *at, int accumulator);

static inline const Access *expr_access(const Nest *nest, const Expr *expr) {
    return expr->access == NONE ? NULL : &nest->accesses.items[expr->access];
}
// For each expression, the loops that it depends on.
uint64_t *nest_dependences(const Nest *nest);
// Removes what no store needs. A store that has been given no operands is removed too.
void nest_prune(Nest *nest);

// ---- Loops. Accesses follow along.

// Makes `loop` the outer of two, and the next one `inner` long. The inner one keeps the role.
void nest_split_loop(Nest *nest, int loop, int64_t inner);
// The same for any `inner`: the last tile may be short.
void nest_tile_loop(Nest *nest, int loop, int64_t inner);
// New loop i is old loop order[i]. Loops that are left out stay at index 0.
void nest_reorder_loops(Nest *nest, const int *order, int count);
void nest_keep_loops(Nest *nest, uint64_t loops);
void nest_move_loop(Nest *nest, int from, int to);
// Puts the loops from `first` on into the order that the emitters need, and otherwise keeps their order.
void nest_sort_loops(Nest *nest, int first);
// Merges each two loops, from `first` up to `last`, that all of the nests walk as one. Returns the new `last`.
int coalesce_loops(Nest *const *nests, int count, int first, int last);
// Makes a copy whose source is contiguous along `across` a transposing stage.
void make_transposing(const Target *target, Nest *copy, int across);
