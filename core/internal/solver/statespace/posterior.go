package statespace

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

type posterior struct{ solver.Saved }

func open(s solver.Saved) solver.Posterior {
	if width := linalg.Cols(s.Points); width != 1 {
		fault.Raisef("a state-space posterior must have points of one column, got %d", width)
	}
	return posterior{s}
}

func (p posterior) filtering(ctx context.Context) filtering {
	f := newFiltering(ctx, seriesOf(ctx, p.Points), p.Problem(ctx))
	f.jitter = p.Jitter
	return f
}

func (p posterior) LeaveOneOut(ctx context.Context) (errors, variances []float64) {
	f := p.filtering(ctx)
	precisions := f.unsorted(f.scanRows(ctx, f.problem.Residual, f.whole(solve)).values[1])
	if f.trend != nil {
		lower, _, _ := f.factorise(ctx)
		f.trend.RemoveFrom(ctx, lower, precisions)
	}
	return p.State.LeaveOneOut(precisions)
}

func (p posterior) SolveRows(ctx context.Context, b *mat.Dense) {
	f := p.filtering(ctx)
	lower, _, _ := f.factorise(ctx)
	if f.trend != nil {
		f.trend.SolveRows(ctx, lower, b)
		return
	}
	lower.WhitenRows(ctx, b)
	lower.UnwhitenRows(ctx, b)
}

// Form builds the mean and the kernel from the weights and solves, which have exact
// derivatives, while their cost of all the data for each new point can be borne.
func (p posterior) Form(ctx context.Context) solver.Form {
	const mostBySolves = 20_000
	trend, _ := solver.FindTrend(ctx, p.Problem(ctx))
	return solver.Form{Direct: trend != nil || len(p.Weights) > mostBySolves, ForSpeed: trend == nil}
}

func (p posterior) Predictor(ctx context.Context, k kernel.Kernel) solver.Predictor {
	f := p.filtering(ctx)
	s := &smoother{filtering: f, kernel: k, residual: &column{values: f.sorted(f.problem.Residual)}}
	if f.trend != nil {
		f.factorise(ctx)
		all, _ := solver.SplitLowRank(ctx, p.Kernel, p.Points)
		own, rest := solver.SplitLowRank(ctx, k, p.Points)
		s.kernel = rest.Kernel
		residual, uncertain := f.detrended()
		s.residual.values = f.sorted(residual)
		for j := range linalg.Cols(uncertain) {
			s.uncertain = append(s.uncertain, &column{values: f.sorted(mat.Col(nil, j, uncertain))})
		}
		s.trendAt = func(x *mat.Dense, mean []float64) *mat.Dense {
			return f.trend.Correct(solver.BasisOf(all).FeaturesOf(ctx, x, solver.BasisOf(own)), mean).Left
		}
	}
	// Equal addends have the same posterior, so any of them will do.
	left := solver.Addends(s.kernel)
	for k, addend := range solver.Addends(f.problem.Kernel) {
		if i := slices.IndexFunc(left, addend.Equal); i >= 0 {
			left, f.chosen[k] = slices.Delete(left, i, i+1), 1
		}
	}
	return s
}

// beforeData keeps all terms of finite rank out of the state.
func beforeData(ctx context.Context, k kernel.Kernel, x *mat.Dense) solver.Predictor {
	if !suits(k, x) || !pays(solver.Problem{Kernel: k, X: x}) {
		return nil
	}
	terms, rest := solver.SplitLowRank(ctx, k, x)
	if rest.IsZero() {
		return nil
	}
	f := filtering{scan: &scan{process: mustProcess(rest.Kernel), noise: solver.Noise{0}}, problem: solver.Problem{Kernel: rest.Kernel, X: x, Noise: solver.Noise{0}}}
	f.chosen = slices.Repeat([]float64{1}, len(f.addends))
	s := &smoother{filtering: f, kernel: rest.Kernel, residual: new(column)}
	if len(terms) > 0 {
		s.trendAt = func(x *mat.Dense, _ []float64) *mat.Dense { return solver.BasisOf(terms).Features(ctx, x) }
	}
	return s
}

// smoother predicts by scanning the data together with the new times.
type smoother struct {
	filtering
	// kernel is that of the chosen addends.
	kernel kernel.Kernel
	// With a trend, residual and uncertain are those of detrended. trendAt then adds its
	// mean at x to mean, and returns its uncertain functions there.
	residual  *column
	uncertain []*column
	trendAt   func(x *mat.Dense, mean []float64) *mat.Dense
}

// column is values at the data, in the order of their times. Its boundaries are found
// when a window first needs them.
type column struct {
	values     []float64
	boundaries *boundaries
}

// prediction is a scan of a grid.
type prediction struct {
	grid
	// values has what the program gave, and mean is that at the new times.
	values [][]float64
	mean   []float64
	// trend, if it is not nil, adds trend·trendᵀ to the covariance at the new times.
	trend *mat.Dense
}

// predict takes a sweep that gives the mean as its value number meanAt.
func (s *smoother) predict(ctx context.Context, x *mat.Dense, w sweep, meanAt int) (p prediction) {
	p.grid = s.gridFor(seriesOf(ctx, x))
	both := newScan(s.process, p.times, p.noise)
	both.jitter, both.chosen = s.jitter, s.chosen
	along := func(c *column, w sweep) [][]float64 {
		if p.last-p.first < len(s.scan.times) {
			if c.boundaries == nil {
				c.boundaries = s.joined(ctx, c.values)
			}
			both.start, both.end = c.boundaries.ends(p.window)
		}
		return both.run(ctx, p.spread(c.values, 0), w, s.meanVariance(ctx)).values
	}
	p.values = along(s.residual, w)
	if p.mean = p.atWanted(p.values[meanAt]); s.trendAt == nil {
		return p
	}
	// The other terms make up for what they can of an error in the trend.
	p.trend = s.trendAt(x, p.mean)
	for j, uncertain := range s.uncertain {
		left := mat.Col(nil, j, p.trend)
		floats.Sub(left, p.atWanted(along(uncertain, sweep{smooth, 1})[0]))
		p.trend.SetCol(j, left)
	}
	return p
}

func (s *smoother) Mean(ctx context.Context, x *mat.Dense) []float64 {
	meanAlone := *s
	meanAlone.uncertain = nil
	return meanAlone.predict(ctx, x, sweep{smooth, 1}, 0).mean
}

func (s *smoother) Marginals(ctx context.Context, x *mat.Dense) (mean, variance []float64) {
	p := s.predict(ctx, x, s.whole(smooth), 0)
	variance = p.atWanted(p.values[1])
	fault.Check(solver.CheckFinite("the kernel's variance", variance, 1))
	for i := range variance {
		if variance[i] = max(variance[i], 0); p.trend != nil {
			variance[i] += floats.Dot(p.trend.RawRowView(i), p.trend.RawRowView(i))
		}
	}
	return p.mean, variance
}

func (s *smoother) Joint(ctx context.Context, x *mat.Dense) (mean []float64, covariance *mat.Dense) {
	covariance = solver.NewJoint(ctx, linalg.Rows(x), s.Size())
	c := s.chain(ctx, x)
	if c.fill(ctx, covariance); c.trend != nil {
		linalg.AddGram(ctx, covariance, 1, blas.NoTrans, c.trend)
	}
	linalg.MirrorLower(covariance)
	return c.mean, covariance
}
