package linalg

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/parallel"
)

// within runs an operation on a view of a larger matrix, which it returns, so
// that writes to the wrong entries show.
func within(rows, cols int, do func(c *mat.Dense)) *mat.Dense {
	padded := random(rows+2, cols+3)
	do(padded.Slice(1, rows+1, 2, cols+2).(*mat.Dense))
	return padded
}

func TestProductsAgreeWithGonum(t *testing.T) {
	for _, size := range [][3]int{{1, 1, 1}, {1, 600, 90}, {5, 7, 3}, {13, 17, 4400}, {49, 131, 20}, {1000, 9, 6}, {3, 270, 2}} {
		m, n, k := size[0], size[1], size[2]
		for _, op := range []blas.Transpose{blas.NoTrans, blas.Trans} {
			name, left, b, a := fmt.Sprintf("%v %c", size, op), random(m, k), random(k, n), random(n, k)
			if op == blas.Trans {
				a, b = b, a
			}
			for _, beta := range []float64{0, 1, -0.5} {
				want := within(m, n, func(c *mat.Dense) {
					blas64.Gemm(blas.NoTrans, op, 0.7, left.RawMatrix(), b.RawMatrix(), beta, c.RawMatrix())
				})
				got := within(m, n, func(c *mat.Dense) { MulAdd(t.Context(), c, 0.7, left, op, b, beta) })
				assert.True(t, mat.EqualApprox(want, got, 1e-10), "MulAdd "+name)
			}
			want := within(n, n, func(c *mat.Dense) {
				blas64.Syrk(op, -2, a.RawMatrix(), 1, blas64.Symmetric{Uplo: blas.Lower, N: n, Stride: n + 3, Data: c.RawMatrix().Data})
			})
			got := within(n, n, func(c *mat.Dense) { AddGram(t.Context(), c, -2, op, a) })
			assert.True(t, mat.EqualApprox(want, got, 1e-10), "AddGram "+name)
		}
	}
}

func TestBitsDoNotDependOnThreads(t *testing.T) {
	usual, a := parallel.Threads(), gram(530, 600)
	t.Cleanup(func() { require.NoError(t, parallel.SetThreads(usual)) })
	var inverses []*mat.Dense
	for _, threads := range []int{1, 5} {
		require.NoError(t, parallel.SetThreads(threads))
		c, err := Factorize(t.Context(), mat.DenseCopyOf(a))
		require.NoError(t, err)
		inverse := c.Invert(t.Context())
		inverses = append(inverses, inverse)
	}
	assert.True(t, mat.Equal(inverses[0], inverses[1]))
}
