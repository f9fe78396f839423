//go:build python

package main

/*
#include <stdint.h>

#define ref void *

// A routine ignores arguments past its own, in every C calling convention that Go supports.
static void call_fortran(uintptr_t routine, ref a, ref b, ref c, ref d, ref e, ref f, ref g, ref h, ref i, ref j, ref k, ref l, ref m) {
    ((void (*)(ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref))routine)(a, b, c, d, e, f, g, h, i, j, k, l, m);
}
*/
import "C"

import "github.com/mercer-ml/mercer/core/bridge/fortran"

func init() {
	fortran.Call = func(routine uintptr, a *fortran.Arguments) {
		C.call_fortran(C.uintptr_t(routine), a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12])
	}
}
