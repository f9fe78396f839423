package lowrank

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/matrix"
)

type posterior struct{ state solver.Saved }

func (p posterior) Predictor(ctx context.Context, k kernel.Kernel) solver.Predictor {
	problem, basis := p.state.Problem(ctx), solver.Basis(solver.Terms(p.state.Kernel))
	if regression, ok := p.regress(ctx, problem, basis); ok {
		terms := solver.Terms(k)
		return solver.Blockwise{Width: len(regression.White), Correct: func(ctx context.Context, x *mat.Dense, mean []float64) []solver.Correction {
			return []solver.Correction{regression.Correct(basis.FeaturesOf(ctx, x, terms), mean)}
		}}
	}
	factor := factorize(ctx, problem)
	return p.state.Predictor(k, func(_ context.Context, _, cross *mat.Dense) []solver.Correction {
		white := mat.DenseCopyOf(fault.Must(factor.Whiten(cross.T())).T())
		return []solver.Correction{{Sign: -1, Left: white, Right: white}}
	})
}

// regress returns the posterior of the coefficients of the basis, if it has features
// and there is noise.
func (p posterior) regress(ctx context.Context, problem solver.Problem, basis solver.Basis) (_ solver.Regression, ok bool) {
	phi, noise := basis.Features(ctx, problem.X), problem.Noise.Floored()
	if phi == nil || slices.Min(noise)+p.state.Jitter == 0 {
		return
	}
	n, rank := phi.Dims()
	rows, scales := mat.NewDense(rank+1, n, nil), make([]float64, n)
	for i := range scales {
		scales[i] = 1 / math.Sqrt(noise.At(i)+p.state.Jitter)
	}
	for j := range rank {
		floats.Mul(mat.Col(rows.RawRowView(j), j, phi), scales)
	}
	floats.MulTo(rows.RawRowView(rank), problem.Residual, scales)
	return solver.Regress(rows), true
}

func (p posterior) LeaveOneOut(ctx context.Context) (errors, variances []float64) {
	return p.state.LeaveOneOut(fault.Must(matrix.Diag(factorize(ctx, p.state.Problem(ctx)).Inverse())))
}

func (p posterior) SolveRows(ctx context.Context, b *mat.Dense) {
	b.Copy(fault.Must(factorize(ctx, p.state.Problem(ctx)).Solve(b.T())).T())
}

func (p posterior) Form(context.Context) solver.Form { return solver.Form{Structured: true} }
