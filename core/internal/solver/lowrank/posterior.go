package lowrank

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/matrix"
)

func prior(ctx context.Context, k kernel.Kernel, x *mat.Dense) solver.Predictor {
	basis := solver.Basis{k}
	if !pays(ctx, k, x) || basis.Features(ctx, linalg.RowRange(x, 0, 1)) == nil {
		return nil
	}
	return solver.Blockwise{Width: rankOf(ctx, k, x), Correct: func(ctx context.Context, x *mat.Dense, _ []float64) []solver.Correction {
		phi := basis.Features(ctx, x)
		return []solver.Correction{{Sign: 1, Left: phi, Right: phi}}
	}}
}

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
// and the noise allows it.
func (p posterior) regress(ctx context.Context, problem solver.Problem, basis solver.Basis) (_ solver.Regression, ok bool) {
	// Rounding in a row with almost no noise would drown the others.
	const mostUneven = 1e8
	if !((slices.Max(problem.Noise)+p.state.Jitter)/(slices.Min(problem.Noise)+p.state.Jitter) <= mostUneven) {
		return
	}
	phi := basis.Features(ctx, problem.X)
	if phi == nil {
		return
	}
	n, rank := phi.Dims()
	rows, scales := mat.NewDense(rank+1, n, nil), make([]float64, n)
	for i := range scales {
		scales[i] = 1 / math.Sqrt(problem.Noise.At(i)+p.state.Jitter)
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
