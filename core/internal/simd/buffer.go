package simd

import "unsafe"

// Aligned returns n elements that start on a cache line. It reuses old, an earlier result, if it can.
func Aligned[T Float](old []T, n int) []T {
	if cap(old) >= n {
		return old[:n]
	}
	const cacheLine = 64
	size := unsafe.Sizeof(T(0))
	fresh := make([]T, n+int(cacheLine/size))
	skip := -uintptr(unsafe.Pointer(&fresh[0])) % cacheLine / size
	return fresh[skip:][:n]
}

// Zeroed is Aligned, with every element zero.
func Zeroed[T Float](old []T, n int) []T {
	values := Aligned(old, n)
	clear(values)
	return values
}
