#include "codegen/emit/emitter.h"

#include "codegen/abi.h"

static bool is_constant(LLVMValueRef value, int64_t constant) {
    return LLVMIsAConstantInt(value) && LLVMConstIntGetSExtValue(value) == constant;
}

LLVMValueRef integer(const Emitter *e, int64_t value) { return LLVMConstInt(e->i64, (uint64_t)value, true); }

LLVMValueRef index_add(const Emitter *e, LLVMValueRef a, LLVMValueRef b) {
    return is_constant(b, 0) ? a : LLVMBuildNSWAdd(e->builder, a, b, "");
}

LLVMValueRef index_sub(const Emitter *e, LLVMValueRef a, LLVMValueRef b) {
    return is_constant(b, 0) ? a : LLVMBuildNSWSub(e->builder, a, b, "");
}

LLVMValueRef index_mul(const Emitter *e, LLVMValueRef a, LLVMValueRef b) {
    if (is_constant(a, 0) || is_constant(b, 1)) return a;
    return is_constant(b, 0) || is_constant(a, 1) ? b : LLVMBuildNSWMul(e->builder, a, b, "");
}

LLVMValueRef is_less(const Emitter *e, LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildICmp(e->builder, LLVMIntSLT, a, b, "");
}

LLVMValueRef choose(const Emitter *e, LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildSelect(e->builder, condition, a, b, "");
}

LLVMValueRef lesser(const Emitter *e, LLVMValueRef a, LLVMValueRef b) { return choose(e, is_less(e, a, b), a, b); }

LLVMTypeRef memory_type(const Emitter *e, jit_dtype dtype) {
    return element_type(e->module, dtype == JIT_BOOL ? JIT_U8 : dtype);
}

LLVMValueRef element_at(const Emitter *e, jit_dtype dtype, LLVMValueRef pointer, LLVMValueRef offset) {
    return is_constant(offset, 0) ? pointer : LLVMBuildGEP2(e->builder, memory_type(e, dtype), pointer, &offset, 1, "");
}

LLVMValueRef frame_field(const Emitter *e, size_t offset) {
    return element_at(e, JIT_U8, e->frame, integer(e, (int64_t)offset));
}

LLVMValueRef load_from(const Emitter *e, LLVMTypeRef type, LLVMValueRef pointer) {
    LLVMValueRef load = LLVMBuildLoad2(e->builder, type, pointer, "");
    LLVMSetAlignment(load, 1);
    return load;
}

LLVMValueRef store_to(const Emitter *e, LLVMValueRef value, LLVMValueRef pointer) {
    LLVMValueRef store = LLVMBuildStore(e->builder, value, pointer);
    LLVMSetAlignment(store, 1);
    return store;
}

void prefetch(const Emitter *e, LLVMValueRef first, int64_t bytes, Locality locality) {
    enum { CACHE_LINE = 64, FOR_READING = 0, OF_DATA = 1 };
    for (int64_t byte = 0; byte < bytes; byte += CACHE_LINE) {
        LLVMValueRef arguments[] = {element_at(e, JIT_U8, first, integer(e, byte)),
                                    LLVMConstInt(e->i32, FOR_READING, false), LLVMConstInt(e->i32, locality, false),
                                    LLVMConstInt(e->i32, OF_DATA, false)};
        call_intrinsic(e->module, "llvm.prefetch", (LLVMTypeRef[]){e->pointer}, 1, arguments, COUNT_OF(arguments));
    }
}

void add_metadata(const Emitter *e, LLVMValueRef instruction, const char *kind, LLVMValueRef operand_or_null) {
    LLVMContextRef context = e->module->context;
    LLVMMetadataRef operand = operand_or_null ? LLVMValueAsMetadata(operand_or_null) : NULL;
    LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(context, kind, (unsigned)strlen(kind)),
                    LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, &operand, operand != NULL)));
}

static LLVMValueRef load_invariant(const Emitter *e, LLVMTypeRef type, LLVMValueRef table, LLVMValueRef index) {
    LLVMValueRef load = LLVMBuildLoad2(e->builder, type, element_at(e, JIT_I64, table, index), "");
    add_metadata(e, load, "invariant.load", NULL);
    return load;
}

LLVMValueRef argument(const Emitter *e, LLVMTypeRef type, int index) {
    return load_invariant(e, type, e->arguments, integer(e, index));
}

LLVMValueRef quantity(const Emitter *e, Quantity quantity) {
    return quantity.is_argument ? argument(e, e->i64, quantity.value) : integer(e, quantity.value);
}

Branch branch_if(const Emitter *e, LLVMValueRef condition, const char *name) {
    Branch branch = {.end = add_block(e->module, "")};
    branch.otherwise = add_block(e->module, "");
    LLVMBasicBlockRef then = add_block(e->module, name);
    LLVMBuildCondBr(e->builder, condition, then, branch.otherwise);
    LLVMPositionBuilderAtEnd(e->builder, then);
    return branch;
}

void branch_otherwise(const Emitter *e, Branch *branch) {
    LLVMBuildBr(e->builder, branch->end);
    LLVMPositionBuilderAtEnd(e->builder, branch->otherwise);
    branch->otherwise = NULL;
}

void branch_end(const Emitter *e, Branch *branch) {
    if (branch->otherwise) branch_otherwise(e, branch);
    LLVMBuildBr(e->builder, branch->end);
    LLVMPositionBuilderAtEnd(e->builder, branch->end);
}

static LLVMValueRef phi_from(const Emitter *e, LLVMValueRef value, LLVMBasicBlockRef block, const char *name) {
    LLVMValueRef phi = LLVMBuildPhi(e->builder, LLVMTypeOf(value), name);
    LLVMAddIncoming(phi, &value, &block, 1);
    return phi;
}

LLVMValueRef loop_begin(const Emitter *e, CountedLoop *loop) {
    if (!loop->first) loop->first = integer(e, 0);
    if (loop->runs_once) return loop->index = loop->first;
    loop->before = LLVMGetInsertBlock(e->builder);
    loop->after = add_block(e->module, "");
    loop->body = add_block(e->module, loop->name);
    if (loop->may_be_empty)
        LLVMBuildCondBr(e->builder, is_less(e, loop->first, loop->limit), loop->body, loop->after);
    else
        LLVMBuildBr(e->builder, loop->body);
    LLVMPositionBuilderAtEnd(e->builder, loop->body);
    loop->phis = NEW(e->module->arena, LLVMValueRef, loop->carried_count);
    for (int i = 0; i < loop->carried_count; i++)
        loop->carried[i] = loop->phis[i] = phi_from(e, loop->carried[i], loop->before, "");
    return loop->index = phi_from(e, loop->first, loop->before, "i");
}

// Adds the back edge's value to a loop-carried phi, and returns the value that it has after the loop.
static LLVMValueRef carry_out(const Emitter *e, const CountedLoop *loop, LLVMValueRef phi, LLVMValueRef next,
                              LLVMBasicBlockRef latch) {
    LLVMAddIncoming(phi, &next, &latch, 1);
    if (!loop->may_be_empty) return next;
    LLVMValueRef last = phi_from(e, LLVMGetIncomingValue(phi, 0), loop->before, "");
    LLVMAddIncoming(last, &next, &latch, 1);
    return last;
}

// `freeze` emits no instruction, but hides the induction variable from LLVM's loop strength reduction. That pass would
// take much of the compile time for no gain, since a base plus a scaled index is already the addressing that we want.
LLVMValueRef advance(const Emitter *e, LLVMValueRef index, LLVMValueRef step) {
    return LLVMBuildFreeze(e->builder, index_add(e, index, step), "");
}

LLVMValueRef loop_end(const Emitter *e, CountedLoop *loop) {
    if (loop->runs_once) return index_add(e, loop->index, integer(e, loop->step));
    LLVMValueRef next = advance(e, loop->index, integer(e, loop->step));
    LLVMBasicBlockRef latch = LLVMGetInsertBlock(e->builder);
    LLVMBuildCondBr(e->builder, is_less(e, next, loop->limit), loop->body, loop->after);
    LLVMPositionBuilderAtEnd(e->builder, loop->after);
    for (int i = 0; i < loop->carried_count; i++)
        loop->carried[i] = carry_out(e, loop, loop->phis[i], loop->carried[i], latch);
    return carry_out(e, loop, loop->index, next, latch);
}

LLVMValueRef trip_count(const Emitter *e, const KernelLoop *loop) {
    LLVMValueRef extent = quantity(e, loop->extent);
    if (loop->tiled_by == NONE) return extent;
    LLVMValueRef total = quantity(e, loop->total);
    return lesser(e, extent, index_sub(e, total, index_mul(e, extent, e->index[loop->tiled_by])));
}

static LLVMValueRef base_address(const Emitter *e, const KernelAccess *access) {
    LLVMValueRef first = argument(e, e->i64, access->base);
    if (access->space == IN_NUMBERS) return first;
    if (access->space == IN_SCRATCH) return element_at(e, JIT_U8, e->scratch, first);
    LLVMValueRef buffer = load_invariant(e, e->pointer, frame_field(e, offsetof(KernelFrame, buffers)), first);
    return element_at(e, JIT_U8, buffer, argument(e, e->i64, access->base + 1));
}

static LLVMValueRef follow_leader(const Emitter *e, const KernelAccess *access, Addresses addresses) {
    return element_at(e, access->dtype, addresses[access->leader], integer(e, access->distance));
}

Addresses enter_loop(const Emitter *e, const Stage *stage, Addresses outside, int loop) {
    Addresses inside = NEW(e->module->arena, LLVMValueRef, stage->access_count);
    for (int i = 0; i < stage->access_count; i++) {
        const KernelAccess *access = &stage->accesses[i];
        if (access->leader != NONE) {
            inside[i] = quantity_is(access->stride[loop], 0) ? outside[i] : follow_leader(e, access, inside);
            continue;
        }
        LLVMValueRef offset = index_mul(e, e->index[loop], quantity(e, access->stride[loop]));
        inside[i] = access->space == IN_NUMBERS ? index_add(e, outside[i], offset)
                                                : element_at(e, access->dtype, outside[i], offset);
    }
    return inside;
}

Addresses stage_addresses(const Emitter *e, const Stage *stage, int shared_loops) {
    Addresses addresses = NEW(e->module->arena, LLVMValueRef, stage->access_count);
    for (int i = 0; i < stage->access_count; i++) {
        const KernelAccess *access = &stage->accesses[i];
        addresses[i] = access->leader == NONE ? base_address(e, access) : follow_leader(e, access, addresses);
    }
    for (int loop = 0; loop < shared_loops; loop++) addresses = enter_loop(e, stage, addresses, loop);
    return addresses;
}

void emit_plain_loops(Emitter *e, const Stage *stage, Addresses addresses, int first, int last, BlockEmitter body) {
    if (first == last) {
        body(e, stage, addresses);
        return;
    }
    CountedLoop loop = {"loop", .limit = trip_count(e, &stage->loops[first]), .step = 1};
    e->index[first] = loop_begin(e, &loop);
    emit_plain_loops(e, stage, enter_loop(e, stage, addresses, first), first + 1, last, body);
    loop_end(e, &loop);
}
