package tile

import (
	"slices"
	"unsafe"
)

// Contiguous views memory as a row-major array of any rank.
func Contiguous(data unsafe.Pointer, itemSize int, shape []int) Array {
	strides, stride := make([]int, len(shape)), itemSize
	for k, size := range slices.Backward(shape) {
		strides[k] = stride
		stride *= size
	}
	return Array{data, itemSize, shape, strides}
}

// IsContiguous reports whether a is row-major, with no gaps.
func (a *Array) IsContiguous() bool {
	stride := a.ItemSize
	for k, size := range slices.Backward(a.Shape) {
		if size != 1 && a.Strides[k] != stride {
			return false
		}
		stride *= size
	}
	return true
}

// Count returns the number of elements.
func (a *Array) Count() int {
	n := 1
	for _, size := range a.Shape {
		n *= size
	}
	return n
}

// First returns the first element.
func (a *Array) First() float64 {
	if a.ItemSize == 4 {
		return float64(*(*float32)(a.Data))
	}
	return *(*float64)(a.Data)
}

// SetFirst writes the first element.
func (a *Array) SetFirst(value float64) {
	if a.ItemSize == 4 {
		*(*float32)(a.Data) = float32(value)
	} else {
		*(*float64)(a.Data) = value
	}
}
