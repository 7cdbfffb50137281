// NumPy's arrays and dtypes as ours, and back.
#include "native.h"

static const int numpy_types[] = {
    [JIT_BOOL] = NPY_BOOL,  [JIT_I8] = NPY_INT8,     [JIT_I16] = NPY_INT16,   [JIT_I32] = NPY_INT32,
    [JIT_I64] = NPY_INT64,  [JIT_U8] = NPY_UINT8,    [JIT_U16] = NPY_UINT16,  [JIT_U32] = NPY_UINT32,
    [JIT_U64] = NPY_UINT64, [JIT_F16] = NPY_FLOAT16, [JIT_F32] = NPY_FLOAT32, [JIT_F64] = NPY_FLOAT64,
};

// NumPy has no bfloat16 of its own; ml_dtypes registers one.
static bool is_bfloat16(const PyArray_Descr *descr) {
    static int known_type = NPY_NOTYPE;
    if (descr->type_num == known_type) return true;
    PyObject *name = PyType_GetName(descr->typeobj);
    if (!name) PyErr_Clear();
    if (name && PyUnicode_CompareWithASCIIString(name, "bfloat16") == 0) known_type = descr->type_num;
    Py_XDECREF(name);
    return descr->type_num == known_type;
}

jit_dtype dtype_from_numpy(PyArray_Descr *descr) {
    int type = descr->type_num;
    if (PyTypeNum_ISUSERDEF(type)) return is_bfloat16(descr) ? JIT_BF16 : 0;
    if (type == NPY_LONGLONG) return JIT_I64;
    if (type == NPY_ULONGLONG) return JIT_U64;
    if (type == NPY_BOOL) return JIT_BOOL;
    for (jit_dtype dtype = JIT_F64; dtype > JIT_BOOL; dtype--)
        if (numpy_types[dtype] == type) return dtype;
    return 0;
}

PyArray_Descr *dtype_to_numpy(jit_dtype dtype) {
    if (dtype != JIT_BF16) return PyArray_DescrFromType(numpy_types[dtype]);
    PyObject *module = PyImport_ImportModule("ml_dtypes");
    PyObject *type = module ? PyObject_GetAttrString(module, "bfloat16") : NULL;
    PyArray_Descr *descr = NULL;
    if (type) PyArray_DescrConverter(type, &descr);
    Py_XDECREF(type);
    Py_XDECREF(module);
    return descr;
}

// Each of our dtypes is aligned to its size, so the strides of an aligned array are whole elements.
bool is_direct(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    return PyArray_CheckExact(object) && PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array) &&
           PyArray_NDIM(array) <= JIT_MAX_RANK && dtype_from_numpy(PyArray_DESCR(array));
}

bool view_array(PyObject *object, jit_tensor *tensor, Layout *layout) {
    if (!is_direct(object))
        return PyErr_SetString(PyExc_TypeError, "expected a plain, aligned array of numbers"), false;
    PyArrayObject *array = (PyArrayObject *)object;
    int rank = PyArray_NDIM(array), size_bits = __builtin_ctzll((uint64_t)PyArray_ITEMSIZE(array));
    for (int axis = 0; axis < rank; axis++) {
        layout->shape[axis] = PyArray_DIM(array, axis);
        layout->strides[axis] = PyArray_STRIDE(array, axis) >> size_bits;
    }
    *tensor = (jit_tensor){PyArray_DATA(array), layout->shape, PyArray_IS_C_CONTIGUOUS(array) ? NULL : layout->strides,
                           rank, dtype_from_numpy(PyArray_DESCR(array))};
    return true;
}

PyObject *spec_to_python(const jit_spec *spec) {
    PyObject *shape = spec->rank < 0 ? Py_NewRef(Py_None) : PyArray_IntTupleFromIntp(spec->rank, spec->shape);
    return shape ? Py_BuildValue("NN", dtype_to_numpy(spec->dtype), shape) : NULL;
}

static PyObject *dtype_code(PyObject *Py_UNUSED(module), PyObject *args) {
    PyArray_Descr *descr = NULL;
    return PyArg_ParseTuple(args, "O!", &PyArrayDescr_Type, &descr) ? PyLong_FromLong(dtype_from_numpy(descr)) : NULL;
}

// The address of its first byte, or the one past its last.
static uintptr_t end_of(PyArrayObject *array, bool is_upper) {
    uintptr_t end = (uintptr_t)PyArray_DATA(array) + (is_upper ? (uintptr_t)PyArray_ITEMSIZE(array) : 0);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++)
        if ((PyArray_STRIDE(array, axis) > 0) == is_upper)
            end += (uintptr_t)(PyArray_STRIDE(array, axis) * (PyArray_DIM(array, axis) - 1));
    return end;
}

// It runs before every call that writes to an argument, and np.shares_memory takes longer than a small call does.
static PyObject *share_memory(PyObject *Py_UNUSED(module), PyObject *args) {
    PyArrayObject *a = NULL, *b = NULL;
    if (!PyArg_ParseTuple(args, "O!O!", &PyArray_Type, &a, &PyArray_Type, &b)) return NULL;
    if (end_of(a, true) <= end_of(b, false) || end_of(b, true) <= end_of(a, false)) Py_RETURN_FALSE;
    PyObject *numpy = PyImport_ImportModule("numpy");
    PyObject *answer = numpy ? PyObject_CallMethod(numpy, "shares_memory", "OO", a, b) : NULL;
    Py_XDECREF(numpy);
    return answer;
}

PyMethodDef array_functions[] = {
    {"dtype_code", dtype_code, METH_VARARGS, NULL},
    {"share_memory", share_memory, METH_VARARGS, NULL},
    {0},
};
