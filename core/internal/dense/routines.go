package dense

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/blas/gonum"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// routines are the operations that take cubic time. Symmetric and triangular
// matrices are read and written on and below their diagonals only.
type routines interface {
	// multiply sets c to alpha·a·op(b) + beta·c.
	multiply(c blas64.General, alpha float64, a blas64.General, op blas.Transpose, b blas64.General, beta float64)
	// addGram adds alpha·op(a)·op(a)ᵀ to c.
	addGram(c blas64.General, alpha float64, op blas.Transpose, a blas64.General)
	// divide sets b to b·op(l)⁻¹.
	divide(b blas64.General, op blas.Transpose, l blas64.General)
	// factorize overwrites a with its Cholesky factor, and reports success.
	factorize(a blas64.General) bool
	// invert overwrites l with (l·lᵀ)⁻¹.
	invert(l blas64.General)
}

// fastest returns the library that blas64.Use has installed, if one has been.
// gonum's own has no vectorised product, and takes five times as long as tiled.
func fastest() routines {
	if _, own := blas64.Implementation().(gonum.Implementation); own {
		return tiled{}
	}
	return library{}
}

type library struct{}

func (library) multiply(c blas64.General, alpha float64, a blas64.General, op blas.Transpose, b blas64.General, beta float64) {
	blas64.Gemm(blas.NoTrans, op, alpha, a, b, beta, c)
}

func (library) addGram(c blas64.General, alpha float64, op blas.Transpose, a blas64.General) {
	blas64.Syrk(op, alpha, a, 1, symmetric(c))
}

func (library) divide(b blas64.General, op blas.Transpose, l blas64.General) {
	blas64.Trsm(blas.Right, op, 1, lower(l), b)
}

func (library) factorize(a blas64.General) bool {
	_, ok := lapack64.Potrf(symmetric(a))
	return ok
}

func (library) invert(l blas64.General) { lapack64.Potri(lower(l)) }
