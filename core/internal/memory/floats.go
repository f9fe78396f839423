package memory

import (
	"context"
	"fmt"
)

// borrowFrom is the number of floats from which a host's allocator is worth asking.
const borrowFrom = 1 << 17

type allocatorKey struct{}

// WithAllocator makes Floats take large slices from a host language, which can
// then keep them without a copy. A nil allocator undoes that.
func WithAllocator(ctx context.Context, allocate func(n int) ([]float64, error)) context.Context {
	return context.WithValue(ctx, allocatorKey{}, allocate)
}

// Floats returns n floats with arbitrary values. A host frees none of them
// until its call ends, so loops must reuse theirs.
func Floats(ctx context.Context, n int) ([]float64, error) {
	if n < borrowFrom {
		return make([]float64, n), nil
	}
	if err := Check(8*float64(n), fmt.Sprintf("an array of %d numbers", n)); err != nil {
		return nil, err
	}
	if allocate, ok := ctx.Value(allocatorKey{}).(func(int) ([]float64, error)); ok && allocate != nil {
		return allocate(n)
	}
	return make([]float64, n), nil
}
