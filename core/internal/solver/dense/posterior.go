package dense

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

type posterior struct {
	state  solver.Saved
	factor linalg.Cholesky
}

func open(s solver.Saved) solver.Posterior { return posterior{s, s.Factor("factor", len(s.Weights))} }

func (p posterior) Predictor(_ context.Context, k kernel.Kernel) solver.Predictor {
	return p.state.Predictor(k, func(ctx context.Context, _, cross *mat.Dense) []solver.Correction {
		p.factor.WhitenRows(ctx, cross)
		return []solver.Correction{{Sign: -1, Left: cross, Right: cross}}
	})
}

func (p posterior) LeaveOneOut(ctx context.Context) (errors, variances []float64) {
	return p.state.LeaveOneOut(p.factor.InverseDiagonal(ctx))
}

func (p posterior) SolveRows(ctx context.Context, b *mat.Dense) { p.factor.SolveRows(ctx, b) }

func (p posterior) Form(context.Context) solver.Form { return solver.Form{Factors: []string{"factor"}} }
