//go:build python

package main

// #include "glue.h"
import "C"

import (
	"runtime/cgo"

	"github.com/mercer-ml/mercer/core/bridge/host"
)

func init() {
	host.LendThreads(func(work func(isCaller bool)) bool {
		handle := cgo.NewHandle(work)
		defer handle.Delete()
		return bool(C.mercer_run_on_team(C.uintptr_t(handle)))
	})
}

//export mercer_join_team
func mercer_join_team(work C.uintptr_t, isCaller C.bool) {
	cgo.Handle(work).Value().(func(bool))(bool(isCaller))
}
