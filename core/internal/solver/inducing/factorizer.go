package inducing

import (
	"context"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/matrix"
)

// The covariance of the observations is C = k(x, z)·k(z, z)⁻¹·k(z, x) + diag(λ). Once B is
// factorised, a solve takes two products with k(x, z), in n·m time.

// timesKernel returns rows·k(a, b).
func timesKernel(ctx context.Context, p solver.Problem, rows, a, b *mat.Dense) *mat.Dense {
	return mat.DenseCopyOf(fault.Must(p.Kernel.MatVec(ctx, b, a, mat.DenseCopyOf(rows.T()))).T())
}

// features multiplies rows by V, whose row i is vᵢ, or by Vᵀ.
type features struct {
	block
	// isCareful forms V, in n·m² time. Going through k(x, z) and L⁻¹ in turn is quicker,
	// but L⁻¹ then magnifies the rounding errors of sums.
	isCareful bool
}

func (f features) times(ctx context.Context, rows *mat.Dense) *mat.Dense {
	if !f.isCareful {
		product := timesKernel(ctx, f.Problem, rows, f.X, f.z)
		f.prior.WhitenRows(ctx, product)
		return product
	}
	product := mat.NewDense(linalg.Rows(rows), linalg.Rows(f.z), nil)
	f.eachRun(ctx, func(first int, _, v *mat.Dense) {
		linalg.MulAdd(ctx, product, 1, linalg.ColRange(rows, first, first+linalg.Rows(v)), blas.NoTrans, v, 1)
	})
	return product
}

func (f features) timesTranspose(ctx context.Context, rows *mat.Dense) *mat.Dense {
	if !f.isCareful {
		weights := mat.DenseCopyOf(rows)
		f.prior.UnwhitenRows(ctx, weights)
		return timesKernel(ctx, f.Problem, weights, f.z, f.X)
	}
	product := mat.NewDense(linalg.Rows(rows), linalg.Rows(f.X), nil)
	f.eachRun(ctx, func(first int, _, v *mat.Dense) {
		linalg.MulAdd(ctx, linalg.ColRange(product, first, first+linalg.Rows(v)), 1, rows, blas.Trans, v, 0)
	})
	return product
}

// solveRows replaces each row r of b by C⁻¹·r, and returns the weights of the posterior means.
func (t titsias) solveRows(ctx context.Context, p solver.Problem, prior, update linalg.Cholesky, b *mat.Dense) *mat.Dense {
	// A solve loses as many digits as B has. Each further pass wins some back.
	digits := 2 * math.Log10(floats.Max(linalg.Diagonal(update.L)))
	if digits > 15.5 {
		fault.Raisef("to rounding, the covariance of %v is %w: the data are 1e%.0f times as precise as it. "+
			"Use an exact method in place of inducing points", p.Kernel, linalg.ErrNotPositive, digits)
	}
	v := features{block{p, t.z, priorFactor{Cholesky: prior}}, digits > 9}
	b.Apply(func(_, i int, r float64) float64 { return r / p.Noise.At(i) }, b)
	u := mat.NewDense(linalg.Rows(b), linalg.Rows(t.z), nil)
	for range 1 + int(digits/5) {
		// At the solution, u is b·V.
		change := v.times(ctx, b)
		change.Sub(change, u)
		update.SolveRows(ctx, change)
		u.Add(u, change)
		explained := v.timesTranspose(ctx, change)
		b.Apply(func(j, i int, entry float64) float64 { return entry - explained.At(j, i)/p.Noise.At(i) }, b)
	}
	prior.UnwhitenRows(ctx, u)
	return u
}

// Factorize implements [solver.Factorizer].
func (t titsias) Factorize(ctx context.Context, p solver.Problem) solver.Factorized {
	s := t.summary(ctx, p)
	return solver.Factorized{AtZero: s.Likelihood, SolveRows: func(ctx context.Context, b *mat.Dense) {
		t.solveRows(ctx, p, s.prior.Cholesky, s.update, b)
	}}
}

// QuadraticGradient implements [solver.Factorizer]. With v = k(z, z)⁻¹·k(z, x)·w, the
// derivative of wᵀ·C·w/2 is wᵀ·∂k(x, z)·v − vᵀ·∂k(z, z)·v/2.
func (t titsias) QuadraticGradient(ctx context.Context, p solver.Problem, weights *mat.Dense, signs []float64) []float64 {
	prior, v, m := factorize(ctx, p.Kernel, t.z), timesKernel(ctx, p, weights, p.X, t.z), linalg.Rows(t.z)
	prior.SolveRows(ctx, v)
	right, scaled, cotangent := mat.DenseCopyOf(v.T()), new(mat.Dense), mat.NewDense(m, m, nil)
	gradient := fault.Must(p.Kernel.Gradient(ctx, p.X, t.z, matrix.NewLowRank(mat.DenseCopyOf(weights.T()), right, signs)))
	scaled.Apply(func(_, j int, v float64) float64 { return signs[j] * v }, right)
	linalg.MulAdd(ctx, cotangent, 1, scaled, blas.Trans, right, 0)
	prior.throughJitter(ctx, cotangent, floats.Sum(solver.Variances(ctx, p.Kernel, t.z)))
	floats.AddScaled(gradient, -0.5, fault.Must(p.Kernel.Gradient(ctx, t.z, nil, cotangent)))
	return gradient
}

// ConditionEach implements [solver.Factorizer].
func (t titsias) ConditionEach(ctx context.Context, p solver.Problem, residuals *mat.Dense) (states []solver.State) {
	atZero, solved := t.Condition(ctx, p), mat.DenseCopyOf(residuals)
	opened := open(solver.Saved{State: atZero}).(posterior)
	weights := t.solveRows(ctx, p, opened.prior, opened.update, solved)
	for j := range linalg.Rows(weights) {
		states = append(states, atZero.With(residuals.RawRowView(j), solved.RawRowView(j), weights.RawRowView(j)))
	}
	return states
}
