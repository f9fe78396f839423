package inducing

import (
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// Update recovers the sums that depend on z from the factor of B and from u, and adds those
// of the new points. The other sums only add a constant to the bound.
func (p posterior) Update(ctx context.Context, added solver.Problem) (solver.State, bool) {
	m, prior := len(p.state.Weights), priorFactor{Cholesky: p.prior}
	totals, u := make(statistics, statisticsSize(m)), mat.NewDense(1, m, nil)
	linalg.MulAdd(ctx, u, 1, linalg.AsRow(p.state.Weights), blas.NoTrans, p.prior.L, 0)
	linalg.MulAdd(ctx, totals.gram(m), 1, p.update.L, blas.Trans, p.update.L, 0)
	linalg.MulAdd(ctx, totals.projection(m), 1, u, blas.NoTrans, totals.gram(m), 0)
	linalg.AddToDiagonal(totals.gram(m), func(int) float64 { return -1 })
	constant := p.state.Value - summarize(ctx, prior, totals).Value

	floats.Add(totals, block{added, p.state.Points, prior}.statistics(ctx))
	s := summarize(ctx, prior, totals)
	return solver.State{
		Likelihood: solver.Likelihood{Value: s.Value + constant, Jitter: p.state.Jitter},
		Points:     p.state.Points, Weights: s.weights(ctx),
		Arrays: map[string]*mat.Dense{"factor": p.prior.L, "update": s.update.Triangle()},
	}, true
}

// CorrectDraws draws f(z) from its posterior, less the mean, and returns
// k(z, z)⁻¹ times the difference from the prior's draws.
func (p posterior) CorrectDraws(ctx context.Context, draws *mat.Dense, random *rand.Rand) {
	white := solver.Normals(random, linalg.Rows(draws), linalg.Cols(draws))
	p.update.UnwhitenRows(ctx, white)
	// To L, the jitter is noise on f(z).
	solver.AddScaled(draws, math.Sqrt(p.state.Jitter), solver.Normals(random, linalg.Rows(draws), linalg.Cols(draws)))
	p.prior.WhitenRows(ctx, draws)
	draws.Sub(white, draws)
	p.prior.UnwhitenRows(ctx, draws)
}
