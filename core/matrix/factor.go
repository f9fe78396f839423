package matrix

import (
	"errors"

	"gonum.org/v1/gonum/mat"
)

// Factor is the factorisation of a positive definite matrix a.
type Factor struct{ lower mat.TriDense }

// Factorize factorises a.
func Factorize(a mat.Matrix) (*Factor, error) {
	n, cols := a.Dims()
	if n != cols {
		return nil, errors.New("the matrix must be square")
	}
	var cholesky mat.Cholesky
	if !cholesky.Factorize(mat.NewSymDense(n, mat.DenseCopyOf(a).RawMatrix().Data)) {
		return nil, errors.New("the matrix is not positive definite")
	}
	f := new(Factor)
	cholesky.LTo(&f.lower)
	return f, nil
}

// Whiten returns W·b for a W with WᵀW = a⁻¹. W may have more rows than a.
func (f *Factor) Whiten(b mat.Matrix) (*mat.Dense, error) {
	var x mat.Dense
	return &x, f.lower.SolveTo(&x, false, b)
}
