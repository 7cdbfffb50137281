// The base class of all that is compiled. A call that some variant accepts runs no Python code, if its arguments come
// by position or it is a NumPy function's. Any other goes to the subclass's _call_slowly, which converts arguments,
// traces and explains errors. A variant gives NotImplemented for elements that only NumPy can deal with, and that call
// goes to _call_in_numpy.
#include "native.h"

#include <structmember.h>

typedef struct {
    PyObject base;
    PyObject *variants; // a tuple, replaced as a whole so that no thread sees half of a change
    PyObject *latest;   // the variant that was found last
    char has_own_out, follows_numpy;
} Dispatcher;

static void set_latest(Dispatcher *self, PyObject *variant) {
    PyObject *previous = self->latest;
    self->latest = Py_NewRef(variant);
    Py_XDECREF(previous);
}

// NULL, with no exception, if there is none.
static PyObject *find_variant(Dispatcher *self, PyObject *key, PyObject *arguments) {
    if (!self->variants) return NULL;
    PyObject *variants = Py_NewRef(self->variants), *found = NULL;
    for (Py_ssize_t i = 0; !found && i < Py_SIZE(variants); i++) {
        PyObject *variant = PyTuple_GetItem(variants, i);
        if (variant_accepts(variant, key, arguments)) found = Py_NewRef(variant);
    }
    if (found) set_latest(self, found);
    Py_DECREF(variants);
    return found;
}

// A NumPy function may skip Python only where `check` agrees, and its answer lasts as long as NumPy's error state.
static struct {
    PyObject *get_errstate, *check, *agreed_errstate;
} direct;

static PyObject *set_direct_check(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!PyArg_ParseTuple(args, "OO", &direct.get_errstate, &direct.check)) return NULL;
    Py_INCREF(direct.get_errstate);
    Py_INCREF(direct.check);
    Py_RETURN_NONE;
}

// Sets an exception only if it returns false.
static bool may_skip_python(void) {
    PyObject *errstate = PyObject_CallNoArgs(direct.get_errstate);
    bool may = errstate && errstate == direct.agreed_errstate;
    if (errstate && !may) {
        PyObject *answer = PyObject_CallNoArgs(direct.check), *previous = direct.agreed_errstate;
        may = answer == Py_True;
        if (may) direct.agreed_errstate = errstate, errstate = previous;
        Py_XDECREF(answer);
    }
    Py_XDECREF(errstate);
    return may;
}

static bool is_direct_out(PyObject *out) {
    if (!PyTuple_Check(out)) return out == Py_None || is_direct(out);
    for (Py_ssize_t i = 0; i < PyTuple_Size(out); i++)
        if (!is_direct(PyTuple_GetItem(out, i))) return false;
    return true;
}

// NULL if the keywords need Python's attention.
static PyObject *out_among(const Dispatcher *self, PyObject *keywords) {
    PyObject *name = NULL, *out = NULL;
    Py_ssize_t position = 0;
    if (!keywords || !PyDict_Next(keywords, &position, &name, &out)) return Py_None;
    bool is_only_out = PyDict_Size(keywords) == 1 && PyUnicode_CompareWithASCIIString(name, "out") == 0;
    return is_only_out && !self->has_own_out && is_direct_out(out) ? out : NULL;
}

// The slow path explains the library's errors. Arguments that do not fit leave the outputs untouched, but a bad index
// may not. An error that has a traceback came from Python code, such as a signal's handler, at any point of the run.
static bool may_try_again(PyObject *out) {
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    bool may = !traceback &&
               (type == PyExc_ValueError || type == PyExc_TypeError || (type == PyExc_IndexError && out == Py_None));
    PyErr_Restore(type, value, traceback);
    return may;
}

static PyObject *call_method(PyObject *self, const char *name, PyObject *arguments, PyObject *keywords) {
    PyObject *method = PyObject_GetAttrString(self, name);
    PyObject *results = method ? PyObject_Call(method, arguments, keywords) : NULL;
    Py_XDECREF(method);
    return results;
}

// This and the next give NULL with no exception if the call needs the slow path.
static PyObject *call_variant(Dispatcher *self, PyObject *key, PyObject *arguments, PyObject *out) {
    PyObject *variant = find_variant(self, key, arguments), *results = NULL;
    if (!variant) return NULL;
    if (out == Py_None || PyTuple_GetItem(variant, VARIANT_MUST_FINISH) != Py_True)
        results = run_variant(variant, arguments, out);
    Py_DECREF(variant);
    if (!results && may_try_again(out)) PyErr_Clear();
    return results;
}

// For keywords and containers. The key is the structure of (arguments, keywords).
static PyObject *call_nested(Dispatcher *self, PyObject *arguments, PyObject *keywords) {
    PyObject *both = Py_BuildValue("ON", arguments, keywords ? Py_NewRef(keywords) : PyDict_New());
    PyObject *list = both ? PyList_New(0) : NULL, *structure = list ? take_apart(both, list) : NULL;
    PyObject *leaves = structure ? PyList_AsTuple(list) : NULL;
    PyObject *results = leaves ? call_variant(self, structure, leaves, Py_None) : NULL;
    Py_XDECREF(leaves);
    Py_XDECREF(structure);
    Py_XDECREF(list);
    Py_XDECREF(both);
    return results;
}

static PyObject *call(PyObject *self, PyObject *arguments, PyObject *keywords) {
    Dispatcher *dispatcher = (Dispatcher *)self;
    PyObject *results = NULL;
    if (!dispatcher->follows_numpy || may_skip_python()) {
        PyObject *out = out_among(dispatcher, keywords);
        if (out) results = call_variant(dispatcher, Py_None, arguments, out);
        if (!results && !PyErr_Occurred() && dispatcher->follows_numpy)
            results = call_nested(dispatcher, arguments, keywords);
    }
    if (!results) return PyErr_Occurred() ? NULL : call_method(self, "_call_slowly", arguments, keywords);
    if (results != Py_NotImplemented) return results;
    Py_DECREF(results);
    return call_method(self, "_call_in_numpy", arguments, keywords);
}

static PyObject *find(PyObject *self, PyObject *args) {
    PyObject *key = NULL, *arguments = NULL;
    if (!PyArg_ParseTuple(args, "OO!", &key, &PyTuple_Type, &arguments)) return NULL;
    PyObject *variant = find_variant((Dispatcher *)self, key, arguments);
    return variant ? variant : Py_NewRef(Py_None);
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((Dispatcher *)self)->variants);
    Py_VISIT(((Dispatcher *)self)->latest);
    return 0;
}

static int clear(PyObject *self) {
    Py_CLEAR(((Dispatcher *)self)->variants);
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

static PyMethodDef methods[] = {{"_find", find, METH_VARARGS, NULL}, {0}};

PyMethodDef dispatcher_functions[] = {{"set_direct_check", set_direct_check, METH_VARARGS, NULL}, {0}};

static PyMemberDef members[] = {
    {"_variants", T_OBJECT_EX, offsetof(Dispatcher, variants), 0, NULL},
    {"_has_own_out", T_BOOL, offsetof(Dispatcher, has_own_out), 0, NULL},
    {"_follows_numpy", T_BOOL, offsetof(Dispatcher, follows_numpy), 0, NULL},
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
