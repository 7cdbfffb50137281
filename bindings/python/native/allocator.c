// Memory for outputs. Large ones start on a cache line, and a few freed blocks are kept for the next call, because the
// page faults of a fresh block cost more than most kernels. NumPy calls all of this with the GIL held.
#include "native.h"

#include <sys/mman.h>

enum {
    LARGE_BYTES = 16 << 10, // NumPy's own allocator is quicker below this
    LINE_BYTES = 64,
    HUGE_PAGE_BYTES = 2 << 20,
    KEPT_BLOCKS = 8,
    KEPT_BYTES = 256 << 20,
};

typedef struct {
    void *memory;
    size_t size;
} Block;

static struct {
    Block blocks[KEPT_BLOCKS]; // the oldest first
    size_t count, bytes;
} kept;

static void *take_kept(size_t index) {
    Block block = kept.blocks[index];
    for (kept.count--; index < kept.count; index++) kept.blocks[index] = kept.blocks[index + 1];
    kept.bytes -= block.size;
    return block.memory;
}

static void *allocate(void *Py_UNUSED(context), size_t size) {
    for (size_t i = kept.count; i--;)
        if (kept.blocks[i].size == size) return take_kept(i);
    bool is_huge = size >= 2 * (size_t)HUGE_PAGE_BYTES;
    void *memory = NULL;
    if (posix_memalign(&memory, is_huge ? HUGE_PAGE_BYTES : LINE_BYTES, size) != 0) return NULL;
    if (is_huge) madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static void *allocate_zeros(void *Py_UNUSED(context), size_t count, size_t size) { return calloc(count, size); }

static void *reallocate(void *Py_UNUSED(context), void *memory, size_t size) { return realloc(memory, size); }

static void release(void *Py_UNUSED(context), void *memory, size_t size) {
    if (size > KEPT_BYTES || (uintptr_t)memory % LINE_BYTES) { // ndarray.resize may have moved it
        free(memory);
        return;
    }
    while (kept.count == KEPT_BLOCKS || kept.bytes + size > KEPT_BYTES) free(take_kept(0));
    kept.blocks[kept.count++] = (Block){memory, size};
    kept.bytes += size;
}

// Makes `handler` NumPy's allocator on this thread, and takes its reference.
static void restore_handler(PyObject *handler) {
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(PyDataMem_SetHandler(handler));
    Py_DECREF(handler);
    PyErr_Restore(type, value, traceback);
}

static PyObject *install_handler(void) {
    static PyDataMem_Handler handler = {"jitfuse", 1, {NULL, allocate, allocate_zeros, reallocate, release}};
    static PyObject *capsule;
    if (!capsule) capsule = PyCapsule_New(&handler, "mem_handler", NULL);
    return capsule ? PyDataMem_SetHandler(capsule) : NULL;
}

static bool is_column_major(const jit_tensor *tensor) {
    if (!tensor->strides) return false;
    int64_t stride = 1;
    for (int axis = 0; axis < tensor->rank; stride *= tensor->shape[axis++])
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride) return false;
    return true;
}

// Whether the axes that both have, two at least, are within a factor of two, as after a stencil, a pad or a pool.
static bool has_similar_shape(const jit_spec *spec, const jit_tensor *input) {
    int axis = 0;
    for (; axis < spec->rank && axis < input->rank; axis++)
        if (spec->shape[axis] / 2 > input->shape[axis] || input->shape[axis] / 2 > spec->shape[axis]) return false;
    return axis >= 2;
}

static bool follows_column_major(const jit_spec *spec, const jit_tensor *inputs, size_t count) {
    bool suits = false;
    for (const jit_tensor *input = inputs; input < inputs + count; input++) {
        if (!has_similar_shape(spec, input)) continue;
        if (!is_column_major(input)) return false;
        suits = true;
    }
    return suits;
}

static bool suits_column_major(const jit_spec *spec, Order order, const jit_tensor *inputs, size_t count) {
    if (order == ORDER_AS_INPUTS) return follows_column_major(spec, inputs, count);
    if (order != ORDER_AS_TRANSPOSED_INPUTS) return order == ORDER_FORTRAN;
    jit_spec transposed = *spec;
    for (int axis = 0; axis < spec->rank; axis++) transposed.shape[axis] = spec->shape[spec->rank - 1 - axis];
    return !follows_column_major(&transposed, inputs, count);
}

PyObject *allocate_array(const jit_spec *spec, Order order, const jit_tensor *inputs, size_t count) {
    PyArray_Descr *descr = dtype_to_numpy(spec->dtype);
    if (!descr) return NULL;
    double bytes = (double)PyDataType_ELSIZE(descr);
    for (int axis = 0; axis < spec->rank; axis++) bytes *= (double)spec->shape[axis];
    PyObject *previous = bytes >= LARGE_BYTES ? install_handler() : NULL;
    if (bytes >= LARGE_BYTES && !previous) return Py_DECREF(descr), NULL;
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, descr, spec->rank, spec->shape, NULL, NULL,
                                           suits_column_major(spec, order, inputs, count), NULL);
    if (previous) restore_handler(previous);
    return array;
}
