//go:build python

#include "_cgo_export.h"

#include <string.h>

static unsigned long main_thread;

int mercer_interrupted(void) {
    // Other threads have no handlers to run, and need not wait for the GIL.
    if (PyThread_get_thread_ident() != main_thread) return 0;
    PyGILState_STATE state = PyGILState_Ensure();
    int raised = PyErr_Occurred() || PyErr_CheckSignals();
    PyGILState_Release(state);
    return raised;
}

static PyObject *set_main_thread(PyObject *module, PyObject *ident) {
    main_thread = PyLong_AsUnsignedLong(ident);
    if (PyErr_Occurred()) return NULL;
    Py_RETURN_NONE;
}

static int raise_again(void *error) {
    PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)error), error);
    Py_DECREF(error);
    return -1;
}

// uninterrupted(function, argument) is for weak references' callbacks, whose exceptions Python drops.
// If a signal handler raises during the call, it calls again, and the exception comes afterwards.
static PyObject *uninterrupted(PyObject *module, PyObject *args) {
    PyObject *function, *argument, *type, *error, *traceback;
    if (!PyArg_ParseTuple(args, "OO", &function, &argument)) return NULL;
    PyObject *result = PyObject_CallFunctionObjArgs(function, argument, NULL);
    if (result || PyThread_get_thread_ident() != main_thread) return result;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    // An error that comes twice is the function's own.
    result = PyObject_CallFunctionObjArgs(function, argument, NULL);
    if (!result || Py_AddPendingCall(raise_again, error)) Py_DECREF(error);
    return result;
}

enum { WORDS_PER_ARRAY = 3 + 2 * PyBUF_MAX_NDIM, FEW_ARRAYS = 8 };

// Writes an object's place in the frame that core/bridge reads, and returns where the
// next one goes, or NULL on an error. A str counts as its bytes in UTF-8.
static Py_ssize_t *describe(Py_ssize_t *words, PyObject *object) {
    if (PyUnicode_Check(object)) {
        words[0] = (Py_ssize_t)PyUnicode_AsUTF8AndSize(object, &words[3]);
        words[1] = words[2] = words[4] = 1;
        return words[0] ? words + 5 : NULL;
    }
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_STRIDES)) return NULL;
    *words++ = (Py_ssize_t)view.buf;
    *words++ = view.itemsize;
    *words++ = view.ndim;
    for (int d = 0; d < view.ndim; d++) *words++ = view.shape[d];
    for (int d = 0; d < view.ndim; d++) *words++ = view.strides[d];
    PyBuffer_Release(&view);
    return words;
}

// send(request, *arrays) calls bridge.Serve, which gopy cannot pass arrays to.
// With a framework's tensor among them, Go runs on that framework's team.
static PyObject *send_request(PyObject *module, PyObject *const *objects, Py_ssize_t count) {
    Py_ssize_t few[1 + FEW_ARRAYS * WORDS_PER_ARRAY];
    Py_ssize_t *frame = count <= FEW_ARRAYS ? few : PyMem_New(Py_ssize_t, 1 + count * WORDS_PER_ARRAY);
    if (!frame) return PyErr_NoMemory();
    Py_ssize_t *end = frame + 1;
    PyObject *answer = NULL, *kept = NULL;
    bool has_tensor = false;
    for (Py_ssize_t k = 0, length = 0; end && k < count; k++) {
        Py_ssize_t *start = end;
        // k(x) sends x twice.
        if (k && objects[k] == objects[k - 1]) end = (Py_ssize_t *)memcpy(end, end - length, length * sizeof *end) + length;
        else if (PyObject_CheckBuffer(objects[k]) || !mercer_is_tensor(objects[k])) end = describe(end, objects[k]);
        else end = mercer_describe_tensor(end, objects[k], &kept), has_tensor = true;
        if (end) length = end - start;
    }
    if (end) {
        *frame = end - frame;
        unsigned before = has_tensor ? mercer_lend_team() : 0;
        // gopy's wrapper would call back into C three times, for the GIL and an empty answer.
        PyThreadState *thread = PyEval_SaveThread();
        struct mercer_serve_return served = mercer_serve((intptr_t)frame);
        PyEval_RestoreThread(thread);
        if (has_tensor) mercer_end_loan(before);
        if (!PyErr_Occurred()) {
            if (served.r1) PyErr_SetString(served.r1, served.r0);
            else answer = PyUnicode_FromString(served.r0 ? served.r0 : "");
        }
        free(served.r0);
    }
    Py_XDECREF(kept);
    if (frame != few) PyMem_Free(frame);
    return answer;
}

// Appends the numbers of a value to a list, and returns -1 on an error.
static int flatten(PyObject *numbers, PyObject *value) {
    if (PyFloat_Check(value) || PyLong_Check(value)) return PyList_Append(numbers, value);
    if (PyList_Check(value) || PyTuple_Check(value)) {
        PyObject *(*item)(PyObject *, Py_ssize_t) = PyList_Check(value) ? PyList_GetItem : PyTuple_GetItem;
        for (Py_ssize_t k = 0; k < PyObject_Size(value); k++)
            if (flatten(numbers, item(value, k))) return -1;
        return 0;
    }
    static PyObject *tolist;
    if (!tolist && !(tolist = PyUnicode_InternFromString("tolist"))) return -1;
    PyObject *entries = PyObject_CallMethodObjArgs(value, tolist, NULL);
    // A long double gives itself.
    int failed = !entries ? -1 : PyList_Check(entries) ? flatten(numbers, entries) : PyList_Append(numbers, entries);
    Py_XDECREF(entries);
    return failed;
}

// pack(values) returns the bytes of a float64 vector, from a list of numbers and of arrays with a `tolist`.
static PyObject *pack(PyObject *module, PyObject *values) {
    PyObject *numbers = PyList_New(0), *bytes = NULL;
    if (numbers && !flatten(numbers, values)) bytes = PyBytes_FromStringAndSize(NULL, PyList_Size(numbers) * sizeof(double));
    for (Py_ssize_t k = 0; bytes && k < PyList_Size(numbers); k++) {
        double number = PyFloat_AsDouble(PyList_GetItem(numbers, k));
        if (number == -1 && PyErr_Occurred()) Py_CLEAR(bytes);
        else memcpy(PyBytes_AsString(bytes) + k * sizeof number, &number, sizeof number);
    }
    Py_XDECREF(numbers);
    return bytes;
}

PyMethodDef mercer_glue[] = {
    {"set_main_thread", set_main_thread, METH_O, NULL},
    {"uninterrupted", uninterrupted, METH_VARARGS, NULL},
    {"pack", pack, METH_O, NULL},
    {"use_tensors", mercer_use_tensors, METH_VARARGS, NULL},
    {"use_team", mercer_use_team, METH_VARARGS, NULL},
    {"with_team", mercer_with_team, METH_VARARGS, NULL},
    {"xla_handler", mercer_xla_handler, METH_NOARGS, NULL},
    {"register_with_xla", mercer_register_with_xla, METH_VARARGS, NULL},
    {"send", (PyCFunction)(void (*)(void))send_request, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};
