//go:build python

// Lends a framework's OpenMP threads to Go. They spin between the framework's operations,
// so threads of Go's own would have to share the cores with them.

#include "_cgo_export.h"

// GOMP_parallel, which every OpenMP runtime on Linux exports.
typedef void (*Parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);

#ifdef _WIN32
// No team is ever lent on Windows, where GCC's thread-local variables need a DLL of its own.
#define PER_THREAD
#else
#define PER_THREAD _Thread_local
#endif

// These two are set once, for the whole process.
static Parallel parallel;
static PyObject *count_threads;
// How many threads are lent to this one's calls.
static PER_THREAD unsigned lent;
static PER_THREAD bool leading;

PyObject *mercer_use_team(PyObject *module, PyObject *args) {
    unsigned long long address;
    if (!PyArg_ParseTuple(args, "KO", &address, &count_threads)) return NULL;
    Py_INCREF(count_threads);
    parallel = (Parallel)(uintptr_t)address;
    Py_RETURN_NONE;
}

unsigned mercer_lend_team(void) {
    unsigned before = lent;
    PyObject *count = parallel ? PyObject_CallNoArgs(count_threads) : NULL;
    if (count) lent = PyLong_AsLong(count);
    Py_XDECREF(count);
    return before;
}

void mercer_end_loan(unsigned before) { lent = before; }

PyObject *mercer_with_team(PyObject *module, PyObject *args) {
    PyObject *function = PyTuple_GetItem(args, 0);
    PyObject *arguments = function ? PyTuple_GetSlice(args, 1, PY_SSIZE_T_MAX) : NULL;
    if (!arguments) return NULL;
    unsigned before = mercer_lend_team();
    PyObject *result = PyErr_Occurred() ? NULL : PyObject_CallObject(function, arguments);
    mercer_end_loan(before);
    Py_DECREF(arguments);
    return result;
}

static void join(void *work) { mercer_join_team((uintptr_t)work, leading); }

bool mercer_run_on_team(uintptr_t work) {
    if (lent < 2 || leading) return false;
    leading = true;
    // Always the whole team: OpenMP ends the threads that a smaller one leaves out.
    parallel(join, (void *)work, lent, 0);
    leading = false;
    return true;
}
