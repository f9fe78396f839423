//go:build python

// Command pybind is the Python extension: gopy's binding of core/bridge, and
// the little glue that gopy cannot write. Build it with setup.py.
package main

/*
#cgo darwin LDFLAGS: -Wl,-undefined,dynamic_lookup
#include "glue.h"
*/
import "C"

import (
	"github.com/mercer-ml/mercer/core/bridge/host"
	_ "github.com/mercer-ml/mercer/pybind/environment"
)

func init() {
	host.Interrupted = func() bool { return C.mercer_interrupted() != 0 }
}

// raise sets the Python exception for err, unless a signal handler has.
func raise(err error, message *C.char) {
	switch {
	case C.PyErr_Occurred() != nil:
	case host.IsTypeError(err):
		C.PyErr_SetString(C.PyExc_TypeError, message)
	case host.IsMemoryError(err):
		C.PyErr_SetString(C.PyExc_MemoryError, message)
	case host.IsInternal(err):
		C.PyErr_SetString(C.PyExc_RuntimeError, message)
	default:
		C.PyErr_SetString(C.PyExc_ValueError, message)
	}
}

func boolGoToPy(b bool) C.char {
	if b {
		return 1
	}
	return 0
}

func boolPyToGo(b C.char) bool { return b != 0 }

func main() {}
