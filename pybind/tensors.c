//go:build python

// Finds the memory of PyTorch's tensors, through DLPack.

#include "_cgo_export.h"

// DLPack's DLTensor, and the leading fields of its DLPackExchangeAPI.
typedef struct {
    char *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} Tensor;
typedef struct {
    uint32_t major, minor;
    void *older, *allocate, *export, *import;
    int (*view)(void *object, Tensor *out);
} Exchange;

enum { DLPACK_CPU = 1, DLPACK_PINNED_CPU = 3, DLPACK_FLOAT = 2 };

// These are set once, for the whole process.
static PyObject *tensor_type, *exporter, *is_neg;
static Exchange *exchange;

PyObject *mercer_use_tensors(PyObject *module, PyObject *args) {
    PyObject *type, *export;
    if (!PyArg_ParseTuple(args, "OO", &type, &export) || !(is_neg = PyObject_GetAttrString(type, "is_neg"))) return NULL;
    exporter = Py_NewRef(export), tensor_type = Py_NewRef(type);
    // Older releases have no exchange, and take five times as long to make a capsule.
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    Exchange *found = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    exchange = found && found->major == 1 && found->view ? found : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    Py_RETURN_NONE;
}

bool mercer_is_tensor(PyObject *object) { return tensor_type && PyObject_TypeCheck(object, (PyTypeObject *)tensor_type); }

// Returns a tensor's description, which may be written to *room, or NULL on an error.
static Tensor *read_tensor(PyObject *object, Tensor *room, PyObject **kept) {
    if (exchange) {
        // A lazily negated tensor's memory has the wrong sign.
        PyObject *negated = PyObject_CallFunctionObjArgs(is_neg, object, NULL);
        if (!negated) return NULL;
        Py_DECREF(negated);
        if (negated == Py_False) return exchange->view(object, room) ? NULL : room;
    }
    if (!*kept && !(*kept = PyList_New(0))) return NULL;
    PyObject *capsule = PyObject_CallFunctionObjArgs(exporter, object, NULL);
    if (!capsule) return NULL;
    Tensor *t = PyList_Append(*kept, capsule) ? NULL : PyCapsule_GetPointer(capsule, "dltensor");
    Py_DECREF(capsule);
    return t;
}

Py_ssize_t *mercer_describe_tensor(Py_ssize_t *words, PyObject *object, PyObject **kept) {
    Tensor room, *t = read_tensor(object, &room, kept);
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
        words[0] = bytes ? (Py_ssize_t)(t->data + t->byte_offset) : (Py_ssize_t)words;
        words[1] = size;
        words[2] = t->ndim;
        if (t->data || !bytes) return strides + t->ndim;
    }
    PyErr_SetString(PyExc_ValueError, "a tensor must hold floats in the CPU's memory");
    return NULL;
}
