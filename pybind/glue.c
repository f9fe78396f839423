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

// DLPack's DLTensor.
typedef struct {
    char *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} Tensor;

enum { DLPACK_CPU = 1, DLPACK_PINNED_CPU = 3, DLPACK_FLOAT = 2 };

// Does as describe for a framework's tensor. Its capsule joins the list *kept, to hold the memory.
static Py_ssize_t *describe_tensor(Py_ssize_t *words, PyObject *object, PyObject **kept) {
    if (!*kept && !(*kept = PyList_New(0))) return NULL;
    PyObject *capsule = PyObject_CallFunctionObjArgs(mercer_exporter(), object, NULL);
    if (!capsule) return NULL;
    Tensor *t = PyList_Append(*kept, capsule) ? NULL : PyCapsule_GetPointer(capsule, "dltensor");
    Py_DECREF(capsule);
    if (!t) return NULL;
    if ((t->device_type == DLPACK_CPU || t->device_type == DLPACK_PINNED_CPU) && t->code == DLPACK_FLOAT &&
        t->ndim <= PyBUF_MAX_NDIM) {
        Py_ssize_t *shape = words + 3, *strides = shape + t->ndim, size = t->bits / 8, bytes = size;
        for (int d = t->ndim - 1; d >= 0; d--) {
            shape[d] = t->shape[d];
            // The stride of a dimension of size 1 is arbitrary, so it is made to look contiguous.
            strides[d] = t->strides && shape[d] > 1 ? t->strides[d] * size : bytes;
            bytes *= shape[d];
        }
        // An empty tensor has no address, so it gets any.
        words[0] = bytes ? (Py_ssize_t)(t->data + t->byte_offset) : (Py_ssize_t)t;
        words[1] = size;
        words[2] = t->ndim;
        if (t->data || !bytes) return strides + t->ndim;
    }
    PyErr_SetString(PyExc_ValueError, "a tensor must hold floats in the CPU's memory");
    return NULL;
}

// Writes an object's place in the frame that core/bridge reads, and returns where the
// next one goes, or NULL on an error. A str counts as its bytes in UTF-8.
static Py_ssize_t *describe(Py_ssize_t *words, PyObject *object, PyObject **kept) {
    if (PyUnicode_Check(object)) {
        words[0] = (Py_ssize_t)PyUnicode_AsUTF8AndSize(object, &words[3]);
        words[1] = words[2] = words[4] = 1;
        return words[0] ? words + 5 : NULL;
    }
    if (!PyObject_CheckBuffer(object) && mercer_exporter()) return describe_tensor(words, object, kept);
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
static PyObject *send_request(PyObject *module, PyObject *const *objects, Py_ssize_t count) {
    Py_ssize_t few[1 + FEW_ARRAYS * WORDS_PER_ARRAY];
    Py_ssize_t *frame = count <= FEW_ARRAYS ? few : PyMem_New(Py_ssize_t, 1 + count * WORDS_PER_ARRAY);
    if (!frame) return PyErr_NoMemory();
    Py_ssize_t *end = frame + 1;
    PyObject *answer = NULL, *kept = NULL;
    for (Py_ssize_t k = 0, length = 0; end && k < count; k++) {
        Py_ssize_t *start = end;
        // k(x) sends x twice.
        if (k && objects[k] == objects[k - 1]) end = (Py_ssize_t *)memcpy(end, end - length, length * sizeof *end) + length;
        else if ((end = describe(end, objects[k], &kept))) length = end - start;
    }
    if (end) {
        *frame = end - frame;
        // gopy's wrapper would call back into C three times, for the GIL and an empty answer.
        PyThreadState *thread = PyEval_SaveThread();
        struct mercer_serve_return served = mercer_serve((intptr_t)frame);
        PyEval_RestoreThread(thread);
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

PyMethodDef mercer_glue[] = {
    {"set_main_thread", set_main_thread, METH_O, NULL},
    {"uninterrupted", uninterrupted, METH_VARARGS, NULL},
    {"with_team", mercer_with_team, METH_VARARGS, NULL},
    {"xla_handler", mercer_xla_handler, METH_NOARGS, NULL},
    {"register_with_xla", mercer_register_with_xla, METH_VARARGS, NULL},
    {"send", (PyCFunction)(void (*)(void))send_request, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};
