package lower

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

type expansion struct {
	input  *formula.Expr
	wanted Wanted
}

// expand replaces each call in e by what the host can evaluate, and by what
// carries the wanted gradients.
func (c *compiler) expand(e *formula.Expr, wanted Wanted) *formula.Expr {
	if len(c.calls) == 0 {
		return e
	}
	return c.graph.Rewrite([]*formula.Expr{e}, func(e *formula.Expr, _ []*formula.Expr) *formula.Expr {
		if c.calls[e] == nil {
			return nil
		}
		key := expansion{e, wanted}
		if c.expanded[key] == nil {
			c.expanded[key] = c.expandCall(e, wanted)
		}
		return c.expanded[key]
	})[0]
}

// expandCall adds f′(a)·(a − stop(a)) to a call f(a). That is zero, and has the
// gradient of f, so only a plan's last programs need to be differentiated.
func (c *compiler) expandCall(input *formula.Expr, wanted Wanted) *formula.Expr {
	made := c.calls[input]
	if wanted == Nothing {
		if c.differenced(made) {
			return c.difference(*made)
		}
		return input
	}
	value := c.expand(input, Nothing)
	for k, at := range made.at {
		if at = c.expand(at, wanted); wanted == Inputs || slices.ContainsFunc(formula.Sorted(at), c.isParam) {
			for column := range at.Width {
				move := at.Take(column).Sub(at.Take(column).Stop())
				value = value.Add(c.expand(c.Partial(input, k, column), Nothing).Mul(move))
			}
		}
	}
	return value
}

func (c *compiler) isParam(e *formula.Expr) bool {
	_, ok := c.slotOf[e]
	return ok
}

func (c *compiler) differenced(made *call) bool {
	return len(made.Partials) > 0 && !made.exact && !c.Differentiates
}

// stencils gives the step for each order of derivative: step·|x|, with |x|
// clamped to [floor, 1]. The steps balance a fourth-order error against
// rounding. A first derivative can afford to shrink its step near 0, where
// functions such as the logarithm change fastest.
var stencils = []struct{ step, floor float64 }{{0x1p-10, 0x1p-10}, {0x1p-9, 0x1p-2}, {0x1p-7, 1}, {0x1p-6, 1}}

// difference writes a derivative as nested five-point differences.
func (c *compiler) difference(made call) *formula.Expr {
	if len(made.Partials) > len(stencils) {
		fault.Raisef("finite differences give at most %d derivatives of a user's function, counting x and y, got %d",
			len(stencils), len(made.Partials))
	}
	c.plan.Double = true
	stencil := stencils[len(made.Partials)-1]
	var nested func(made call) *formula.Expr
	nested = func(made call) *formula.Expr {
		if len(made.Partials) == 0 {
			return c.inputOf(made)
		}
		by, at := made.Partials[0], made.at[made.Partials[0].Arg]
		x := c.expand(at, Nothing).Take(by.Column).Stop()
		h := x.Abs().Max(c.graph.Const(stencil.floor)).Min(c.graph.Const(1)).Times(stencil.step).Max(x.Abs().Times(0x1p-44))
		h = x.Add(h).Sub(x) // Now x + h is exact.
		moved := func(steps float64) *formula.Expr {
			columns := formula.Range(0, at.Width)
			columns[by.Column] = at.Width
			other := made
			other.Partials, other.at = made.Partials[1:], slices.Clone(made.at)
			other.at[by.Arg] = formula.Concat(at, at.Take(by.Column).Add(h.Times(steps))).Take(columns...)
			return nested(other)
		}
		return moved(1).Sub(moved(-1)).Times(8).Sub(moved(2).Sub(moved(-2))).Div(h.Times(12))
	}
	return nested(made)
}
