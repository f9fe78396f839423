package gp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// warning returns the Warning of a fit to d that tuned some number of values.
func (p *Posterior) warning(ctx context.Context, d data, o Options, tuned int) string {
	if tuned == 0 {
		return "the fit had nothing to tune, since every parameter is fixed: call condition instead, or free a parameter"
	}
	if shortfall := Method(p.State.Solver).described().Shortfall; shortfall != nil {
		if text := shortfall(len(p.Weights), p.State.Settings); text != "" {
			return text + ", or " + p.betterMethod(ctx, d, o)
		}
	}
	if o.Blocks == nil && p.Prior.Likelihood.Family == "" && p.explainsNothing(ctx, d, tuned) {
		return "the fitted model explains next to nothing of y, and predicts little better than its mean. " +
			"Check that the rows of x and y belong together, and try other columns, more data, " +
			"a rougher or a periodic kernel, or fewer fixed values and bounds"
	}
	return ""
}

// betterMethod says what to use in place of an approximation that fell short.
func (p *Posterior) betterMethod(ctx context.Context, d data, o Options) string {
	advice := ""
	if o.Blocks != nil {
		advice = "with the data in memory "
	}
	// Blocks leave only a sample here, so the noise and the number of points are not those of d.
	exact := Exact.choose(ctx, GP{Kernel: p.Prior.Kernel, Noise: Noise{Variance: 1}}.problem(ctx, d).Problem)
	switch {
	case exact.MostPoints == 0:
		return advice + `method="exact", which takes linear time for this kernel`
	case o.Blocks == nil && len(d.y) <= exact.MostPoints:
		return advice + `method="exact"`
	case p.Prior.Likelihood.family() != nil:
		return advice + "fewer rows"
	case linalg.Cols(d.x) <= solver.FewColumns:
		return advice + `method="vecchia"`
	}
	return advice + `method="vecchia" if only a few columns matter`
}

// explainsNothing reports whether p is hardly more likely than white noise is, for its
// number of values, and also predicts the observations poorly.
func (p *Posterior) explainsNothing(ctx context.Context, d data, tuned int) bool {
	const leastPoints, leastExplained = 5, 0.15
	n, variance := float64(len(d.y)), stat.PopVariance(d.y, nil)
	if n < leastPoints || slices.Min(d.y) == slices.Max(d.y) {
		return false
	}
	if white := -n * (math.Log(2*math.Pi*variance) + 1) / 2; p.LogMarginalLikelihood > white+3+float64(tuned)/2 {
		return false
	}
	var predicted []float64
	if p.Observations == nil {
		predicted = fault.Must(p.PredictMean(ctx, d.x))
	} else {
		var err error
		predicted, _, err = p.LeaveOneOut(ctx)
		fault.Check(err)
	}
	return stat.RSquaredFrom(predicted, d.y, nil) < leastExplained
}
