#include "codegen/emit/multiply.h"

#include "codegen/elementwise.h"

static jit_dtype group_dtype(const Multiplier *multiplier, jit_dtype element) {
    if (multiplier->group == 1) return element;
    return multiplier->group * dtype_size(element) == 2 ? JIT_I16 : JIT_I32;
}

// The same bits, as lanes of another size.
static Vec regrouped(Vec x, jit_dtype dtype) {
    x.lanes = x.lanes * dtype_size(x.dtype) / dtype_size(dtype);
    return vec_cast(LLVMBitCast, x, dtype);
}

Vec load_left_factors(const Emitter *e, const Multiplier *multiplier, LLVMValueRef first, Quantity stride,
                      VectorStep step) {
    return emit_load(e, (Run){group_dtype(multiplier, multiplier->left), first, .stride = stride}, step);
}

static Vec with_number(OpCode op, Vec x, int64_t number) {
    return emit_elementwise(op, x.dtype,
                            (Vec[]){x, vec_constant(x.module, x.dtype, x.lanes, x.parts, (Scalar){.i = number})});
}

// If bytes are to be widened, that comes first, since x86 has no shift of bytes.
static Vec field_in(Vec bytes, RightElements elements, jit_dtype wanted) {
    int64_t bits = 8 / elements.fields;
    Vec x = dtype_size(wanted) == 1 ? bytes
                                    : emit_elementwise(OP_ASTYPE, dtype_in(wanted, FLOATS) ? JIT_I32 : wanted, &bytes);
    if (elements.field) x = with_number(OP_BITWISE_RIGHT_SHIFT, x, elements.field * bits);
    return elements.field == elements.fields - 1 ? x : with_number(OP_BITWISE_AND, x, (1 << bits) - 1);
}

Vec load_right_factors(const Emitter *e, const Multiplier *multiplier, RightElements elements, LLVMValueRef first,
                       VectorStep step) {
    Run run = {group_dtype(multiplier, elements.stored), first, .stride = {.value = 1}};
    Vec x = regrouped(emit_load(e, run, step), elements.stored);
    if (elements.fields > 1) x = field_in(x, elements, multiplier->right);
    return regrouped(emit_elementwise(OP_ASTYPE, multiplier->right, &x), multiplier->sum);
}

// LLVM's versions disagree on whether the factors are vectors of bytes or of groups, so the declaration decides.
static LLVMValueRef call_on_groups(Module *module, const char *name, LLVMValueRef *arguments, int count) {
    LLVMTypeRef sum = LLVMTypeOf(arguments[0]), parameters[3];
    LLVMTypeRef overloads[] = {sum,
                               LLVMVectorType(element_type(module, JIT_I8), (unsigned)module->target->vector_bytes)};
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    LLVMValueRef function =
        LLVMGetIntrinsicDeclaration(module->module, id, overloads, LLVMIntrinsicIsOverloaded(id) ? 2 : 0);
    LLVMGetParamTypes(LLVMGlobalGetValueType(function), parameters);
    for (int i = 0; i < count; i++) arguments[i] = LLVMBuildBitCast(module->builder, arguments[i], parameters[i], "");
    return call_function(module, function, arguments, count);
}

// Four products of a byte and a field come to at most 4 * 128 * 15. Multiplying such sums by 1 widens and adds them.
static Vec add_pairs(const Multiplier *multiplier, const Vec *left, const Vec *right, Vec sum) {
    Module *module = sum.module;
    Vec pairs = sum, ones = vec_constant(module, JIT_I16, 2 * sum.lanes, sum.parts, (Scalar){.i = 1});
    for (int field = 0; field < fields_at_once(multiplier); field++)
        for (int part = 0; part < sum.parts; part++) {
            LLVMValueRef arguments[] = {right[field].part[part], left[field].part[part]};
            LLVMValueRef own = call_on_groups(module, multiplier->intrinsic[module->target->isa], arguments, 2);
            pairs.part[part] = field ? LLVMBuildAdd(module->builder, pairs.part[part], own, "") : own;
        }
    const Multiplier *widening = find_multiplier(module->target, (Factors){JIT_I32, JIT_I16, .right = JIT_I16}, 2);
    return add_products(widening, &pairs, &ones, sum);
}

Vec add_products(const Multiplier *multiplier, const Vec *lefts, const Vec *rights, Vec sum) {
    if (multiplier->form == GIVES_PAIRS) return add_pairs(multiplier, lefts, rights, sum);
    Vec left = *lefts, right = *rights;
    Module *module = sum.module;
    const char *intrinsic = multiplier->intrinsic[module->target->isa];
    if (!intrinsic && dtype_in(sum.dtype, FLOATS) && module->target->has_fma)
        return vec_intrinsic("llvm.fma", (Vec[]){left, right, sum}, 3);
    if (!intrinsic)
        return emit_elementwise(OP_ADD, sum.dtype,
                                (Vec[]){sum, emit_elementwise(OP_MULTIPLY, sum.dtype, (Vec[]){left, right})});
    for (int part = 0; part < sum.parts; part++) {
        bool swaps = multiplier->form == TAKES_RIGHT_FIRST;
        LLVMValueRef arguments[] = {sum.part[part], (swaps ? right : left).part[part],
                                    (swaps ? left : right).part[part]};
        sum.part[part] =
            multiplier->form == GIVES_PRODUCTS
                ? LLVMBuildAdd(module->builder, sum.part[part], call_on_groups(module, intrinsic, arguments + 1, 2), "")
                : call_on_groups(module, intrinsic, arguments, 3);
    }
    return sum;
}
