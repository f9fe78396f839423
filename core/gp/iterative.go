package gp

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/dense"
)

const (
	// preconditionerFloats keeps the preconditioner to 640 MB.
	preconditionerFloats = 80_000_000
	// solvesAtOnce is how many right-hand sides share a pass over the kernel.
	solvesAtOnce = 64
)

// iterative solves with the covariance of the data by conjugate gradients.
//
// The preconditioner is S⁻¹·(I + F·Fᵀ)·S⁻¹: a partial Cholesky factorisation,
// plus a diagonal that holds the noise and the mean variance that it leaves.
type iterative struct {
	g GP
	x *mat.Dense
	o Options
	// scales is the diagonal of S.
	scales []float64
	// factor is F, or nil, and capacitance is the factor of I + Fᵀ·F.
	factor      *mat.Dense
	capacitance dense.Cholesky
	iterations  int
}

func newIterative(ctx context.Context, g GP, x *mat.Dense, o Options) (*iterative, error) {
	n := count(x)
	// Past 10√n, the preconditioner costs more than the iterations that it saves.
	rank := min(n, max(pivotsPerRound, min(preconditionerFloats/n, int(10*math.Sqrt(float64(n))))))
	if err := reserve(float64(n)*float64(rank), fmt.Sprintf("a preconditioner for %d points", n), "Use inducing points"); err != nil {
		return nil, err
	}
	p, err := newPivoted(ctx, g, x, rank, 0, newRandom(0))
	if err != nil {
		return nil, err
	}
	noiseAt := func(i int) float64 { return max(g.Noise.at(i), 1e-10*p.scale) }
	for growing := true; growing; {
		if growing, err = p.grow(ctx); err != nil {
			return nil, err
		}
		// The condition number after preconditioning is about 1 + excess at most.
		excess := 0.0
		for i, variance := range p.unexplained {
			excess += variance / noiseAt(i)
		}
		growing = growing && excess > 1
	}

	it := &iterative{g: g, x: x, o: o, scales: make([]float64, n)}
	// Each point's own variance in place of the mean costs up to twice the iterations.
	left := floats.Sum(p.unexplained) / float64(n)
	for i := range it.scales {
		it.scales[i] = 1 / math.Sqrt(noiseAt(i)+left)
	}
	if rank = len(p.pivots); rank == 0 {
		return it, nil
	}
	it.factor = p.columns(0, rank)
	for i, scale := range it.scales {
		floats.Scale(scale, it.factor.RawRowView(i))
	}
	capacitance := mat.NewDense(rank, rank, nil)
	addToDiagonal(capacitance, func(int) float64 { return 1 })
	if err := dense.AddGram(ctx, capacitance, 1, blas.Trans, it.factor); err != nil {
		return nil, err
	}
	dense.MirrorLower(capacitance)
	it.capacitance, err = dense.Factorize(ctx, capacitance)
	return it, err
}

// precondition sets each row of dst to the preconditioner's solve with that of src.
func (it *iterative) precondition(ctx context.Context, dst, src *mat.Dense) error {
	for i := range count(src) {
		ops.Mul(dst.RawRowView(i), src.RawRowView(i), it.scales)
	}
	if it.factor != nil {
		inner := mat.NewDense(count(src), count(it.capacitance.L), nil)
		if err := dense.MulAdd(ctx, inner, 1, dst, blas.NoTrans, it.factor, 0); err != nil {
			return err
		}
		if err := it.capacitance.SolveRows(ctx, inner); err != nil {
			return err
		}
		if err := dense.MulAdd(ctx, dst, -1, inner, blas.Trans, it.factor, 1); err != nil {
			return err
		}
	}
	for i := range count(dst) {
		ops.Mul(dst.RawRowView(i), dst.RawRowView(i), it.scales)
	}
	return nil
}

// multiply sets each row of dst to the covariance times that of src.
func (it *iterative) multiply(ctx context.Context, dst, src *mat.Dense) error {
	product, err := it.g.Kernel.MatVec(ctx, it.x, nil, src.T())
	if err != nil {
		return err
	}
	dst.Copy(product.T())
	for i := range count(src) {
		row := dst.RawRowView(i)
		for j, value := range src.RawRowView(i) {
			row[j] += it.g.Noise.at(j) * value
		}
	}
	return nil
}

// solveRows returns the solve with each row of b.
func (it *iterative) solveRows(ctx context.Context, b *mat.Dense) (*mat.Dense, error) {
	solution := mat.NewDense(count(b), count(it.x), nil)
	for first := 0; first < count(b); first += solvesAtOnce {
		last := min(first+solvesAtOnce, count(b))
		if err := it.solve(ctx, rowsOf(solution, first, last), rowsOf(b, first, last)); err != nil {
			return nil, err
		}
	}
	return solution, nil
}

// solve improves a solution of zeros until its true residual is within the
// tolerance. The residual of the recurrence drifts from the true one.
func (it *iterative) solve(ctx context.Context, solution, b *mat.Dense) error {
	rows, n := b.Dims()
	// Rows of unit length have no squares that overflow or vanish.
	residual, sizes := mat.DenseCopyOf(b), make([]float64, rows)
	for i := range sizes {
		if sizes[i] = floats.Norm(b.RawRowView(i), 2); sizes[i] < 0x1p-1000 {
			sizes[i] = 1
		}
		floats.Scale(1/sizes[i], residual.RawRowView(i))
	}
	direction, work := mat.NewDense(rows, n, nil), mat.NewDense(rows, n, nil)
	limit := it.iterations + it.o.MaxIterations
	for previous := math.Inf(1); ; {
		worst := longestRow(residual)
		if worst <= it.o.Tolerance {
			return nil
		}
		if it.iterations >= limit || !(worst < previous) {
			return fmt.Errorf("conjugate gradients stopped at a relative residual of %.2g after %d iterations, "+
				"short of the tolerance %g: raise the tolerance, the noise or the limit on iterations",
				worst, it.iterations-limit+it.o.MaxIterations, it.o.Tolerance)
		}
		previous = worst
		if err := it.descend(ctx, solution, residual, direction, work, sizes, limit); err != nil {
			return err
		}
		if err := it.multiply(ctx, work, solution); err != nil {
			return err
		}
		residual.Sub(b, work)
		for i, size := range sizes {
			floats.Scale(1/size, residual.RawRowView(i))
		}
	}
}

func longestRow(a *mat.Dense) (longest float64) {
	for i := range count(a) {
		longest = max(longest, floats.Norm(a.RawRowView(i), 2))
	}
	return longest
}

// descend runs the recurrence of conjugate gradients on every row in step.
func (it *iterative) descend(ctx context.Context, solution, residual, direction, work *mat.Dense, sizes []float64, limit int) error {
	direction.Zero()
	energies := make([]float64, len(sizes))
	for worst := math.Inf(1); worst > it.o.Tolerance && it.iterations < limit; {
		if err := it.precondition(ctx, work, residual); err != nil {
			return err
		}
		for i, previous := range energies {
			z, p := work.RawRowView(i), direction.RawRowView(i)
			energies[i] = floats.Dot(z, residual.RawRowView(i))
			momentum := 0.0
			if previous > 0 {
				momentum = energies[i] / previous
			}
			floats.AddScaledTo(p, z, momentum, p)
		}
		if err := it.multiply(ctx, work, direction); err != nil {
			return err
		}
		for i, energy := range energies {
			p, product, r := direction.RawRowView(i), work.RawRowView(i), residual.RawRowView(i)
			// A row that is far ahead of the others rests, before it underflows.
			if floats.Norm(r, 2) < 1e-3*it.o.Tolerance {
				continue
			}
			curvature := floats.Dot(p, product)
			if !(curvature > 0) {
				return fmt.Errorf("the covariance of %v is %w: conjugate gradients need more noise", it.g.Kernel, ErrNotPositive)
			}
			floats.AddScaled(solution.RawRowView(i), sizes[i]*energy/curvature, p)
			floats.AddScaled(r, -energy/curvature, product)
		}
		it.iterations++
		worst = longestRow(residual)
		it.o.Progress(Progress{it.iterations, worst})
	}
	return nil
}

func conditionIteratively(ctx context.Context, g GP, d data, o Options) (*Posterior, error) {
	residual, err := d.residual(ctx, g)
	if err != nil {
		return nil, err
	}
	it, err := newIterative(ctx, g, d.x, o)
	if err != nil {
		return nil, err
	}
	weights, err := it.solveRows(ctx, residual)
	if err != nil {
		return nil, err
	}
	p := newPosterior(g, ConjugateGradients, d, weights.RawRowView(0))
	p.Tolerance, p.MaxIterations, p.LogMarginalLikelihood = o.Tolerance, o.MaxIterations, math.NaN()
	return p, nil
}
