// The contracting stage: sums of products, one block of registers at a time. Matrix products, convolutions and einsums
// all come here, and differ only in their loops and strides.
//
//     list where each row of the tile starts, in the left operand and in the result
//     for each slab of the depth, and each panel of columns:      that piece of the right operand stays in L1
//         for each block of rows: sum the slab's products in registers, and add them to the result
//
// Each step of the depth loads one row of the panel, and multiplies it by one element from each row of the left
// operand, or by one vector if the left operand has the columns too, as in a depthwise convolution. Because rows come
// from a list, any loops can make them up: a block may run from the end of one line of an image on to the next.
//
// Every result is summed in order within a slab, and then from slab to slab. That keeps the error of a long sum down,
// and its bits do not depend on the block that it falls in.
#include "codegen/elementwise.h"
#include "codegen/emit/multiply.h"
#include "lib/base/arithmetic.h"

enum { LEFT, RIGHT, RESULT, LATER_LEFT };
enum { BYTES_PER_PREFETCH = 128, PANELS_AHEAD = 4 };

typedef struct {
    Emitter *e;
    const Stage *stage;
    const Multiplier *multiplier;
    jit_dtype dtype, right_dtype;                       // of the sums, and of the right operand in memory
    int column_loop, first_slab_loop, first_depth_loop; // the row loops lie between the first two
    int first_step_loop;                                // the first depth loop that is not the one over fields
    int width;                                          // of a panel
    bool is_packed;
    const LLVMValueRef *stacked; // if the rows of a block are panels, their columns relative to the first; or else NULL
    LLVMValueRef stacked_offsets[STACKED_PANELS]; // of those panels in the right operand
    LLVMValueRef row_list, row_count;             // two offsets for each row: in the left operand, and in the result

    LLVMValueRef continues, is_last; // whether slabs came before this one, or NULL if there is only one; and after it
    LLVMValueRef ahead, ahead_step;  // what to prefetch next, and how many bytes further each prefetch is
    // If the left operand is the one to prefetch: a slot that holds how far that has come, and its step. Or else NULL.
    LLVMValueRef left_ahead, left_ahead_step;
} Contraction;

// A block while its depth loops run.
typedef struct {
    int rows;
    VectorStep step;
    LLVMValueRef left_rows[MAX_BLOCK_ROWS];
    LLVMValueRef carried[MAX_BLOCK_ROWS * MAX_PARTS + 3]; // the sums, row by row, then `ahead` and the operands' places
} Sums;

static LLVMValueRef stride_of(const Contraction *c, int access, int loop) {
    return quantity(c->e, c->stage->accesses[access].stride[loop]);
}

static LLVMValueRef trips_of(const Contraction *c, int loop) { return trip_count(c->e, &c->stage->loops[loop]); }

static LLVMValueRef moved_on(const Emitter *e, jit_dtype dtype, LLVMValueRef pointer, LLVMValueRef offset) {
    return LLVMBuildFreeze(e->builder, element_at(e, dtype, pointer, offset), ""); // see advance()
}

static LLVMValueRef divided_up(const Emitter *e, LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildUDiv(e->builder, index_add(e, a, index_sub(e, b, integer(e, 1))), b, "");
}

// ---- The list of rows

static LLVMValueRef row_entry(const Contraction *c, LLVMValueRef row, int later, int access) {
    const Emitter *e = c->e;
    LLVMValueRef entry = element_at(e, JIT_I64, c->row_list, index_mul(e, row, integer(e, 2)));
    return element_at(e, JIT_I64, entry, integer(e, 2 * later + (access == RESULT)));
}

static void list_rows_from(Contraction *c, int loop, LLVMValueRef left, LLVMValueRef result) {
    Emitter *e = c->e;
    if (loop == c->first_slab_loop) {
        store_to(e, left, row_entry(c, c->row_count, 0, LEFT));
        store_to(e, result, row_entry(c, c->row_count, 0, RESULT));
        c->row_count = advance(e, c->row_count, integer(e, 1));
        return;
    }
    CountedLoop rows = {"list", .limit = trips_of(c, loop), .step = 1, .carried = &c->row_count, .carried_count = 1};
    e->index[loop] = loop_begin(e, &rows);
    left = index_add(e, index_mul(e, rows.index, stride_of(c, LEFT, loop)), left);
    result = index_add(e, index_mul(e, rows.index, stride_of(c, RESULT, loop)), result);
    list_rows_from(c, loop + 1, left, result);
    loop_end(e, &rows);
}

// The last row is repeated to fill the last block, which then computes and stores that row's sums more than once.
static void list_rows(Contraction *c) {
    const Emitter *e = c->e;
    c->row_list = stack_slot(e->module, LLVMArrayType2(e->i64, 2 * (MAX_TILE_ROWS + MAX_BLOCK_ROWS)));
    c->row_count = integer(e, 0);
    list_rows_from(c, c->column_loop + 1, integer(e, 0), integer(e, 0));
    LLVMValueRef last = load_from(e, LLVMVectorType(e->i64, 2), row_entry(c, c->row_count, -1, LEFT));
    for (int i = 0; i < c->stage->rows - 1; i++) store_to(e, last, row_entry(c, c->row_count, i, LEFT));
}

static LLVMValueRef row_address(const Contraction *c, Addresses addresses, int access, LLVMValueRef first, int row) {
    if (c->stacked)
        return access == LEFT ? addresses[LEFT] : element_at(c->e, c->dtype, addresses[RESULT], c->stacked[row]);
    return element_at(c->e, c->stage->accesses[access].dtype, addresses[access],
                      load_from(c->e, c->e->i64, row_entry(c, first, row, access)));
}

// ---- One block

static Run side_by_side(const Contraction *c, LLVMValueRef first) {
    return (Run){c->dtype, first, .stride = {.value = 1}};
}

static Vec row_of(const Contraction *c, const Sums *sums, int row) {
    Vec x = {c->e->module, c->dtype, sums->step.lanes, sums->step.parts, {0}};
    for (int part = 0; part < x.parts; part++) x.part[part] = sums->carried[row * x.parts + part];
    return x;
}

static int64_t panel_row_bytes(const Contraction *c) {
    return (int64_t)c->width * c->multiplier->group * dtype_size(c->right_dtype);
}

// The right operand of a depthwise convolution is too small to need it.
static int prefetches_per_step(const Contraction *c) {
    if (!quantity_is(c->stage->accesses[LEFT].stride[c->column_loop], 0)) return 0;
    return (int)ceil_div(panel_row_bytes(c), BYTES_PER_PREFETCH);
}

// Adds to `count` rows of sums the products of one row of a panel.
static void add_to_rows(const Contraction *c, Sums *sums, int first, int count, LLVMValueRef left_offset,
                        LLVMValueRef panel_row) {
    const Emitter *e = c->e;
    int parts = sums->step.parts, at_once = fields_at_once(c->multiplier);
    Quantity left_stride = c->stage->accesses[LEFT].stride[c->column_loop];
    for (int field = 0; field < c->stage->fields; field += at_once) {
        Vec left[2], right[2];
        LLVMValueRef offsets[2];
        for (int i = 0; i < at_once; i++) {
            if (field + i) left_offset = index_add(e, left_offset, stride_of(c, LEFT, c->first_depth_loop));
            offsets[i] = left_offset;
            RightElements elements = {c->right_dtype, c->stage->fields, field + i};
            right[i] = load_right_factors(e, c->multiplier, elements, panel_row, sums->step);
        }
        for (int row = first; row < first + count; row++) {
            for (int i = 0; i < at_once; i++) {
                LLVMValueRef factors = element_at(e, c->multiplier->left, sums->left_rows[row], offsets[i]);
                left[i] = load_left_factors(e, c->multiplier, factors, left_stride, sums->step);
            }
            Vec sum = add_products(c->multiplier, left, right, row_of(c, sums, row));
            for (int part = 0; part < parts; part++) sums->carried[row * parts + part] = sum.part[part];
        }
    }
}

// Narrow weights take so many instructions a cache line that the hardware does not run far enough ahead. Each panel
// then prefetches its twin in the next block.
static void emit_stacked_step(const Contraction *c, Sums *sums, LLVMValueRef left_offset, LLVMValueRef panel_row) {
    const Emitter *e = c->e;
    for (int row = 0; row < sums->rows; row++) {
        LLVMValueRef own = element_at(e, c->right_dtype, panel_row, c->stacked_offsets[row]);
        if (dtype_size(c->right_dtype) < 4)
            prefetch(e, element_at(e, c->right_dtype, own, c->ahead_step), 1, INTO_SECOND_LEVEL);
        add_to_rows(c, sums, row, 1, left_offset, own);
    }
}

static void emit_step(const Contraction *c, Sums *sums, LLVMValueRef left_offset, LLVMValueRef panel_row) {
    const Emitter *e = c->e;
    LLVMValueRef *ahead = &sums->carried[sums->rows * sums->step.parts];
    int prefetches = c->left_ahead ? 1 : sums->step.live ? 0 : prefetches_per_step(c);
    for (int i = 0; i < prefetches; i++) {
        if (!c->is_packed && !c->left_ahead) {
            int64_t bytes = PANELS_AHEAD * panel_row_bytes(c) + i * BYTES_PER_PREFETCH;
            prefetch(e, element_at(e, JIT_U8, panel_row, integer(e, bytes)), 1, INTO_FIRST_LEVEL);
            continue;
        }
        prefetch(e, *ahead, 1, INTO_SECOND_LEVEL);
        *ahead = moved_on(e, JIT_U8, *ahead, c->left_ahead ? c->left_ahead_step : c->ahead_step);
    }
    add_to_rows(c, sums, 0, sums->rows, left_offset, panel_row);
}

// The rows' pointers stay fixed, and one offset moves them all. Where they are contiguous, it is the loop's index too.
// Elsewhere it is carried: LLVM would hurry all the loads to free the register of a computed one, and spill the sums.
static void emit_depth(const Contraction *c, Sums *sums, int loop, LLVMValueRef left_offset, LLVMValueRef right) {
    Emitter *e = c->e;
    int count = sums->rows * sums->step.parts + 1;
    CountedLoop down = {"depth", .limit = trips_of(c, loop), .step = 1, .carried = sums->carried,
                        .carried_count = count};
    if (loop < c->stage->loop_count - 1) {
        e->index[loop] = loop_begin(e, &down);
        left_offset = index_add(e, index_mul(e, down.index, stride_of(c, LEFT, loop)), left_offset);
        right = element_at(e, c->right_dtype, right, index_mul(e, down.index, stride_of(c, RIGHT, loop)));
        emit_depth(c, sums, loop + 1, left_offset, right);
        loop_end(e, &down);
        return;
    }
    bool is_dense = quantity_is(c->stage->accesses[LEFT].stride[loop], c->multiplier->group);
    if (is_dense) {
        down.first = left_offset;
        down.step = c->multiplier->group;
        down.limit = index_add(e, index_mul(e, down.limit, integer(e, down.step)), left_offset);
    }
    LLVMValueRef *panel_row = &sums->carried[down.carried_count++];
    LLVMValueRef left_stride = stride_of(c, LEFT, loop), right_stride = stride_of(c, RIGHT, loop);
    *panel_row = right;
    LLVMValueRef *offset = is_dense ? &down.index : &sums->carried[down.carried_count++];
    if (!is_dense) *offset = left_offset;
    loop_begin(e, &down);
    (c->stacked ? emit_stacked_step : emit_step)(c, sums, *offset, *panel_row);
    if (!is_dense) *offset = advance(e, *offset, left_stride);
    *panel_row = moved_on(e, c->right_dtype, *panel_row, right_stride);
    loop_end(e, &down);
}

// Before AVX-512, a masked store takes some CPUs as long as a short sum does. So the live lanes of all the rows go
// through the stack, and are copied in pieces whose sizes are the bits of their count.
static void store_in_pieces(const Contraction *c, const Run *places, const Vec *totals, int rows, LLVMValueRef live) {
    const Emitter *e = c->e;
    int lanes = totals->lanes;
    LLVMValueRef staging = stack_slot(e->module, LLVMArrayType2(vec_type(*totals), (uint64_t)rows));
    for (int row = 0; row < rows; row++)
        store_to(e, totals[row].part[0], element_at(e, c->dtype, staging, integer(e, (int64_t)row * lanes)));
    for (int piece = lanes; piece; piece /= 2) {
        LLVMValueRef is_needed =
            LLVMBuildIsNotNull(e->builder, LLVMBuildAnd(e->builder, live, integer(e, piece), ""), "");
        Branch needed = branch_if(e, is_needed, "piece");
        LLVMValueRef first = LLVMBuildAnd(e->builder, live, integer(e, -2 * piece), "");
        LLVMTypeRef type = LLVMVectorType(memory_type(e, c->dtype), (unsigned)piece);
        for (int row = 0; row < rows; row++) {
            LLVMValueRef from = element_at(e, c->dtype, staging, index_add(e, first, integer(e, (int64_t)row * lanes)));
            LLVMValueRef elements = load_from(e, type, from);
            store_to(e, elements, element_at(e, c->dtype, places[row].first, first));
        }
        branch_end(e, &needed);
    }
}

// All loads come first, since a repeated row or column must not see its own store.
static void store_sums(const Contraction *c, const Sums *sums, Addresses addresses, LLVMValueRef first, bool adds) {
    Run places[MAX_BLOCK_ROWS] = {0};
    Vec totals[MAX_BLOCK_ROWS] = {0};
    for (int row = 0; row < sums->rows; row++) {
        places[row] = side_by_side(c, row_address(c, addresses, RESULT, first, row));
        totals[row] = row_of(c, sums, row);
        if (adds)
            totals[row] =
                emit_elementwise(OP_ADD, c->dtype, (Vec[]){totals[row], emit_load(c->e, places[row], sums->step)});
    }
    if (sums->step.live && c->e->module->target->isa != ISA_AVX512)
        store_in_pieces(c, places, totals, sums->rows, sums->step.live);
    else
        for (int row = 0; row < sums->rows; row++) emit_store(c->e, places[row], sums->step, &totals[row], 1);
}

static void emit_block(const Contraction *c, Addresses addresses, LLVMValueRef first, int rows, VectorStep step) {
    const Emitter *e = c->e;
    Sums sums = {rows, .step = step};
    for (int row = 0; row < rows; row++) sums.left_rows[row] = row_address(c, addresses, LEFT, first, row);
    for (int i = 0; i < rows * step.parts; i++)
        sums.carried[i] = vec_constant(e->module, c->dtype, step.lanes, 1, (Scalar){0}).part[0];
    LLVMValueRef *ahead = &sums.carried[rows * step.parts];
    *ahead = c->left_ahead ? load_from(e, e->pointer, c->left_ahead) : c->ahead;
    emit_depth(c, &sums, c->first_step_loop, integer(e, 0), addresses[RIGHT]);
    if (c->left_ahead) store_to(e, *ahead, c->left_ahead);
    if (!c->continues) {
        store_sums(c, &sums, addresses, first, false);
        return;
    }
    Branch later_slab = branch_if(e, c->continues, "add");
    store_sums(c, &sums, addresses, first, true);
    branch_otherwise(e, &later_slab);
    store_sums(c, &sums, addresses, first, false);
    branch_end(e, &later_slab);
}

// The last rows take a lower block, so that few sums are wasted.
static void emit_block_that_fits(const Contraction *c, Addresses addresses, LLVMValueRef first, int rows,
                                 VectorStep step) {
    const Emitter *e = c->e;
    int fewer = next_lower_block(c->stage->rows, rows);
    if (!fewer || step.live || step.parts == 1) {
        emit_block(c, addresses, first, rows, step);
        return;
    }
    Branch needed = branch_if(e, is_less(e, integer(e, fewer), index_sub(e, c->row_count, first)), "block");
    emit_block(c, addresses, first, rows, step);
    branch_otherwise(e, &needed);
    emit_block_that_fits(c, addresses, first, fewer, step);
    branch_end(e, &needed);
}

// ---- Slabs and panels

// `share` is how many bytes each block prefetches.
static void emit_blocks(Contraction *c, Addresses addresses, VectorStep step, LLVMValueRef share) {
    const Emitter *e = c->e;
    CountedLoop down = {"rows", .limit = c->row_count, .step = c->stage->rows, .carried = &c->ahead,
                        .carried_count = 1};
    emit_block_that_fits(c, addresses, loop_begin(e, &down), c->stage->rows, step);
    c->ahead = moved_on(e, JIT_U8, c->ahead, share);
    loop_end(e, &down);
}

// The columns that fill no panel are taken one masked vector at a time, so nothing past them is read.
static void emit_last_columns(Contraction *c, Addresses addresses, LLVMValueRef columns) {
    const Emitter *e = c->e;
    int lanes = c->stage->lanes;
    CountedLoop along = {"tail", .limit = columns, .step = lanes, .may_be_empty = true};
    LLVMValueRef column = loop_begin(e, &along);
    LLVMValueRef inside[] = {
        element_at(e, c->multiplier->left, addresses[LEFT], index_mul(e, column, stride_of(c, LEFT, c->column_loop))),
        element_at(e, c->right_dtype, addresses[RIGHT], index_mul(e, column, integer(e, c->multiplier->group))),
        element_at(e, c->dtype, addresses[RESULT], column)};
    c->ahead = inside[RIGHT];
    VectorStep step = {lanes, 1, .live = lesser(e, index_sub(e, columns, column), integer(e, lanes))};
    emit_blocks(c, inside, step, integer(e, 0));
    loop_end(e, &along);
}

// While the blocks work on one piece of a packed operand, each prefetches an even share of the piece that comes next:
// this slab of the next panel, the next slab of the first panel, or at the very end whatever follows in memory.
static void emit_panels(Contraction *c, Addresses addresses) {
    Emitter *e = c->e;
    int height = c->stage->rows, prefetches = (int)max64(prefetches_per_step(c), 1);
    LLVMValueRef steps = integer(e, 1), columns = trips_of(c, c->column_loop);
    for (int loop = c->first_step_loop; loop < c->stage->loop_count; loop++)
        steps = index_mul(e, steps, trips_of(c, loop));
    LLVMValueRef blocks = divided_up(e, c->row_count, integer(e, height));
    c->ahead_step = divided_up(e, integer(e, panel_row_bytes(c) / prefetches), blocks);
    LLVMValueRef share = index_mul(e, c->ahead_step, index_mul(e, steps, integer(e, prefetches)));
    LLVMValueRef piece = index_mul(e, steps, integer(e, (int64_t)c->width * c->multiplier->group));
    LLVMValueRef panel_stride = index_mul(e, stride_of(c, RIGHT, c->column_loop), integer(e, c->width));

    int narrowest = narrowest_panel(c->stage->lanes, c->stage->parts);
    CountedLoop panels = {"panel", .limit = index_sub(e, columns, integer(e, narrowest - 1)), .step = c->width,
                          .may_be_empty = true};
    e->index[c->column_loop] = loop_begin(e, &panels);
    Addresses inside = enter_loop(e, c->stage, addresses, c->column_loop);
    LLVMValueRef end = index_add(e, panels.index, integer(e, c->width)), has_next = is_less(e, end, columns);
    VectorStep step = {c->stage->lanes, .parts = c->stage->parts};
    if (narrowest < c->width) step.overlap = index_sub(e, end, lesser(e, end, columns));
    LLVMValueRef base = choose(e, LLVMBuildOr(e->builder, has_next, c->is_last, ""), inside[RIGHT], addresses[RIGHT]);
    c->ahead = element_at(e, c->right_dtype, base, choose(e, has_next, panel_stride, piece));
    emit_blocks(c, inside, step, share);
    LLVMValueRef done = e->index[c->column_loop] = loop_end(e, &panels);
    emit_last_columns(c, enter_loop(e, c->stage, addresses, c->column_loop), index_sub(e, columns, done));
}

// One row uses each weight once, so its speed is that of memory, which one stream of addresses does not keep busy.
// A block then takes several panels in place of several rows. The last panel is repeated to fill the last block.
static void emit_stacked_panels(Contraction *c, Addresses addresses) {
    Emitter *e = c->e;
    LLVMValueRef columns = trips_of(c, c->column_loop), width = integer(e, c->width), stacked[STACKED_PANELS];
    LLVMValueRef left_over = LLVMBuildURem(e->builder, columns, width, ""), whole = index_sub(e, columns, left_over);
    CountedLoop blocks = {"panels", .limit = whole, .step = (int64_t)STACKED_PANELS * c->width, .may_be_empty = true};
    e->index[c->column_loop] = loop_begin(e, &blocks);
    LLVMValueRef last = index_sub(e, index_sub(e, whole, width), blocks.index);
    LLVMValueRef column_stride = stride_of(c, RIGHT, c->column_loop);
    for (int i = 0; i < STACKED_PANELS; i++) {
        stacked[i] = lesser(e, integer(e, (int64_t)i * c->width), last);
        c->stacked_offsets[i] = index_mul(e, stacked[i], column_stride);
    }
    c->ahead_step = index_mul(e, column_stride, integer(e, blocks.step));
    c->stacked = stacked;
    c->ahead = addresses[RIGHT];
    emit_block(c, enter_loop(e, c->stage, addresses, c->column_loop), NULL, STACKED_PANELS,
               (VectorStep){c->stage->lanes, .parts = c->stage->parts});
    c->stacked = NULL;
    loop_end(e, &blocks);
    e->index[c->column_loop] = whole;
    emit_last_columns(c, enter_loop(e, c->stage, addresses, c->column_loop), left_over);
}

static void emit_slabs(Contraction *c, int loop, Addresses addresses) {
    Emitter *e = c->e;
    if (loop == c->first_depth_loop) {
        bool has_one_row = c->first_slab_loop == c->column_loop + 1;
        (has_one_row ? emit_stacked_panels : emit_panels)(c, addresses);
        return;
    }
    CountedLoop slabs = {"slab", .limit = trips_of(c, loop), .step = 1};
    e->index[loop] = loop_begin(e, &slabs);
    LLVMValueRef continues = LLVMBuildIsNotNull(e->builder, slabs.index, "");
    c->continues = c->continues ? LLVMBuildOr(e->builder, c->continues, continues, "") : continues;
    LLVMValueRef is_last = is_less(e, slabs.limit, index_add(e, slabs.index, integer(e, 2)));
    c->is_last = LLVMBuildAnd(e->builder, c->is_last, is_last, "");
    emit_slabs(c, loop + 1, enter_loop(e, c->stage, addresses, loop));
    loop_end(e, &slabs);
}

static int column_loop_of(const Stage *stage) {
    int loop = stage->loop_count - 1;
    while (stage->loops[loop].role != LOOP_VECTOR) loop--;
    return loop;
}

// The steps of all slabs, panels and blocks together go once through as many bytes as the tile's rows have.
static void start_prefetching_left(Contraction *c, LLVMValueRef first) {
    const Emitter *e = c->e;
    int64_t step_bytes = (int64_t)c->stage->rows * c->multiplier->group * dtype_size(c->multiplier->left);
    LLVMValueRef panels = divided_up(e, trips_of(c, c->column_loop), integer(e, c->width));
    c->left_ahead_step = divided_up(e, integer(e, step_bytes), panels);
    c->left_ahead = stack_slot(e->module, e->pointer);
    store_to(e, first, c->left_ahead);
}

static void emit_tile(Emitter *e, const Stage *stage, Addresses addresses) {
    int loop = column_loop_of(stage);
    Contraction c = {e,
                     stage,
                     &multipliers[stage->multiplier],
                     stage->accesses[RESULT].dtype,
                     stage->accesses[RIGHT].dtype,
                     .column_loop = loop,
                     .width = stage->lanes * stage->parts,
                     .is_packed = !quantity_is(stage->accesses[RIGHT].stride[loop], 1),
                     .is_last = LLVMConstInt(element_type(e->module, JIT_BOOL), 1, false)};
    while (!stage->loops[loop].is_reduced) loop++;
    c.first_slab_loop = loop;
    while (stage->loops[loop].role != LOOP_DEPTH) loop++;
    c.first_depth_loop = loop;
    c.first_step_loop = loop + (stage->fields > 1);
    list_rows(&c);
    if (stage->access_count > LATER_LEFT) start_prefetching_left(&c, addresses[LATER_LEFT]);
    emit_slabs(&c, c.first_slab_loop, addresses);
}

void emit_contracting_stage(Emitter *e, const Stage *stage, int shared_loops) {
    emit_plain_loops(e, stage, stage_addresses(e, stage, shared_loops), shared_loops, column_loop_of(stage), emit_tile);
}
