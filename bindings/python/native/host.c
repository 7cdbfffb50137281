// Host ops that call back into Python: see _numpy/host_ops.py.
#include "native.h"

// A tuple of arrays over the tensors' own memory, which lasts only as long as the op's run.
static PyObject *view_tensors(const jit_tensor *tensors, size_t count, int flags) {
    PyObject *arrays = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; arrays && i < count; i++) {
        PyArray_Descr *descr = dtype_to_numpy(tensors[i].dtype);
        PyObject *array = descr ? PyArray_NewFromDescr(&PyArray_Type, descr, tensors[i].rank, tensors[i].shape, NULL,
                                                       tensors[i].data, flags, NULL)
                                : NULL;
        if (!array || PyTuple_SetItem(arrays, (Py_ssize_t)i, array) < 0) Py_CLEAR(arrays);
    }
    return arrays;
}

// The callback reports NumPy's errors in an output. Anything else, such as KeyboardInterrupt, stays set and ends the
// run.
static jit_status call_python(void *callback, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                              size_t output_count, jit_error *Py_UNUSED(error)) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *read = PyErr_Occurred() ? NULL : view_tensors(inputs, input_count, NPY_ARRAY_CARRAY_RO);
    PyObject *written = read ? view_tensors(outputs, output_count, NPY_ARRAY_CARRAY) : NULL;
    PyObject *result = written ? PyObject_CallFunctionObjArgs(callback, read, written, NULL) : NULL;
    jit_status status = result ? JIT_OK : JIT_ERR_HOST;
    Py_XDECREF(result);
    Py_XDECREF(written);
    Py_XDECREF(read);
    PyGILState_Release(state);
    return status;
}

static bool read_specs(PyObject *list, jit_spec *specs) {
    for (Py_ssize_t i = 0; i < Py_SIZE(list); i++) {
        PyArray_Descr *descr = NULL;
        PyObject *shape = NULL;
        if (!PyArg_ParseTuple(PyList_GetItem(list, i), "O!O!", &PyArrayDescr_Type, &descr, &PyTuple_Type, &shape))
            return false;
        specs[i] = (jit_spec){.dtype = dtype_from_numpy(descr), .rank = (int32_t)Py_SIZE(shape)};
        for (int axis = 0; axis < specs[i].rank && axis < JIT_MAX_RANK; axis++) // the library refuses a higher rank
            specs[i].shape[axis] = int_item(shape, axis);
    }
    return !PyErr_Occurred();
}

static jit_status infer_as_inputs(void *Py_UNUSED(callback), const jit_spec *inputs, size_t Py_UNUSED(input_count),
                                  jit_spec *outputs, size_t output_count, jit_error *Py_UNUSED(error)) {
    memcpy(outputs, inputs, output_count * sizeof *outputs);
    return JIT_OK;
}

// With an empty list of outputs, the op has one like each operand. The caller keeps the callback alive for as long as
// any program has the op.
static PyObject *graph_apply_host(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule = NULL, *callback = NULL, *operands = NULL, *outputs = NULL, *result = NULL;
    jit_host_op op = {.size = sizeof op, .run = call_python};
    if (!PyArg_ParseTuple(args, "OsOO!O!", &capsule, &op.name, &callback, &PyList_Type, &operands, &PyList_Type,
                          &outputs))
        return NULL;
    jit_graph *graph = graph_from_python(capsule);
    jit_id *ids = graph ? read_ids(operands) : NULL;
    if (!ids) return NULL;
    jit_spec *specs = PyMem_Calloc((size_t)Py_SIZE(outputs), sizeof *specs);
    op.context = callback, op.outputs = specs, op.output_count = (size_t)Py_SIZE(outputs);
    if (!op.output_count) op.outputs = NULL, op.infer = infer_as_inputs, op.output_count = (size_t)Py_SIZE(operands);
    if (!specs)
        PyErr_NoMemory();
    else if (read_specs(outputs, specs))
        result = value_to_python(graph, jit_graph_apply_host(graph, &op, ids, (size_t)Py_SIZE(operands)));
    PyMem_Free(specs);
    PyMem_Free(ids);
    return result;
}

PyMethodDef host_functions[] = {{"graph_apply_host", graph_apply_host, METH_VARARGS, NULL}, {0}};
