//go:build unix

package simd

import (
	"math"
	"os"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// guarded places buffers hard against pages that fault when touched.
func guarded[T Float](h *harness[T]) map[string]func(n int) []T {
	between := func(n int) []T {
		page, size := os.Getpagesize(), int(unsafe.Sizeof(T(0)))
		open := (n*size/page + 1) * page
		all, err := unix.Mmap(-1, 0, open+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
		require.NoError(h, err)
		require.NoError(h, unix.Mprotect(all[page:page+open], unix.PROT_READ|unix.PROT_WRITE))
		h.checks = append(h.checks, func() { require.NoError(h, unix.Munmap(all)) })
		return unsafe.Slice((*T)(unsafe.Pointer(&all[page])), open/size)
	}
	return map[string]func(n int) []T{
		"guard before": func(n int) []T { return fill(between(n)[:n:n], T(math.NaN())) },
		"guard after": func(n int) []T {
			s := between(n)
			return fill(s[len(s)-n:], T(math.NaN()))
		},
	}
}
