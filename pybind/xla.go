//go:build python

package main

// #cgo linux LDFLAGS: -lm
import "C"

import "github.com/mercer-ml/mercer/core/bridge"

// mercer_run_compiled serves xla.c, on threads that Python does not know. It
// returns nil, or a message for the caller to free.
//
//export mercer_run_compiled
func mercer_run_compiled(frame int64) *C.char {
	if _, err := bridge.RunCompiled(frame); err != nil {
		return C.CString(err.Error())
	}
	return nil
}
