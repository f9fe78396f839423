package dense

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// agree runs an operation by both routines on a view of a larger matrix, so that
// it also notices writes to the wrong entries.
func agree(t *testing.T, name string, start *mat.Dense, do func(r routines, out blas64.General)) {
	rows, cols := start.Dims()
	var results []*mat.Dense
	for _, r := range []routines{library{}, tiled{}} {
		padded := random(rows+2, cols+3)
		inner := padded.Slice(1, rows+1, 2, cols+2).(*mat.Dense)
		inner.Copy(start)
		do(r, inner.RawMatrix())
		results = append(results, padded)
	}
	assert.True(t, mat.EqualApprox(results[0], results[1], 1e-10), name)
}

func TestTiledAgreesWithGonum(t *testing.T) {
	for _, size := range [][3]int{{1, 1, 1}, {5, 7, 3}, {13, 17, 300}, {49, 131, 20}, {500, 9, 6}, {3, 270, 2}} {
		m, n, k := size[0], size[1], size[2]
		spd := random(n, n)
		MirrorLower(spd)
		for i := range n {
			spd.Set(i, i, float64(n)+5)
		}
		for _, op := range []blas.Transpose{blas.NoTrans, blas.Trans} {
			name, b, a := fmt.Sprintf("%v %c", size, op), random(k, n), random(n, k)
			if op == blas.Trans {
				a, b = b, a
			}
			for _, beta := range []float64{0, 1, -0.5} {
				agree(t, "multiply "+name, random(m, n), func(r routines, c blas64.General) {
					r.multiply(c, 0.7, random(m, k).RawMatrix(), op, b.RawMatrix(), beta)
				})
			}
			agree(t, "addGram "+name, spd, func(r routines, c blas64.General) { r.addGram(c, -2, op, a.RawMatrix()) })
			agree(t, "divide "+name, random(m, n), func(r routines, b blas64.General) { r.divide(b, op, spd.RawMatrix()) })
		}
		agree(t, fmt.Sprint("factorize ", n), spd, func(r routines, a blas64.General) { assert.True(t, r.factorize(a)) })
		agree(t, fmt.Sprint("invert ", n), spd, routines.invert)
	}
}
