// The estimator answers one question: how long would this take on this target?
//
// instructions.c counts what the emitter will write for a nest: arithmetic, shuffles, masked and lane-by-lane accesses,
// and loops. kernel.c adds the bytes that a kernel moves, at the level of cache that holds them, and its launch.
// products.c does the same for contractions. Every
// parameter comes from the target's Machine. Nothing is timed, so a schedule depends only on the graph and the target.
#pragma once

#include "jit/schedule/nest/scheduler.h"
#include "lib/base/team.h"

// ---- instructions.c

// The cycles of an elementwise op on one vector of `lanes` elements.
double op_cycles(const Target *target, OpCode op, jit_dtype dtype, int lanes);
// The cycles of a vectorized nest, if the memory that it walks in order were in the first cache.
double nest_cycles(const Scheduler *s, const Nest *nest);

// About how many instructions the code of an expression has, for one vector along `loop`, which may be NONE.
int expr_size(const Nest *nest, const Expr *expr, int loop);
int64_t nest_size(const Nest *nest); // of all its expressions, if memory were contiguous
// The sizes of strided accesses, for the limits on code size.
enum { SHUFFLED_SIZE = 4, LANE_BY_LANE_SIZE = 12 };
enum { MAX_UNROLLED_ACCESSES = 96 }; // A limit on the code size of a nest whose short loops are unrolled.

// Code that fits only one extent or stride must save more than this in each run, or it would not repay its compile.
double compile_nanoseconds(const Target *target, int64_t instructions);
// Whether saving a loop's overhead this many times repays code of its own.
bool repays_own_code(const Target *target, int64_t times);
// Whether the vector loop is so short, and runs so often, that it gets straight-line code for its length.
bool has_many_short_rows(const Target *target, const Nest *nest);
// The side of the squares in which to transpose a copy whose source is contiguous along the loop `across`.
int square_size(const Target *target, const Nest *copy, int across);

// ---- kernel.c

// The cycles that it takes to move a byte that is one of `footprint` bytes in use.
double cycles_per_byte(const Target *target, double footprint);
// How much cache a run of `bytes` takes up, if such runs are `pitch` bytes apart.
double cache_taken(double bytes, int64_t pitch);

typedef struct {
    double nanoseconds; // on one thread
    double chunks;
} KernelEstimate;

// A chunk takes tiles[loop] iterations of each shared loop, or one if that is 0. With NULL for `tiles`, the kernel
// walks memory in order, in as many chunks as threads can use.
KernelEstimate estimate_kernel(const Scheduler *s, const Group *group, const int64_t *tiles);
double cache_taken_by_chunk(const Scheduler *s, const Group *group, const int64_t *tiles);
// A schedule must not depend on the number of threads, so it is judged by the mean of its times on one and on a team.
double expected_nanoseconds(const Target *target, KernelEstimate kernel);

static inline double overlapped(const Machine *machine, double arithmetic, double transfers) {
    return arithmetic + transfers - machine->overlap * (arithmetic < transfers ? arithmetic : transfers);
}

static inline double to_nanoseconds(const Target *target, double cycles) { return cycles / target->machine->gigahertz; }
