// Package statespace is exact inference on one column in linear time and memory, by
// Kalman filtering and smoothing, for kernels that have a [markov.Model].
package statespace

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Method saves nothing of its own, since filtering again takes linear time.
var Method = solver.Method{
	Name: "state-space", Shown: "state-space", Pays: pays, Bind: bind, Open: open, Prior: beforeData,
	Suits: func(_ context.Context, p solver.Problem) bool { return suits(p.Kernel, p.X) },
}

func suits(k kernel.Kernel, x *mat.Dense) bool {
	if linalg.Cols(x) != 1 {
		return false
	}
	p, ok := processOf(k)
	// A kernel of finite rank alone is better served as that.
	isProcess := func(n *algebra.Node) bool {
		return n.Kind == algebra.Periodic || n.Kind.Markov != nil && !n.Kind.InnerProduct
	}
	return ok && slices.ContainsFunc(p.nodes, isProcess)
}

// pays compares with a dense factor. The two were timed to break even at about size² points.
func pays(p solver.Problem) bool {
	const shortState = 4
	size := mustProcess(p.Kernel).Size()
	return size <= shortState || linalg.Rows(p.X) >= size*min(size, 64)
}

// kalman is the solver.
type kalman struct{ series }

func bind(ctx context.Context, p solver.Problem, _ solver.Options) solver.Solver {
	k := kalman{seriesOf(ctx, p.X)}
	if slices.ContainsFunc(mustProcess(p.Kernel).nodes, func(n *algebra.Node) bool { return n.Kind == algebra.Periodic }) {
		return &harmonic{kalman: k, isForced: !pays(p)}
	}
	return k
}

// filtering is a problem that is ready to scan.
type filtering struct {
	*scan
	series
	// problem lacks the trend, if there is one. A filter would round it away too.
	problem solver.Problem
	trend   *solver.Trend
	// features are the trend's, at the data.
	features *mat.Dense
}

func newFiltering(ctx context.Context, s series, p solver.Problem) (f filtering) {
	if f.trend, f.features = solver.FindTrend(ctx, p); f.trend != nil {
		p.Kernel, p.Noise = f.trend.Rest.Kernel, f.trend.Noise
	}
	f.series, f.problem, f.scan = s, p, newScan(mustProcess(p.Kernel), s.times, s.sorted(p.Noise))
	return f
}

func mustProcess(k kernel.Kernel) process {
	p, ok := processOf(k)
	if !ok {
		fault.Raisef("a state-space method needs a kernel with a state of at most %d entries, got %v", mostStates, k)
	}
	return p
}

// meanVariance returns that of the observations, of which a jitter is a share.
func (f filtering) meanVariance(ctx context.Context) func() float64 {
	return func() (mean float64) {
		variances := solver.Variances(ctx, f.problem.Kernel, f.problem.X)
		for i, variance := range variances {
			mean += (variance + f.problem.Noise.At(i)) / float64(len(variances))
		}
		return mean
	}
}

// scanRows scans values that are in the order of the problem's rows.
func (f filtering) scanRows(ctx context.Context, values []float64, w sweep) result {
	return f.run(ctx, f.sorted(values), w, f.meanVariance(ctx))
}

func (f filtering) likelihood(r result) solver.Likelihood {
	return solver.Likelihood{Value: solver.LogNormal(float64(len(f.series.times)), r.squares, r.logDet), Jitter: f.jitter}
}

// factorise returns the factor of the covariance without the trend, and fits the trend if
// there is one. With a trend it also returns the whitened residual.
func (f filtering) factorise(ctx context.Context) (_ factor, white []float64, _ solver.Likelihood) {
	r := f.scanRows(ctx, f.problem.Residual, f.whole(factorise))
	lower, _ := f.newFactor(f.series, r.values)
	if f.trend != nil {
		white = slices.Clone(f.problem.Residual)
		lower.WhitenRows(ctx, linalg.AsRow(white))
		r.squares = f.trend.Regress(ctx, lower, f.features, white)
		r.logDet += linalg.Cholesky{L: f.trend.Root}.LogDet()
	}
	return lower, white, f.likelihood(r)
}

// detrended returns the residual less the fitted trend, and then the trend's uncertainty
// at the data: functions whose coefficients have independent, standard normal posteriors.
func (f filtering) detrended() (residual []float64, uncertain *mat.Dense) {
	fitted := make([]float64, len(f.problem.Residual))
	uncertain = f.trend.Correct(mat.DenseCopyOf(f.features), fitted).Left
	return floats.SubTo(fitted, f.problem.Residual, fitted), uncertain
}

func (k kalman) Likelihood(ctx context.Context, p solver.Problem) solver.Likelihood {
	f := newFiltering(ctx, k.series, p)
	if f.trend == nil {
		return f.likelihood(f.scanRows(ctx, p.Residual, sweep{back: filter}))
	}
	_, _, likelihood := f.factorise(ctx)
	return likelihood
}

func (k kalman) Condition(ctx context.Context, p solver.Problem) solver.State {
	f := newFiltering(ctx, k.series, p)
	if f.trend == nil {
		r := f.scanRows(ctx, p.Residual, sweep{solve, 1})
		return solver.State{Likelihood: f.likelihood(r), Weights: k.unsorted(r.values[0])}
	}
	lower, weights, likelihood := f.factorise(ctx)
	lower.UnwhitenRows(ctx, linalg.AsRow(weights))
	return solver.State{Likelihood: likelihood, Weights: weights}
}

func (k kalman) Gradient(ctx context.Context, p solver.Problem, wanted solver.Wanted) (solver.Likelihood, solver.Gradient) {
	f := newFiltering(ctx, k.series, p)
	w := sweep{differentiate, min(len(f.noise), 2)}
	if wanted.X {
		w = f.whole(locate)
	}
	if f.trend == nil {
		r := f.scanRows(ctx, p.Residual, w)
		return f.likelihood(r), f.gradient(ctx, wanted, r, k.unsorted(r.values[0]))
	}
	lower, weights, likelihood := f.factorise(ctx)
	lower.UnwhitenRows(ctx, linalg.AsRow(weights))
	byTrend := f.trend.Gradient(ctx, p, wanted, lower, weights)

	// The trend takes a square from the inverse covariance for each of its uncertain
	// functions, and so counts like further residuals with no determinant.
	residual, uncertain := f.detrended()
	r := f.scanRows(ctx, residual, w)
	f.logDetWeight = 0
	for j := range linalg.Cols(uncertain) {
		further := f.scanRows(ctx, mat.Col(residual, j, uncertain), w)
		floats.Add(r.totals, further.totals)
		for k := 1; k < w.kept; k++ {
			floats.Add(r.values[k], further.values[k])
		}
	}
	g := f.gradient(ctx, wanted, r, weights)
	f.trend.Rest.AddGradient(byTrend.Kernel, g.Kernel)
	g.Kernel, g.X = byTrend.Kernel, solver.AddScaled(g.X, 1, byTrend.X)
	return likelihood, g
}

// gradient takes what the program differentiate or locate gave. It overwrites the weights.
func (f filtering) gradient(ctx context.Context, wanted solver.Wanted, r result, weights []float64) solver.Gradient {
	p, params := f.problem, len(f.params)
	g := solver.Gradient{Kernel: f.byValues(r.totals[:params]), Noise: r.totals[params+1:], Residual: weights}
	ops.Neg(weights, weights)
	throughJitter, n := p.JitterSlope(ctx, f.jitter)*g.Noise[0], len(weights)
	if len(p.Noise) > 1 {
		g.Noise = f.unsorted(r.values[1])
	}
	if wanted.X {
		// A time is also the one before the next. The first is its own, and that of the prior.
		byTime, byBefore := r.values[2], r.values[3]
		floats.Add(byTime[:n-1], byBefore[1:])
		byTime[0] += byBefore[0] + r.totals[params]
		g.X = mat.NewDense(n, 1, f.unsorted(byTime))
	}
	if throughJitter != 0 {
		floats.AddConst(throughJitter*float64(n/len(g.Noise)), g.Noise)
		ofVariances := wanted.Elwise(ctx, p.Kernel, p.X, slices.Repeat([]float64{throughJitter}, n))
		floats.Add(g.Kernel, ofVariances.Params)
		g.X = solver.AddScaled(g.X, 1, ofVariances.X)
	}
	return g
}
