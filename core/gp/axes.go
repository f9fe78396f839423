package gp

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/stat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
)

// axis is a value that Fit tunes. Its coordinate is its logarithm if it must be
// positive, and otherwise the value over a unit.
type axis struct {
	name string
	// places are its positions among the Values: two if the kernel and the mean share it.
	places                    []int
	logarithmic               bool
	start, lower, upper, unit float64
}

// Positive values stay where their squares and products are still numbers.
const tiny, huge = 1e-100, 1e100

func (g GP) axes(d data) (axes []axis) {
	type entry struct {
		pin   algebra.Pin
		k     int
		value float64
	}
	pins := append(pinsOf(evaluate.Expression(g.Kernel).Tree(false)), pinsOf(evaluate.Expression(g.Mean).Tree(true))...)
	place, inKernel, known := -1, len(valuesOf(g.Kernel.Params())), map[entry]int{}
	spread := stat.PopStdDev(d.y, nil)
	for i, param := range g.Params() {
		for k, value := range param.Values {
			if place++; param.Fixed {
				continue
			}
			a := axis{param.Name, []int{place}, param.Positive || param.Lower > 0, value, param.Lower, param.Upper, 1}
			if a.logarithmic {
				a.lower, a.upper = min(max(a.lower, tiny), value), max(min(a.upper, huge), value)
			} else if place >= inKernel && spread > 0 {
				a.unit = spread
			}
			if a.lower >= a.upper {
				continue
			}
			if i < len(pins) && pins[i] != nil {
				key := entry{*pins[i], k, value}
				if first, tied := known[key]; tied {
					axes[first].places = append(axes[first].places, place)
					continue
				}
				known[key] = len(axes)
			}
			axes = append(axes, a)
		}
	}
	return axes
}

// pinsOf returns the pin of each parameter, or nil for one that has none.
func pinsOf(t *evaluate.Tree) []*algebra.Pin {
	nodes := t.Nodes()
	params, ofSlot := algebra.Params(nodes)
	pins := make([]*algebra.Pin, len(params))
	for i, slot := range algebra.Slots(nodes) {
		pins[ofSlot[i]] = nodes[slot.Node].Args[slot.Arg].Pin
	}
	return pins
}

func (a axis) coordinate(value float64) float64 {
	if a.logarithmic {
		return math.Log(value)
	}
	return value / a.unit
}

// value inverts coordinate, exactly so at the start and at the bounds.
func (a axis) value(coordinate float64) float64 {
	for _, exact := range []float64{a.start, a.lower, a.upper} {
		if coordinate == a.coordinate(exact) {
			return exact
		}
	}
	value := coordinate * a.unit
	if a.logarithmic {
		value = math.Exp(coordinate)
	}
	return min(max(value, a.lower), a.upper)
}

// slope is the derivative of value.
func (a axis) slope(coordinate float64) float64 {
	if a.logarithmic {
		return math.Exp(coordinate)
	}
	return a.unit
}

// longestStep keeps one step from leaping onto a plateau, where a scale is so
// large or small that it no longer matters.
func (a axis) longestStep() float64 {
	if a.logarithmic {
		return 3
	}
	return math.Inf(1)
}

// draw returns a coordinate to restart from: uniform between bounds, and
// otherwise near the start.
func (a axis) draw(random *rand.Rand) float64 {
	lower, upper := a.coordinate(a.lower), a.coordinate(a.upper)
	if bounded := a.upper < huge && a.lower > -huge && !(a.logarithmic && a.lower <= tiny); bounded {
		return lower + (upper-lower)*random.Float64()
	}
	return min(max(a.coordinate(a.start)+2*random.NormFloat64(), lower), upper)
}
