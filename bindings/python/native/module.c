// The module itself, errors, and what belongs to no graph or program.
#define IMPORTS_NUMPY
#include "native.h"

static PyObject *exception_for(jit_status status) {
    switch (status) {
    case JIT_ERR_ARGUMENT:
    case JIT_ERR_SHAPE:
    case JIT_ERR_FORMAT:
    case JIT_ERR_LIMIT: return PyExc_ValueError;
    case JIT_ERR_DTYPE: return PyExc_TypeError;
    case JIT_ERR_UNSUPPORTED: return PyExc_NotImplementedError;
    case JIT_ERR_MEMORY: return PyExc_MemoryError;
    case JIT_ERR_IO: return PyExc_OSError;
    case JIT_ERR_INDEX: return PyExc_IndexError;
    default: return PyExc_RuntimeError;
    }
}

PyObject *raise_error(const jit_error *error) {
    if (PyErr_Occurred()) return NULL; // a signal's handler or a host op has raised
    return PyErr_Format(exception_for(error->status), "%s", error->message);
}

PyObject *decode(const char *text) { return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace"); }

static jit_status append_syntax(void *list, const jit_syntax *node) {
    PyObject *item = Py_BuildValue("szKdiii", node->kind, node->text, (unsigned long long)node->integer, node->number,
                                   node->child_count, node->line, node->column);
    bool is_appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return is_appended ? JIT_OK : JIT_ERR_HOST;
}

static PyObject *parse_expression(PyObject *Py_UNUSED(module), PyObject *source) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(source, &size);
    PyObject *nodes = text ? PyList_New(0) : NULL;
    jit_error error;
    if (!nodes || jit_syntax_walk("expression", text, (size_t)size, append_syntax, nodes, &error) == JIT_OK)
        return nodes;
    Py_DECREF(nodes);
    return error.status == JIT_ERR_HOST ? NULL : raise_error(&error);
}

static PyObject *engine_counter(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    return PyArg_ParseTuple(args, "s", &name) ? PyLong_FromLongLong(jit_engine_counter(NULL, name)) : NULL;
}

static PyMethodDef functions[] = {
    {"parse_expression", parse_expression, METH_O, NULL},
    {"engine_counter", engine_counter, METH_VARARGS, NULL},
    {0},
};

static bool fill_module(PyObject *module) {
    PyObject *dispatcher = PyType_FromSpec(&dispatcher_spec);
    bool is_filled = dispatcher && PyModule_AddObjectRef(module, "Dispatcher", dispatcher) == 0 &&
                     PyModule_AddStringConstant(module, "version", jit_version()) == 0 &&
                     PyModule_AddIntConstant(module, "MAX_RANK", JIT_MAX_RANK) == 0;
    PyMethodDef *tables[] = {array_functions,   dispatcher_functions, graph_functions, guard_functions,  host_functions,
                             nesting_functions, program_functions,    run_functions,   tensor_functions, NULL};
    for (PyMethodDef **table = tables; is_filled && *table; table++)
        is_filled = PyModule_AddFunctions(module, *table) == 0;
    Py_XDECREF(dispatcher);
    return is_filled;
}

PyMODINIT_FUNC PyInit__native(void); // NOLINT(readability-identifier-naming): Python looks for this name
PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "jitfuse._native", .m_size = -1,
                                     .m_methods = functions};
    if (PyArray_ImportNumPyAPI() < 0) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module)) Py_CLEAR(module);
    return module;
}
