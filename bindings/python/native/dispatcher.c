// The base class of all that is compiled. A call by position that some variant accepts runs no Python code; any other
// goes to the subclass's _call_slowly, which converts arguments, traces and explains errors.
#include "native.h"

#include <structmember.h>

typedef struct {
    PyObject base;
    PyObject *cache;  // (watches, variants), replaced as a whole so that no thread sees half of a change
    PyObject *latest; // the variant that was found last
} Dispatcher;

static void set_latest(Dispatcher *self, PyObject *variant) {
    PyObject *previous = self->latest;
    self->latest = Py_NewRef(variant);
    Py_XDECREF(previous);
}

// NULL, with no exception, if there is none.
static PyObject *find_variant(Dispatcher *self, PyObject *key, PyObject *arguments) {
    if (!self->cache) return NULL;
    PyObject *cache = Py_NewRef(self->cache), *variants = PyTuple_GetItem(cache, 1), *found = NULL;
    Py_ssize_t count = PyTuple_Size(variants), i = 0;
    while (i < count && !variant_accepts(PyTuple_GetItem(variants, i), key, arguments)) i++;
    if (i < count && watches_hold(PyTuple_GetItem(cache, 0))) {
        found = Py_NewRef(PyTuple_GetItem(variants, i));
        set_latest(self, found);
    }
    Py_DECREF(cache);
    return found;
}

static bool is_direct_out(PyObject *out) {
    if (!PyTuple_Check(out)) return out == Py_None || is_direct(out);
    for (Py_ssize_t i = 0; i < PyTuple_Size(out); i++)
        if (!is_direct(PyTuple_GetItem(out, i))) return false;
    return true;
}

// NULL if the keywords need Python's attention.
static PyObject *out_among(PyObject *keywords) {
    PyObject *name = NULL, *out = NULL;
    Py_ssize_t position = 0;
    if (!keywords || !PyDict_Next(keywords, &position, &name, &out)) return Py_None;
    bool is_only_out = PyDict_Size(keywords) == 1 && PyUnicode_CompareWithASCIIString(name, "out") == 0;
    return is_only_out && is_direct_out(out) ? out : NULL;
}

static PyObject *call(PyObject *self, PyObject *arguments, PyObject *keywords) {
    PyObject *out = out_among(keywords);
    PyObject *variant = out ? find_variant((Dispatcher *)self, Py_None, arguments) : NULL;
    if (variant) {
        PyObject *results = run_variant(variant, arguments, out);
        Py_DECREF(variant);
        // Arguments that do not fit leave the outputs untouched, so the slow path may try again.
        if (results || !(PyErr_ExceptionMatches(PyExc_ValueError) || PyErr_ExceptionMatches(PyExc_TypeError)))
            return results;
        PyErr_Clear();
    }
    PyObject *method = PyObject_GetAttrString(self, "_call_slowly");
    PyObject *results = method ? PyObject_Call(method, arguments, keywords) : NULL;
    Py_XDECREF(method);
    return results;
}

static PyObject *find(PyObject *self, PyObject *args) {
    PyObject *key = NULL, *arguments = NULL;
    if (!PyArg_ParseTuple(args, "OO!", &key, &PyTuple_Type, &arguments)) return NULL;
    PyObject *variant = find_variant((Dispatcher *)self, key, arguments);
    return variant ? variant : Py_NewRef(Py_None);
}

static PyObject *is_fresh(PyObject *self, PyObject *Py_UNUSED(args)) {
    PyObject *cache = Py_XNewRef(((Dispatcher *)self)->cache);
    bool holds = cache && watches_hold(PyTuple_GetItem(cache, 0));
    Py_XDECREF(cache);
    return PyBool_FromLong(holds);
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((Dispatcher *)self)->cache);
    Py_VISIT(((Dispatcher *)self)->latest);
    return 0;
}

static int clear(PyObject *self) {
    Py_CLEAR(((Dispatcher *)self)->cache);
    Py_CLEAR(((Dispatcher *)self)->latest);
    return 0;
}

static void destroy(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    clear(self);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {{"_find", find, METH_VARARGS, NULL}, {"_is_fresh", is_fresh, METH_NOARGS, NULL}, {0}};

static PyMemberDef members[] = {
    {"_cache", T_OBJECT_EX, offsetof(Dispatcher, cache), 0, NULL},
    {"_latest", T_OBJECT, offsetof(Dispatcher, latest), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_call, (void *)call},
    {Py_tp_traverse, (void *)traverse},
    {Py_tp_clear, (void *)clear},
    {Py_tp_dealloc, (void *)destroy},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec dispatcher_spec = {
    .name = "jitfuse._native.Dispatcher",
    .basicsize = sizeof(Dispatcher),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};
