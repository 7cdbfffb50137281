// Building and reading graphs. A graph is a capsule, and a value is its jit_id.
#include "native.h"

enum { MAX_ATTRS = 8, MAX_INTS = 2 * JIT_MAX_RANK };

static const char capsule_name[] = "jitfuse.graph";

jit_graph *graph_from_python(PyObject *capsule) { return PyCapsule_GetPointer(capsule, capsule_name); }

static int convert_graph(PyObject *capsule, void *graph) {
    *(jit_graph **)graph = graph_from_python(capsule);
    return *(jit_graph **)graph != NULL;
}

static void destroy_graph(PyObject *capsule) { jit_graph_destroy(graph_from_python(capsule)); }

static PyObject *graph_to_python(jit_graph *graph) {
    PyObject *capsule = graph ? PyCapsule_New(graph, capsule_name, destroy_graph) : PyErr_NoMemory();
    if (!capsule) jit_graph_destroy(graph);
    return capsule;
}

PyObject *value_to_python(const jit_graph *graph, jit_id value) {
    jit_error error;
    return jit_graph_status(graph, &error) == JIT_OK ? PyLong_FromUnsignedLongLong(value) : raise_error(&error);
}

static PyObject *graph_create(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return graph_to_python(jit_graph_create());
}

static PyObject *graph_read(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
    jit_graph *graph = NULL;
    jit_error error;
    PyThreadState *thread = PyEval_SaveThread();
    jit_status status = jit_graph_load(NULL, path, &graph, &error);
    PyEval_RestoreThread(thread);
    return status == JIT_OK ? graph_to_python(graph) : raise_error(&error);
}

static PyObject *graph_parse(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    PyObject *bytes = NULL;
    if (!PyArg_ParseTuple(args, "sS", &name, &bytes)) return NULL;
    const char *data = PyBytes_AsString(bytes);
    size_t size = (size_t)PyBytes_Size(bytes);
    jit_graph *graph = NULL;
    jit_error error;
    PyThreadState *thread = PyEval_SaveThread();
    jit_status status = jit_graph_parse(NULL, name, data, size, &graph, &error);
    PyEval_RestoreThread(thread);
    return status == JIT_OK ? graph_to_python(graph) : raise_error(&error);
}

// Returns how many there are, or -1.
static int read_ints(PyObject *tuple, int64_t ints[MAX_INTS]) {
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count > MAX_INTS) PyErr_Format(PyExc_ValueError, "%zd axes are past the limit of rank %d", count, JIT_MAX_RANK);
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) ints[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    return PyErr_Occurred() ? -1 : (int)count;
}

// A dtype of NumPy, or our name for one, since NumPy has no bfloat16 of its own.
static int convert_dtype(PyObject *object, void *result) {
    jit_dtype *dtype = result;
    if (PyArray_DescrCheck(object)) return *dtype = dtype_from_numpy((PyArray_Descr *)object), true;
    const char *name = PyUnicode_AsUTF8AndSize(object, NULL);
    for (*dtype = JIT_F64; name && *dtype && strcmp(name, jit_dtype_name(*dtype)) != 0;) --*dtype;
    return name != NULL;
}

static PyObject *graph_dim(PyObject *Py_UNUSED(module), PyObject *args) {
    jit_graph *graph = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "O&s", convert_graph, &graph, &name)) return NULL;
    return PyLong_FromLongLong(jit_graph_dim(graph, name));
}

static PyObject *graph_input(PyObject *Py_UNUSED(module), PyObject *args) {
    jit_graph *graph = NULL;
    const char *name = NULL;
    jit_dtype dtype = 0;
    PyObject *dims = NULL;
    if (!PyArg_ParseTuple(args, "O&sO&O", convert_graph, &graph, &name, convert_dtype, &dtype, &dims)) return NULL;
    int64_t shape[MAX_INTS];
    int rank = read_ints(dims, shape);
    return rank < 0 ? NULL : value_to_python(graph, jit_graph_input(graph, name, dtype, rank, shape));
}

static PyObject *graph_constant(PyObject *Py_UNUSED(module), PyObject *args) {
    jit_graph *graph = NULL;
    PyObject *array = NULL;
    jit_tensor tensor;
    Layout layout;
    if (!PyArg_ParseTuple(args, "O&O", convert_graph, &graph, &array) || !view_array(array, &tensor, &layout))
        return NULL;
    return value_to_python(graph, jit_graph_constant(graph, &tensor));
}

static PyObject *graph_output(PyObject *Py_UNUSED(module), PyObject *args) {
    jit_graph *graph = NULL;
    const char *name = NULL;
    unsigned long long value = 0;
    if (!PyArg_ParseTuple(args, "O&sK", convert_graph, &graph, &name, &value)) return NULL;
    jit_graph_output(graph, name, value);
    return value_to_python(graph, value);
}

static PyObject *graph_spec(PyObject *Py_UNUSED(module), PyObject *args) {
    jit_graph *graph = NULL;
    unsigned long long value = 0;
    if (!PyArg_ParseTuple(args, "O&K", convert_graph, &graph, &value)) return NULL;
    jit_spec spec;
    jit_error error;
    return jit_graph_spec(graph, value, &spec, &error) == JIT_OK ? spec_to_python(&spec) : raise_error(&error);
}

typedef struct {
    jit_attr items[MAX_ATTRS];
    int64_t ints[MAX_ATTRS][MAX_INTS];
    size_t count;
} Attrs;

static jit_attr read_attr(const char *name, PyObject *value, int64_t ints[MAX_INTS]) {
    if (PyFloat_Check(value)) return jit_attr_float(name, PyFloat_AsDouble(value));
    if (PyUnicode_Check(value)) return jit_attr_string(name, PyUnicode_AsUTF8AndSize(value, NULL));
    if (PyTuple_Check(value)) return jit_attr_ints(name, ints, read_ints(value, ints));
    if (PyArray_DescrCheck(value)) return jit_attr_dtype(name, dtype_from_numpy((PyArray_Descr *)value));
    return jit_attr_int(name, PyLong_AsLongLong(value));
}

static bool read_attrs(PyObject *dict, bool are_values, Attrs *attrs) {
    PyObject *key = NULL, *value = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value); attrs->count++) {
        if (attrs->count == MAX_ATTRS) return PyErr_SetString(PyExc_ValueError, "too many attributes"), false;
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (!name) return false;
        attrs->items[attrs->count] = are_values ? jit_attr_value(name, PyLong_AsUnsignedLongLong(value))
                                                : read_attr(name, value, attrs->ints[attrs->count]);
        if (PyErr_Occurred()) return false;
    }
    return true;
}

jit_id *read_ids(PyObject *list) {
    jit_id *ids = PyMem_Calloc((size_t)Py_SIZE(list), sizeof *ids);
    if (!ids) return PyErr_NoMemory(), NULL;
    for (Py_ssize_t i = 0; i < Py_SIZE(list); i++) ids[i] = PyLong_AsUnsignedLongLong(PyList_GetItem(list, i));
    if (!PyErr_Occurred()) return ids;
    PyMem_Free(ids);
    return NULL;
}

static PyObject *graph_apply(PyObject *Py_UNUSED(module), PyObject *args) {
    jit_graph *graph = NULL;
    const char *op = NULL;
    PyObject *operands = NULL, *plain = NULL, *late = NULL;
    Attrs attrs = {0};
    if (!PyArg_ParseTuple(args, "O&sO!O!O!", convert_graph, &graph, &op, &PyList_Type, &operands, &PyDict_Type, &plain,
                          &PyDict_Type, &late) ||
        !read_attrs(plain, false, &attrs) || !read_attrs(late, true, &attrs))
        return NULL;
    jit_id *ids = read_ids(operands);
    if (!ids) return NULL;
    jit_id result = jit_graph_apply(graph, op, ids, (size_t)Py_SIZE(operands), attrs.items, attrs.count);
    PyMem_Free(ids);
    return value_to_python(graph, result);
}

static PyObject *graph_if(PyObject *Py_UNUSED(module), PyObject *args) {
    jit_graph *graph = NULL, *then = NULL, *otherwise = NULL;
    unsigned long long condition = 0;
    PyObject *operands = NULL;
    if (!PyArg_ParseTuple(args, "O&KO&O&O!", convert_graph, &graph, &condition, convert_graph, &then, convert_graph,
                          &otherwise, &PyList_Type, &operands))
        return NULL;
    jit_id *ids = read_ids(operands);
    if (!ids) return NULL;
    jit_id result = jit_graph_if(graph, condition, then, otherwise, ids, (size_t)Py_SIZE(operands));
    PyMem_Free(ids);
    return value_to_python(graph, result);
}

static PyObject *graph_loop(PyObject *Py_UNUSED(module), PyObject *args) {
    jit_graph *graph = NULL, *body = NULL;
    unsigned long long count = 0;
    PyObject *operands = NULL;
    int is_conditional = 0;
    if (!PyArg_ParseTuple(args, "O&KO&O!p", convert_graph, &graph, &count, convert_graph, &body, &PyList_Type,
                          &operands, &is_conditional))
        return NULL;
    jit_id *ids = read_ids(operands);
    if (!ids) return NULL;
    jit_attr conditional = jit_attr_int("conditional", is_conditional);
    jit_id result = jit_graph_loop(graph, count, body, ids, (size_t)Py_SIZE(operands), &conditional, 1);
    PyMem_Free(ids);
    return value_to_python(graph, result);
}

static PyObject *graph_gradient(PyObject *Py_UNUSED(module), PyObject *args) {
    jit_graph *graph = NULL;
    unsigned long long y = 0;
    PyObject *variables = NULL;
    if (!PyArg_ParseTuple(args, "O&KO!", convert_graph, &graph, &y, &PyList_Type, &variables)) return NULL;
    jit_id *ids = read_ids(variables);
    if (!ids) return NULL;
    jit_id result = jit_graph_gradient(graph, y, ids, (size_t)Py_SIZE(variables));
    PyMem_Free(ids);
    return value_to_python(graph, result);
}

static PyObject *graph_result(PyObject *Py_UNUSED(module), PyObject *args) {
    jit_graph *graph = NULL;
    unsigned long long first = 0, index = 0;
    if (!PyArg_ParseTuple(args, "O&KK", convert_graph, &graph, &first, &index)) return NULL;
    return value_to_python(graph, jit_graph_result(graph, first, index));
}

PyMethodDef graph_functions[] = {
    {"graph_create", graph_create, METH_NOARGS, NULL},
    {"graph_read", graph_read, METH_VARARGS, NULL},
    {"graph_dim", graph_dim, METH_VARARGS, NULL},
    {"graph_input", graph_input, METH_VARARGS, NULL},
    {"graph_constant", graph_constant, METH_VARARGS, NULL},
    {"graph_apply", graph_apply, METH_VARARGS, NULL},
    {"graph_if", graph_if, METH_VARARGS, NULL},
    {"graph_loop", graph_loop, METH_VARARGS, NULL},
    {"graph_gradient", graph_gradient, METH_VARARGS, NULL},
    {"graph_result", graph_result, METH_VARARGS, NULL},
    {"graph_output", graph_output, METH_VARARGS, NULL},
    {"graph_spec", graph_spec, METH_VARARGS, NULL},
    {"graph_parse", graph_parse, METH_VARARGS, NULL},
    {0},
};
