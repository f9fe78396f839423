//go:build !unix

package simd

func guarded[T Float](*harness[T]) map[string]func(n int) []T {
	return map[string]func(n int) []T{}
}
