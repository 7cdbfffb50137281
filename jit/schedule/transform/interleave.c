// Makes a nest that only reduces the rows of a large matrix read several bands of those rows side by side.
//
// A matrix times a vector, or a sum of each row, does so little with an element that it runs at the speed of memory. A
// prefetcher keeps only so many lines of one stream of addresses under way, which leaves memory idle part of the time.
// So the rows are divided into bands that lie far apart, and each step takes one row of every band. Each row is still
// summed alone and in the same order, and what all rows share, such as the vector, is loaded once for them.
#include "jit/schedule/cost/choice.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/transform/transforms.h"
#include "jit/schedule/transform/unroll.h"
#include "jit/schedule/transform/vectorize.h"

enum { BANDS = 4, MOST_SIZE = 8 }; // limits on code size and registers; the second is of the nest before
enum { ROWS };                     // the outermost loop

// How many of the buffer's elements the other nests reach, at most.
static int64_t work_elsewhere(const Scheduler *s, const Nest *nest, int buffer) {
    int64_t work = 0;
    EACH (group, s->groups) {
        const Nest *other = (*group)->nests.items[0];
        EACH (access, other->accesses)
            if (other != nest && access->buffer == buffer) work = max64(work, nest_work(other));
    }
    return work;
}

// The bytes of the one matrix that the nest reads, or 0. Bands share their rows with no other nest, so nothing else may
// make the matrix, or read as much as a band of it.
static int64_t matrix_bytes(const Scheduler *s, const Nest *nest) {
    int along_row = nest->loop_count - 1;
    if (nest->lanes || nest->stands_alone || along_row <= ROWS || nest_first_reduced(nest) != along_row ||
        nest_is_sequential(nest) || nest->loops[ROWS].extent < 2L * BANDS || nest_size(nest) > MOST_SIZE)
        return 0;
    int64_t bytes = 0;
    EACH (access, nest->accesses) {
        if (access->buffer == NONE || access->is_indexed) return 0;
        // Uneven bands repeat some rows, which an output that lies in the matrix would have overwritten by then.
        if (access->writes && access->at.stride[along_row] && nest->loops[ROWS].extent % BANDS) return 0;
        if (access->writes || !access->at.stride[ROWS] || !access->at.stride[along_row]) continue;
        if (bytes || access->at.stride[along_row] != 1 || !is_input(s, access->buffer) ||
            BANDS * work_elsewhere(s, nest, access->buffer) >= nest_work(nest))
            return 0;
        bytes = bytes_touched(s, nest, access);
    }
    return bytes;
}

// If the rows do not divide evenly, each band runs on into the next, whose first results are then stored twice.
static Nest *in_bands(const Scheduler *s, const Nest *whole) {
    Nest *nest = nest_copy(s->arena, whole);
    int64_t rows = nest->loops[ROWS].extent, gap = rows / BANDS;
    int band = nest_add_loop(nest, BANDS, false);
    EACH (access, nest->accesses) access->at.stride[band] = gap * access->at.stride[ROWS];
    nest->loops[ROWS].extent = gap + rows % BANDS;
    nest_move_loop(nest, band, 0);
    unroll_loop(s->target, nest, 0);
    nest->stands_alone = true;
    return nest;
}

void interleave_rows(Scheduler *s) {
    const Machine *m = s->target->machine;
    EACH (group, s->groups) {
        Nest **nest = (*group)->nests.items;
        double bytes = (double)matrix_bytes(s, *nest);
        double transfers = to_nanoseconds(s->target, bytes * cycles_per_byte(s->target, bytes));
        double compile = compile_nanoseconds(s->target, BANDS * nest_size(*nest));
        if (transfers <= compile) continue; // it could not gain, so spare the trials
        Nest *banded = in_bands(s, *nest);
        double reread = (double)(BANDS * banded->loops[ROWS].extent) / (double)(*nest)->loops[ROWS].extent;
        if (choose_whether(s, "interleave the rows of", nest_name(*nest),
                           overlapped(m, vectorized_nanoseconds(s, *nest), transfers),
                           overlapped(m, vectorized_nanoseconds(s, banded), transfers * reread * m->several_streams) +
                               compile))
            *nest = banded;
    }
}
