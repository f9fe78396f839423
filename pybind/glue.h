#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

// The generated definition does not say that it is exported, which Windows requires.
PyMODINIT_FUNC PyInit__core(void);

// Python functions that are added to the generated module.
extern PyMethodDef mercer_glue[];

// Runs Python's signal handlers if this is the main thread, and reports whether
// one raised. The exception stays set.
int mercer_interrupted(void);

// Returns the capsule that JAX registers to call Go from compiled code.
PyObject *mercer_xla_handler(PyObject *module, PyObject *unused);

// register_with_xla(get_api, name) registers that handler, given the address of an XLA's
// XLA_FFI_GetApi. TensorFlow has no function for this. A failure shows at the first call.
PyObject *mercer_register_with_xla(PyObject *module, PyObject *args);

// use_team(parallel, count) names an OpenMP runtime by its GOMP_parallel, and the function that
// says how many threads it has.
PyObject *mercer_use_team(PyObject *module, PyObject *args);

// with_team(function, *arguments) calls function, during which Go's calls from this thread run on that team.
PyObject *mercer_with_team(PyObject *module, PyObject *args);

// Lends the team to Go's calls from this thread, and returns what to give to mercer_end_loan.
unsigned mercer_lend_team(void);
void mercer_end_loan(unsigned before);

// use_tensors(type, export) lets `send` take a framework's tensors. export makes a DLPack capsule of one.
PyObject *mercer_use_tensors(PyObject *module, PyObject *args);

// Reports whether an object is one of those tensors.
bool mercer_is_tensor(PyObject *object);

// Writes a tensor's place in a frame, and returns where the next one goes, or NULL on an error.
// What holds its memory joins the list *kept.
Py_ssize_t *mercer_describe_tensor(Py_ssize_t *words, PyObject *object, PyObject **kept);

// Does Go's work on each thread of the lent team, or reports that there is none.
bool mercer_run_on_team(uintptr_t work);
