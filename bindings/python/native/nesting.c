// Takes nested tuples, lists and dicts apart into their leaves, and puts them together again. A structure is None for
// a leaf, and otherwise the tuple (type, keys, children, the keys' types), so equal nestings compare equal. The keys
// name the last children: all of a dict's, and the further attributes that a named tuple may have, as SciPy's do.
#include "native.h"

enum { STRUCTURE_TYPE, STRUCTURE_KEYS, STRUCTURE_CHILDREN };

static bool is_container(PyObject *thing) {
    if (PyDict_CheckExact(thing) || PyList_CheckExact(thing) || PyTuple_CheckExact(thing)) return true;
    return PyTuple_Check(thing) && PyObject_HasAttrString((PyObject *)Py_TYPE(thing), "_fields");
}

// Takes the reference to `list`, which may be NULL.
static PyObject *into_tuple(PyObject *list) {
    PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return tuple;
}

// A new tuple of function(item, context). A list may hold itself, so the depth is limited.
static PyObject *map_tuple(PyObject *(*function)(PyObject *, PyObject *), PyObject *items, PyObject *context) {
    if (Py_EnterRecursiveCall(" in nested tuples, lists and dicts")) return NULL;
    PyObject *results = PyTuple_New(Py_SIZE(items));
    for (Py_ssize_t i = 0; results && i < Py_SIZE(items); i++) {
        PyObject *result = function(PyTuple_GetItem(items, i), context);
        if (!result || PyTuple_SetItem(results, i, result) < 0) Py_CLEAR(results);
    }
    Py_LeaveRecursiveCall();
    return results;
}

// The children that have keys, as a dict.
static PyObject *named_children(PyObject *thing) {
    if (PyDict_CheckExact(thing)) return Py_NewRef(thing);
    bool is_plain = PyTuple_CheckExact(thing) || PyList_CheckExact(thing) || !PyObject_HasAttrString(thing, "__dict__");
    return is_plain ? PyDict_New() : PyObject_GenericGetDict(thing, NULL);
}

static PyObject *all_children(PyObject *thing, PyObject *named) {
    if (thing == named) return into_tuple(PyDict_Values(named));
    if (!PyDict_Size(named)) return PySequence_Tuple(thing);
    PyObject *first = PySequence_List(thing), *last = first ? PyDict_Values(named) : NULL;
    PyObject *all = last ? into_tuple(PySequence_Concat(first, last)) : NULL;
    Py_XDECREF(last);
    Py_XDECREF(first);
    return all;
}

// Keys such as 1, 1.0 and True are equal, but do not compute alike. Nor do 0.0 and -0.0, whose text tells them apart.
static PyObject *types_of(PyObject *key, PyObject *Py_UNUSED(context)) {
    if (PyNumber_Check(key) && !PyIndex_Check(key)) return Py_BuildValue("ON", Py_TYPE(key), PyObject_Repr(key));
    return PyTuple_Check(key) ? map_tuple(types_of, key, NULL) : Py_NewRef((PyObject *)Py_TYPE(key));
}

PyObject *take_apart(PyObject *thing, PyObject *leaves) {
    if (!is_container(thing)) return PyList_Append(leaves, thing) < 0 ? NULL : Py_NewRef(Py_None);
    PyObject *named = named_children(thing), *keys = named ? PySequence_Tuple(named) : NULL;
    PyObject *items = keys ? all_children(thing, named) : NULL;
    PyObject *children = items ? map_tuple(take_apart, items, leaves) : NULL;
    PyObject *types = children ? types_of(keys, NULL) : NULL;
    PyObject *structure = types ? PyTuple_Pack(4, Py_TYPE(thing), keys, children, types) : NULL;
    Py_XDECREF(types);
    Py_XDECREF(children);
    Py_XDECREF(items);
    Py_XDECREF(keys);
    Py_XDECREF(named);
    return structure;
}

static bool store_named(PyObject *dict, PyObject *keys, PyObject *items) {
    Py_ssize_t first = Py_SIZE(items) - Py_SIZE(keys);
    for (Py_ssize_t i = 0; dict && i < Py_SIZE(keys); i++)
        if (PyDict_SetItem(dict, PyTuple_GetItem(keys, i), PyTuple_GetItem(items, first + i)) < 0) return false;
    return dict;
}

// A named tuple's own __new__ is passed by, since it has had its turn at the items. Ours that only carry something
// else through a call say so by `_unpacks`, and their __new__ gives that thing back.
static PyObject *make_container(PyObject *type, PyObject *keys, PyObject *items) {
    if (type == (PyObject *)&PyTuple_Type) return Py_NewRef(items);
    if (type == (PyObject *)&PyList_Type) return PySequence_List(items);
    bool is_dict = type == (PyObject *)&PyDict_Type;
    if (!is_dict && PyObject_HasAttrString(type, "_unpacks")) return PyObject_Call(type, items, NULL);
    PyObject *thing = is_dict ? PyDict_New()
                              : PyObject_CallMethod((PyObject *)&PyTuple_Type, "__new__", "ON", type,
                                                    PyTuple_GetSlice(items, 0, Py_SIZE(items) - Py_SIZE(keys)));
    PyObject *named = thing ? named_children(thing) : NULL;
    if (!store_named(named, keys, items)) Py_CLEAR(thing);
    Py_XDECREF(named);
    return thing;
}

static PyObject *put_together(PyObject *structure, PyObject *iterator) {
    if (structure == Py_None) {
        PyObject *leaf = PyIter_Next(iterator);
        return leaf || PyErr_Occurred() ? leaf : PyErr_Format(PyExc_ValueError, "there are too few leaves");
    }
    PyObject *children = PyTuple_GetItem(structure, STRUCTURE_CHILDREN);
    PyObject *items = children ? map_tuple(put_together, children, iterator) : NULL;
    if (!items) return NULL;
    PyObject *thing =
        make_container(PyTuple_GetItem(structure, STRUCTURE_TYPE), PyTuple_GetItem(structure, STRUCTURE_KEYS), items);
    Py_DECREF(items);
    return thing;
}

static PyObject *flatten(PyObject *Py_UNUSED(module), PyObject *thing) {
    PyObject *leaves = PyList_New(0), *structure = leaves ? take_apart(thing, leaves) : NULL;
    PyObject *pair = structure ? PyTuple_Pack(2, leaves, structure) : NULL;
    Py_XDECREF(structure);
    Py_XDECREF(leaves);
    return pair;
}

static PyObject *rebuild(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *structure = NULL, *leaves = NULL;
    PyObject *iterator = PyArg_ParseTuple(args, "OO", &structure, &leaves) ? PyObject_GetIter(leaves) : NULL;
    PyObject *thing = iterator ? put_together(structure, iterator) : NULL;
    Py_XDECREF(iterator);
    return thing;
}

PyMethodDef nesting_functions[] = {{"flatten", flatten, METH_O, NULL}, {"rebuild", rebuild, METH_VARARGS, NULL}, {0}};
