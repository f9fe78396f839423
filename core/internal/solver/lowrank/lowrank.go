// Package lowrank is exact inference for a kernel of rank r, such as Linear, in
// n·r² time and n·r memory.
package lowrank

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/matrix"
)

// Method suits a kernel whose rank is at most an eighth of the number of points.
// It saves nothing of its own, since factorising again takes linear time.
var Method = solver.Method{
	Name: "low-rank", Shown: "exact", Suits: suits, Bind: bind,
	Open: func(s solver.Saved) solver.Posterior { return posterior{s} },
}

// rankOf returns the number of features of k, or 0 if its matrices are dense.
func rankOf(ctx context.Context, k kernel.Kernel, x *mat.Dense) int {
	switch sample := fault.Must(k.Pairwise(ctx, linalg.RowRange(x, 0, min(linalg.Rows(x), 2)), nil)).(type) {
	case *matrix.Constant, *matrix.Zero:
		return 1
	case *matrix.LowRank:
		return sample.Rank()
	}
	return 0
}

func suits(ctx context.Context, p solver.Problem) bool {
	rank := rankOf(ctx, p.Kernel, p.X)
	return rank > 0 && 8*rank <= linalg.Rows(p.X)
}

type woodbury struct{}

func bind(ctx context.Context, p solver.Problem, _ solver.Options) solver.Solver {
	// This many copies of the features are alive at the peak of a gradient, garbage included.
	const copies = 15
	n, rank := linalg.Rows(p.X), rankOf(ctx, p.Kernel, p.X)
	what := fmt.Sprintf("exact inference on %d points with a kernel of rank %d", n, rank)
	solver.Reserve(copies*float64(n)*float64(rank+1), what, "Use fewer points, or inducing points")
	return woodbury{}
}

func factorize(ctx context.Context, p solver.Problem) *matrix.Factor {
	noise, floored := make([]float64, linalg.Rows(p.X)), p.Noise.Floored()
	for i := range noise {
		noise[i] = floored.At(i)
	}
	covariance := fault.Must(matrix.Add(fault.Must(p.Kernel.Pairwise(ctx, p.X, nil)), mat.NewDiagDense(len(noise), noise)))
	factor, err := matrix.FactorizeWithJitter(covariance)
	if errors.Is(err, matrix.ErrIndefinite) || errors.Is(err, matrix.ErrNotFinite) {
		solver.CheckCovariance(p.Kernel, fmt.Errorf("the matrix is %w", linalg.ErrNotPositive))
	}
	return fault.Must(factor, err)
}

// solve returns the factor of the covariance K, the weights K⁻¹·Residual and the likelihood.
func solve(ctx context.Context, p solver.Problem) (*matrix.Factor, []float64, solver.Likelihood) {
	factor, r := factorize(ctx, p), p.Residual
	weights := mat.Col(nil, 0, fault.Must(factor.Solve(mat.NewDense(len(r), 1, r))))
	value := solver.LogNormal(float64(len(r)), floats.Dot(r, weights), factor.LogDet())
	return factor, weights, solver.Likelihood{Value: value, Jitter: factor.Jitter()}
}

func (woodbury) Likelihood(ctx context.Context, p solver.Problem) solver.Likelihood {
	_, _, likelihood := solve(ctx, p)
	return likelihood
}

func (woodbury) Condition(ctx context.Context, p solver.Problem) solver.State {
	_, weights, likelihood := solve(ctx, p)
	return solver.State{Likelihood: likelihood, Weights: weights}
}

func (woodbury) Gradient(ctx context.Context, p solver.Problem, wanted solver.Wanted) (solver.Likelihood, solver.Gradient) {
	factor, weights, likelihood := solve(ctx, p)
	n := len(weights)
	cotangent := fault.Must(matrix.Sub(factor.Inverse(), matrix.NewLowRank(mat.NewDense(n, 1, weights), nil, nil)))
	diagonal := fault.Must(matrix.Diag(cotangent))
	throughJitter := p.JitterSlope(ctx, factor.Jitter()) * floats.Sum(diagonal)
	if throughJitter != 0 {
		floats.AddConst(throughJitter, diagonal)
		cotangent = fault.Must(matrix.Add(cotangent, mat.NewDiagDense(n, slices.Repeat([]float64{throughJitter}, n))))
	}
	// A solve is far more accurate than a product with the entries of the inverse.
	times := func(b *mat.Dense) (*mat.Dense, error) {
		product := fault.Must(factor.Solve(b))
		w, along := mat.NewVecDense(n, weights), new(mat.VecDense)
		along.MulVec(b.T(), w)
		product.RankOne(product, -1, w, along)
		if throughJitter != 0 {
			var spread mat.Dense
			spread.Scale(throughJitter, b)
			product.Add(product, &spread)
		}
		return product, nil
	}
	return likelihood, p.ExactGradient(ctx, wanted, weights, evaluate.Operator{Matrix: cotangent, Times: times}, diagonal)
}
