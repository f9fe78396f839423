package gp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"

	"github.com/mercer-ml/mercer/core/internal/solver"
)

// Search says how the parameters of a fit were found.
type Search struct {
	// Converged is about the best of the searches.
	Converged bool
	// Failure says why that search stopped, if it did not converge.
	Failure string
	// Iterations and Evaluations count all searches.
	Iterations, Evaluations int
}

// Fit maximises the log marginal likelihood over every parameter that is not
// fixed, and conditions on the data. The fitted GP is the posterior's Prior.
// A search that does not converge is no error: see the posterior's Search.
func (g GP) Fit(ctx context.Context, x mat.Matrix, y []float64, options *Options) (*Posterior, error) {
	d, o, err := g.prepare(ctx, x, y, options)
	if err != nil {
		return nil, err
	}
	l, err := g.inference(ctx, d, o)
	if err != nil {
		return nil, err
	}
	report := &Search{Converged: true}
	if axes := g.axes(d); len(axes) > 0 {
		if g, err = g.maximize(ctx, l, axes, len(y), o, report); err != nil {
			return nil, err
		}
	}
	p, err := l.condition(ctx, g)
	if err != nil {
		return nil, err
	}
	p.Search = report
	return p, nil
}

func (g GP) maximize(ctx context.Context, l inference, axes []axis, points int, o Options, report *Search) (GP, error) {
	s := &search{rounding: 1e-14 * float64(points), maxIterations: o.MaxIterations}
	s.afterStep = func(loss float64) {
		report.Iterations++
		o.Progress(Progress{report.Iterations, -loss})
	}

	var best *optimize.Location
	var bestAxes []axis
	random := solver.NewRandom(o.Seed)
	for restart := 0; restart <= o.Restarts; restart++ {
		at, own := &optimize.Location{X: make([]float64, len(axes))}, slices.Clone(axes)
		for i, a := range axes {
			if at.X[i] = a.coordinate(a.start); restart > 0 {
				at.X[i] = a.draw(random)
			}
		}
		s.objective = func(x []float64) (float64, []float64, error) {
			report.Evaluations++
			return g.loss(ctx, l, own, x)
		}
		var err error
		if at.F, at.Gradient, err = s.objective(at.X); restart > 0 && errors.Is(err, errInfeasible) {
			continue
		} else if err != nil {
			return g, err
		}
		failure, err := descend(s, own, at)
		if err != nil {
			return g, err
		}
		if best == nil || at.F < best.F {
			best, bestAxes, report.Failure, report.Converged = at, own, failure, failure == ""
		}
	}
	for i, a := range bestAxes {
		if a.value(best.X[i]) == huge {
			report.Converged, report.Failure = false, fmt.Sprintf("%s grew to %g, so rescale the data", a.name, huge)
		}
	}
	return g.at(bestAxes, best.X)
}

// descend runs a search, and runs it again if the units of its axes turn out not to
// suit the place where it stopped.
func descend(s *search, axes []axis, at *optimize.Location) (failure string, err error) {
	const mostRounds = 6
	for round := 0; round < mostRounds && failure == "" && err == nil; round++ {
		if changed, err := fitUnits(s.objective, axes, at); err != nil || round > 0 && !changed {
			return "", err
		}
		// A mean that is far off moves first, or the kernel would swell to explain the gap.
		if round == 0 && isMeanFarOff(axes, at) {
			if _, err := s.runAlong(axes, at, func(a axis) bool { return a.ofMean }); err != nil {
				return "", err
			}
		}
		failure, err = s.runAlong(axes, at, func(axis) bool { return true })
	}
	return failure, err
}

func isMeanFarOff(axes []axis, at *optimize.Location) bool {
	// In units that fit, a gradient is about the number of standard errors to go.
	const far = 100
	for i, a := range axes {
		if a.ofMean && math.Abs(at.Gradient[i]) > far {
			return true
		}
	}
	return false
}

// runAlong runs the search on some axes, and holds the others.
func (s *search) runAlong(axes []axis, at *optimize.Location, moves func(axis) bool) (failure string, err error) {
	s.lower, s.upper, s.longest = slices.Clone(at.X), slices.Clone(at.X), make([]float64, len(axes))
	for i, a := range axes {
		if s.longest[i] = a.longestStep(); moves(a) {
			s.lower[i], s.upper[i] = a.coordinate(a.lower), a.coordinate(a.upper)
		}
	}
	return s.run(at)
}

// at returns g at the coordinates x.
func (g GP) at(axes []axis, x []float64) (GP, error) {
	values := g.Values()
	for i, a := range axes {
		for _, place := range a.places {
			values[place] = a.value(x[i])
		}
	}
	return g.WithValues(values)
}

// loss is minus the log marginal likelihood at the coordinates x, with its gradient.
func (g GP) loss(ctx context.Context, l inference, axes []axis, x []float64) (float64, []float64, error) {
	if err := ctx.Err(); err != nil {
		return 0, nil, err
	}
	moved, err := g.at(axes, x)
	if err != nil {
		return 0, nil, infeasible{err}
	}
	likelihood, err := l.gradient(ctx, moved)
	value, byValue := likelihood.Value, likelihood.Gradient
	if errors.Is(err, ErrNotPositive) || errors.Is(err, solver.ErrNotFinite) {
		return 0, nil, infeasible{err}
	} else if err != nil {
		return 0, nil, err
	}
	gradient := make([]float64, len(axes))
	for i, a := range axes {
		derivative := 0.0
		for _, place := range a.places {
			derivative += byValue[place]
		}
		if gradient[i] = -derivative * a.slope(x[i]); solver.IsNotFinite(gradient[i]) || solver.IsNotFinite(value) {
			return 0, nil, infeasible{fmt.Errorf("the log marginal likelihood and its derivative by %s must be finite, got %v and %v", a.name, value, derivative)}
		}
	}
	return -value, gradient, nil
}

// infeasible marks an error as errInfeasible, and keeps its message.
type infeasible struct{ error }

func (e infeasible) Unwrap() []error { return []error{e.error, errInfeasible} }
