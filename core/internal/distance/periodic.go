package distance

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// phase(x, period) is 2x/period, less an even number. The remainder is exact.
var phase = formula.Define("phase", func(order int, _ float64, args []*formula.Expr) *formula.Expr {
	x, period := args[0], args[1]
	switch order {
	case 0:
		return x.Rem(period).Div(period).Times(2)
	case 1:
		return period.Inv().Times(2)
	}
	return nil
})

// phase is Phase, for a period in the units of the base.
func (p Points) phase(period *formula.Expr) *formula.Expr {
	angle := phase.Of(p.base, period)
	if p.shift != nil {
		angle = angle.Sub(phase.Of(p.shift, period))
	}
	return angle
}

// Phase returns 2p/period, less an even number: an angle in units of π.
func (p Points) Phase(period *formula.Expr) *formula.Expr { return p.phase(period.Mul(p.unit())) }

// circle says how points were wrapped around circles.
//
// A change of period turns each point in proportion to its coordinate. Far from the
// origin, those turns are huge and nearly cancel. So what depends only on the angle
// between two points takes the period as a constant, and adds their relative turn.
type circle struct {
	// source and shift are those of the points before, and period is in their units.
	source, shift, period *formula.Expr
	// still has the sines and cosines, with no derivative by the period.
	still *formula.Expr
}

// Periodic returns the sines and then the cosines of 2πp/period.
func (p Points) Periodic(period *formula.Expr) Points {
	wrapped := func(period *formula.Expr) *formula.Expr {
		return formula.Concat(p.phase(period).SinPi(), p.phase(period).CosPi())
	}
	period = p.Fit("period", period).Mul(p.unit())
	return Points{base: wrapped(period), circle: circle{p.base, p.shift, period, wrapped(period.Stop())}}
}

// rate is zero, and has the derivatives by the period of the angle that a step of 1 turns through.
func rate(period *formula.Expr) *formula.Expr {
	frequency := period.Inv()
	return frequency.Sub(frequency.Stop()).Times(2)
}

// turned(t, value, sin, cos) is value + 2cos(a) − 2cos(a + t/2) at t = 0, given the sine and
// cosine of a. As a function, it costs nothing until it is differentiated.
var turned = formula.Define("turned", func(order int, _ float64, args []*formula.Expr) *formula.Expr {
	if order == 0 {
		return args[1]
	}
	return args[3-order%2].Times(2 * math.Pow(0.5, float64(order)) * []float64{-1, 1, 1, -1}[order%4])
})

// chords returns the squared distance between points on the same circles, or nil for others.
func chords(x, y circle) *formula.Expr {
	if x.period == nil || x.period != y.period || x.shift != y.shift {
		return nil
	}
	total, width := formula.SqDist(x.still, y.still, nil), x.source.Width
	for c := range width {
		xSin, xCos, ySin, yCos := x.still.Take(c), x.still.Take(width+c), y.still.Take(c), y.still.Take(width+c)
		sin, cos := xSin.Mul(yCos).Add(xCos.Neg().Mul(ySin)), xCos.Mul(yCos).Add(xSin.Mul(ySin))
		turn := x.source.Take(c).Sub(y.source.Take(c)).Mul(rate(x.period).Times(2 * math.Pi).Take(c))
		total = turned.Of(turn, total, sin, cos)
	}
	return total
}

// added(t, value) is value + t at t = 0. Like turned, it costs nothing until it is differentiated.
var added = formula.Define("added", func(order int, _ float64, args []*formula.Expr) *formula.Expr {
	if order == 0 {
		return args[1]
	}
	return args[0].Graph().Const(max(0, 2-float64(order)))
})

// Angle returns 2Σ(x − y)/period, less an even number: an angle in units of π.
func Angle(x, y Points, period *formula.Expr) *formula.Expr {
	CheckWidths(x, y)
	ofX, ofY := period.Mul(x.unit()), period.Mul(y.unit())
	if ofX != ofY || x.shift != y.shift {
		return x.phase(ofX).SumCols().Sub(y.phase(ofY).SumCols())
	}
	angle := x.phase(ofX.Stop()).SumCols().Sub(y.phase(ofX.Stop()).SumCols())
	return added.Of(Along(Of(x.base), Of(y.base), rate(ofX)), angle)
}
