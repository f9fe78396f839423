package gp

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"
)

const (
	// remembered is L-BFGS's history, which costs nothing beside a likelihood.
	remembered = 100
	// trialsPerLine bounds the evaluations of one line search.
	trialsPerLine = 12
	// flat is a gradient that counts as zero. One that is gentle does too, once
	// several iterations in a row have gained no more than negligible.
	flat, gentle, negligible = 1e-5, 1e-2, 1e-6
)

// errInfeasible marks a point at which an objective has no value.
var errInfeasible = errors.New("infeasible")

// search minimises within a box by gonum's L-BFGS directions and line search.
// A coordinate that the gradient presses against a bound is held there.
type search struct {
	objective    objective
	lower, upper []float64
	// longest bounds how far each coordinate moves in one iteration.
	longest []float64
	// rounding is a decrease too small to see.
	rounding      float64
	maxIterations int
	afterStep     func(value float64)
}

// run improves a location, and returns why it stopped if it did not converge.
func (s *search) run(at *optimize.Location) (failure string, err error) {
	lbfgs, direction := optimize.LBFGS{Store: remembered}, make([]float64, len(at.X))
	var held []bool
	fresh, stalls := true, 0
	for range s.maxIterations {
		free, nowHeld := s.project(at)
		if steepest := floats.Norm(free.Gradient, math.Inf(1)); steepest <= flat || steepest <= gentle && stalls >= 3 {
			return "", nil
		}
		var step float64
		if fresh = fresh || !slices.Equal(held, nowHeld); fresh {
			step = lbfgs.InitDirection(free, direction)
		} else {
			step = lbfgs.NextDirection(free, direction)
		}
		held = nowHeld

		next, blocked, err := s.alongLine(at, direction, step)
		switch {
		case err != nil:
			return "", err
		case next == nil && !fresh:
			fresh = true
			continue
		case next == nil && blocked:
			return "the likelihood cannot be evaluated further along its gradient", nil
		case next == nil:
			// The gradient is exact, so only rounding error can hide a decrease along it.
			return "", nil
		}
		// L-BFGS needs positive curvature along the step.
		fresh = !(floats.Dot(next.Gradient, direction) > floats.Dot(at.Gradient, direction))
		if stalls++; at.F-next.F > negligible {
			stalls = 0
		}
		*at = *next
		s.afterStep(at.F)
	}
	return "it reached the limit on iterations", nil
}

// presses reports whether coordinate i of x is at the bound that lies in a direction.
func (s *search) presses(x []float64, i int, direction float64) bool {
	return direction < 0 && x[i] <= s.lower[i] || direction > 0 && x[i] >= s.upper[i]
}

// project clears the gradient in the coordinates that it holds.
func (s *search) project(at *optimize.Location) (free *optimize.Location, held []bool) {
	free, held = &optimize.Location{X: at.X, Gradient: slices.Clone(at.Gradient)}, make([]bool, len(at.X))
	for i, slope := range at.Gradient {
		if held[i] = s.presses(at.X, i, -slope); held[i] {
			free.Gradient[i] = 0
		}
	}
	return free, held
}

// alongLine returns a lower location in a direction, or nil, and whether it met
// infeasible points.
func (s *search) alongLine(from *optimize.Location, direction []float64, step float64) (best *optimize.Location, blocked bool, err error) {
	line := optimize.MoreThuente{DecreaseFactor: 1e-4, MaximumStep: 1e20}
	for i, speed := range direction {
		if s.presses(from.X, i, speed) {
			direction[i] = 0
		} else if speed != 0 {
			// The slight overshoot makes sure that rounding does not stop short of a bound.
			toBound := max((s.lower[i]-from.X[i])/speed, (s.upper[i]-from.X[i])/speed) * (1 + 1e-12)
			line.MaximumStep = min(line.MaximumStep, toBound, s.longest[i]/math.Abs(speed))
		}
	}
	slope := floats.Dot(from.Gradient, direction)
	if step = min(step, line.MaximumStep); !(slope < 0 && step > 0) {
		return nil, false, nil
	}
	line.Init(from.F, slope, step)
	for range trialsPerLine {
		trial := &optimize.Location{X: make([]float64, len(direction))}
		for i, start := range from.X {
			trial.X[i] = min(max(start+step*direction[i], s.lower[i]), s.upper[i])
		}
		trial.F, trial.Gradient, err = s.objective(trial.X)
		if errors.Is(err, errInfeasible) {
			blocked, step = true, step/4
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
		if step = next; failure != nil || operation == optimize.MajorIteration || !(-slope*step > s.rounding) {
			break
		}
	}
	return best, blocked, nil
}
