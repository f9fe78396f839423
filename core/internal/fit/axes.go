package fit

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/family"
)

// axis is one value that a search tunes. Its coordinate counts units from the value
// that the data suggest, on a logarithmic scale if it must be positive.
type axis struct {
	*parameter
	// places are its positions among the model's values: two if the kernel and the mean share it.
	places        []int
	prior         *algebra.Prior
	isLogarithmic bool
	origin, unit  float64
	given         float64
	lower, upper  float64
}

const (
	// Positive values stay within a factor of farthest from their origins, where
	// their squares and products are still numbers.
	farthest = 1e40
	// longestLength bounds a length in the same way. Beyond it a column has no effect,
	// and the likelihood would rise for ever towards that limit.
	longestLength = 1e6
)

// axes lists the values to tune.
func (f *Fit) axes() (axes []axis) {
	type entry struct {
		pin   uint64
		k     int
		value float64
	}
	tied := map[entry]int{}
	for i := range f.params {
		p := &f.params[i]
		for k, value := range p.Values {
			if p.Fixed || p.isSupplied && value == endless {
				continue
			}
			a := f.axisOf(p, k)
			if a.lower >= a.upper {
				continue
			}
			if p.pin != nil {
				key := entry{p.pin.ID, k, value}
				if first, isTied := tied[key]; isTied {
					axes[first].places = append(axes[first].places, a.places...)
					continue
				}
				tied[key] = len(axes)
			}
			axes = append(axes, a)
		}
	}
	return axes
}

func (f *Fit) axisOf(p *parameter, k int) axis {
	place := p.offset + k
	a := axis{
		parameter: p, places: []int{place}, prior: p.Prior.Entry(k), isLogarithmic: p.Positive || p.Lower > 0,
		origin: f.typical[place], unit: 1, given: f.given[place],
	}
	lower, upper := support(a.prior)
	a.lower, a.upper = max(p.Lower, lower), min(p.Upper, upper)
	switch {
	case a.isLogarithmic:
		reach := farthest
		if p.role == algebra.Length {
			reach = longestLength
		}
		a.lower = max(a.lower, min(a.origin/farthest, a.given))
		a.upper = min(a.upper, max(a.origin*reach, a.given))
	case p.isConstant:
		// In this unit even the supplied prior bends enough not to look like a plateau.
		a.unit = meanPriorWidth * math.Sqrt(f.variance) / 2.5
	default:
		if a.unit = cmp.Or(math.Abs(a.origin), 1); p.isUnsigned && a.given >= 0 {
			a.lower = max(a.lower, 0)
		}
	}
	return a
}

// support returns bounds just inside those values at which a prior's density is not zero.
func support(p *algebra.Prior) (lower, upper float64) {
	const margin = 1e-12
	switch {
	case p == nil:
	case p.Family == family.Uniform:
		return p.Args[0][0], p.Args[0][0] + p.Args[1][0]*(1-margin)
	case p.Family == family.Lognormal:
		return p.Args[1][0] * (1 + math.Copysign(margin, p.Args[1][0])), math.Inf(1)
	}
	return math.Inf(-1), math.Inf(1)
}

func (a *axis) coordinate(value float64) float64 {
	if a.isLogarithmic {
		return math.Log(value/a.origin) / a.unit
	}
	return (value - a.origin) / a.unit
}

// value inverts coordinate, exactly so at the given value and at the bounds.
func (a *axis) value(coordinate float64) float64 {
	for _, exact := range [...]float64{a.given, a.lower, a.upper} {
		if coordinate == a.coordinate(exact) {
			return exact
		}
	}
	value := a.origin + coordinate*a.unit
	if a.isLogarithmic {
		value = a.origin * math.Exp(coordinate*a.unit)
	}
	return min(max(value, a.lower), a.upper)
}

// slope is the derivative of a value by its coordinate.
func (a *axis) slope(value float64) float64 {
	if a.isLogarithmic {
		return value * a.unit
	}
	return a.unit
}

// longestStep keeps one step from leaping onto a plateau, where a scale is so
// large or small that it no longer matters.
func (a *axis) longestStep() float64 {
	if a.isLogarithmic {
		return 3 / a.unit
	}
	return math.Inf(1)
}

// draw returns a coordinate to restart from: uniform between the user's bounds,
// and otherwise around the origin.
func (a *axis) draw(random *rand.Rand) float64 {
	if lower, upper := a.coordinate(a.Lower), a.coordinate(a.Upper); upper-lower < math.MaxFloat64 {
		return lower + (upper-lower)*random.Float64()
	}
	if a.isLogarithmic {
		return 2 * random.NormFloat64() / a.unit
	}
	return 2 * random.NormFloat64()
}
