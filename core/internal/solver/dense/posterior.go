package dense

import (
	"context"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

type posterior struct {
	state  solver.Saved
	factor linalg.Cholesky
	// trend is nil, or lacks its kernels.
	trend *solver.Trend
}

func open(s solver.Saved) solver.Posterior {
	p := posterior{state: s, factor: s.Factor("factor", len(s.Weights))}
	if root := s.Arrays["trend_root"]; root != nil {
		rank := linalg.Rows(root)
		regression := solver.Regression{Root: s.Factor("trend_root", rank).L, White: s.Array("trend_white", 1, rank).RawRowView(0)}
		p.trend = &solver.Trend{Regression: regression, Basis: s.Array("trend_basis", rank, rank+len(s.Weights))}
	}
	return p
}

func (p posterior) Predictor(ctx context.Context, k kernel.Kernel) solver.Predictor {
	if p.trend == nil {
		return p.factorPredictor(k)
	}
	all, _ := solver.SplitLowRank(ctx, p.state.Kernel, p.state.Points)
	own, rest := solver.SplitLowRank(ctx, k, p.state.Points)
	features := func(ctx context.Context, x *mat.Dense) *mat.Dense {
		phi := solver.BasisOf(all).FeaturesOf(ctx, x, solver.BasisOf(own))
		if len(p.trend.White) != linalg.Cols(phi) {
			fault.Raisef("a posterior's trend must have the rank %d of its kernel, got %d", linalg.Cols(phi), len(p.trend.White))
		}
		return phi
	}
	if len(all) == 0 {
		fault.Raisef("a posterior with a trend must have a kernel with a term of finite rank, got %v", p.state.Kernel)
	}
	predictor := p.factorPredictor(rest.Kernel)
	withoutTrend, meanWithoutTrend := predictor.Correct, predictor.MeanAlone
	predictor.Correct = func(ctx context.Context, x *mat.Dense, mean []float64) []solver.Correction {
		explained, uncertain := withoutTrend(ctx, x, mean)[0], p.trend.Correct(features(ctx, x), mean)
		linalg.MulAdd(ctx, uncertain.Left, -1, explained.Left, blas.Trans, p.trend.AtData(), 1)
		if rest.IsZero() {
			return []solver.Correction{uncertain}
		}
		return []solver.Correction{explained, uncertain}
	}
	predictor.MeanAlone = func(ctx context.Context, x *mat.Dense) []float64 {
		mean := meanWithoutTrend(ctx, x)
		p.trend.Correct(features(ctx, x), mean)
		return mean
	}
	return predictor
}

// factorPredictor is right for a kernel that the factor holds all of.
func (p posterior) factorPredictor(k kernel.Kernel) solver.Blockwise {
	return p.state.Predictor(k, func(ctx context.Context, _, cross *mat.Dense) []solver.Correction {
		p.factor.WhitenRows(ctx, cross)
		return []solver.Correction{{Sign: -1, Left: cross, Right: cross}}
	})
}

func (p posterior) LeaveOneOut(ctx context.Context) (errors, variances []float64) {
	precisions := p.factor.InverseDiagonal(ctx)
	if p.trend != nil {
		p.trend.RemoveFrom(ctx, p.factor, precisions)
	}
	return p.state.LeaveOneOut(precisions)
}

func (p posterior) SolveRows(ctx context.Context, b *mat.Dense) {
	if p.trend != nil {
		p.trend.SolveRows(ctx, p.factor, b)
		return
	}
	p.factor.SolveRows(ctx, b)
}

func (p posterior) Form(context.Context) solver.Form {
	if p.trend != nil {
		return solver.Form{Structured: true}
	}
	return solver.Form{Factors: []string{"factor"}}
}

// prior keeps all terms of finite rank out of the covariance that sampling factorises.
func prior(ctx context.Context, k kernel.Kernel, x *mat.Dense) solver.Predictor {
	terms, rest := solver.SplitLowRank(ctx, k, x)
	if len(terms) == 0 {
		return solver.Blockwise{Kernel: k}
	}
	basis := solver.BasisOf(terms)
	rank := linalg.Cols(basis.Features(ctx, linalg.RowRange(x, 0, 1)))
	return solver.Blockwise{Kernel: rest.Kernel, Width: rank, Correct: func(ctx context.Context, x *mat.Dense, _ []float64) []solver.Correction {
		features := basis.Features(ctx, x)
		return []solver.Correction{{Sign: 1, Left: features, Right: features}}
	}}
}
