// Package search minimises a smooth function within a box, and checks that the
// point it stopped at is no saddle or plateau.
//
// It expects a negative log density, so that a change of 1 in the value is
// about what matters, in coordinates where a step of 1 is large.
package search

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"
)

// ErrInfeasible marks a point at which an objective has no value.
var ErrInfeasible = errors.New("infeasible")

// Point is a place with the objective's value and gradient there.
type Point = optimize.Location

// Problem is an objective within a box.
type Problem struct {
	// Objective returns the value at x, and fills in the gradient unless that is nil.
	Objective    func(x, gradient []float64) (float64, error)
	Lower, Upper []float64
	// LongestStep bounds how far each coordinate moves in one iteration.
	LongestStep []float64
	// Rounding is a decrease too small to see.
	Rounding float64
	// Each calls do for 0 to count−1, perhaps at the same time, with problems equal to this one.
	Each func(count int, do func(p *Problem, k int))
}

// Settings control one run of Minimize.
type Settings struct {
	// Tolerance is a decrease that is not worth another iteration.
	Tolerance     float64
	MaxIterations int
	// Hessian, if it is not nil, is an estimate that preconditions the search.
	Hessian *mat.SymDense
	// AfterStep is told the value after each iteration.
	AfterStep func(value float64)
}

const (
	// history is L-BFGS's memory, which costs nothing beside a likelihood.
	history = 100
	// trialsPerLine bounds the evaluations of one line search.
	trialsPerLine = 12
)

// Evaluate returns the point of the box that is nearest to x.
func (p *Problem) Evaluate(x []float64) (at *Point, err error) {
	at = &Point{X: p.Clamp(x), Gradient: make([]float64, len(x))}
	at.F, err = p.Objective(at.X, at.Gradient)
	return at, err
}

// Clamp returns the place in the box that is nearest to x.
func (p *Problem) Clamp(x []float64) []float64 {
	clamped := make([]float64, len(x))
	for i := range x {
		clamped[i] = min(max(x[i], p.Lower[i]), p.Upper[i])
	}
	return clamped
}

// Minimize improves a point by gonum's L-BFGS directions and line search, holding
// each coordinate that the gradient presses against a bound. If it does not
// converge, it says why.
func (p *Problem) Minimize(at *Point, s Settings) (failure string, err error) {
	var model *quasiNewton
	lastGain, tolerance := math.Inf(1), max(s.Tolerance, p.Rounding)
	for iterations := 0; ; {
		free := p.freeCoordinates(at)
		if len(free) == 0 {
			return "", nil
		}
		isFresh := model == nil || !slices.Equal(free, model.free)
		if isFresh {
			model = newQuasiNewton(free, s.Hessian)
		}
		direction, step := model.direction(at, isFresh)
		// The model's promise is trusted once a real step has gained little too.
		promised := -floats.Dot(at.Gradient, direction) / 2
		if promised <= tolerance && lastGain <= 10*tolerance || promised <= 1e-12 {
			return "", nil
		}
		if iterations == s.MaxIterations {
			return "it reached the limit on iterations", nil
		}

		next, isBlocked, err := p.alongLine(at, direction, step)
		switch {
		case err != nil:
			return "", err
		case next == nil && promised <= 10*tolerance:
			return "", nil
		case next == nil && (!isFresh || s.Hessian != nil):
			// First forget the history, and then the preconditioner.
			if model = nil; isFresh {
				s.Hessian = nil
			}
			continue
		case next == nil && isBlocked:
			return "the likelihood cannot be evaluated further along its gradient", nil
		case next == nil:
			// The gradient is exact, so only rounding error can hide a decrease along it.
			return "", nil
		}
		// L-BFGS needs positive curvature along the step.
		if !(floats.Dot(next.Gradient, direction) > floats.Dot(at.Gradient, direction)) {
			model = nil
		}
		iterations, lastGain, *at = iterations+1, at.F-next.F, *next
		s.AfterStep(at.F)
	}
}

// isAtBound reports whether coordinate i of x is at the bound that lies in a direction.
func (p *Problem) isAtBound(x []float64, i int, direction float64) bool {
	return direction <= 0 && x[i] <= p.Lower[i] || direction >= 0 && x[i] >= p.Upper[i]
}

// freeCoordinates lists those that the gradient does not press against a bound.
func (p *Problem) freeCoordinates(at *Point) (free []int) {
	for i, slope := range at.Gradient {
		if !p.isAtBound(at.X, i, -slope) {
			free = append(free, i)
		}
	}
	return free
}

// alongLine returns a lower point in a direction, or nil, and whether it met
// infeasible points.
func (p *Problem) alongLine(from *Point, direction []float64, step float64) (best *Point, isBlocked bool, err error) {
	line := optimize.MoreThuente{DecreaseFactor: 1e-4, MaximumStep: 1e20}
	for i, speed := range direction {
		if p.isAtBound(from.X, i, speed) {
			direction[i] = 0
		} else if speed != 0 {
			// The slight overshoot makes sure that rounding does not stop short of a bound.
			toBound := max((p.Lower[i]-from.X[i])/speed, (p.Upper[i]-from.X[i])/speed) * (1 + 1e-12)
			line.MaximumStep = min(line.MaximumStep, toBound, p.LongestStep[i]/math.Abs(speed))
		}
	}
	slope := floats.Dot(from.Gradient, direction)
	if step = min(step, line.MaximumStep); !(slope < 0 && step > 0) {
		return nil, false, nil
	}
	line.Init(from.F, slope, step)
	for range trialsPerLine {
		trial, err := p.Evaluate(moved(from.X, step, direction))
		if errors.Is(err, ErrInfeasible) {
			isBlocked, step = true, step/4
			line.MaximumStep = step
			line.Init(from.F, slope, step)
			continue
		} else if err != nil {
			return nil, false, err
		}
		if trial.F < from.F && (best == nil || trial.F < best.F) {
			best = trial
		}
		operation, next, failure := line.Iterate(trial.F, floats.Dot(trial.Gradient, direction))
		if step = next; failure != nil || operation == optimize.MajorIteration || !(-slope*step > p.Rounding) {
			break
		}
	}
	return best, isBlocked, nil
}

// moved returns x + step·direction.
func moved(x []float64, step float64, direction []float64) []float64 {
	return floats.AddScaledTo(make([]float64, len(x)), x, step, direction)
}
