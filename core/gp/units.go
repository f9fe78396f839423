package gp

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/optimize"
)

const (
	// A unit is good if it is within this factor of the step that bends the loss by 1.
	unitTolerance = 10
	// unitTrials bounds the evaluations that look for one unit.
	unitTrials = 12
)

// objective gives a loss and its gradient at some coordinates.
type objective func(x []float64) (float64, []float64, error)

// fitUnits gives each signed axis the unit over which the loss bends, and moves at to
// the new coordinates. A location, a frequency or a mean is in the units of the data,
// and in any others its gradient can pass for zero, or hide the rest.
func fitUnits(loss objective, axes []axis, at *optimize.Location) (changed bool, err error) {
	for i := range axes {
		a := &axes[i]
		if a.logarithmic {
			continue
		}
		step, err := bendingStep(loss, *a, i, at)
		if err != nil {
			return false, err
		}
		if step > unitTolerance || step < 1.0/unitTolerance {
			value := a.value(at.X[i])
			a.unit, changed = a.unit*step, true
			at.X[i], at.Gradient[i] = a.coordinate(value), at.Gradient[i]*step
		}
	}
	return changed, nil
}

// bendingStep returns about how far coordinate i moves before the loss is 1 off its
// tangent, or 1 if it never is.
func bendingStep(loss objective, a axis, i int, at *optimize.Location) (float64, error) {
	room := a.coordinate(a.upper) - at.X[i]
	if below := a.coordinate(a.lower) - at.X[i]; -below > room {
		room = below
	}
	x, step := slices.Clone(at.X), 1.0
	for range unitTrials {
		step = min(step, math.Abs(room))
		x[i] = at.X[i] + math.Copysign(step, room)
		value, _, err := loss(x)
		if errors.Is(err, errInfeasible) {
			value = math.Inf(1)
		} else if err != nil {
			return 0, err
		}
		// A huge loss must bend by more, to show above its rounding errors.
		bend := math.Abs(value-at.F-at.Gradient[i]*(x[i]-at.X[i])) / max(1, 1e-10*math.Abs(at.F))
		factor := min(max(1/math.Sqrt(bend), 1e-3), 1e3)
		if factor > 1.0/unitTolerance && factor < unitTolerance {
			return step, nil
		}
		if factor > 1 && step == math.Abs(room) {
			return max(step, 1), nil
		}
		step *= factor
	}
	return 1, nil
}
