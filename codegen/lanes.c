// Detours, and the loop that passes lanes through stack memory to a scalar C function.
#include "codegen/lanes.h"

#include "codegen/elementwise.h"

#include <assert.h>

LLVMValueRef any_lane(Vec condition) {
    Module *module = condition.module;
    LLVMValueRef any = condition.part[0];
    for (int p = 1; p < condition.parts; p++) any = LLVMBuildOr(module->builder, any, condition.part[p], "");
    LLVMTypeRef type = vec_type(condition);
    return call_intrinsic(module, "llvm.vector.reduce.or", &type, 1, &any, 1);
}

void vec_add_incoming(Vec phi, Vec value, LLVMBasicBlockRef from) {
    for (int p = 0; p < phi.parts; p++) LLVMAddIncoming(phi.part[p], &value.part[p], &from, 1);
}

Vec vec_phi(Vec first, LLVMBasicBlockRef from) {
    Vec phi = first;
    for (int p = 0; p < phi.parts; p++) phi.part[p] = LLVMBuildPhi(phi.module->builder, vec_type(phi), "");
    vec_add_incoming(phi, first, from);
    return phi;
}

Detour detour_begin(Vec condition) {
    Module *module = condition.module;
    Detour detour = {condition, LLVMGetInsertBlock(module->builder), add_block(module, "usual")};
    LLVMBasicBlockRef rare = add_block(module, "rare");
    branch_rarely(module, any_lane(condition), rare, detour.join);
    LLVMPositionBuilderAtEnd(module->builder, rare);
    return detour;
}

void detour_end(Detour detour, Vec *values, const Vec *rare, int count) {
    Module *module = detour.condition.module;
    Vec *mixed = NEW(module->arena, Vec, count);
    for (int i = 0; i < count; i++) mixed[i] = vec_select(detour.condition, rare[i], values[i]);
    LLVMBasicBlockRef last = LLVMGetInsertBlock(module->builder);
    LLVMBuildBr(module->builder, detour.join);
    LLVMPositionBuilderAtEnd(module->builder, detour.join);
    for (int i = 0; i < count; i++) {
        values[i] = vec_phi(values[i], detour.from);
        vec_add_incoming(values[i], mixed[i], last);
    }
}

// The lanes of a Vec in an array on the stack. Bools are bytes there.
typedef struct {
    Vec stored;
    LLVMValueRef array;
} LaneArray;

static LLVMValueRef constant_i64(Module *module, int value) {
    return LLVMConstInt(element_type(module, JIT_I64), (uint64_t)value, false);
}

static LLVMValueRef place_in(LaneArray lanes, LLVMTypeRef unit, LLVMValueRef index) {
    return LLVMBuildGEP2(lanes.stored.module->builder, unit, lanes.array, &index, 1, "");
}

static LaneArray store_lanes(Vec x) {
    if (x.dtype == JIT_BOOL) x = vec_cast(LLVMZExt, x, JIT_U8);
    LaneArray lanes = {x, stack_slot(x.module, LLVMArrayType2(vec_type(x), (uint64_t)x.parts))};
    for (int p = 0; p < x.parts; p++)
        LLVMBuildStore(x.module->builder, x.part[p], place_in(lanes, vec_type(x), constant_i64(x.module, p)));
    return lanes;
}

static Vec load_lanes(LaneArray lanes, jit_dtype dtype) {
    Vec x = lanes.stored;
    for (int p = 0; p < x.parts; p++) {
        LLVMValueRef place = place_in(lanes, vec_type(x), constant_i64(x.module, p));
        x.part[p] = LLVMBuildLoad2(x.module->builder, vec_type(x), place, "");
    }
    if (dtype != JIT_BOOL) return x;
    return vec_compare_integers(LLVMIntNE, x, vec_constant(x.module, x.dtype, x.lanes, x.parts, (Scalar){0}));
}

static void call_on_lane(const ScalarFunction *function, LLVMValueRef address, const LaneArray *operands,
                         LaneArray results, LLVMValueRef lane) {
    Module *module = results.stored.module;
    int count = function->argument_count;
    LLVMTypeRef types[MAX_C_ARGUMENTS];
    LLVMValueRef arguments[MAX_C_ARGUMENTS];
    for (int i = 0; i < count; i++) {
        types[i] = element_type(module, operands[i].stored.dtype);
        arguments[i] = LLVMBuildLoad2(module->builder, types[i], place_in(operands[i], types[i], lane), "");
    }
    LLVMTypeRef result = element_type(module, results.stored.dtype);
    LLVMTypeRef signature = LLVMFunctionType(result, types, (unsigned)count, false);
    LLVMValueRef call = LLVMBuildCall2(module->builder, signature, address, arguments, (unsigned)count, "");
    for (int i = 0; i < count; i++) { // a callee compiled by Clang counts on arguments being extended to 32 bits
        if (dtype_size(function->arguments[i]) >= 4) continue;
        const char *extension = dtype_in(function->arguments[i], SIGNED_INTEGERS) ? "signext" : "zeroext";
        LLVMAddCallSiteAttribute(call, (unsigned)i + 1, enum_attribute(module, extension, 0));
    }
    LLVMBuildStore(module->builder, call, place_in(results, result, lane));
}

Vec emit_user_call(const ScalarFunction *function, LLVMValueRef address, const Vec *operands, LLVMValueRef live_lanes) {
    assert(function->argument_count >= 1);
    Vec x = operands[0];
    Module *module = x.module;
    LLVMBuilderRef builder = module->builder;
    LaneArray arrays[MAX_C_ARGUMENTS];
    for (int i = 0; i < function->argument_count; i++) arrays[i] = store_lanes(operands[i]);
    LaneArray results = store_lanes(vec_constant(module, function->result, x.lanes, x.parts, (Scalar){0}));
    LLVMValueRef end = constant_i64(module, x.lanes * x.parts);
    LLVMTypeRef i64 = LLVMTypeOf(end);
    if (live_lanes) end = call_intrinsic(module, "llvm.smin", &i64, 1, (LLVMValueRef[]){end, live_lanes}, 2);

    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder), done = add_block(module, "called");
    LLVMBasicBlockRef body = add_block(module, "call"), head = add_block(module, "next_lane");
    LLVMBuildBr(builder, head);
    LLVMPositionBuilderAtEnd(builder, head);
    LLVMValueRef lane = LLVMBuildPhi(builder, i64, "lane");
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, lane, end, ""), body, done);
    LLVMPositionBuilderAtEnd(builder, body);
    call_on_lane(function, address, arrays, results, lane);
    LLVMValueRef lanes[] = {constant_i64(module, 0), LLVMBuildAdd(builder, lane, constant_i64(module, 1), "")};
    LLVMAddIncoming(lane, lanes, (LLVMBasicBlockRef[]){before, body}, 2);
    LLVMBuildBr(builder, head);
    LLVMPositionBuilderAtEnd(builder, done);
    return load_lanes(results, function->result);
}

Vec patch_from_libm(Vec usual, Vec rare, const char *function, Vec x, Vec y) {
    Module *module = x.module;
    LLVMTypeRef type = element_type(module, x.dtype);
    const char *name = arena_printf(module->arena, "%s%s", function, x.dtype == JIT_F32 ? "f" : "");
    LLVMValueRef address =
        declare_external(module, name, LLVMFunctionType(type, (LLVMTypeRef[]){type, type}, 2, false));
    ScalarFunction signature = {.result = x.dtype, .arguments = {x.dtype, x.dtype}, .argument_count = 2};
    Detour detour = detour_begin(rare);
    Vec exact = emit_user_call(&signature, address, (Vec[]){x, y}, NULL);
    detour_end(detour, &usual, &exact, 1);
    return usual;
}
