#include <Python.h>
#include <stdbool.h>
#include <stdlib.h>

// Python functions that are added to the generated module.
extern PyMethodDef mercer_glue[];

// Runs Python's signal handlers if this is the main thread, and reports whether
// one raised. The exception stays set.
int mercer_interrupted(void);

// Returns the capsule that JAX registers to call Go from compiled code.
PyObject *mercer_xla_handler(PyObject *module, PyObject *unused);
