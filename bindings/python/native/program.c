// Compiling a graph, and asking about the program. A program is a capsule.
#include "native.h"

#include <unistd.h>

static const char capsule_name[] = "jitfuse.program";

Program *program_from_python(PyObject *capsule) { return PyCapsule_GetPointer(capsule, capsule_name); }

bool allocate_ports(const Program *program, Ports *ports) {
    size_t count = program->input_count + program->output_count;
    ports->tensors = PyMem_Calloc(count, sizeof(jit_tensor) + sizeof(Layout) + sizeof(jit_spec));
    if (!ports->tensors) return PyErr_NoMemory(), false;
    ports->layouts = (Layout *)(ports->tensors + count);
    ports->specs = (jit_spec *)(ports->layouts + count);
    return true;
}

// ---- Compiling

// Runs Python's signal handlers, which only the main thread may do. One that raises cancels the work.
static int32_t is_interrupted(void *Py_UNUSED(context)) {
    if (gettid() != getpid()) return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return has_raised;
}

static void destroy_program(PyObject *capsule) {
    Program *program = program_from_python(capsule);
    jit_program_destroy(program->handle);
    PyMem_Free(program->latest.tensors);
    PyMem_Free(program);
}

static PyObject *program_to_python(jit_program *handle) {
    Program *program = PyMem_Malloc(sizeof *program);
    PyObject *capsule = program ? PyCapsule_New(program, capsule_name, destroy_program) : NULL;
    if (!capsule) {
        jit_program_destroy(handle);
        PyMem_Free(program);
        return PyErr_NoMemory();
    }
    *program = (Program){handle, jit_program_input_count(handle), .output_count = jit_program_output_count(handle)};
    program->has_sizes_from_data = jit_program_counter(handle, "phases") > 1;
    if (!allocate_ports(program, &program->latest)) Py_CLEAR(capsule);
    return capsule;
}

static bool set_options(jit_options *options, PyObject *pairs) {
    static const jit_cancel cancel = {.size = sizeof cancel, .requested = is_interrupted};
    jit_error error;
    if (jit_options_set_cancel(options, &cancel, &error) != JIT_OK) return raise_error(&error), false;
    for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
        const char *name = NULL, *value = NULL;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "sy", &name, &value)) return false;
        if (jit_options_set(options, name, value, &error) != JIT_OK) return raise_error(&error), false;
    }
    return true;
}

static bool set_openmp(jit_options *options, PyObject *gomp_parallel, Py_ssize_t count) {
    jit_threads threads = openmp_threads(PyLong_AsVoidPtr(gomp_parallel), (size_t)count);
    jit_error error;
    return !PyErr_Occurred() && (jit_options_set_threads(options, &threads, &error) == JIT_OK || raise_error(&error));
}

// `source` is a graph, or the path of a saved program.
static PyObject *compile_with(PyObject *source, const jit_options *options) {
    const char *path = NULL;
    if (PyBytes_Check(source) && !PyArg_Parse(source, "y", &path)) return NULL;
    const jit_graph *graph = path ? NULL : graph_from_python(source);
    if (!path && !graph) return NULL;
    jit_program *handle = NULL;
    jit_error error;
    PyThreadState *thread = PyEval_SaveThread();
    jit_status status =
        path ? jit_program_load(path, options, &handle, &error) : jit_compile_graph(graph, options, &handle, &error);
    PyEval_RestoreThread(thread);
    return status == JIT_OK ? program_to_python(handle) : raise_error(&error);
}

static PyObject *compile_graph(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *source = NULL, *pairs = NULL, *gomp_parallel = NULL;
    Py_ssize_t thread_count = 0;
    if (!PyArg_ParseTuple(args, "OO!|(On)", &source, &PyTuple_Type, &pairs, &gomp_parallel, &thread_count)) return NULL;
    jit_options *options = jit_options_create();
    if (!options) return PyErr_NoMemory();
    bool are_set = set_options(options, pairs) && (!gomp_parallel || set_openmp(options, gomp_parallel, thread_count));
    PyObject *program = are_set ? compile_with(source, options) : NULL;
    jit_options_destroy(options);
    return program;
}

static PyObject *prepare_ranges(const Program *program, const jit_dim_range *ranges, size_t count) {
    jit_error error;
    PyThreadState *thread = PyEval_SaveThread();
    jit_status status = jit_program_prepare(program->handle, ranges, count, &error);
    PyEval_RestoreThread(thread);
    return status == JIT_OK ? Py_NewRef(Py_None) : raise_error(&error);
}

// Takes a tuple of (name, size) tuples.
static PyObject *program_prepare(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule = NULL, *sizes = NULL;
    const Program *program =
        PyArg_ParseTuple(args, "OO!", &capsule, &PyTuple_Type, &sizes) ? program_from_python(capsule) : NULL;
    if (!program) return NULL;
    Py_ssize_t count = PyTuple_Size(sizes), read = 0;
    jit_dim_range *ranges = PyMem_Calloc((size_t)count, sizeof *ranges);
    if (!ranges) return PyErr_NoMemory();
    for (long long size;
         read < count && PyArg_ParseTuple(PyTuple_GetItem(sizes, read), "sL", &ranges[read].name, &size); read++)
        ranges[read].low = ranges[read].high = size;
    PyObject *result = read == count ? prepare_ranges(program, ranges, (size_t)count) : NULL;
    PyMem_Free(ranges);
    return result;
}

static PyObject *program_save(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule = NULL;
    const char *path = NULL;
    const Program *program = PyArg_ParseTuple(args, "Oy", &capsule, &path) ? program_from_python(capsule) : NULL;
    if (!program) return NULL;
    jit_error error;
    PyThreadState *thread = PyEval_SaveThread();
    jit_status status = jit_program_save(program->handle, path, &error);
    PyEval_RestoreThread(thread);
    return status == JIT_OK ? Py_NewRef(Py_None) : raise_error(&error);
}

// ---- Asking

static PyObject *dump_for(const Program *program, const char *stage, const jit_tensor *inputs) {
    char *text = NULL;
    jit_error error;
    PyThreadState *thread = PyEval_SaveThread();
    jit_status status =
        jit_program_dump(program->handle, stage, inputs, inputs ? program->input_count : 0, &text, &error);
    PyEval_RestoreThread(thread);
    PyObject *result = status == JIT_OK ? decode(text) : raise_error(&error);
    jit_string_destroy(text);
    return result;
}

static PyObject *dump(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *variant = NULL, *arguments = NULL, *text = NULL;
    const char *stage = NULL;
    if (!PyArg_ParseTuple(args, "O!s|O!", &PyTuple_Type, &variant, &stage, &PyTuple_Type, &arguments)) return NULL;
    const Program *program = program_from_python(PyTuple_GetItem(variant, VARIANT_PROGRAM));
    Ports ports;
    if (!program || !allocate_ports(program, &ports)) return NULL;
    copy_layouts(program, &program->latest, &ports);
    if (!arguments || view_inputs(program, PyTuple_GetItem(variant, VARIANT_GUARDS), arguments, &ports))
        text = dump_for(program, stage, arguments || program->has_run ? ports.tensors : NULL);
    PyMem_Free(ports.tensors);
    return text;
}

static PyObject *list_dim_names(const jit_port *port) {
    PyObject *names = PyTuple_New(port->spec.rank < 0 ? 0 : port->spec.rank);
    for (int axis = 0; names && axis < port->spec.rank; axis++) {
        PyObject *name = port->dim_names[axis] ? decode(port->dim_names[axis]) : Py_NewRef(Py_None);
        if (!name || PyTuple_SetItem(names, axis, name) < 0) Py_CLEAR(names);
    }
    return names;
}

static PyObject *list_ports(const jit_program *program, const jit_port *(*port_at)(const jit_program *, size_t)) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && port_at(program, i); i++) {
        const jit_port *port = port_at(program, i);
        PyObject *item = Py_BuildValue("NNN", decode(port->name), spec_to_python(&port->spec), list_dim_names(port));
        if (!item || PyList_Append(list, item) < 0) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

static PyObject *program_ports(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const Program *program = program_from_python(capsule);
    PyObject *inputs = program ? list_ports(program->handle, jit_program_input) : NULL;
    return inputs ? Py_BuildValue("NN", inputs, list_ports(program->handle, jit_program_output)) : NULL;
}

static PyObject *program_defaults(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const Program *program = program_from_python(capsule);
    return program ? list_ports(program->handle, jit_program_default) : NULL;
}

static PyObject *program_metadata(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const Program *program = program_from_python(capsule);
    PyObject *list = program ? PyList_New(0) : NULL;
    for (size_t i = 0; list && jit_program_metadata_key(program->handle, i); i++) {
        PyObject *entry = Py_BuildValue("NN", decode(jit_program_metadata_key(program->handle, i)),
                                        decode(jit_program_metadata_value(program->handle, i)));
        if (!entry || PyList_Append(list, entry) < 0) Py_CLEAR(list);
        Py_XDECREF(entry);
    }
    return list;
}

static PyObject *inputs_changed(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const Program *program = program_from_python(capsule);
    if (!program) return NULL;
    jit_program_inputs_changed(program->handle);
    Py_RETURN_NONE;
}

static PyObject *program_counter(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule = NULL;
    const char *name = NULL;
    const Program *program = PyArg_ParseTuple(args, "Os", &capsule, &name) ? program_from_python(capsule) : NULL;
    return program ? PyLong_FromLongLong(jit_program_counter(program->handle, name)) : NULL;
}

PyMethodDef program_functions[] = {
    {"compile_graph", compile_graph, METH_VARARGS, NULL},     {"program_prepare", program_prepare, METH_VARARGS, NULL},
    {"program_save", program_save, METH_VARARGS, NULL},       {"dump", dump, METH_VARARGS, NULL},
    {"program_ports", program_ports, METH_O, NULL},           {"program_defaults", program_defaults, METH_O, NULL},
    {"program_metadata", program_metadata, METH_O, NULL},     {"inputs_changed", inputs_changed, METH_O, NULL},
    {"program_counter", program_counter, METH_VARARGS, NULL}, {0},
};
