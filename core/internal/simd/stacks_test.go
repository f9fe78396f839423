package simd

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

func TestStacksAgreeWithGonum(t *testing.T) { everywhere(t, testStacks[float32], testStacks[float64]) }

func testStacks[T Float](h *harness[T]) {
	tolerance := byPrecision[T](1e-4, 1e-13)
	for _, size := range []int{1, 2, 7, 21} {
		entries := size * (size + 1) / 2
		at := func(i, j, lane int) int { return (i*(i+1)/2+j)*StackDepth + lane }
		a, outer := h.normal(entries*StackDepth), h.place(entries*StackDepth)
		u, v, solved := h.normal(size*StackDepth), h.normal(size*StackDepth), h.place(size*StackDepth)
		var want [StackDepth]mat.VecDense
		for lane := range StackDepth {
			matrix, b := mat.NewSymDense(size, nil), mat.NewVecDense(size, nil)
			for i := range size {
				a[at(i, i, lane)] += T(size + 8)
				b.SetVec(i, float64(u[i*StackDepth+lane]))
				for j := range i + 1 {
					matrix.SetSym(i, j, float64(a[at(i, j, lane)]))
				}
			}
			require.NoError(h, want[lane].SolveVec(matrix, b))
		}

		copy(solved, u)
		h.StackCholesky(a, size)
		h.StackForward(solved, a, size)
		h.StackBackward(solved, a, size)
		h.StackRankTwo(outer, u, v, size)
		for k, got := range solved {
			i, lane := k/StackDepth, k%StackDepth
			require.InDelta(h, want[lane].AtVec(i), float64(got), tolerance)
			require.Equal(h, u[k]*v[k], outer[at(i, i, lane)])
			if i > 0 {
				require.InDelta(h, u[k]*v[lane]+v[k]*u[lane], outer[at(i, 0, lane)], tolerance)
			}
		}
	}
}
