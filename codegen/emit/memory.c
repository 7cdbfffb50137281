#include "codegen/emit/memory.h"

#include "lib/base/arithmetic.h"

#include <stdlib.h>

enum { MAX_JOINED_LANES = MAX_SMALL_STRIDE * MAX_LANES, NARROWEST_REGISTER_BYTES = 16 };
enum { LEAST_STREAMING_BYTES = 16 }; // narrow enough that what malloc and NumPy return is aligned for it

LLVMValueRef lane_of(const Emitter *e, LLVMValueRef vector, int lane) {
    return LLVMBuildExtractElement(e->builder, vector, integer(e, lane), "");
}

LLVMValueRef shuffle(const Emitter *e, LLVMValueRef a, LLVMValueRef b, const int *picks, int count) {
    LLVMValueRef mask[MAX_JOINED_LANES];
    for (int i = 0; i < count; i++) mask[i] = LLVMConstInt(e->i32, (unsigned)picks[i], false);
    return LLVMBuildShuffleVector(e->builder, a, b, LLVMConstVector(mask, (unsigned)count), "");
}

LLVMValueRef fill_lanes(const Emitter *e, LLVMValueRef scalar, int lanes) {
    LLVMValueRef poison = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), (unsigned)lanes));
    LLVMValueRef one = LLVMBuildInsertElement(e->builder, poison, scalar, integer(e, 0), "");
    return shuffle(e, one, poison, (int[MAX_JOINED_LANES]){0}, lanes);
}

LLVMValueRef lane_numbers(LLVMTypeRef element, int first, int lanes) {
    LLVMValueRef numbers[MAX_JOINED_LANES];
    for (int i = 0; i < lanes; i++) numbers[i] = LLVMConstInt(element, (unsigned)(first + i), false);
    return LLVMConstVector(numbers, (unsigned)lanes);
}

// A mask of the first `count` of `lanes` lanes, for elements of about `bytes` each.
static LLVMValueRef first_lanes(const Emitter *e, LLVMValueRef count, int lanes, int bytes) {
    LLVMContextRef context = e->module->context;
    if (e->module->target->isa == ISA_AVX512 && lanes < 64) { // its masks are bits, which the scalar units can make
        LLVMValueRef bits =
            LLVMBuildSub(e->builder, LLVMBuildShl(e->builder, integer(e, 1), count, ""), integer(e, 1), "");
        bits = LLVMBuildTrunc(e->builder, bits, LLVMIntTypeInContext(context, (unsigned)lanes), "");
        return LLVMBuildBitCast(e->builder, bits, LLVMVectorType(LLVMInt1TypeInContext(context), (unsigned)lanes), "");
    }
    LLVMTypeRef element =
        LLVMIntTypeInContext(context, 8 * (unsigned)clamp64(bytes, lanes > INT8_MAX / 2 + 1 ? 2 : 1, 8));
    LLVMValueRef limit = fill_lanes(e, LLVMBuildTrunc(e->builder, count, element, ""), lanes);
    return is_less(e, lane_numbers(element, 0, lanes), limit);
}

// The comparison uses the element width that fills a register, so the mask usually needs no widening.
Vec live_mask(const Emitter *e, VectorStep step) {
    int bytes = e->module->target->vector_bytes / step.lanes;
    LLVMValueRef mask = first_lanes(e, step.live ? step.live : step.repeated, step.lanes, bytes);
    if (!step.live) mask = LLVMBuildNot(e->builder, mask, "");
    return (Vec){e->module, JIT_BOOL, step.lanes, 1, {mask}};
}

static LLVMTypeRef vector_type(const Emitter *e, jit_dtype dtype, int lanes) {
    return LLVMVectorType(memory_type(e, dtype), (unsigned)lanes);
}

static bool has_masks_for(const Emitter *e, jit_dtype dtype) {
    int narrowest = e->module->target->narrowest_masked_bytes;
    return narrowest && dtype_size(dtype) >= narrowest;
}

static LLVMValueRef reverse(const Emitter *e, LLVMValueRef vector, int lanes) {
    int picks[MAX_LANES];
    for (int i = 0; i < lanes; i++) picks[i] = lanes - 1 - i;
    return shuffle(e, vector, vector, picks, lanes);
}

// An idle lane uses the address of the last live lane, so a tail needs no branch even without native masks.
static LLVMValueRef lane_address(const Emitter *e, Run run, LLVMValueRef stride, VectorStep step, int part, int lane) {
    LLVMValueRef position = integer(e, part * step.lanes + lane);
    if (step.live && lane) position = lesser(e, position, index_sub(e, step.live, integer(e, 1)));
    LLVMValueRef offset = index_mul(e, position, stride);
    if (run.offsets) offset = index_add(e, lane_of(e, run.offsets->part[part], lane), offset);
    return element_at(e, run.dtype, run.first, offset);
}

static LLVMValueRef load_lane_by_lane(const Emitter *e, Run run, VectorStep step, int part) {
    LLVMValueRef stride = quantity(e, run.stride), vector = LLVMGetPoison(vector_type(e, run.dtype, step.lanes));
    for (int lane = 0; lane < step.lanes; lane++) {
        LLVMValueRef element = load_from(e, memory_type(e, run.dtype), lane_address(e, run, stride, step, part, lane));
        vector = LLVMBuildInsertElement(e->builder, vector, element, integer(e, lane), "");
    }
    return vector;
}

// For a small stride, loads the whole span contiguously and shuffles out the wanted elements. The last load is shifted
// back so that it ends at the last element.
static LLVMValueRef load_and_pick(const Emitter *e, jit_dtype dtype, LLVMValueRef first, int stride, int lanes) {
    int span = (lanes - 1) * stride + 1, width = lanes;
    while (2 * width <= span && width * dtype_size(dtype) < NARROWEST_REGISTER_BYTES) width *= 2;
    int count = (span + width - 1) / width, last_start = span - width;
    LLVMValueRef pieces[MAX_SMALL_STRIDE];
    for (int i = 0; i < MAX_SMALL_STRIDE; i++) {
        LLVMValueRef start = integer(e, i == count - 1 ? last_start : i * width);
        LLVMTypeRef type = vector_type(e, dtype, width);
        pieces[i] = i < count ? load_from(e, type, element_at(e, dtype, first, start)) : LLVMGetPoison(type);
    }
    int picks[MAX_LANES];
    for (int i = 0; i < lanes; i++)
        picks[i] = i * stride < (count - 1) * width ? i * stride : i * stride + count * width - span;
    LLVMValueRef whole = join_lanes(e->module, pieces, count > 2 ? 4 : 2);
    return shuffle(e, whole, whole, picks, lanes);
}

// Narrow elements that 32-bit lanes will compute on. Each four of them come from one load of 16 bytes, so a single
// shuffle, which on x86 cannot leave those 16 bytes, both picks and widens them. LLVM cancels the truncation against
// the widening that follows.
static bool can_pick_into_words(const Emitter *e, jit_dtype dtype, int stride, int lanes) {
    int width = NARROWEST_REGISTER_BYTES / dtype_size(dtype);
    return lanes * 4 == e->module->target->vector_bytes && (QUAD - 1) * stride < width && (lanes - 1) * stride >= width;
}

static LLVMValueRef pick_into_words(const Emitter *e, jit_dtype dtype, LLVMValueRef first, int stride, int lanes) {
    int width = NARROWEST_REGISTER_BYTES / dtype_size(dtype), count = lanes / QUAD, picks[MAX_LANES];
    LLVMValueRef pieces[MAX_LANES / QUAD];
    for (int i = 0; i < count * width; i++) picks[i] = count * width; // a zero
    for (int i = 0; i < count; i++) {
        int start = (int)min64(i * QUAD * stride, (lanes - 1) * stride + 1 - width);
        pieces[i] = load_from(e, vector_type(e, dtype, width), element_at(e, dtype, first, integer(e, start)));
        for (int lane = i * QUAD; lane < (i + 1) * QUAD; lane++)
            picks[lane * width / QUAD] = i * width + lane * stride - start;
    }
    LLVMValueRef whole = join_lanes(e->module, pieces, count);
    whole = shuffle(e, whole, LLVMConstNull(LLVMTypeOf(whole)), picks, count * width);
    whole = LLVMBuildBitCast(e->builder, whole, vector_type(e, JIT_U32, lanes), "");
    return LLVMBuildTrunc(e->builder, whole, vector_type(e, dtype, lanes), "");
}

// A tail with a small stride uses one wide masked access that covers all of its elements. That access fills at least
// the narrowest register, because LLVM 19 to 22 pads a shorter mask with zeros and can lose them when it spills the
// mask.
static int covering_lanes(Run run, VectorStep step) {
    int lanes = step.lanes * (run.stride.value == 3 ? 4 : abs(run.stride.value));
    return (int)max64(lanes, NARROWEST_REGISTER_BYTES / dtype_size(run.dtype));
}

// A run that goes backwards has its first element in the last of those lanes.
static int covering_start(Run run, VectorStep step) { return run.stride.value < 0 ? covering_lanes(run, step) - 1 : 0; }

static LLVMValueRef covering_mask(const Emitter *e, Run run, VectorStep step, int count) {
    int lanes = covering_lanes(run, step), bytes = dtype_size(run.dtype);
    if (run.stride.value < 0)
        return LLVMBuildNot(e->builder, first_lanes(e, index_sub(e, integer(e, lanes), step.live), lanes, bytes), "");
    LLVMValueRef span = index_mul(e, step.live, integer(e, run.stride.value));
    span = index_sub(e, span, integer(e, run.stride.value - count));
    return first_lanes(e, span, lanes, bytes);
}

// On Zen 5, a masked access that misses the cache takes several times as long as a plain one, unless a prefetch has
// asked for its line.
static LLVMValueRef covering_address(const Emitter *e, Run run, VectorStep step) {
    if (e->module->target->isa == ISA_AVX512) prefetch(e, run.first, 1, INTO_FIRST_LEVEL);
    return element_at(e, run.dtype, run.first, integer(e, -covering_start(run, step)));
}

static LLVMValueRef load_masked(const Emitter *e, Run run, VectorStep step) {
    LLVMTypeRef type = vector_type(e, run.dtype, covering_lanes(run, step));
    LLVMValueRef address = covering_address(e, run, step);
    LLVMValueRef whole = masked_load(e->module, type, address, 1, covering_mask(e, run, step, 1));
    int picks[MAX_LANES];
    for (int i = 0; i < step.lanes; i++) picks[i] = covering_start(run, step) + i * run.stride.value;
    return run.stride.value == 1 && covering_lanes(run, step) == step.lanes
               ? whole
               : shuffle(e, whole, whole, picks, step.lanes);
}

static LLVMValueRef part_address(const Emitter *e, Run run, VectorStep step, int part) {
    int first_lane = part * step.lanes + (run.stride.value < 0 ? step.lanes - 1 : 0);
    LLVMValueRef offset = integer(e, (int64_t)first_lane * run.stride.value);
    if (step.overlap && part == step.parts - 1) offset = index_sub(e, offset, step.overlap);
    return element_at(e, run.dtype, run.first, offset);
}

static LLVMValueRef load_part(const Emitter *e, Run run, VectorStep step, int part) {
    LLVMTypeRef type = vector_type(e, run.dtype, step.lanes);
    if (run.offsets || run.stride.is_argument || run.stride.value > MAX_SMALL_STRIDE)
        return load_lane_by_lane(e, run, step, part);
    if (run.stride.value == 0) return fill_lanes(e, load_from(e, memory_type(e, run.dtype), run.first), step.lanes);
    if (step.live && has_masks_for(e, run.dtype)) return load_masked(e, run, step);
    if (step.live) return load_lane_by_lane(e, run, step, part);
    LLVMValueRef address = part_address(e, run, step, part);
    if (run.stride.value > 1 && can_pick_into_words(e, run.dtype, run.stride.value, step.lanes))
        return pick_into_words(e, run.dtype, address, run.stride.value, step.lanes);
    if (run.stride.value > 1) return load_and_pick(e, run.dtype, address, run.stride.value, step.lanes);
    LLVMValueRef vector = load_from(e, type, address);
    return run.stride.value < 0 ? reverse(e, vector, step.lanes) : vector;
}

// Bytes are widened before they are compared, so that the mask has the width of what it will select.
static Vec from_memory(const Emitter *e, Vec loaded) {
    if (loaded.dtype != JIT_BOOL) return loaded;
    int bytes = e->module->target->vector_bytes / loaded.lanes;
    loaded.dtype = JIT_U8;
    if (bytes >= 4) loaded = vec_cast(LLVMZExt, loaded, bytes == 4 ? JIT_U32 : JIT_U64);
    return vec_compare_integers(LLVMIntNE, loaded,
                                vec_constant(e->module, loaded.dtype, loaded.lanes, loaded.parts, (Scalar){0}));
}

Vec emit_load(const Emitter *e, Run run, VectorStep step) {
    Vec loaded = {e->module, run.dtype, step.lanes, step.parts, {0}};
    for (int part = 0; part < step.parts; part++) loaded.part[part] = load_part(e, run, step, part);
    return from_memory(e, loaded);
}

// A register of entries, from the table's `pieces` of one register each.
static LLVMValueRef pick_entries(const Emitter *e, const LLVMValueRef *pieces, int entries, Vec positions) {
    Module *module = e->module;
    if (module->target->isa == ISA_NEON) { // tbl picks bytes, and entry i is bytes 4i to 4i + 3
        Vec first = vec_constant(module, JIT_I32, QUAD, 1, (Scalar){.i = 0x03020100});
        Vec step = vec_constant(module, JIT_I32, QUAD, 1, (Scalar){.i = 0x04040404});
        LLVMValueRef picks = vec_binary(LLVMAdd, vec_binary(LLVMMul, positions, step), first).part[0];
        LLVMValueRef arguments[] = {pieces[0], pieces[1], pieces[2], pieces[3], picks};
        LLVMTypeRef bytes = vector_type(e, JIT_U8, NARROWEST_REGISTER_BYTES);
        for (int i = 0; i < COUNT_OF(arguments); i++)
            arguments[i] = LLVMBuildBitCast(e->builder, arguments[i], bytes, "");
        return call_intrinsic(module, "llvm.aarch64.neon.tbl4", &bytes, 1, arguments, COUNT_OF(arguments));
    }
    const char *permute = module->target->isa == ISA_AVX2 ? "llvm.x86.avx2.permd" : "llvm.x86.avx512.permvar.si.512";
    LLVMValueRef low = call_intrinsic(module, permute, NULL, 0, (LLVMValueRef[]){pieces[0], positions.part[0]}, 2);
    if (entries <= positions.lanes) return low;
    LLVMValueRef high = call_intrinsic(module, permute, NULL, 0, (LLVMValueRef[]){pieces[1], positions.part[0]}, 2);
    Vec last_low = vec_constant(module, JIT_I32, positions.lanes, 1, (Scalar){.i = positions.lanes - 1});
    return LLVMBuildSelect(e->builder, vec_compare_integers(LLVMIntSGT, positions, last_low).part[0], high, low, "");
}

Vec emit_table_load(const Emitter *e, Run run, int entries, Vec positions) {
    Module *module = e->module;
    int width = module->target->vector_bytes / dtype_size(JIT_I32);
    LLVMValueRef table = load_from(e, vector_type(e, JIT_I32, entries), run.first), pieces[QUAD] = {0};
    for (int i = 0; i < MAX_TABLE_ENTRIES / width; i++) pieces[i] = take_lanes(module, table, i * width, width);
    Vec loaded = {module, run.dtype, positions.lanes, positions.parts, {0}};
    for (int part = 0; part < positions.parts; part++) {
        LLVMValueRef picked[MAX_LANES / QUAD];
        int count = (int)ceil_div(positions.lanes, width);
        for (int i = 0; i < count; i++) {
            Vec some = {module, JIT_I32, width, 1, {take_lanes(module, positions.part[part], i * width, width)}};
            picked[i] = LLVMBuildBitCast(e->builder, pick_entries(e, pieces, entries, some),
                                         vector_type(e, run.dtype, width), "");
        }
        loaded.part[part] = take_lanes(module, join_lanes(module, picked, count), 0, positions.lanes);
    }
    return loaded;
}

// Transposes each square of four lanes of the four vectors, by the two rounds of unpacking that every target has.
static void transpose_quads(const Emitter *e, LLVMValueRef *vectors, int lanes) {
    for (int round = 0; round < 2; round++) {
        int low[MAX_LANES], high[MAX_LANES];
        for (int lane = 0; lane < lanes; lane++) {
            low[lane] = lane / QUAD * QUAD + lane % QUAD / 2 + lane % 2 * lanes;
            high[lane] = low[lane] + 2;
        }
        LLVMValueRef before[QUAD];
        memcpy(before, vectors, sizeof before);
        for (int i = 0; i < QUAD; i++)
            vectors[i] = shuffle(e, before[i / 2], before[i / 2 + 2], i % 2 ? high : low, lanes);
    }
}

Vec emit_quad_load(const Emitter *e, Run run, VectorStep step) {
    Vec loaded = {e->module, run.dtype, step.lanes, QUAD, {0}};
    LLVMValueRef stride = quantity(e, run.stride), quads[MAX_LANES / QUAD];
    for (int i = 0; i < QUAD; i++) {
        for (int lane = i; lane < step.lanes; lane += QUAD)
            quads[lane / QUAD] =
                load_from(e, vector_type(e, run.dtype, QUAD), lane_address(e, run, stride, step, 0, lane));
        loaded.part[i] = join_lanes(e->module, quads, step.lanes / QUAD);
    }
    transpose_quads(e, loaded.part, step.lanes);
    return from_memory(e, loaded);
}

static LLVMValueRef to_memory(const Emitter *e, jit_dtype dtype, LLVMValueRef vector) {
    int lanes = (int)LLVMGetVectorSize(LLVMTypeOf(vector));
    return dtype == JIT_BOOL ? LLVMBuildZExt(e->builder, vector, vector_type(e, JIT_BOOL, lanes), "") : vector;
}

// Stores the highest lane first. Idle lanes use the last live lane's address, so that lane's own value must be stored
// after theirs.
static void store_lane_by_lane(const Emitter *e, Run run, VectorStep step, int part, LLVMValueRef elements, int count) {
    LLVMValueRef stride = quantity(e, run.stride);
    for (int lane = quantity_is(run.stride, 0) ? 0 : step.lanes - 1; lane >= 0; lane--) {
        LLVMValueRef address = lane_address(e, run, stride, step, part, lane);
        for (int i = 0; i < count; i++) {
            LLVMValueRef element = lane_of(e, elements, lane * count + i);
            store_to(e, element, element_at(e, run.dtype, address, integer(e, i)));
        }
    }
}

static void store_quads(const Emitter *e, Run run, VectorStep step, const Vec *values) {
    LLVMValueRef stride = quantity(e, run.stride), vectors[QUAD];
    for (int i = 0; i < QUAD; i++) vectors[i] = to_memory(e, run.dtype, values[i].part[0]);
    transpose_quads(e, vectors, step.lanes);
    for (int lane = step.lanes - 1; lane >= 0; lane--) {
        LLVMValueRef quad = take_lanes(e->module, vectors[lane % QUAD], lane / QUAD * QUAD, QUAD);
        store_to(e, quad, lane_address(e, run, stride, step, 0, lane));
    }
}

static void store_streaming(const Emitter *e, jit_dtype dtype, LLVMValueRef vector, LLVMValueRef address, int bytes) {
    int lanes = (int)LLVMGetVectorSize(LLVMTypeOf(vector)), piece = bytes / dtype_size(dtype);
    for (int first = 0; first < lanes; first += piece) {
        LLVMValueRef elements = take_lanes(e->module, vector, first, piece);
        LLVMValueRef store = store_to(e, elements, element_at(e, dtype, address, integer(e, first)));
        LLVMSetAlignment(store, (unsigned)bytes);
        add_metadata(e, store, "nontemporal", LLVMConstInt(e->i32, 1, false));
    }
}

// With 0 for `streaming_bytes`, the stores are plain.
static void store_dense(const Emitter *e, Run run, VectorStep step, const LLVMValueRef *elements, int streaming_bytes) {
    for (int part = 0; part < step.parts; part++) {
        LLVMValueRef vector = run.stride.value < 0 ? reverse(e, elements[part], step.lanes) : elements[part];
        LLVMValueRef address = part_address(e, run, step, part);
        if (streaming_bytes)
            store_streaming(e, run.dtype, vector, address, streaming_bytes);
        else
            store_to(e, vector, address);
    }
}

// A streaming store must be aligned. We stream whole vectors if the address allows it, and otherwise the narrowest
// pieces.
static void store_as_aligned(const Emitter *e, Run run, VectorStep step, const LLVMValueRef *elements, int bytes) {
    if (bytes < LEAST_STREAMING_BYTES) {
        store_dense(e, run, step, elements, 0);
        return;
    }
    LLVMValueRef address = LLVMBuildPtrToInt(e->builder, run.first, e->i64, "");
    LLVMValueRef low_bits = LLVMBuildAnd(e->builder, address, integer(e, bytes - 1), "");
    Branch aligned = branch_if(e, LLVMBuildIsNull(e->builder, low_bits, ""), "stream");
    store_dense(e, run, step, elements, bytes);
    branch_otherwise(e, &aligned);
    store_as_aligned(e, run, step, elements, bytes > LEAST_STREAMING_BYTES ? LEAST_STREAMING_BYTES : 0);
    branch_end(e, &aligned);
}

// One part of the values in memory order: lane 0 of each, then lane 1 of each, and so on.
static LLVMValueRef interleave(const Emitter *e, const Vec *values, int count, int part) {
    int lanes = values->lanes, picks[MAX_JOINED_LANES];
    LLVMValueRef pieces[MAX_SMALL_STRIDE];
    for (int i = 0; i < MAX_SMALL_STRIDE; i++) pieces[i] = values[i % count].part[part];
    LLVMValueRef whole = pieces[0];
    if (count > 1) {
        for (int i = 0; i < lanes * count; i++) picks[i] = i % count * lanes + i / count;
        whole = join_lanes(e->module, pieces, count > 2 ? 4 : 2);
        whole = shuffle(e, whole, whole, picks, lanes * count);
    }
    return to_memory(e, values->dtype, whole);
}

// LLVM passes a vector of three registers to another block one element at a time, so it is cut up before a branch.
static void store_full(const Emitter *e, Run run, VectorStep step, const Vec *values, int count) {
    int bytes = (int)min64(step.lanes * dtype_size(run.dtype), e->module->target->vector_bytes);
    if (!run.streams || step.live || step.repeated || bytes < LEAST_STREAMING_BYTES) bytes = 0;
    int cuts = bytes ? count : 1;
    LLVMValueRef elements[MAX_PARTS * MAX_SMALL_STRIDE] = {0};
    for (int part = 0; part < step.parts; part++) {
        LLVMValueRef whole = interleave(e, values, count, part);
        for (int i = 0; i < cuts; i++)
            elements[part * cuts + i] = take_lanes(e->module, whole, i * step.lanes, step.lanes * count / cuts);
    }
    run.stride.value /= cuts;
    step.parts *= cuts;
    store_as_aligned(e, run, step, elements, bytes);
}

static void store_partial(const Emitter *e, Run run, VectorStep step, const Vec *values, int count) {
    LLVMValueRef elements = interleave(e, values, count, 0);
    if (!has_masks_for(e, run.dtype)) {
        store_lane_by_lane(e, run, step, 0, elements, count);
        return;
    }
    elements = take_lanes(e->module, elements, 0, covering_lanes(run, step));
    if (run.stride.value < 0) elements = reverse(e, elements, covering_lanes(run, step));
    LLVMValueRef address = covering_address(e, run, step);
    masked_store(e->module, elements, address, 1, covering_mask(e, run, step, count));
}

// Before AVX-512, even a native masked store is slow on some CPUs, so only the very last vector of a row takes one.
static void store_tail(const Emitter *e, Run run, VectorStep step, const Vec *values, int count) {
    if (e->module->target->isa == ISA_AVX512) {
        store_partial(e, run, step, values, count);
        return;
    }
    Branch partial = branch_if(e, is_less(e, step.live, integer(e, step.lanes)), "partial");
    store_partial(e, run, step, values, count);
    branch_otherwise(e, &partial);
    store_full(e, run, step, values, count);
    branch_end(e, &partial);
}

void emit_store(const Emitter *e, Run run, VectorStep step, const Vec *values, int count) {
    if (count == QUAD && !quantity_is(run.stride, QUAD)) {
        store_quads(e, run, step, values);
        return;
    }
    bool is_dense = quantity_is(run.stride, count) || (count == 1 && quantity_is(run.stride, -1));
    if (!is_dense)
        for (int part = 0; part < step.parts; part++)
            store_lane_by_lane(e, run, step, part, interleave(e, values, count, part), count);
    else if (step.live)
        store_tail(e, run, step, values, count);
    else
        store_full(e, run, step, values, count);
}
