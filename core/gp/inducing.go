package gp

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/internal/solver/inducing"
)

// ChooseInducing picks m rows of x that explain the most prior variance, from a
// random sample of them. If x has no more than m rows, it picks them all.
func (g GP) ChooseInducing(ctx context.Context, x mat.Matrix, m int, seed uint64) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	smooth, _ := solver.SplitNoise(g.Kernel)
	return inducing.Choose(ctx, smooth.Kernel, fault.Must(pointsOf("x", x)), m, seed), nil
}

// Blocks returns the sum, over the blocks (x, y) of some data, of
// g.SumBlock(ctx, x, y, z, totals).
type Blocks func(ctx context.Context, g GP, z *mat.Dense, totals []float64) ([]float64, error)

// SumBlock returns what a block of data adds to the sums that inference with the
// inducing points z needs. If totals is nil, these are the sufficient statistics.
// Otherwise totals are the statistics of all the data, and the sums are a gradient.
func (g GP) SumBlock(ctx context.Context, x mat.Matrix, y []float64, z mat.Matrix, totals []float64) (_ []float64, err error) {
	defer fault.Recover(&err)
	p := g.problem(ctx, fault.Must(g.observe(x, y)))
	points := fault.Must(pointsLike("inducing", z, p.X))
	if totals == nil {
		return inducing.Statistics(ctx, p.Problem, points), nil
	}
	return p.byValues(ctx, inducing.BlockGradient(ctx, p.Problem, points, totals, p.wanted())), nil
}
