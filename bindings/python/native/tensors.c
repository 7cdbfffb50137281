// Another library's tensors as ours, with no copy, and its OpenMP threads in place of our pool.
//
// DLPack's exchange API describes a tensor in one C call. It is newer than the dlpack.h of distributions, so the start
// of its layout, which is fixed for major version 1, is declared here.
#include "native.h"

#include <stdatomic.h>

enum { DL_MAJOR_VERSION = 1, DL_CPU = 1 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_BOOL = 6, DL_CODES = 7 };

typedef struct {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} DlTensor;

typedef struct {
    uint32_t major, minor;
    void *previous, *allocate, *to_managed, *from_managed;
    int (*describe)(void *object, DlTensor *tensor);
} DlExchange;

static jit_dtype dtype_from_dlpack(const DlTensor *tensor) {
    static const jit_dtype by_bytes[DL_CODES][9] = {
        [DL_INT] = {[1] = JIT_I8, [2] = JIT_I16, [4] = JIT_I32, [8] = JIT_I64},
        [DL_UINT] = {[1] = JIT_U8, [2] = JIT_U16, [4] = JIT_U32, [8] = JIT_U64},
        [DL_FLOAT] = {[2] = JIT_F16, [4] = JIT_F32, [8] = JIT_F64},
        [DL_BFLOAT] = {[2] = JIT_BF16},
        [DL_BOOL] = {[1] = JIT_BOOL},
    };
    return tensor->code < DL_CODES && tensor->bits <= 64 ? by_bytes[tensor->code][tensor->bits / 8] : 0;
}

static bool describe(PyObject *exchange, PyObject *object, DlTensor *tensor) {
    const DlExchange *api = PyCapsule_GetPointer(exchange, "dlpack_exchange_api");
    if (!api) return false;
    if (api->major == DL_MAJOR_VERSION && api->describe) return api->describe(object, tensor) == 0;
    return PyErr_Format(PyExc_NotImplementedError, "DLPack %u.%u cannot be read", api->major, api->minor), false;
}

static bool view_tensor(PyObject *exchange, PyObject *object, jit_tensor *tensor, Layout *layout) {
    DlTensor given;
    if (!describe(exchange, object, &given)) return false;
    if (given.device_type != DL_CPU || given.rank > JIT_MAX_RANK)
        return PyErr_Format(PyExc_TypeError, "expected a tensor on the CPU, of rank %d at most", JIT_MAX_RANK), false;
    for (int axis = 0; axis < given.rank; axis++) {
        layout->shape[axis] = given.shape[axis];
        layout->strides[axis] = given.strides[axis];
    }
    *tensor = (jit_tensor){given.data ? given.data + given.byte_offset : NULL, layout->shape, layout->strides,
                           given.rank, dtype_from_dlpack(&given)};
    return true;
}

bool view_foreign(PyObject *exchange, PyObject *object, const jit_spec *spec, jit_tensor *tensor, Layout *layout) {
    if (!PyLong_Check(object) && !PyFloat_Check(object)) return view_tensor(exchange, object, tensor, layout);
    *tensor = (jit_tensor){&layout->number, layout->shape, layout->strides, spec->rank, spec->dtype};
    if (spec->dtype == JIT_F64) {
        layout->number = PyFloat_AsDouble(object);
    } else {
        layout->shape[0] = PyLong_AsLongLong(object);
        layout->strides[0] = 0;
        tensor->data = layout->shape;
    }
    return !PyErr_Occurred();
}

// ---- Overlaps

typedef struct {
    uintptr_t start, end;
    bool is_written;
} Span;

static Span span_of(const DlTensor *tensor, bool is_written) {
    int64_t last = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] == 0) return (Span){0};
        last += (tensor->shape[axis] - 1) * tensor->strides[axis];
    }
    uintptr_t start = (uintptr_t)tensor->data + tensor->byte_offset;
    return (Span){start, start + (uintptr_t)(last + 1) * (tensor->bits / 8U), is_written};
}

static int compare_starts(const void *a, const void *b) {
    uintptr_t left = ((const Span *)a)->start, right = ((const Span *)b)->start;
    return (left > right) - (left < right);
}

static bool written_span_overlaps(Span *spans, size_t count) {
    qsort(spans, count, sizeof *spans, compare_starts);
    uintptr_t end = 0, written_end = 0;
    for (const Span *span = spans; span < spans + count; span++) {
        if (span->start < (span->is_written ? end : written_end)) return true;
        if (span->end > end) end = span->end;
        if (span->is_written && span->end > written_end) written_end = span->end;
    }
    return false;
}

static PyObject *writes_overlap(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *exchange = NULL, *arguments = NULL;
    const char *roles = NULL;
    if (!PyArg_ParseTuple(args, "OsO!", &exchange, &roles, &PyTuple_Type, &arguments)) return NULL;
    Span *spans = PyMem_Calloc(strlen(roles), sizeof *spans);
    if (!spans) return PyErr_NoMemory();
    size_t count = 0;
    for (Py_ssize_t i = 0; roles[i] && !PyErr_Occurred(); i++) {
        PyObject *object = roles[i] == '-' ? NULL : PyTuple_GetItem(arguments, i);
        DlTensor tensor;
        if (object && describe(exchange, object, &tensor)) spans[count++] = span_of(&tensor, roles[i] == 'w');
    }
    PyObject *result = PyErr_Occurred() ? NULL : PyBool_FromLong(written_span_overlaps(spans, count));
    PyMem_Free(spans);
    return result;
}

PyMethodDef tensor_functions[] = {{"writes_overlap", writes_overlap, METH_VARARGS, NULL}, {0}};

// ---- Threads

typedef void GompParallel(void (*body)(void *), void *argument, unsigned threads, unsigned flags);

typedef struct {
    void (*task)(void *argument, size_t index);
    void *argument;
    size_t count;
    atomic_size_t next;
} Job;

static void take_tasks(void *argument) {
    Job *job = argument;
    for (size_t index; (index = atomic_fetch_add(&job->next, 1)) < job->count;) job->task(job->argument, index);
}

// The team keeps its usual size however few tasks there are, because libgomp ends the threads that a team leaves out.
static void run_on_openmp(void *gomp_parallel, void (*task)(void *, size_t), void *argument, size_t count) {
    Job job = {task, argument, count, 0};
    ((GompParallel *)gomp_parallel)(take_tasks, &job, 0, 0);
}

jit_threads openmp_threads(void *gomp_parallel, size_t count) {
    return (jit_threads){sizeof(jit_threads), gomp_parallel, count, run_on_openmp};
}
