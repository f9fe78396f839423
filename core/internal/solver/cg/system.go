package cg

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/simd"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/internal/solver/pivoted"
)

const (
	// preconditionerFloats keeps the preconditioner to 640 MB.
	preconditionerFloats = 80_000_000
	// solvesAtOnce is how many right-hand sides share a pass over the kernel.
	solvesAtOnce = 64
)

var ops = simd.For[float64]()

// system solves with the covariance K of the observations.
//
// The preconditioner is S⁻¹·(I + F·Fᵀ)·S⁻¹: a partial Cholesky factorisation,
// plus a diagonal that holds the noise and the mean variance that it leaves.
type system struct {
	solver.Problem
	solver.Options
	// floors holds the noise, raised where there is next to none.
	floors []float64
	// scales is the diagonal of S.
	scales []float64
	// factor is F, or nil, and capacitance is the factor of I + Fᵀ·F.
	factor      *mat.Dense
	capacitance linalg.Cholesky
	iterations  int
}

func newSystem(ctx context.Context, p solver.Problem, o solver.Options) *system {
	n := linalg.Rows(p.X)
	// Past 10√n, the preconditioner costs more than the iterations that it saves.
	rank := min(n, max(pivoted.PerRound, min(preconditionerFloats/n, int(10*math.Sqrt(float64(n))))))
	solver.Reserve(float64(n)*float64(rank), fmt.Sprintf("a preconditioner for %d points", n), "Use inducing points")
	partial := pivoted.New(ctx, p.Kernel, p.X, rank, 0, solver.NewRandom(0))
	s := &system{Problem: p, Options: o, floors: make([]float64, n), scales: make([]float64, n)}
	for i := range s.floors {
		s.floors[i] = max(p.Noise.At(i), 1e-12*partial.Scale)
	}
	for excess := math.Inf(1); excess > 1 && partial.Grow(ctx); {
		// The condition number after preconditioning is about 1 + excess at most.
		excess = floats.Sum(floats.DivTo(s.scales, partial.Unexplained, s.floors))
	}

	// Each point's own variance in place of the mean costs up to twice the iterations.
	left := floats.Sum(partial.Unexplained) / float64(n)
	for i, floor := range s.floors {
		s.scales[i] = 1 / math.Sqrt(max(floor, 1e-10*partial.Scale)+left)
	}
	if len(partial.Pivots) == 0 {
		return s
	}
	s.factor = partial.Factor()
	for i, scale := range s.scales {
		floats.Scale(scale, s.factor.RawRowView(i))
	}
	capacitance := linalg.Identity(len(partial.Pivots))
	linalg.AddGram(ctx, capacitance, 1, blas.Trans, s.factor)
	linalg.MirrorLower(capacitance)
	s.capacitance = fault.Must(linalg.Factorize(ctx, capacitance))
	return s
}

// precondition sets each row of dst to the preconditioner's solve with that of src.
func (s *system) precondition(ctx context.Context, dst, src *mat.Dense) {
	for i := range linalg.Rows(src) {
		ops.Mul(dst.RawRowView(i), src.RawRowView(i), s.scales)
	}
	if s.factor != nil {
		inner := mat.NewDense(linalg.Rows(src), linalg.Cols(s.factor), nil)
		linalg.MulAdd(ctx, inner, 1, dst, blas.NoTrans, s.factor, 0)
		s.capacitance.SolveRows(ctx, inner)
		linalg.MulAdd(ctx, dst, -1, inner, blas.Trans, s.factor, 1)
	}
	for i := range linalg.Rows(dst) {
		ops.Mul(dst.RawRowView(i), dst.RawRowView(i), s.scales)
	}
}

// multiply sets each row of dst to K times that of src.
func (s *system) multiply(ctx context.Context, dst, src *mat.Dense) {
	dst.Copy(fault.Must(s.Kernel.MatVec(ctx, s.X, nil, src.T())).T())
	for i := range linalg.Rows(src) {
		row := dst.RawRowView(i)
		for j, value := range src.RawRowView(i) {
			row[j] += s.Noise.At(j) * value
		}
	}
}

// resultOf takes bᵀK⁻¹b for some row b, and returns the number that the caller makes
// of it, such as a posterior variance.
type resultOf func(row int, quadratic float64) float64

// solveRows returns the solve with each row of b, and its residual. The relative
// residual is within the tolerance, and so is the relative error of each result, if
// those are given, as far as rounding allows.
func (s *system) solveRows(ctx context.Context, b *mat.Dense, results resultOf) (solution, residual *mat.Dense) {
	rows, n := b.Dims()
	solution, residual = mat.NewDense(rows, n, nil), mat.DenseCopyOf(b)
	for first := 0; first < rows; first += solvesAtOnce {
		last := min(first+solvesAtOnce, rows)
		batch := batch{
			system: s, results: results, first: first, b: linalg.RowRange(b, first, last),
			solution: linalg.RowRange(solution, first, last), residual: linalg.RowRange(residual, first, last),
		}
		batch.solve(ctx)
	}
	return solution, residual
}

// batch is right-hand sides that take their steps together.
type batch struct {
	*system
	results resultOf
	// first is the number of the first row, for results.
	first                 int
	b, solution, residual *mat.Dense
	// sizes are the lengths of the rows of b. While a solve runs, residuals are in
	// those units, so that their squares neither overflow nor vanish.
	sizes []float64
}

// solve restarts from the true residual until that is small enough, since the
// residual of the recurrence drifts from it.
func (b *batch) solve(ctx context.Context) {
	rows, n := b.b.Dims()
	b.sizes = make([]float64, rows)
	for i := range b.sizes {
		if b.sizes[i] = floats.Norm(b.b.RawRowView(i), 2); b.sizes[i] < 0x1p-1000 {
			b.sizes[i] = 1
		}
		floats.Scale(1/b.sizes[i], b.residual.RawRowView(i))
	}
	work, start := mat.NewDense(rows, n, nil), b.iterations
	for previous := math.Inf(1); ; {
		worst, excess := b.measure()
		atRounding := !(slices.Max(excess) < previous/2)
		if slices.Max(excess) <= 1 || atRounding && worst <= b.Tolerance {
			break
		}
		if b.iterations-start >= b.MaxIterations && worst <= b.Tolerance {
			fault.Raisef("conjugate gradients could not bound the error of a variance by the tolerance %g in %d iterations: "+
				"raise the tolerance, the noise or the limit on iterations", b.Tolerance, b.MaxIterations)
		}
		if b.iterations-start >= b.MaxIterations || atRounding {
			fault.Raisef("conjugate gradients stopped at a relative residual of %.2g after %d iterations, "+
				"short of the tolerance %g: raise the tolerance, the noise or the limit on iterations", worst, b.iterations-start, b.Tolerance)
		}
		b.descend(ctx, work, start+b.MaxIterations)
		// A run that the limit cut short says nothing about rounding.
		if previous = slices.Max(excess); b.iterations-start >= b.MaxIterations {
			previous = math.Inf(1)
		}
		b.multiply(ctx, work, b.solution)
		b.residual.Sub(b.b, work)
		for i, size := range b.sizes {
			floats.Scale(1/size, b.residual.RawRowView(i))
		}
	}
	for i, size := range b.sizes {
		floats.Scale(size, b.residual.RawRowView(i))
	}
}

// measure returns the greatest relative residual, and for each row how many times
// larger its residual r is than it may be. The error of a result is rᵀK⁻¹r, which
// is at most Σ rᵢ²/noiseᵢ.
func (b *batch) measure() (worst float64, excess []float64) {
	const rounding = 0x1p-52
	excess = make([]float64, len(b.sizes))
	for i, size := range b.sizes {
		r := b.residual.RawRowView(i)
		length := floats.Norm(r, 2)
		if worst, excess[i] = max(worst, length), length/b.Tolerance; b.results == nil || excess[i] > 1 || length == 0 {
			continue
		}
		bound, quadratic := 0.0, ops.Dot(b.b.RawRowView(i), b.solution.RawRowView(i))
		for j, floor := range b.floors {
			bound += r[j] * r[j] / floor
		}
		allowed := max(b.Tolerance*b.results(b.first+i, quadratic), rounding*quadratic, math.SmallestNonzeroFloat64)
		excess[i] = max(excess[i], size*math.Sqrt(bound)/math.Sqrt(allowed))
	}
	return worst, excess
}

// descend runs the recurrence of conjugate gradients, up to the given count of iterations.
func (b *batch) descend(ctx context.Context, work *mat.Dense, limit int) {
	direction, energies := mat.NewDense(len(b.sizes), len(b.scales), nil), make([]float64, len(b.sizes))
	for _, excess := b.measure(); slices.Max(excess) > 1 && b.iterations < limit; {
		b.precondition(ctx, work, b.residual)
		for i, previous := range energies {
			z, p := work.RawRowView(i), direction.RawRowView(i)
			energies[i] = floats.Dot(z, b.residual.RawRowView(i))
			momentum := 0.0
			if previous > 0 {
				momentum = energies[i] / previous
			}
			floats.AddScaledTo(p, z, momentum, p)
		}
		b.multiply(ctx, work, direction)
		for i, energy := range energies {
			// A row that is far ahead of the others rests, before it underflows.
			if excess[i] < 1e-3 {
				continue
			}
			p, product := direction.RawRowView(i), work.RawRowView(i)
			curvature := floats.Dot(p, product)
			if !(curvature > 0) {
				fault.Raisef("the covariance of %v is %w: conjugate gradients need more noise", b.Kernel, linalg.ErrNotPositive)
			}
			floats.AddScaled(b.solution.RawRowView(i), b.sizes[i]*energy/curvature, p)
			floats.AddScaled(b.residual.RawRowView(i), -energy/curvature, product)
		}
		var worst float64
		worst, excess = b.measure()
		b.iterations++
		b.Progress(b.iterations, worst)
	}
}
