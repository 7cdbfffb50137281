// Counts the cycles of a nest's instructions. It follows what codegen/emit writes: each expression runs just inside the
// innermost loop that it depends on, and the vector loop has a main loop of whole vectors and a masked tail.
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/nest/neighbours.h"

#include <math.h>

// ---- Code size

int expr_size(const Nest *nest, const Expr *expr, int loop) {
    if (expr->kind == EXPR_CONSTANT) return 0;
    if (expr->access == NONE) return (int)max64(ops[expr->op].cost, 1);
    const Access *access = expr_access(nest, expr);
    int64_t stride = access->buffer == NONE || loop == NONE ? 0 : access->at.stride[loop];
    if (abs64(stride) <= 1) return 1;
    return stride > 0 && stride <= MAX_SMALL_STRIDE ? SHUFFLED_SIZE : LANE_BY_LANE_SIZE;
}

int64_t nest_size(const Nest *nest) {
    int64_t size = 0;
    EACH (expr, nest->exprs) size += expr_size(nest, expr, NONE);
    return size;
}

double compile_nanoseconds(const Target *target, int64_t instructions) {
    const Machine *machine = target->machine;
    return (machine->kernel_compile_nanoseconds + machine->instruction_compile_nanoseconds * (double)instructions) /
           machine->runs_per_compile;
}

bool repays_own_code(const Target *target, int64_t times) {
    return to_nanoseconds(target, (double)times * target->machine->loop_entry) >= compile_nanoseconds(target, 0);
}

bool has_many_short_rows(const Target *target, const Nest *nest) {
    if (nest->kind != STAGE_GENERAL || !nest->loop_count) return false;
    const Loop *row = &nest->loops[nest->loop_count - 1];
    return row->role == LOOP_VECTOR && row->extent < (int64_t)nest->lanes * nest->parts &&
           (row->tiled_by == NONE || row->total == row->extent) &&
           repays_own_code(target, nest_work(nest) / row->extent);
}

// A square that is longer than an axis goes through the stack, so a smaller one may repay its own code.
int square_size(const Target *target, const Nest *copy, int across) {
    enum { LARGEST = 16 }; // a limit: each row takes a register
    const Loop *columns = &copy->loops[nest_loop_with_role(copy, LOOP_VECTOR)];
    int64_t shorter = min64(copy->loops[across].extent, columns->tiled_by == NONE ? columns->extent : columns->total);
    int size = (int)min64(target->vector_bytes / dtype_size(copy->exprs.items->dtype), LARGEST);
    while (size > max64(shorter, QUAD) && repays_own_code(target, nest_work(copy) / shorter)) size /= 2;
    return size;
}

// ---- One expression

static double registers(const Target *target, jit_dtype dtype, int lanes) {
    int bytes = lanes * dtype_size(dtype);
    return bytes > target->vector_bytes ? (double)bytes / target->vector_bytes : 1;
}

// The op table counts instructions for f32. A half is widened and rounded again around each op, and the polynomials of
// f64 are about twice as long.
double op_cycles(const Target *target, OpCode op, jit_dtype dtype, int lanes) {
    double instructions = (double)max64(ops[op].cost, 1);
    if (op == OP_DIVIDE || op == OP_RECIPROCAL || op == OP_SQRT || op == OP_RSQRT)
        instructions = (op == OP_RSQRT ? 2 : 1) * target->machine->divide / target->machine->op;
    if (dtype == JIT_F64 && instructions > ops[OP_MAXIMUM].cost) instructions *= 2;
    if (dtype_in(dtype, HALVES)) return (instructions + 3) * registers(target, JIT_F32, lanes) * target->machine->op;
    return instructions * registers(target, dtype, lanes) * target->machine->op;
}

typedef enum { MAIN_STEP, WHOLE_TAIL_STEP, PARTIAL_TAIL_STEP, STEP_KINDS } StepKind;

typedef struct {
    const Scheduler *scheduler;
    const Target *target;
    const Machine *machine;
    const Nest *nest;
    const uint64_t *dependences;
    int vector;
    bool shifts_tail;                  // roughly as describe.c will decide
    double vectors[STEP_KINDS], steps; // in one run of the vector loop
    double runs[MAX_LOOPS + 1];        // of the code inside this many loops, if the vector loop took one step
} Counter;

static bool has_masks(const Target *target, jit_dtype dtype) {
    return target->narrowest_masked_bytes && dtype_size(dtype) >= target->narrowest_masked_bytes;
}

// In a tail, each lane's address is clamped to that of the last live lane.
static double lane_cycles(const Machine *machine, bool writes, StepKind step) {
    return (writes ? machine->lane_store : machine->lane_load) + (step == MAIN_STEP ? 0 : machine->op);
}

// `count` values go to or come from consecutive elements, for each lane.
static double access_cycles(const Counter *c, const Expr *expr, int64_t stride, int count, StepKind step) {
    const Machine *m = c->machine;
    bool writes = is_store(expr);
    if (c->shifts_tail && c->target->narrowest_masked_bytes != 1) step = MAIN_STEP;
    int lanes = c->nest->lanes;
    double width = registers(c->target, expr->dtype, lanes), plain = writes ? m->store : m->load;
    if (count == QUAD && (stride != QUAD || !writes))
        return lanes * (plain + (step == MAIN_STEP ? 0 : 2 * m->op)) +
               2 * QUAD * width * m->shuffle * (dtype_size(expr->dtype) == 8 ? 2 : 1); // those cross 128-bit halves
    bool is_dense = writes ? stride == count || stride == -1 : stride >= -1 && stride <= MAX_SMALL_STRIDE;
    bool is_masked = step == PARTIAL_TAIL_STEP || (step == WHOLE_TAIL_STEP && !writes);
    if (!is_dense || (is_masked && !has_masks(c->target, expr->dtype)))
        return lanes * count * lane_cycles(m, writes, step);
    double pieces = width * (double)max64(stride, 1), shuffles = stride == 1 ? 0 : pieces * (writes ? 2 : 1);
    return pieces * (!is_masked ? plain : writes ? m->masked_store : m->masked_load) + shuffles * m->shuffle;
}

static double expr_cycles(const Counter *c, const Expr *expr, bool varies, StepKind step) {
    const Nest *nest = c->nest;
    const Machine *m = c->machine;
    if (expr->kind == EXPR_MEMBER) return 0;
    if (expr->kind == EXPR_INDEX) return 6 * op_cycles(c->target, OP_ADD, JIT_I64, nest->lanes);
    if (expr->access == NONE) {
        jit_dtype operand = expr->operand_count ? nest->exprs.items[expr->operand[0]].dtype : expr->dtype;
        jit_dtype wider = dtype_size(operand) > dtype_size(expr->dtype) ? operand : expr->dtype;
        return op_cycles(c->target, expr->op, wider, nest->lanes) * (step == MAIN_STEP ? 1 : m->lone_vector);
    }
    if (expr->kind == EXPR_POSITION) return 2 * op_cycles(c->target, OP_ADD, JIT_I64, nest->lanes);
    if (!varies || expr->kind == EXPR_PREFETCH) return is_store(expr) ? m->store : m->load;
    if (permutes_table(c->target, expr, !expr_access(nest, expr)->at.stride[c->vector]))
        return m->load + 3 * m->shuffle;
    if (expr->kind == EXPR_LOAD && expr->operand_count && c->dependences[expr->operand[0]] & bit(c->vector))
        return nest->lanes * (lane_cycles(m, false, step) + m->shuffle);
    int count = expr->kind == EXPR_LOAD_QUAD ? QUAD : expr->kind == EXPR_STORE ? expr->operand_count : 1;
    return access_cycles(c, expr, expr_access(nest, expr)->at.stride[c->vector], count, step);
}

// The cycles of all runs of an expression that lies inside `depth` loops.
static double all_runs(const Counter *c, const Expr *expr, int depth, bool varies) {
    if (c->vector == NONE || depth <= c->vector) return c->runs[depth] * expr_cycles(c, expr, false, MAIN_STEP);
    if (!varies) return c->runs[depth] * c->steps * expr_cycles(c, expr, false, MAIN_STEP);
    double cycles = 0;
    for (StepKind step = 0; step < STEP_KINDS; step++)
        if (c->vectors[step] > 0) cycles += c->vectors[step] * expr_cycles(c, expr, true, step);
    return c->runs[depth] * cycles;
}

// ---- A general nest

static void count_steps(Counter *c) {
    const Nest *nest = c->nest;
    c->runs[0] = 1;
    for (int loop = 0; loop < nest->loop_count; loop++)
        c->runs[loop + 1] = c->runs[loop] * (loop == c->vector ? 1 : (double)nest->loops[loop].extent);
    if (c->vector == NONE) return;
    int64_t extent = nest->loops[c->vector].extent, lanes = nest->lanes;
    int64_t parts = has_many_short_rows(c->target, nest) ? (extent - 1) / lanes : nest->parts;
    int64_t main_steps = parts ? extent / (lanes * parts) : 0, rest = extent - main_steps * parts * lanes;
    c->vectors[MAIN_STEP] = (double)(main_steps * parts);
    c->shifts_tail = extent >= lanes && extent > QUAD && !nest->loops[c->vector].is_reduced;
    c->vectors[WHOLE_TAIL_STEP] = (double)floor_div(rest, lanes);
    c->vectors[PARTIAL_TAIL_STEP] = rest % lanes > 0;
    c->steps = (double)(main_steps + ceil_div(rest, lanes));
}

static double iterations(const Counter *c, int depth) {
    return c->runs[depth] * (c->vector != NONE && depth > c->vector ? c->steps : 1);
}

// Straight-line code for a short row has no vector loop, and its one mask is made outside the other loops.
static double loop_cycles(const Counter *c) {
    const Machine *m = c->machine;
    bool has_vector_loop = c->vector != NONE && !has_many_short_rows(c->target, c->nest);
    double cycles = 0, entry = m->loop_entry + (double)c->nest->accesses.count * m->op / 2;
    for (int loop = 0; loop < c->nest->loop_count; loop++)
        if (loop != c->vector || has_vector_loop)
            cycles += iterations(c, loop) * entry + iterations(c, loop + 1) * 2 * m->op;
    if (!has_vector_loop) return cycles;
    double masks = c->vectors[WHOLE_TAIL_STEP] + c->vectors[PARTIAL_TAIL_STEP];
    return cycles + c->runs[c->vector] * (m->loop_entry + masks * 4 * m->op);
}

static double unforeseen_cycles(const Scheduler *s, double bytes) {
    return bytes * s->target->machine->run_start_bytes / CACHE_LINE * cycles_per_byte(s->target, s->external_bytes);
}

// A lane that is far from the last one brings in its own part of a cache line. Until another loop comes back for the
// rest of that line, the vector loop fills the cache with others.
static double stray_line_cycles(const Counter *c, const Expr *expr, int depth) {
    const Access *access = expr_access(c->nest, expr);
    if (!access || access->buffer == NONE || c->vector == NONE || depth <= c->vector) return 0;
    int64_t size = dtype_size(expr->dtype), pitch = abs64(access->at.stride[c->vector]) * size;
    if (pitch <= size) return 0;
    double bytes = (double)min64(pitch, CACHE_LINE), lanes = (double)c->nest->loops[c->vector].extent;
    for (int loop = c->vector + 1; loop < depth; loop++)
        if (access->at.stride[loop] &&
            abs64(access->at.stride[loop]) * size < CACHE_LINE) { // the same few lanes go on along their lines
            double footprint = cache_taken(bytes, pitch) * c->nest->lanes * (double)max64(c->nest->parts, 1);
            return c->runs[depth] * lanes *
                   (bytes * cycles_per_byte(c->target, footprint * c->nest->accesses.count) +
                    unforeseen_cycles(c->scheduler, (double)size));
        }
    // Accesses within a line of each other share its cost.
    int sharers = 0;
    EACH (other, c->nest->accesses)
        sharers += other->buffer == access->buffer && abs64(other->at.offset - access->at.offset) * size < CACHE_LINE;
    bool comes_back = false;
    for (int loop = 0; loop < c->vector; loop++) comes_back |= abs64(access->at.stride[loop]) * size < (int64_t)bytes;
    if (!comes_back) return 0;
    double again = bytes / sharers * cycles_per_byte(c->target, cache_taken(bytes, pitch) * lanes);
    // The first time, no prefetcher has foreseen a line that is far from the last.
    double first =
        (double)pitch > c->machine->run_start_bytes ? 2.5 * unforeseen_cycles(c->scheduler, (double)size) : 0;
    return c->runs[depth] * lanes * (again * (access->writes ? 2 : 1) + first);
}

// Unrolling a loop over planes leaves a stream of addresses for each. Prefetchers follow only so many, and streams that
// are whole pages apart evict each other's lines from one set. A temporary usually shrinks to scratch, and is no
// stream.
static double lost_stream_cycles(const Counter *c) {
    const Nest *nest = c->nest;
    if (c->vector == NONE || nest->accesses.count < c->machine->ways) return 0;
    double bytes = 0;
    int streams = 0, rivals = 1;
    const Access *last[2] = {NULL, NULL}; // load and store
    EACH (access, nest->accesses) {
        if (access->buffer == NONE || is_temporary(c->scheduler, access->buffer) || access->at.stride[c->vector] != 1 ||
            affine_loops(nest, &access->at) != bit(nest->loop_count) - 1)
            continue;
        const Access *before = last[access->writes];
        last[access->writes] = access;
        int size = dtype_size(buffer_at(c->scheduler, access->buffer)->dtype);
        int64_t distance =
            before && before->buffer == access->buffer ? abs64(before->at.offset - access->at.offset) * size : 0;
        if (distance < PAGE_BYTES) continue;
        streams++;
        rivals += distance % PAGE_BYTES == 0;
        bytes += (double)nest_work(nest) * size;
    }
    double lost = rivals >= c->machine->ways ? 3 : fmax(1 - (double)c->machine->followed_streams / fmax(streams, 1), 0);
    return unforeseen_cycles(c->scheduler, lost * bytes);
}

static double general_cycles(const Scheduler *s, const Nest *single) {
    Nest nest = *single;
    Counter c = {s, s->target, s->target->machine, &nest, .vector = nest_loop_with_role(single, LOOP_VECTOR)};
    if (c.vector != NONE) join_neighbours(&nest, c.vector);
    c.dependences = nest_dependences(&nest);
    count_steps(&c);
    int first_reduced = nest_first_reduced(&nest);
    double cycles = loop_cycles(&c), strays = lost_stream_cycles(&c), chain = 0;
    for (int i = 0; i < nest.exprs.count; i++) {
        const Expr *expr = &nest.exprs.items[i];
        uint64_t loops = c.dependences[i];
        if (!loops) continue;
        int depth = expr->kind == EXPR_STORE_TOTAL ? first_reduced : 64 - __builtin_clzll(loops);
        cycles += all_runs(&c, expr, depth, c.vector != NONE && loops & bit(c.vector));
        strays += stray_line_cycles(&c, expr, depth);
        if (expr->kind != EXPR_ACCUMULATE) continue;
        double combine = op_cycles(s->target, expr->op, expr->dtype, nest.lanes);
        bool scans_lanes = c.vector >= first_reduced && nest_is_sequential(&nest);
        if (scans_lanes)
            cycles += iterations(&c, nest.loop_count) * nest.lanes * (c.machine->shuffle + 2 * combine);
        else if (c.vector >= first_reduced)
            cycles += c.runs[first_reduced] * __builtin_ctz((unsigned)nest.lanes) * (c.machine->shuffle + combine);
        // Each step waits for the one before, except for the first few, which overlap with the previous total's.
        double steps = iterations(&c, nest.loop_count) * (scans_lanes ? nest.lanes * (double)max64(nest.parts, 1) : 1);
        double waits = steps - c.machine->overlapped_steps * iterations(&c, first_reduced);
        if (dtype_in(expr->dtype, FLOATS)) chain = waits * c.machine->latency;
    }
    return overlapped(c.machine, fmax(cycles, chain), strays);
}

// ---- The other kinds

// Along an axis shorter than a square, each is copied to the stack and back, row by row. Memory is reached a part of a
// line at a time, with no arithmetic to hide the wait, and an output is not prefetched.
static double transposing_cycles(const Scheduler *s, const Nest *nest) {
    const Target *target = s->target;
    const Machine *m = target->machine;
    int64_t lanes = nest->lanes, rows = nest->loops[nest_loop_with_role(nest, LOOP_ACROSS)].extent;
    int64_t columns = nest->loops[nest_loop_with_role(nest, LOOP_VECTOR)].extent;
    double squares = (double)ceil_div(rows, lanes) * (double)ceil_div(columns, lanes);
    double ragged = min64(rows, columns) < lanes ? squares : 0;
    double row = m->load + m->store + __builtin_ctzll((uint64_t)lanes) * m->shuffle;
    double ragged_row = 2 * m->loop_entry + (has_masks(target, nest->exprs.items->dtype)
                                                 ? 2 * m->masked_load + m->masked_store
                                                 : (double)lanes * (2 * m->lane_load + m->lane_store));
    double planes = (double)nest_work(nest) / (double)rows / (double)columns;
    double bytes = (double)nest_work(nest) * dtype_size(nest->exprs.items->dtype);
    return planes * (squares * (m->stage_entry + (double)lanes * row) + ragged * (double)lanes * ragged_row) +
           unforeseen_cycles(s, bytes) * (is_output(s, nest->accesses.items[1].buffer) ? 0.75 : 0.25);
}

double nest_cycles(const Scheduler *s, const Nest *nest) {
    double cycles = nest->kind == STAGE_GENERAL     ? general_cycles(s, nest)
                    : nest->kind == STAGE_TRANSPOSE ? transposing_cycles(s, nest)
                                                    : (double)nest_work(nest) / nest->lanes * s->target->machine->fma;
    return cycles * nest_filled_share(nest);
}
