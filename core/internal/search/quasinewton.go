package search

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"
)

// leastCurvature keeps a preconditioner from asking for a huge step where the objective is flat.
const leastCurvature = 0.1

// quasiNewton is L-BFGS on the free coordinates. Given an estimate V·Λ·Vᵀ of the
// Hessian, it works on Λ^½·Vᵀ·x, in which that estimate is the identity.
type quasiNewton struct {
	free  []int
	lbfgs optimize.LBFGS
	// basis is V and roots is Λ^½. Both are nil without an estimate.
	basis *mat.Dense
	roots []float64
}

func newQuasiNewton(free []int, hessian *mat.SymDense) *quasiNewton {
	q := &quasiNewton{free: free, lbfgs: optimize.LBFGS{Store: history}}
	if hessian != nil {
		var block mat.SymDense
		block.SubsetSym(hessian, free)
		q.roots, q.basis = eigen(&block)
		for k, value := range q.roots {
			q.roots[k] = math.Sqrt(max(math.Abs(value), leastCurvature))
		}
	}
	return q
}

// eigen returns the eigenvalues in ascending order and the eigenvectors as
// columns, or nils if they cannot be found.
func eigen(a *mat.SymDense) (values []float64, vectors *mat.Dense) {
	var decomposition mat.EigenSym
	if !decomposition.Factorize(a, true) {
		return nil, nil
	}
	vectors = new(mat.Dense)
	decomposition.VectorsTo(vectors)
	return decomposition.Values(nil), vectors
}

// direction returns where to go from a point, and the first step to try.
func (q *quasiNewton) direction(at *Point, isFirst bool) (direction []float64, step float64) {
	own := &Point{X: make([]float64, len(q.free)), Gradient: make([]float64, len(q.free))}
	for k, i := range q.free {
		own.X[k], own.Gradient[k] = at.X[i], at.Gradient[i]
	}
	if q.basis != nil {
		own.X, own.Gradient = apply(q.basis.T(), own.X), apply(q.basis.T(), own.Gradient)
		floats.Mul(own.X, q.roots)
		floats.Div(own.Gradient, q.roots)
	}
	ownDirection := make([]float64, len(q.free))
	if isFirst {
		step = q.lbfgs.InitDirection(own, ownDirection)
	} else {
		step = q.lbfgs.NextDirection(own, ownDirection)
	}
	if q.basis != nil {
		floats.Div(ownDirection, q.roots)
		ownDirection, step = apply(q.basis, ownDirection), 1
	}
	direction = make([]float64, len(at.X))
	for k, i := range q.free {
		direction[i] = ownDirection[k]
	}
	return direction, step
}

func apply(a mat.Matrix, v []float64) []float64 {
	var product mat.VecDense
	product.MulVec(a, mat.NewVecDense(len(v), v))
	return product.RawVector().Data
}
