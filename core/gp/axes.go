package gp

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/stat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// axis is a value that Fit tunes. Its coordinate is its logarithm if it must be
// positive, and otherwise the value over a unit.
type axis struct {
	name string
	// places are its positions among the Values: two if the kernel and the mean share it.
	places                    []int
	logarithmic, ofMean       bool
	start, lower, upper, unit float64
}

// Positive values stay where their squares and products are still numbers.
const tiny, huge = 1e-100, 1e100

func (g GP) axes(d data) (axes []axis) {
	type entry struct {
		pin   uint64
		k     int
		value float64
	}
	sources := append(sourcesOf(evaluate.Expression(g.Kernel).Tree(false)), sourcesOf(evaluate.Expression(g.Mean).Tree(true))...)
	// The noise comes last, if at all.
	sources = append(sources, source{})
	place, inKernel, known := -1, len(valuesOf(g.Kernel.Params())), map[entry]int{}
	spread := stat.PopStdDev(d.y, nil)
	for i, param := range g.Params() {
		for k, value := range param.Values {
			if place++; param.Fixed {
				continue
			}
			a := axis{param.Name, []int{place}, param.Positive || param.Lower > 0, place >= inKernel && i < len(sources)-1, value, param.Lower, param.Upper, 1}
			if a.logarithmic {
				a.lower, a.upper = min(max(a.lower, tiny), value), max(min(a.upper, huge), value)
			} else if sources[i].unsigned && value >= 0 {
				a.lower = max(a.lower, 0)
			} else if place >= inKernel && spread > 0 {
				a.unit = spread
			}
			if a.lower >= a.upper {
				continue
			}
			if pin := sources[i].pin; pin != nil {
				key := entry{pin.ID, k, value}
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

// source is what an expression knows of a parameter beyond its Param.
type source struct {
	pin *algebra.Pin
	// unsigned marks a variance or the like, which must not pass below zero even
	// if it starts there.
	unsigned bool
}

func sourcesOf(t *evaluate.Tree) []source {
	nodes := t.Nodes()
	params, ofSlot := algebra.Params(nodes)
	sources := make([]source, len(params))
	for i, slot := range algebra.Slots(nodes) {
		n, s := nodes[slot.Node], &sources[ofSlot[i]]
		spec := n.Spec(slot.Arg)
		s.pin = n.Args[slot.Arg].Pin
		s.unsigned = s.unsigned || spec.Positive && !n.Mean || spec.Domain == formula.Nonnegative
	}
	return sources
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
