// Whether a trace is still true: guards and conditions look at the arguments, and watches at what was captured.
#include "native.h"

static bool is_real(PyObject *object) {
    return PyFloat_CheckExact(object) || PyArray_IsScalar(object, Double) || PyArray_IsScalar(object, Float) ||
           PyArray_IsScalar(object, Half);
}

// By their bits, so that 0.0 is not -0.0 and NaN is itself.
static uint64_t bits_of(PyObject *real) {
    union {
        double number;
        uint64_t bits;
    } value = {PyFloat_AsDouble(real)};
    return value.bits;
}

static bool have_same_part(PyObject *a, PyObject *b, const char *name) {
    PyObject *part = PyObject_GetAttrString(a, name), *other = part ? PyObject_GetAttrString(b, name) : NULL;
    bool same = other && bits_of(part) == bits_of(other);
    Py_XDECREF(part);
    Py_XDECREF(other);
    return same;
}

static bool is_same(PyObject *a, PyObject *b);

// Only flat ones, such as shapes, so that this never recurses far.
static bool is_same_tuple(PyObject *a, PyObject *b) {
    bool same = Py_SIZE(a) == Py_SIZE(b);
    for (Py_ssize_t i = 0; same && i < Py_SIZE(a); i++) {
        PyObject *item = PyTuple_GetItem(a, i), *other = PyTuple_GetItem(b, i);
        same = item == other || (!PyTuple_CheckExact(item) && is_same(item, other));
    }
    return same;
}

// Numbers, strings and tuples are the same if they are equal and of one type; anything else only if it is one object.
static bool is_same(PyObject *a, PyObject *b) {
    if (a == b) return true;
    if (!a || Py_TYPE(a) != Py_TYPE(b)) return false;
    if (is_real(a)) return bits_of(a) == bits_of(b);
    if (PyComplex_CheckExact(a) || PyArray_IsScalar(a, CDouble) || PyArray_IsScalar(a, CFloat))
        return have_same_part(a, b, "real") && have_same_part(a, b, "imag");
    if (PyTuple_CheckExact(a)) return is_same_tuple(a, b);
    bool has_value = PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a) ||
                     PyArray_IsScalar(a, Integer) || PyArray_DescrCheck(a) || PySlice_Check(a) || PyRange_Check(a);
    return has_value && PyObject_RichCompareBool(a, b, Py_EQ) == 1;
}

// ---- Guards

static bool array_fits(PyObject *guard, PyObject *argument) {
    if (!is_direct(argument)) return false;
    PyArrayObject *array = (PyArrayObject *)argument;
    PyObject *shape = PyTuple_GetItem(guard, GUARD_SHAPE);
    if (shape == Py_None) return true;
    if (int_item(guard, GUARD_EXPECTED) != dtype_from_numpy(PyArray_DESCR(array)) ||
        Py_SIZE(shape) != PyArray_NDIM(array))
        return false;
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        long dim = int_item(shape, axis);
        if (dim == JIT_DYNAMIC ? PyArray_DIM(array, axis) == 0 : PyArray_DIM(array, axis) != dim) return false;
    }
    return true;
}

static bool guard_holds(PyObject *guard, PyObject *argument) {
    switch (int_item(guard, GUARD_KIND)) {
    case GUARD_ARRAY: return array_fits(guard, argument);
    case GUARD_NUMBER: return Py_TYPE(argument) == Py_TYPE(PyTuple_GetItem(guard, GUARD_EXPECTED));
    default: return is_same(argument, PyTuple_GetItem(guard, GUARD_EXPECTED));
    }
}

// ---- Conditions, as _calls/conditions.py describes them

enum { STEP_FUNCTION, STEP_EXPECTED, STEP_OPERANDS };
enum { FEW_STEPS = 16 };

static PyObject *operand_at(PyObject *operands, Py_ssize_t index, PyObject *arguments, PyObject **results) {
    if (index >= Py_SIZE(operands)) return NULL;
    PyObject *operand = PyTuple_GetItem(operands, index);
    if (PyTuple_CheckExact(operand)) return PyTuple_GetItem(operand, 0);
    Py_ssize_t slot = PyLong_AsSsize_t(operand);
    return slot < Py_SIZE(arguments) ? PyTuple_GetItem(arguments, slot) : results[slot - Py_SIZE(arguments)];
}

static bool conditions_hold(PyObject *steps, PyObject *arguments) {
    Py_ssize_t count = Py_SIZE(steps), done = 0;
    if (!count) return true;
    PyObject *few[FEW_STEPS];
    PyObject **results = count <= FEW_STEPS ? few : (PyObject **)PyMem_Malloc((size_t)count * sizeof(PyObject *));
    bool holds = results != NULL;
    for (; holds && done < count; done++) {
        PyObject *step = PyTuple_GetItem(steps, done), *operands = PyTuple_GetItem(step, STEP_OPERANDS);
        PyObject *expected = PyTuple_GetItem(step, STEP_EXPECTED);
        PyObject *result = results[done] = PyObject_CallFunctionObjArgs(
            PyTuple_GetItem(step, STEP_FUNCTION), operand_at(operands, 0, arguments, results),
            operand_at(operands, 1, arguments, results), NULL);
        holds = result && (result == expected || (PyObject *)Py_TYPE(result) == expected);
    }
    while (done--) Py_XDECREF(results[done]);
    if (results != few) PyMem_Free((void *)results);
    return holds;
}

// ---- Watches

enum { WATCH_KIND, WATCH_HOLDER, WATCH_KEY, WATCH_EXPECTED };
enum { WATCH_ITEM, WATCH_NO_ITEM, WATCH_ATTRIBUTE, WATCH_MEMBERS, WATCH_ELEMENTS, WATCH_RESULT };

// Takes the reference to `found`, which may be NULL.
static bool turned_out_same(PyObject *found, PyObject *expected) {
    bool same = is_same(found, expected);
    Py_XDECREF(found);
    return same;
}

static bool has_members(PyObject *container, PyObject *expected) {
    Py_ssize_t count = Py_SIZE(expected);
    PyObject *iterator = PyObject_Size(container) == count ? PyObject_GetIter(container) : NULL;
    bool same = iterator != NULL;
    for (Py_ssize_t i = 0; same && i < count; i++)
        same = turned_out_same(PyIter_Next(iterator), PyTuple_GetItem(expected, i));
    Py_XDECREF(iterator);
    return same;
}

static bool has_elements(PyArrayObject *array, PyArrayObject *copy) {
    if (!PyArray_SAMESHAPE(array, copy) || !PyArray_EquivArrTypes(array, copy)) return false;
    bool is_laid_out_alike = PyArray_CompareLists(PyArray_STRIDES(array), PyArray_STRIDES(copy), PyArray_NDIM(copy));
    PyObject *dense = is_laid_out_alike ? Py_NewRef((PyObject *)array) : PyArray_NewCopy(array, NPY_ANYORDER);
    bool same =
        dense && !memcmp(PyArray_DATA((PyArrayObject *)dense), PyArray_DATA(copy), (size_t)PyArray_NBYTES(copy));
    Py_XDECREF(dense);
    return same;
}

static bool watch_holds(PyObject *watch) {
    PyObject *holder = PyTuple_GetItem(watch, WATCH_HOLDER), *key = PyTuple_GetItem(watch, WATCH_KEY);
    PyObject *expected = PyTuple_GetItem(watch, WATCH_EXPECTED);
    switch (int_item(watch, WATCH_KIND)) {
    case WATCH_ITEM: return turned_out_same(PyObject_GetItem(holder, key), expected);
    case WATCH_NO_ITEM: return PySequence_Contains(holder, key) == 0;
    case WATCH_ATTRIBUTE: return turned_out_same(PyObject_GetAttr(holder, key), expected);
    case WATCH_MEMBERS: return has_members(holder, expected);
    case WATCH_RESULT: return turned_out_same(PyObject_CallNoArgs(holder), expected);
    default: return has_elements((PyArrayObject *)holder, (PyArrayObject *)expected);
    }
}

static bool watches_hold(PyObject *watches) {
    for (Py_ssize_t i = 0; i < Py_SIZE(watches); i++)
        if (!watch_holds(PyTuple_GetItem(watches, i))) return PyErr_Clear(), false;
    return true;
}

bool variant_accepts(PyObject *variant, PyObject *key, PyObject *arguments) {
    PyObject *guards = PyTuple_GetItem(variant, VARIANT_GUARDS), *own_key = PyTuple_GetItem(variant, VARIANT_KEY);
    Py_ssize_t count = Py_SIZE(arguments);
    bool accepts = Py_SIZE(guards) == count && (key == own_key || PyObject_RichCompareBool(key, own_key, Py_EQ) == 1);
    for (Py_ssize_t i = 0; accepts && i < count; i++)
        accepts = guard_holds(PyTuple_GetItem(guards, i), PyTuple_GetItem(arguments, i));
    accepts = accepts && conditions_hold(PyTuple_GetItem(variant, VARIANT_CONDITIONS), arguments) &&
              watches_hold(PyTuple_GetItem(variant, VARIANT_WATCHES));
    if (!accepts) PyErr_Clear();
    return accepts;
}

static PyObject *check_watches(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *watches = NULL;
    return PyArg_ParseTuple(args, "O!", &PyTuple_Type, &watches) ? PyBool_FromLong(watches_hold(watches)) : NULL;
}

PyMethodDef guard_functions[] = {{"watches_hold", check_watches, METH_VARARGS, NULL}, {0}};
