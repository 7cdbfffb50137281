#include "jit/plan/operand.h"

#include "lib/base/arguments.h"
#include "lib/base/arithmetic.h"
#include "lib/graph/spec.h"

Operand row_major_operand(const Type *type) {
    Operand operand = {.type = *type, .is_row_major = true, .high = type_bytes(type)};
    type_row_major_strides(type, operand.layout.stride);
    return operand;
}

jit_status operand_from_tensor(const jit_tensor *tensor, Operand *operand, jit_error *error) {
    Type type;
    TRY(make_type(tensor->dtype, tensor->rank, tensor->shape, 0, &type, error));
    *operand = row_major_operand(&type);
    if (!tensor->strides || !operand->high) return JIT_OK;
    int64_t low = 0, high = 1;
    for (int i = 0; i < type.rank; i++) {
        if (size_at(&type, i) == 1) continue;
        int64_t stride = tensor->strides[i], reach = 0;
        if (__builtin_mul_overflow(stride, size_at(&type, i) - 1, &reach) || reach > MAX_ELEMENTS - (high - low) ||
            reach < (high - low) - MAX_ELEMENTS)
            return fail(error, JIT_ERR_LIMIT, "its strides overflow the limit of 2^56 elements");
        *(reach < 0 ? &low : &high) += reach;
        operand->is_row_major &= stride == operand->layout.stride[i];
        operand->layout.stride[i] = stride;
    }
    operand->low = low * dtype_size(type.dtype);
    operand->high = high * dtype_size(type.dtype);
    return JIT_OK;
}

Operand part_of_operand(Operand whole, const Type *part) {
    Operand operand;
    const AxisSizes sizes = sizes_of(part);
    operand_from_tensor(&(jit_tensor){NULL, sizes.at, whole.layout.stride, part->rank, part->dtype}, &operand, NULL);
    return operand;
}

bool operands_equal(const Operand *a, const Operand *b) {
    return type_equal(&a->type, &b->type) &&
           !memcmp(a->layout.stride, b->layout.stride, (size_t)a->type.rank * sizeof(int64_t));
}

// Copies the elements along `axis` and all later axes. The axes from `run_axis` on form one contiguous run of `run`
// bytes.
static char *copy_axes(char *to, const char *from, const Operand *operand, int axis, int run_axis, size_t run) {
    if (axis == run_axis) return mempcpy(to, from, run);
    int64_t step = operand->layout.stride[axis] * dtype_size(operand->type.dtype);
    for (int64_t i = 0; i < size_at(&operand->type, axis); i++)
        to = copy_axes(to, from + i * step, operand, axis + 1, run_axis, run);
    return to;
}

void copy_to_row_major(void *destination, const void *source, const Operand *operand) {
    if (!operand->high) return;
    int run_axis = operand->type.rank;
    int64_t run = 1;
    while (run_axis && operand->layout.stride[run_axis - 1] == run) run *= size_at(&operand->type, --run_axis);
    copy_axes(destination, source, operand, 0, run_axis, (size_t)(run * dtype_size(operand->type.dtype)));
}
