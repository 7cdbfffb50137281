// The kernel description: the border between the scheduler and the code generator, and the key of the kernel cache.
//
//     for each chunk, an iteration of the shared loops:      dealt out to threads
//         for each stage: its own loops around its expressions
//     once, after the last chunk: the finishing stages
//
// Sizes, strides and most constants are arguments, so one description serves a whole class of shapes.
#pragma once

#include "codegen/codegen.h"
#include "codegen/target.h"
#include "lib/graph/graph.h"

enum {
    MAX_LOOPS = 32,
    MAX_EXPR_OPERANDS = MAX_C_ARGUMENTS,
    MAX_SMALL_STRIDE = 4,
    QUAD = 4,
    MAX_STAGE_PARTS = 4,
    ROW_PARTS = 4, // a numerical rule: the vectors interleaved in a row reduction fix its order of summation
    NONE = -1
};

// A small constant, or the index of an argument.
typedef struct {
    int32_t value, is_argument;
} Quantity;

static inline bool quantity_is(Quantity quantity, int constant) {
    return !quantity.is_argument && quantity.value == constant;
}

typedef enum {
    LOOP_PLAIN,
    LOOP_VECTOR, // its iterations are the lanes; a stage has at most one
    LOOP_ACROSS, // the second axis of a block that is held in registers
    LOOP_DEPTH,  // a reduced loop of a contraction whose sums stay in registers
} LoopRole;

// No loop is empty. A tiled loop runs min(extent, total - extent * tile) times, where `tile` is the index of the outer
// loop `tiled_by`.
typedef struct {
    LoopRole role;
    int32_t is_reduced; // accumulators live across it; such loops come last
    int32_t tiled_by;
    Quantity extent, total;
    int32_t as_lanes; // if not 0, the loop is reduced in the order that it would have as a vector loop of so many lanes
} KernelLoop;

typedef enum {
    IN_BUFFER,  // at frame->buffers[arguments[base]] + arguments[base + 1]
    IN_SCRATCH, // at scratch + arguments[base]
    IN_NUMBERS, // no memory: the address itself is the value, and it starts at arguments[base]
} Space;

// An affine walk: base + the sum of each loop's index times its stride, in elements.
typedef struct {
    Space space;
    jit_dtype dtype;
    int32_t base;
    int32_t streams; // stores bypass the cache
    // An earlier access with the same strides, or NONE. This one lies `distance` elements further, so the two need only
    // one pointer and one multiplication for each loop.
    int32_t leader, distance;
    Quantity stride[MAX_LOOPS];
} KernelAccess;

typedef enum {
    EXPR_CONSTANT,     // `value`, built into the code
    EXPR_ARGUMENT,     // the element whose bytes start arguments[argument]
    EXPR_POSITION,     // the address of an access IN_NUMBERS
    EXPR_LOAD,         // an operand is added to the address: an i64, or an i32 within a table of `argument` entries
    EXPR_LOAD_QUAD,    // of four consecutive elements for each lane, in a stage of one part and at least four lanes
    EXPR_MEMBER,       // element `argument` of a quad
    EXPR_APPLY,        // the elementwise `op`
    EXPR_CALL,         // the C function at arguments[argument]
    EXPR_INDEX,        // operand 0 as a position on an axis of size operand 1; if it is outside, check `argument` fails
    EXPR_ACCUMULATE,   // the running total by `op` over the reduced loops, from `value`; numbered by `argument`
    EXPR_PREFETCH,     // of the elements that a load would take; the address need not be valid
    EXPR_STORE,        // of its operands to consecutive elements
    EXPR_STORE_TOTAL,  // of an accumulator, once the reduced loops end
    EXPR_STORE_UPDATE, // of operand 0, at the address plus operand 1, and combined by `op` unless that is the identity
} ExprKind;

// Operands are earlier expressions. Within an iteration, every load but an update's comes before every store.
typedef struct {
    ExprKind kind;
    OpCode op;
    jit_dtype dtype;
    int32_t access, argument;
    int32_t operand_count, operand[MAX_EXPR_OPERANDS];
    Scalar value;
    const ScalarFunction *function;
    const char *name; // for dumps
    const Origin *origin;
} Expr;

// A table has entries of four bytes. If all lanes share it, they pick theirs with permutes, which SSE lacks.
enum { MAX_TABLE_ENTRIES = 16 };
static inline bool permutes_table(const Target *target, const Expr *expr, bool is_shared_by_lanes) {
    return expr->kind == EXPR_LOAD && expr->argument && is_shared_by_lanes && target->isa != ISA_SSE4;
}

static inline bool is_store(const Expr *expr) { return expr->kind >= EXPR_STORE; }

// Whether it is an accumulator whose total depends on the order of its terms.
static inline bool rounds_by_order(const Expr *expr) {
    return expr->kind == EXPR_ACCUMULATE && dtype_in(expr->dtype, FLOATS) &&
           (expr->op == OP_ADD || expr->op == OP_MULTIPLY);
}

// The text of an expression before its address, as in "%2: f32 = add", and after it, as in " %0 %1".
void expr_print_operation(const Expr *expr, int index, Text *text);
void expr_print_operands(const Expr *expr, Text *text);

typedef enum {
    // Any expressions: a map, a reduction, a scan or a scatter.
    STAGE_GENERAL,
    // A copy from access 0 to access 1, transposed in registers. The last loops are ACROSS, contiguous in the source,
    // and VECTOR, contiguous in the destination. Access 2, if there is one, is prefetched.
    STAGE_TRANSPOSE,
    // Access 2 is the sum of the products of accesses 0 and 1. The last loops are VECTOR (the columns), any number of
    // ACROSS (the rows, which access 1 ignores), reduced ones (the slabs) and DEPTH. Along the columns, access 0 has a
    // stride of 0 or 1, and access 2 a stride of 1. The last loop steps over whole groups of the multiplier. Access 1
    // is contiguous within each panel of lanes * parts columns, and its address holds at each panel's start. If its
    // bytes hold several fields, the first DEPTH loop runs over those, from the lowest bits up. Access 3, if
    // there is one, is prefetched in place of access 1: it starts one run of as many elements as access 0 reads.
    STAGE_CONTRACT,
} StageKind;

// Of a contracting stage: the rows of a block, and of all its ACROSS loops together.
enum { MAX_BLOCK_ROWS = 8, MAX_TILE_ROWS = 256 };
// With no ACROSS loop, a block takes this many panels at once.
enum { STACKED_PANELS = 4 };

// The last panel may lack less than a vector of columns. Its last part is then moved back, to overlap the one before.
static inline int narrowest_panel(int lanes, int parts) { return parts > 1 ? lanes * (parts - 1) + 1 : lanes; }

// The last rows of a contraction take a lower block. The heights step down by a third of the tallest, and end at 0.
static inline int next_lower_block(int tallest, int height) {
    int lower = height - (tallest + 2) / 3;
    return lower > 0 ? lower : 0;
}

// How the last vector of a row is taken, if the row ends inside it.
typedef enum {
    TAIL_MASKED,  // its last lanes are idle
    TAIL_SHIFTED, // it is moved back to end with the row, so its first lanes are done twice
    TAIL_BLENDED, // the same, but stores keep what those lanes gave the first time: they may have overwritten an input
} TailKind;

typedef struct {
    StageKind kind;
    int32_t lanes, parts; // the main loop takes lanes * parts elements a step; with 0 parts there is only the tail loop
    int32_t rows;         // of a contraction's block
    int32_t multiplier;   // a contraction's row of `multipliers`
    int32_t fields;       // in each element of a contraction's right operand
    int32_t is_short;     // the main loop and the tail loop each take exactly one step
    TailKind tail;
    int32_t loop_count, access_count, expr_count;
    KernelLoop *loops; // the shared loops first, unless this is a finishing stage
    KernelAccess *accesses;
    Expr *exprs;
} Stage;

struct Kernel {
    int32_t shared_loops;
    int32_t stage_count, finishing_from;
    Quantity chunks; // only if there are finishing stages
    Stage *stages;
};
