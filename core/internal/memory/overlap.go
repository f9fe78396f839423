package memory

import (
	"errors"
	"slices"
	"unsafe"
)

// Separate makes it safe to write the outputs while the inputs are still being read: it
// replaces each input that overlaps an output by a copy. Outputs that overlap are an error.
func Separate[T any](inputs [][]T, outputs ...[]T) error {
	for k, output := range outputs {
		overlaps := func(other []T) bool { return !before(output, other) && !before(other, output) }
		if slices.ContainsFunc(outputs[:k], overlaps) {
			return errors.New("each result must have memory of its own, got slices that overlap")
		}
		for i, input := range inputs {
			if overlaps(input) {
				inputs[i] = slices.Clone(input)
			}
		}
	}
	return nil
}

// before reports whether a is empty, or ends where b has not yet begun.
func before[T any](a, b []T) bool {
	return len(a) == 0 || uintptr(unsafe.Pointer(&a[len(a)-1])) < uintptr(unsafe.Pointer(unsafe.SliceData(b)))
}
