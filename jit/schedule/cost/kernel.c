// Estimates a kernel: the instructions of its stages, the bytes that they move, and its launch.
//
// The first stage to touch a buffer finds it at the level of cache that holds all of the executor's data. A later stage
// finds it at the level that holds one chunk, and a temporary that is both made and used here never leaves that level.
#include "jit/schedule/cost/cost.h"

#include <math.h>

// A level starts to miss when it is half full, and holds nothing useful at twice its size.
static double missed_share(double footprint, int64_t capacity) {
    double share = (footprint / (double)capacity - 0.5) / 1.5;
    return share < 0 ? 0 : share > 1 ? 1 : share;
}

double cycles_per_byte(const Target *target, double footprint) {
    const Machine *m = target->machine;
    return missed_share(footprint, target->l1_bytes) * m->l2_byte +
           missed_share(footprint, target->l2_bytes) * (m->l3_byte - m->l2_byte) +
           missed_share(footprint, target->l3_bytes / 2) * (m->memory_byte - m->l3_byte);
}

// Addresses that are equal modulo a page compete for one set, so a pitch with a large power of two wastes the others.
double cache_taken(double bytes, int64_t pitch) { return fmax(bytes, (double)min64(pitch & -pitch, PAGE_BYTES)); }

// The prefetcher needs the first lines of each run to find it.
static double run_start_bytes(const Target *target, double runs) {
    const Machine *m = target->machine;
    return m->run_start_bytes + missed_share(runs, m->followed_runs) * m->lost_run_bytes;
}

// How one access walks memory within a chunk: in `runs` runs of consecutive cache lines.
typedef struct {
    double bytes; // in all chunks together
    double run_bytes, runs;
    int64_t pitch;
} Footprint;

static Footprint footprint_of(const Scheduler *s, const Nest *nest, const Access *access, int shared,
                              const int64_t *tiles) {
    const Buffer *buffer = buffer_at(s, access->buffer);
    int64_t size = dtype_size(buffer->dtype);
    Footprint footprint = {(double)size, (double)size, 1, 0};
    double whole_run = footprint.run_bytes, whole_runs = 1;
    for (uint64_t left = affine_loops(nest, &access->at); left;) {
        int loop = next_bit(left, 0);
        EACH_BIT (other, left)
            if (abs64(access->at.stride[other]) < abs64(access->at.stride[loop])) loop = other;
        left &= ~bit(loop);
        int64_t pitch = abs64(access->at.stride[loop]) * size;
        double extent = (double)nest->loops[loop].extent;
        double taken = tiles && loop < shared ? (double)max64(tiles[loop], 1) : extent;
        if ((double)pitch < whole_run + CACHE_LINE)
            whole_run += (extent - 1) * (double)pitch;
        else
            whole_runs *= extent;
        if ((double)pitch < footprint.run_bytes + CACHE_LINE) {
            footprint.run_bytes += (taken - 1) * (double)pitch;
        } else if (taken > 1) {
            footprint.runs *= taken;
            if (!footprint.pitch) footprint.pitch = pitch;
        }
    }
    footprint.bytes = whole_runs * (whole_runs > 1 ? fmax(whole_run, CACHE_LINE) : whole_run);
    if (access->is_indexed) footprint.bytes = (double)(min64(nest_work(nest), buffer->elements) * size);
    return footprint;
}

// What a kernel does with one buffer. Of several accesses, the one that reaches farthest stands for all.
typedef struct {
    int buffer, stages;
    const Nest *last_stage;
    bool is_read, is_written;
    int first_skips, later_skips; // the stages that take a few lines from each of many rows in turn
    Footprint footprint;
} Touch;

typedef LIST(Touch) Touches;

static void note_touch(const Scheduler *s, Touches *touches, const Nest *nest, const Access *access,
                       Footprint footprint) {
    int i = 0;
    while (i < touches->count && touches->items[i].buffer != access->buffer) i++;
    if (i == touches->count) PUSH(s->arena, touches, (Touch){.buffer = access->buffer});
    Touch *touch = &touches->items[i];
    if (touch->last_stage != nest) {
        int vector = nest_loop_with_role(nest, LOOP_VECTOR);
        bool skips = nest->kind == STAGE_GENERAL && vector != NONE && vector < nest->loop_count - 1 &&
                     nest->loops[nest->loop_count - 1].extent > s->target->machine->followed_streams &&
                     (double)abs64(access->at.stride[nest->loop_count - 1]) > s->target->machine->run_start_bytes;
        *(touch->stages++ ? &touch->later_skips : &touch->first_skips) += skips;
    }
    touch->last_stage = nest;
    *(access->writes ? &touch->is_written : &touch->is_read) = true;
    if (footprint.bytes > touch->footprint.bytes) touch->footprint = footprint;
}

static bool is_local(const Scheduler *s, const Touch *touch) {
    return is_temporary(s, touch->buffer) && touch->is_read && touch->is_written;
}

static Touches touches_of(const Scheduler *s, const Group *group, const int64_t *tiles) {
    Touches touches = {0};
    EACH (nest, group->nests)
        EACH (access, (*nest)->accesses)
            if (access->buffer != NONE && !access->is_ahead)
                note_touch(s, &touches, *nest, access, footprint_of(s, *nest, access, group->shared, tiles));
    return touches;
}

static double cache_taken_by(const Scheduler *s, Touches touches) {
    double bytes = 0;
    EACH (touch, touches) {
        const Footprint *footprint = &touch->footprint;
        bytes += footprint->runs *
                 (is_local(s, touch) ? footprint->run_bytes : cache_taken(footprint->run_bytes, footprint->pitch));
    }
    return bytes;
}

double cache_taken_by_chunk(const Scheduler *s, const Group *group, const int64_t *tiles) {
    return cache_taken_by(s, touches_of(s, group, tiles));
}

// Transfers in long runs are prefetched, and overlap with arithmetic. The start of a run is a stall.
typedef struct {
    double transfers, stalls;
} MemoryCycles;

static MemoryCycles memory_cycles(const Scheduler *s, const Group *group, const int64_t *tiles, double chunks) {
    Touches touches = touches_of(s, group, tiles);
    double all = s->external_bytes;
    EACH (touch, touches) {
        Footprint *footprint = &touch->footprint;
        if (buffer_at(s, touch->buffer)->is_scratch) footprint->bytes = footprint->runs * footprint->run_bytes * chunks;
        if (is_temporary(s, touch->buffer) && !is_local(s, touch)) all += footprint->bytes;
    }
    double near = cycles_per_byte(s->target, cache_taken_by(s, touches)), far = cycles_per_byte(s->target, all);
    MemoryCycles cycles = {0};
    EACH (touch, touches) {
        const Footprint *footprint = &touch->footprint;
        // A line is read before it is written.
        double first = (is_local(s, touch) ? near : far) * (touch->is_written ? 1.5 : 1);
        double transfers = footprint->bytes * (first + (touch->stages - 1) * near);
        cycles.transfers += transfers;
        // A few runs are as many streams, which go on from chunk to chunk.
        double restarts = footprint->runs > s->target->machine->followed_streams && !is_local(s, touch)
                              ? run_start_bytes(s->target, footprint->runs) / fmax(footprint->run_bytes, CACHE_LINE)
                              : 0;
        cycles.stalls +=
            fmax(transfers * restarts, footprint->bytes * (touch->first_skips * first + touch->later_skips * near));
    }
    return cycles;
}

// A vector loop that is cut into strips starts again for each.
static double strip_cycles(const Machine *m, const Nest *nest, int shared, const int64_t *tiles) {
    int vector = nest_loop_with_role(nest, LOOP_VECTOR);
    if (!tiles || vector == NONE || vector >= shared || !tiles[vector]) return 0;
    int64_t extent = nest->loops[vector].extent;
    double rows = (double)nest_reuse(nest, bit(vector) | ~(bit(nest_first_reduced(nest)) - 1));
    return rows * (double)(ceil_div(extent, tiles[vector]) - 1) * (2 * m->loop_entry + nest->accesses.count * m->op);
}

KernelEstimate estimate_kernel(const Scheduler *s, const Group *group, const int64_t *tiles) {
    const Machine *m = s->target->machine;
    double chunks = 1, instructions = 0;
    for (int loop = 0; tiles && loop < group->shared; loop++)
        chunks *= (double)ceil_div(group->nests.items[0]->loops[loop].extent, max64(tiles[loop], 1));
    EACH (nest, group->nests)
        instructions += nest_cycles(s, *nest) + chunks * m->stage_entry + strip_cycles(m, *nest, group->shared, tiles);
    EACH (nest, group->finish) instructions += nest_cycles(s, *nest);
    MemoryCycles memory = memory_cycles(s, group, tiles, chunks);
    double cycles = overlapped(m, instructions, memory.transfers) + memory.stalls;
    return (KernelEstimate){to_nanoseconds(s->target, cycles + m->launch), tiles ? chunks : INFINITY};
}

double expected_nanoseconds(const Target *target, KernelEstimate kernel) {
    int64_t chunks = (int64_t)fmin(kernel.chunks, INT32_MAX);
    int parts = worthwhile_parts((size_t)target->machine->usual_threads, chunks, kernel.nanoseconds);
    return kernel.nanoseconds * (1 + (double)ceil_div(chunks, parts) / (double)chunks) / 2;
}
