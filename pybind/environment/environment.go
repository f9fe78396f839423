//go:build python

// Package environment shows Go the settings that Python made before it loaded
// the extension. Go's runtime reads only the variables that the process began with.
//
// The core reads its settings through package os while it is initialised. This
// package must not import os: then the language's rule, which takes packages in
// the order of their paths as they become ready, initialises it before os.
package environment

// #include <stdlib.h>
import "C"

import (
	"runtime"
	"syscall"
	"unsafe"
)

func init() {
	// There Go asks the system, and it is the C library's copy that can be stale.
	if runtime.GOOS == "windows" {
		return
	}
	for _, name := range []string{"MERCER_SIMD", "OMP_NUM_THREADS"} {
		key := C.CString(name)
		// Errors are about malformed names, and these are not.
		if value := C.getenv(key); value != nil {
			_ = syscall.Setenv(name, C.GoString(value))
		} else {
			_ = syscall.Unsetenv(name)
		}
		C.free(unsafe.Pointer(key))
	}
}
