// jitfuse._native: the public C API as Python functions, and the whole path of a call that has been seen before.
// _native.pyi describes what Python sees. A function that returns a pointer or `bool` fails with an exception set,
// unless it says otherwise.
#pragma once

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL jitfuse_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <jitfuse/jitfuse.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

// ---- module.c

PyObject *raise_error(const jit_error *error); // always NULL
PyObject *decode(const char *text);            // a name from a file need not be valid UTF-8

// ---- arrays.c

// What a jit_tensor points to. It is a copy, as another thread may reshape an array while the GIL is released.
typedef struct {
    int64_t shape[JIT_MAX_RANK], strides[JIT_MAX_RANK];
    double number;
} Layout;

jit_dtype dtype_from_numpy(PyArray_Descr *descr); // 0, with no exception, if there is none
PyArray_Descr *dtype_to_numpy(jit_dtype dtype);
// Whether kernels can use the object as it is: a plain, aligned ndarray of one of our dtypes. Sets no exception.
bool is_direct(PyObject *object);
bool view_array(PyObject *object, jit_tensor *tensor, Layout *layout);
PyObject *spec_to_python(const jit_spec *spec);
extern PyMethodDef array_functions[];

// ---- allocator.c

typedef enum { ORDER_AS_INPUTS, ORDER_AS_TRANSPOSED_INPUTS, ORDER_C, ORDER_FORTRAN } Order; // see compiled.py

// As in NumPy, an output lies in memory as the inputs that it follows do, which saves the kernel a transpose.
PyObject *allocate_array(const jit_spec *spec, Order order, const jit_tensor *inputs, size_t count);

// ---- graph.c

jit_graph *graph_from_python(PyObject *capsule);
jit_id *read_ids(PyObject *list); // the caller frees them with PyMem_Free
PyObject *value_to_python(const jit_graph *graph, jit_id value);
extern PyMethodDef graph_functions[];

// ---- host.c

extern PyMethodDef host_functions[];

// ---- nesting.c

PyObject *take_apart(PyObject *thing, PyObject *leaves); // appends to that list, and returns the structure
extern PyMethodDef nesting_functions[];

// ---- guards.c. Variants, guards and watches are the named tuples of _calls/compiled.py and _calls/watches.py.

enum {
    VARIANT_KEY,
    VARIANT_GUARDS,
    VARIANT_PROGRAM,
    VARIANT_FINISH,
    VARIANT_CONDITIONS,
    VARIANT_WATCHES,
    VARIANT_MUST_FINISH,
    VARIANT_WRITES,
    VARIANT_ORDERS
};
enum { GUARD_KIND, GUARD_EXPECTED, GUARD_SHAPE };
typedef enum { GUARD_ARRAY, GUARD_NUMBER, GUARD_PINNED_NUMBER, GUARD_STATIC } GuardKind;

static inline long int_item(PyObject *tuple, Py_ssize_t index) { return PyLong_AsLong(PyTuple_GetItem(tuple, index)); }

// Sets no exception: what cannot be read has changed.
bool variant_accepts(PyObject *variant, PyObject *key, PyObject *arguments);
extern PyMethodDef guard_functions[];

// ---- program.c

// The tensors of one call: inputs, then outputs.
typedef struct {
    jit_tensor *tensors;
    Layout *layouts;
    jit_spec *specs; // of the outputs
} Ports;

typedef struct {
    jit_program *handle;
    size_t input_count, output_count;
    Ports latest; // the inputs of the latest run, without their data, for dumps
    bool has_run, has_sizes_from_data;
    int quick_runs; // how many more runs at the latest shapes count as quick without being timed
} Program;

Program *program_from_python(PyObject *capsule);
bool allocate_ports(const Program *program, Ports *ports); // one block, which starts at `tensors`
extern PyMethodDef program_functions[];

// ---- run.c

// Every argument that is not static is an input.
bool view_inputs(const Program *program, PyObject *guards, PyObject *arguments, const Ports *ports);
// Cannot fail. Returns whether the inputs' shapes were those of `copy` already.
bool copy_layouts(const Program *program, const Ports *ports, const Ports *copy);
// `out` is None, an array or a tuple of arrays.
PyObject *run_variant(PyObject *variant, PyObject *arguments, PyObject *out);
extern PyMethodDef run_functions[];

// ---- tensors.c

// A tensor that DLPack's exchange API can describe, or a Python number for a port of this spec. An integer for a port
// of rank 1 is that port's size, which is how a size that belongs to no tensor becomes a dim.
bool view_foreign(PyObject *exchange, PyObject *object, const jit_spec *spec, jit_tensor *tensor, Layout *layout);
jit_threads openmp_threads(void *gomp_parallel, size_t count);
extern PyMethodDef tensor_functions[];

// ---- dispatcher.c

extern PyType_Spec dispatcher_spec;
extern PyMethodDef dispatcher_functions[];
