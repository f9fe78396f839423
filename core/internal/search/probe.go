package search

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// mostForHessian is the number of coordinates beyond which a Hessian would cost
// more evaluations than a search.
const mostForHessian = 200

// Hessian estimates the second derivatives at x by differences of the gradient.
// It is nil if there are too many coordinates, or x is next to infeasible points.
func (p *Problem) Hessian(x []float64) (*mat.SymDense, error) {
	// A nearly singular covariance leaves few digits in a gradient, so the step is long.
	const step = 1e-2
	n := len(x)
	if n > mostForHessian {
		return nil, nil
	}
	// Point i has moved along coordinate i, and the last has not moved.
	x = p.Clamp(x)
	points, failures := make([]*Point, n+1), make([]error, n+1)
	p.Each(n+1, func(p *Problem, i int) {
		near := slices.Clone(x)
		if i < n {
			near[i] += math.Copysign(step, p.Upper[i]-near[i]-min(step, near[i]-p.Lower[i]))
		}
		points[i], failures[i] = p.Evaluate(near)
	})
	if err := cmp.Or(failures...); errors.Is(err, ErrInfeasible) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	slope := func(i, j int) float64 {
		if points[i].X[i] == x[i] {
			return 0
		}
		return (points[i].Gradient[j] - points[n].Gradient[j]) / (points[i].X[i] - x[i])
	}
	hessian := mat.NewSymDense(n, nil)
	for i := range n {
		for j := range i + 1 {
			hessian.SetSym(i, j, (slope(i, j)+slope(j, i))/2)
		}
	}
	return hessian, nil
}

const (
	// flatCurvature is so small that a zero gradient proves little: the value
	// bends by less than ½ over three units.
	flatCurvature = 0.1
	// worthwhile is a decrease that shows that a point is no minimum.
	worthwhile = 0.01
	// wall is a rise at which a probe turns back.
	wall = 0.1
)

// Escape looks for a lower place along the directions in which an estimate of the
// Hessian is flat or curves down. It returns nil if the point is a minimum.
func (p *Problem) Escape(at *Point, hessian *mat.SymDense) ([]float64, error) {
	for _, direction := range doubtfulDirections(at, hessian) {
		for _, sign := range []float64{1, -1} {
			if lower, err := p.probe(at, sign, direction); lower != nil || err != nil {
				return lower, err
			}
		}
	}
	return nil, nil
}

// doubtfulDirections lists first steps: along the weakest eigenvectors, which
// find saddles and ridges, and along each flat coordinate, which finds plateaus.
func doubtfulDirections(at *Point, hessian *mat.SymDense) (directions [][]float64) {
	const mostEigenvectors, mostCoordinates = 3, 50
	n := len(at.X)
	var flat []int
	for i := range n {
		if hessian == nil && math.Abs(at.Gradient[i]) < 1e-9 || hessian != nil && math.Abs(hessian.At(i, i)) < flatCurvature {
			flat = append(flat, i)
		}
	}
	if hessian != nil {
		values, vectors := eigen(hessian)
		for k := 0; k < len(values) && values[k] < flatCurvature && len(directions) < mostEigenvectors; k++ {
			vector, overlap := mat.Col(nil, k, vectors), 0.0
			for _, i := range flat {
				overlap += vector[i] * vector[i]
			}
			if values[k] < -flatCurvature || overlap < 0.9 {
				// A sharp saddle may have its valley close by.
				step := min(1, math.Sqrt(2*wall/math.Abs(values[k])))
				directions = append(directions, moved(make([]float64, n), step, vector))
			}
		}
	}
	for _, i := range flat[:min(len(flat), mostCoordinates)] {
		directions = append(directions, make([]float64, n))
		directions[len(directions)-1][i] = 1
	}
	return directions
}

// probe takes doubling steps until the value falls or rises. A long step can leap
// over the valley between a plateau and a wall, so it then bisects.
func (p *Problem) probe(at *Point, sign float64, direction []float64) ([]float64, error) {
	const farthest = 256
	level, walled, last := 0.0, math.Inf(1), at.X
	for step := 1.0; step <= farthest && walled-level > 1; step = min(max(2*level, 1), (level+walled)/2) {
		x := p.Clamp(moved(at.X, sign*step, direction))
		if slices.Equal(x, last) {
			break
		}
		last = x
		switch value, err := p.Objective(x, nil); {
		case errors.Is(err, ErrInfeasible) || err == nil && value > at.F+wall:
			walled = step
		case err != nil:
			return nil, err
		case value < at.F-worthwhile-p.Rounding:
			return x, nil
		default:
			level = step
		}
	}
	return nil, nil
}

// NaturalStep returns about how far coordinate i moves before the value is 1 off
// its tangent, or 1 if it never is.
func (p *Problem) NaturalStep(at *Point, i int) (float64, error) {
	const trials, closeEnough = 12, 10
	room := p.Upper[i] - at.X[i]
	if below := p.Lower[i] - at.X[i]; -below > room {
		room = below
	}
	x, step := slices.Clone(at.X), 1.0
	for range trials {
		step = min(step, math.Abs(room))
		x[i] = at.X[i] + math.Copysign(step, room)
		value, err := p.Objective(x, nil)
		if errors.Is(err, ErrInfeasible) {
			value = math.Inf(1)
		} else if err != nil {
			return 0, err
		}
		// A huge value must bend by more, to show above its rounding errors.
		bend := math.Abs(value-at.F-at.Gradient[i]*(x[i]-at.X[i])) / max(1, 1e-10*math.Abs(at.F))
		factor := min(max(1/math.Sqrt(bend), 1e-3), 1e3)
		if factor > 1.0/closeEnough && factor < closeEnough {
			return step * factor, nil
		}
		if factor > 1 && step == math.Abs(room) {
			return max(step, 1), nil
		}
		step *= factor
	}
	return 1, nil
}
