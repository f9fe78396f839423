package simd

import (
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// harness hands out buffers whose surroundings show up stray reads and writes.
type harness[T Float] struct {
	*testing.T
	*Ops[T]
	rng    *rand.Rand
	place  func(n int) []T
	checks []func()
}

// placements gives the ways of placing n elements, which are all NaN at first.
func placements[T Float](h *harness[T]) map[string]func(n int) []T {
	ways := guarded(h)
	ways["padded"] = func(n int) []T {
		before := 32 + h.rng.IntN(16)
		all := fill(make([]T, before+n+32), T(math.NaN()))
		h.checks = append(h.checks, func() {
			for i, x := range all {
				if (i < before || i >= before+n) && x == x {
					require.Failf(h, "stray write", "at %d of %d", i-before, n)
				}
			}
		})
		return all[before : before+n : before+n]
	}
	return ways
}

// everywhere runs a test in both precisions, on every instruction set and with
// every placement of buffers.
func everywhere(t *testing.T, test32 func(*harness[float32]), test64 func(*harness[float64])) {
	for _, set := range available() {
		t.Run(set.name+"/32", func(t *testing.T) { eachPlacement(t, set.ops32, test32) })
		t.Run(set.name+"/64", func(t *testing.T) { eachPlacement(t, set.ops64, test64) })
	}
}

func eachPlacement[T Float](t *testing.T, ops *Ops[T], test func(*harness[T])) {
	h := &harness[T]{Ops: ops}
	for name, place := range placements(h) {
		t.Run(name, func(t *testing.T) {
			h.T, h.rng, h.place = t, rand.New(rand.NewPCG(1, 2)), place
			test(h)
			h.release()
		})
	}
}

// release checks the surroundings of all buffers so far, and frees them.
func (h *harness[T]) release() {
	for _, check := range h.checks {
		check()
	}
	h.checks = nil
}

// whole gives small integers, whose sums and products are exact in any order.
func (h *harness[T]) whole(n int) []T {
	s := h.place(n)
	for i := range s {
		s[i] = T(h.rng.IntN(9) - 4)
	}
	return s
}

func (h *harness[T]) normal(n int) []T {
	s := h.place(n)
	for i := range s {
		s[i] = T(h.rng.NormFloat64())
	}
	return s
}

// same requires equal bits, but for NaN, of which any matches any other.
func (h *harness[T]) same(want, got []T, context ...any) {
	h.Helper()
	require.Len(h, got, len(want))
	for i, w := range want {
		if g := got[i]; (w == w || g == g) && math.Float64bits(float64(w)) != math.Float64bits(float64(g)) {
			require.Failf(h, "wrong element", "%v: element %d is %v, not %v", context, i, g, w)
		}
	}
}

// equal is same, but takes −0 for +0.
func (h *harness[T]) equal(want, got []T, context ...any) {
	h.Helper()
	for i := range want {
		want[i], got[i] = want[i]+0, got[i]+0
	}
	h.same(want, got, context...)
}

func fill[T Float](s []T, x T) []T {
	for i := range s {
		s[i] = x
	}
	return s
}

func byPrecision[T Float, V any](single, double V) V {
	if unsafe.Sizeof(T(0)) == 4 {
		return single
	}
	return double
}

// lengths stand on both sides of every size of vector and block.
var lengths = []int{0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 128, 129, 257, 300}
