//go:build python

#include "glue.h"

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

static PyObject *address(PyObject *module, PyObject *frame) {
    char *start = PyBytes_AsString(frame);
    return start ? PyLong_FromVoidPtr(start) : NULL;
}

enum { WORDS_PER_ARRAY = 3 + 2 * PyBUF_MAX_NDIM, FEW_ARRAYS = 8 };

// Writes the frame that core/bridge reads. The caller keeps the arrays alive.
static PyObject *describe(PyObject *module, PyObject *const *arrays, Py_ssize_t count) {
    Py_ssize_t few[1 + FEW_ARRAYS * WORDS_PER_ARRAY], used = 1, k;
    Py_ssize_t *words = count <= FEW_ARRAYS ? few : PyMem_New(Py_ssize_t, 1 + count * WORDS_PER_ARRAY);
    if (!words) return PyErr_NoMemory();
    for (k = 0; k < count; k++) {
        Py_buffer view;
        if (PyObject_GetBuffer(arrays[k], &view, PyBUF_STRIDES)) break;
        words[used++] = (Py_ssize_t)view.buf;
        words[used++] = view.itemsize;
        words[used++] = view.ndim;
        for (int d = 0; d < view.ndim; d++) words[used++] = view.shape[d];
        for (int d = 0; d < view.ndim; d++) words[used++] = view.strides[d];
        PyBuffer_Release(&view);
    }
    words[0] = used;
    PyObject *frame = k == count ? PyBytes_FromStringAndSize((char *)words, used * sizeof *words) : NULL;
    if (words != few) PyMem_Free(words);
    return frame;
}

PyMethodDef mercer_glue[] = {
    {"set_main_thread", set_main_thread, METH_O, NULL},
    {"address", address, METH_O, NULL},
    {"with_team", mercer_with_team, METH_VARARGS, NULL},
    {"xla_handler", mercer_xla_handler, METH_NOARGS, NULL},
    {"describe", (PyCFunction)(void (*)(void))describe, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};
