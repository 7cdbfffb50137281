// The loop nest is the scheduler's intermediate representation.
//
// A nest is a list of perfectly nested loops, outermost first, around one straight-line body. The body is a list of
// expressions in SSA form: each refers to earlier ones by index. Loads and stores go through accesses, whose addresses
// are affine in the loop indices. For example, the row sums of a 4 x 8 matrix are
//
//     for i0 < 4:
//         for i1 < 8, reduced:
//             total += x[8*i0 + i1]
//         y[i0] = total
//
// Because addresses are affine, splitting, reordering or merging loops only rewrites strides and leaves the body alone.
// Every extent and stride is a known number here. A finished nest becomes one stage of a kernel (codegen/kernel.h),
// where most of those numbers are run-time arguments.
#pragma once

#include "codegen/kernel.h"
#include "lib/base/arithmetic.h"

// A limit: lowering and loop alignment stop splitting at this many loops, so that tiling can still add its own.
enum { MAX_SPLIT_LOOPS = MAX_LOOPS - 8 };

typedef struct {
    int64_t extent;
    LoopRole role;
    bool is_reduced;
    int tiled_by; // as in KernelLoop
    int64_t total;
    bool is_in_row; // it is reduced, over trailing axes: the order of summation must not depend on the other loops
} Loop;

// offset + the sum of each loop's index times its stride
typedef struct {
    int64_t offset, stride[MAX_LOOPS];
} Affine;

typedef struct {
    int buffer; // NONE if the address itself is the value, as for iota
    bool writes;
    bool is_indexed; // an offset that is computed at run time is added
    Affine at;
    bool is_ahead; // a prefetch, whose address is advanced by one chunk or else by `lead_bytes`
    bool leads_by_chunk;
    int lead_bytes;
    bool bypasses_cache;
} Access;

typedef struct {
    Arena *arena;
    StageKind kind;
    int loop_count;
    Loop loops[MAX_LOOPS];
    LIST(Access) accesses;
    LIST(Expr) exprs;
    int lanes, parts;                   // 0 lanes until the nest is vectorized
    int block_rows, multiplier, fields; // of a contraction
    bool stands_alone;                  // it shares a kernel with no other nest
} Nest;

Nest *nest_create(Arena *arena);
Nest *nest_with_loops_of(const Nest *model); // the same loops and flags, and no accesses or expressions
Nest *nest_copy(Arena *arena, const Nest *nest);
int nest_add_loop(Nest *nest, int64_t extent, bool is_reduced);

int64_t nest_work(const Nest *nest);                  // iterations
int64_t nest_reuse(const Nest *nest, uint64_t loops); // how many iterations reuse a value that depends only on `loops`
double nest_filled_share(const Nest *nest);           // of those iterations, the share that short last tiles leave
int nest_loop_with_role(const Nest *nest, LoopRole role);
int nest_first_reduced(const Nest *nest); // loop_count if there is none
enum { CONTRACTION_RESULT = 2 };          // among a contraction's accesses, after its two operands
// A contraction may have several loops over its rows, whereas any other role belongs to one loop of a nest.
static inline bool is_product_row(const Nest *nest, int loop) {
    return nest->kind == STAGE_CONTRACT && nest->loops[loop].role == LOOP_ACROSS;
}
// Whether a contraction's depth runs down the columns of its left operand, as in a weight's gradient. A tile of its
// rows is then a thin strip of that whole operand.
static inline bool sums_down_columns(const Nest *product) {
    const int64_t *left = product->accesses.items->at.stride;
    for (int loop = 0; loop < product->loop_count; loop++)
        if (is_product_row(product, loop) && abs64(left[loop]) < abs64(left[product->loop_count - 1])) return true;
    return false;
}
// Whether the reduced loops must run one step at a time, in order, as those of a scan or a scatter must.
bool nest_is_sequential(const Nest *nest);
uint64_t nest_row_loops(const Nest *nest); // the reduced loops that are in a row
// The bytes of a lane of its widest accumulator, and at least 4. It is 0 if there is none.
int nest_accumulator_size(const Nest *nest);
const char *nest_name(const Nest *nest); // of the last value that has one, or NULL
// Whether the loop is the whole axis of a scan. The lanes may then take its terms, and add them up one after another.
bool nest_scans_along(const Nest *nest, int loop);
bool nest_is_copy(const Nest *nest);
bool affine_equal(const Nest *nest, const Affine *a, const Affine *b);
uint64_t affine_loops(const Nest *nest, const Affine *affine);
// Gives the loops row-major strides around pieces of `elements` each, and returns the size of the whole.
int64_t nest_lay_out(const Nest *nest, uint64_t loops, int64_t elements, Affine *at);
// The minimum and maximum of the affine function over all iterations of the nest.
void affine_range(const Nest *nest, const Affine *affine, int64_t *low, int64_t *high);

// ---- Expressions. A builder returns the new expression's index, or that of an identical one that the nest already
// has.

int nest_add(Nest *nest, Expr expr, const Access *access_or_null);
// Adds an expression of another nest. `renamed` gives its operands' new indices, and `access` replaces its own.
int nest_import(Nest *nest, const Expr *expr, const int *renamed, const Access *access_or_null);
int nest_constant(Nest *nest, jit_dtype dtype, Scalar value);
int nest_apply(Nest *nest, OpCode op, int a, int b); // both of the result's dtype
int nest_cast(Nest *nest, int operand, jit_dtype dtype);
int nest_load(Nest *nest, int buffer, jit_dtype dtype, const Affine *at);
int nest_store(Nest *nest, int buffer, const Affine *at, int operand);
// nest_accumulate adds a running total of `term`, with the op and initial value of `model`. nest_store_total stores it
// after the reduced loops end. If the nest has no reduced loop, they add an ordinary value and an ordinary store.
int nest_accumulate(Nest *nest, const Expr *model, int term);
int nest_store_total(Nest *nest, int buffer, const Affine *at, int accumulator);

static inline const Access *expr_access(const Nest *nest, const Expr *expr) {
    return expr->access == NONE ? NULL : &nest->accesses.items[expr->access];
}
// Returns, for each expression, a bit mask of the loops that its value depends on.
uint64_t *nest_dependences(const Nest *nest);
// Dead code elimination: removes the expressions that no store needs. To delete a store, set its operand_count to 0
// first.
void nest_prune(Nest *nest);

// ---- Loops. These functions update the strides of every access to match.

// Splits `loop` into an outer loop and an inner loop of extent `inner`, which must divide the old extent. The inner
// loop keeps the role.
void nest_split_loop(Nest *nest, int loop, int64_t inner);
// Like nest_split_loop, but `inner` need not divide the extent: the last tile may be shorter.
void nest_tile_loop(Nest *nest, int loop, int64_t inner);
// New loop i is old loop order[i]. A loop that `order` omits is removed, as if its index were fixed at 0.
void nest_reorder_loops(Nest *nest, const int *order, int count);
void nest_keep_loops(Nest *nest, uint64_t loops);
void nest_move_loop(Nest *nest, int from, int to);
// Stably sorts the loops from `first` on into the order that the emitters require: reduced loops last, and within each
// kind the plain loops before those with a role.
void nest_sort_loops(Nest *nest, int first);
// Among the loops in [first, last), collapses each pair that every access of every nest traverses as one longer loop.
// Returns the new `last`.
int coalesce_loops(Nest *const *nests, int count, int first, int last);
// Turns a copy nest into a transposing stage. Its source must be contiguous along the loop `across`.
void make_transposing(Nest *copy, int across, int square);
