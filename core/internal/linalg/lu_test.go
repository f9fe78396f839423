package linalg

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"
)

func TestLUAgreesWithLAPACK(t *testing.T) {
	for _, n := range []int{1, 2, 12, 13, 14, 25, 100} {
		got, want, wantPivots := random(n, n), random(n, n), make([]int, n)
		lapack64.Getrf(want.RawMatrix(), wantPivots)
		pivots, ok := FactorizeLU(t.Context(), got.RawMatrix())
		assert.True(t, ok)
		assert.Equal(t, wantPivots, pivots)
		assert.True(t, mat.EqualApprox(want, got, 1e-12), "n = %d", n)
	}
}

func TestLUReportsAZeroPivotInAnyPanel(t *testing.T) {
	for _, column := range []int{0, 17, 29} {
		a := random(30, 30)
		a.SetCol(column, make([]float64, 30))
		_, ok := FactorizeLU(t.Context(), a.RawMatrix())
		assert.False(t, ok, "column %d", column)
	}
}
