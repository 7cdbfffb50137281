#include "test/support/placement.h"

#include "lib/base/arithmetic.h"
#include "test/support/test.h"

#include <sys/mman.h>
#include <unistd.h>

enum { PATTERN = 0xa5 };

typedef struct {
    char *start;
    size_t size;
} Mapping;

static void unmap(void *mapping) { munmap(((Mapping *)mapping)->start, ((Mapping *)mapping)->size); }

static char *fenced_memory(Arena *arena, size_t size, bool begins_at_fence) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = (size_t)round_up((int64_t)size, (int64_t)page);
    Mapping *mapping = NEW(arena, Mapping, 1);
    mapping->size = usable + 2 * page;
    mapping->start = mmap(NULL, mapping->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(mapping->start != MAP_FAILED);
    arena_defer(arena, unmap, mapping);
    ck_assert_int_eq(mprotect(mapping->start + page, usable, PROT_READ | PROT_WRITE), 0);
    return memset(mapping->start + page + (begins_at_fence ? 0 : usable - size), PATTERN, size);
}

static void random_strides(Random *random, const Type *type, int64_t *strides) {
    int64_t order[JIT_MAX_RANK], span = 1;
    bool is_transposed = one_in(random, 2);
    random_permutation(random, type->rank, order);
    for (int i = type->rank - 1; i >= 0; i--) {
        int64_t axis = is_transposed ? order[i] : i;
        if (one_in(random, 6)) span *= 2 + random_below(random, 2);
        strides[axis] = one_in(random, 5) ? -span : span;
        span *= max64(size_at(type, (int)axis), 1) + one_in(random, 4);
    }
}

Placement *place(Arena *arena, Random *random, const Type *type, bool is_dense, uint64_t repeated_axes) {
    Placement *placement = NEW(arena, Placement, 1);
    placement->type = *type;
    placement->sizes = sizes_of(type);
    if (is_dense)
        type_row_major_strides(type, placement->strides);
    else
        random_strides(random, type, placement->strides);
    EACH_BIT (axis, is_dense ? 0 : repeated_axes) placement->strides[axis] = 0;
    int64_t lowest = 0, end = type_elements(type) > 0;
    for (int axis = 0; axis < type->rank && end; axis++) {
        int64_t reach = (size_at(type, axis) - 1) * placement->strides[axis];
        *(reach < 0 ? &lowest : &end) += reach;
    }
    placement->size = (size_t)((end - lowest) * dtype_size(type->dtype));
    placement->memory = fenced_memory(arena, placement->size, one_in(random, 4));
    placement->data = placement->memory - lowest * dtype_size(type->dtype);
    return placement;
}

jit_tensor placed_tensor(const Placement *placement) {
    const Type *type = &placement->type;
    return (jit_tensor){placement->data, placement->sizes.at, placement->strides, type->rank, type->dtype};
}

static char *element_at(const Placement *placement, int64_t index) {
    int64_t offset = 0;
    for (int axis = placement->type.rank - 1; axis >= 0; axis--) {
        offset += index % size_at(&placement->type, axis) * placement->strides[axis];
        index /= size_at(&placement->type, axis);
    }
    return placement->data + offset * dtype_size(placement->type.dtype);
}

void placement_write(const Placement *placement, const Tensor *tensor) {
    int size = dtype_size(tensor->type.dtype);
    for (int64_t i = 0, count = type_elements(&tensor->type); i < count; i++)
        memcpy(element_at(placement, i), (const char *)tensor->data + i * size, (size_t)size);
}

Tensor placement_read(Arena *arena, const Placement *placement) {
    Tensor tensor = tensor_create(arena, &placement->type);
    int size = dtype_size(tensor.type.dtype);
    for (int64_t i = 0, count = type_elements(&tensor.type); i < count; i++)
        memcpy((char *)tensor.data + i * size, element_at(placement, i), (size_t)size);
    return tensor;
}

bool placement_gaps_are_intact(Arena *arena, const Placement *placement) {
    Tensor pattern = tensor_create(arena, &placement->type);
    if (pattern.blob->size) memset(pattern.data, PATTERN, pattern.blob->size);
    placement_write(placement, &pattern);
    for (size_t i = 0; i < placement->size; i++)
        if ((unsigned char)placement->memory[i] != PATTERN) return false;
    return true;
}
