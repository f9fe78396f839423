// Package prefetch asks the processor to start loading memory.
package prefetch

import "unsafe"

// Line is the size of a cache line, or less.
const Line = 64

// Floats starts to load n ≥ 1 values from a place, which may lie past the end.
func Floats(values []float64, place, n int) {
	Lines(uintptr(unsafe.Pointer(&values[0]))+uintptr(8*place), (8*n+Line-1)/Line)
}
