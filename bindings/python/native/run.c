// Running a program on Python's objects: views of the inputs, new or given outputs, and the GIL.
#include "native.h"

#include <time.h>

enum {
    FEW_PORTS = 16,            // a call with no more than these allocates only its outputs
    QUICK_NANOSECONDS = 20000, // a shorter run keeps the GIL, since winning it back may take milliseconds
    UNTIMED_RUNS = 16,         // reading the clock twice is a tenth of such a run
};

static bool view_number(PyObject *number, jit_tensor *tensor, Layout *layout) {
    layout->number = PyFloat_AsDouble(number);
    *tensor = (jit_tensor){.data = &layout->number, .shape = layout->shape, .dtype = JIT_F64};
    return !PyErr_Occurred();
}

bool view_inputs(const Program *program, PyObject *guards, PyObject *arguments, const Ports *ports) {
    size_t port = 0;
    for (Py_ssize_t i = 0; port < program->input_count; i++) {
        PyObject *argument = PyTuple_GetItem(arguments, i);
        if (!argument) return false;
        long kind = int_item(PyTuple_GetItem(guards, i), GUARD_KIND);
        if (kind == GUARD_STATIC) continue;
        if (!(kind == GUARD_ARRAY ? view_array : view_number)(argument, &ports->tensors[port], &ports->layouts[port]))
            return false;
        port++;
    }
    return true;
}

// The last outputs are those of the arguments that the variant writes, unless `arguments` is NULL.
static PyObject *allocate_for_specs(const Program *program, const Ports *ports, PyObject *variant,
                                    PyObject *arguments) {
    PyObject *writes = PyTuple_GetItem(variant, VARIANT_WRITES), *orders = PyTuple_GetItem(variant, VARIANT_ORDERS);
    PyObject *outputs = PyTuple_New((Py_ssize_t)program->output_count);
    for (size_t i = 0; outputs && i < program->output_count; i++) {
        Order order = i < (size_t)Py_SIZE(orders) ? (Order)int_item(orders, (Py_ssize_t)i) : ORDER_AS_INPUTS;
        Py_ssize_t write = (arguments ? Py_SIZE(writes) : 0) - (Py_ssize_t)(program->output_count - i);
        PyObject *array = write >= 0 ? Py_XNewRef(PyTuple_GetItem(arguments, int_item(writes, write)))
                                     : allocate_array(&ports->specs[i], order, ports->tensors, program->input_count);
        if (!array || PyTuple_SetItem(outputs, (Py_ssize_t)i, array) < 0) Py_CLEAR(outputs);
    }
    return outputs;
}

static PyObject *allocate_outputs(const Program *program, const Ports *ports, PyObject *variant, PyObject *arguments) {
    jit_error error;
    if (jit_program_output_specs(program->handle, ports->tensors, program->input_count, ports->specs,
                                 program->output_count, &error) != JIT_OK)
        return raise_error(&error);
    return allocate_for_specs(program, ports, variant, arguments);
}

static bool view_outputs(const Program *program, PyObject *outputs, const Ports *ports) {
    if ((size_t)Py_SIZE(outputs) != program->output_count)
        return PyErr_Format(PyExc_ValueError, "out needs an array for each of %zu outputs, but has %zd",
                            program->output_count, Py_SIZE(outputs)),
               false;
    for (size_t i = 0, port = program->input_count; i < program->output_count; i++, port++) {
        PyObject *array = PyTuple_GetItem(outputs, (Py_ssize_t)i);
        if (!view_array(array, &ports->tensors[port], &ports->layouts[port]) ||
            PyArray_FailUnlessWriteable((PyArrayObject *)array, "out") < 0)
            return false;
    }
    return true;
}

bool copy_layouts(const Program *program, const Ports *ports, const Ports *copy) {
    bool were_same = true;
    for (size_t i = 0; i < program->input_count; i++) {
        const jit_tensor *tensor = &ports->tensors[i];
        Layout *layout = &copy->layouts[i];
        were_same &= copy->tensors[i].rank == tensor->rank;
        for (int axis = 0; axis < tensor->rank; axis++) {
            were_same &= layout->shape[axis] == tensor->shape[axis];
            layout->shape[axis] = tensor->shape[axis];
            layout->strides[axis] = ports->layouts[i].strides[axis];
        }
        copy->tensors[i] =
            (jit_tensor){NULL, layout->shape, tensor->strides ? layout->strides : NULL, tensor->rank, tensor->dtype};
    }
    return were_same;
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

// Sizes do not tell how long a run takes (a language model's inputs are tiny), but a recent run does.
static bool execute(Program *program, const Ports *ports) {
    if (!copy_layouts(program, ports, &program->latest)) program->quick_runs = 0;
    program->has_run = true;
    bool keeps_gil = program->quick_runs > 0, is_timed = program->quick_runs <= 1;
    PyThreadState *thread = keeps_gil ? NULL : PyEval_SaveThread();
    jit_error error;
    int64_t start = is_timed ? now() : 0;
    jit_status status = jit_program_run(program->handle, ports->tensors, program->input_count,
                                        ports->tensors + program->input_count, program->output_count, &error);
    bool was_quick = is_timed && status == JIT_OK && now() - start < QUICK_NANOSECONDS;
    if (thread) PyEval_RestoreThread(thread);
    program->quick_runs = is_timed ? was_quick * UNTIMED_RUNS : program->quick_runs - 1;
    return status == JIT_OK || raise_error(&error);
}

// A run that has given up the GIL, and takes it back to allocate its outputs.
typedef struct {
    const Program *program;
    const Ports *ports;
    PyThreadState *thread;
    PyObject *variant, *outputs;
} Provision;

static jit_status provide_outputs(void *context, jit_tensor *outputs, size_t count) {
    Provision *provision = context;
    const Ports *ports = provision->ports;
    for (size_t i = 0; i < count; i++) {
        ports->specs[i] = (jit_spec){.dtype = outputs[i].dtype, .rank = outputs[i].rank};
        memcpy(ports->specs[i].shape, outputs[i].shape, (size_t)outputs[i].rank * sizeof *outputs[i].shape);
    }
    PyEval_RestoreThread(provision->thread);
    provision->outputs = allocate_for_specs(provision->program, ports, provision->variant, NULL);
    bool has_memory = provision->outputs && view_outputs(provision->program, provision->outputs, ports);
    provision->thread = PyEval_SaveThread();
    if (has_memory) memcpy(outputs, ports->tensors + provision->program->input_count, count * sizeof *outputs);
    return has_memory ? JIT_OK : JIT_ERR_MEMORY;
}

// For outputs whose shapes are known only part of the way through the run. Returns them.
static PyObject *execute_with_provider(Program *program, const Ports *ports, PyObject *variant) {
    copy_layouts(program, ports, &program->latest);
    program->has_run = true;
    Provision provision = {program, ports, PyEval_SaveThread(), variant, NULL};
    jit_error error;
    jit_status status = jit_program_run_with_provider(program->handle, ports->tensors, program->input_count,
                                                      provide_outputs, &provision, &error);
    PyEval_RestoreThread(provision.thread);
    if (status == JIT_OK) return provision.outputs;
    Py_XDECREF(provision.outputs);
    return PyErr_Occurred() ? NULL : raise_error(&error);
}

// Such a run has begun before it has any outputs, so it cannot write to its arguments itself.
static bool copy_to_arguments(PyObject *outputs, PyObject *arguments, PyObject *writes) {
    for (Py_ssize_t i = 0, first = Py_SIZE(outputs) - Py_SIZE(writes); i < Py_SIZE(writes); i++)
        if (PyArray_CopyInto((PyArrayObject *)PyTuple_GetItem(arguments, int_item(writes, i)),
                             (PyArrayObject *)PyTuple_GetItem(outputs, first + i)) < 0)
            return false;
    return true;
}

static PyObject *pack_results(PyObject *finish, PyObject *arguments, PyObject *outputs) {
    if (finish != Py_None) return PyObject_CallFunctionObjArgs(finish, arguments, outputs, NULL);
    return Py_NewRef(Py_SIZE(outputs) == 1 ? PyTuple_GetItem(outputs, 0) : outputs);
}

static PyObject *run_on(Program *program, PyObject *variant, PyObject *arguments, PyObject *out, const Ports *ports) {
    if (!view_inputs(program, PyTuple_GetItem(variant, VARIANT_GUARDS), arguments, ports)) return NULL;
    PyObject *outputs = NULL, *results = NULL, *writes = PyTuple_GetItem(variant, VARIANT_WRITES);
    bool is_provided = out == Py_None && program->has_sizes_from_data;
    if (out == Py_None)
        outputs = is_provided ? execute_with_provider(program, ports, variant)
                              : allocate_outputs(program, ports, variant, arguments);
    else
        outputs = PyTuple_Check(out) ? Py_NewRef(out) : PyTuple_Pack(1, out);
    if (outputs && (is_provided ? copy_to_arguments(outputs, arguments, writes)
                                : view_outputs(program, outputs, ports) && execute(program, ports)))
        results = pack_results(out == Py_None ? PyTuple_GetItem(variant, VARIANT_FINISH) : Py_None, arguments, outputs);
    Py_XDECREF(outputs);
    return results;
}

PyObject *run_variant(PyObject *variant, PyObject *arguments, PyObject *out) {
    Program *program = program_from_python(PyTuple_GetItem(variant, VARIANT_PROGRAM));
    if (!program) return NULL;
    jit_tensor tensors[FEW_PORTS];
    Layout layouts[FEW_PORTS];
    jit_spec specs[FEW_PORTS];
    Ports ports = {tensors, layouts, specs};
    if (program->input_count + program->output_count > FEW_PORTS && !allocate_ports(program, &ports)) return NULL;
    PyObject *results = run_on(program, variant, arguments, out, &ports);
    if (ports.tensors != tensors) PyMem_Free(ports.tensors);
    return results;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *variant = NULL, *arguments = NULL, *out = NULL;
    if (!PyArg_ParseTuple(args, "O!O!O", &PyTuple_Type, &variant, &PyTuple_Type, &arguments, &out)) return NULL;
    return run_variant(variant, arguments, out);
}

static bool view_all_foreign(const Program *program, PyObject *exchange, PyObject *objects, const Ports *ports) {
    for (size_t i = 0; i < program->input_count + program->output_count; i++) {
        const jit_port *port = i < program->input_count ? jit_program_input(program->handle, i)
                                                        : jit_program_output(program->handle, i - program->input_count);
        PyObject *object = PyTuple_GetItem(objects, (Py_ssize_t)i);
        if (!object || !view_foreign(exchange, object, &port->spec, &ports->tensors[i], &ports->layouts[i]))
            return false;
    }
    return true;
}

static PyObject *run_foreign(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule = NULL, *exchange = NULL, *objects = NULL;
    if (!PyArg_ParseTuple(args, "OOO!", &capsule, &exchange, &PyTuple_Type, &objects)) return NULL;
    Program *program = program_from_python(capsule);
    Ports ports;
    if (!program || !allocate_ports(program, &ports)) return NULL;
    bool has_run = view_all_foreign(program, exchange, objects, &ports) && execute(program, &ports);
    PyMem_Free(ports.tensors);
    return has_run ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef run_functions[] = {{"run", run, METH_VARARGS, NULL}, {"run_foreign", run_foreign, METH_VARARGS, NULL}, {0}};
