// Package distance describes the inputs that a kernel sees beneath its shifts
// and stretches. Those are kept apart from the coordinates, so that distances
// come from exact differences however far the points are from the origin.
//
// Functions raise a fault when the user's widths do not fit together.
package distance

import (
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Points stands for (base − shift) / (length · lengths). Nil parts are absent.
type Points struct {
	base, shift *formula.Expr
	// length scales a finished distance, which the terms of a sum can then
	// share. lengths scales each difference.
	length, lengths *formula.Expr
	// circle is set if base comes straight from Periodic.
	circle circle
	// Original marks points that are still the caller's own, one for one.
	Original bool
}

// Of returns the points with the given coordinates.
func Of(coordinates *formula.Expr) Points { return Points{base: coordinates} }

// Width returns the number of columns.
func (p Points) Width() int { return p.base.Width }

// Axes returns what the points vary with.
func (p Points) Axes() formula.Axes { return p.base.Axes }

// Value returns the coordinates.
func (p Points) Value() *formula.Expr {
	value := p.base
	if p.shift != nil {
		value = value.Sub(p.shift)
	}
	return value.Div(p.unit())
}

// unit returns the step in base that moves the points by 1.
func (p Points) unit() *formula.Expr {
	return product(p.base.Graph().Const(1), product(p.length, p.lengths))
}

func product(a, b *formula.Expr) *formula.Expr {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return a.Mul(b)
}

// Fit returns the parameter v, after checking that it is one number or has one
// for each column.
func (p Points) Fit(name string, v *formula.Expr) *formula.Expr {
	if v.Width != 1 && v.Width != p.Width() {
		fault.Raisef("%s must have one entry for each of the %d input columns, got %d", name, p.Width(), v.Width)
	}
	return v
}

// Shift returns p − c.
func (p Points) Shift(c *formula.Expr) Points {
	c = p.Fit("shift", c).Mul(p.unit())
	if p.shift != nil {
		c = c.Add(p.shift)
	}
	p.shift = c
	return p
}

// Stretch returns p/c. An extreme c could overflow a distance in the units of
// the base.
func (p Points) Stretch(c *formula.Expr, extreme bool) Points {
	if p.Fit("stretch", c).Width > 1 || extreme {
		p.lengths = product(p.lengths, c)
	} else {
		p.length = product(p.length, c)
	}
	p.Original = false
	return p
}

// Column resolves a column number, which counts from the end if negative.
func (p Points) Column(name string, column int) int {
	if column < -p.Width() || column >= p.Width() {
		fault.Raisef("%s: column %d is out of range for inputs with %d columns", name, column, p.Width())
	}
	return (column + p.Width()) % p.Width()
}

// Select returns some columns of p.
func (p Points) Select(columns []int) Points {
	resolved := make([]int, len(columns))
	for k, column := range columns {
		resolved[k] = p.Column("select", column)
	}
	take := func(e *formula.Expr) *formula.Expr {
		if e == nil {
			return nil
		}
		return e.Take(resolved...)
	}
	return Points{
		base:  take(p.base).Spread(p.Axes(), len(columns)),
		shift: take(p.shift), length: p.length, lengths: take(p.lengths),
	}
}

// Mark returns p under a new identity, for Differentiate.
func (p Points) Mark() Points {
	p.base, p.circle, p.Original = p.base.Mark(), circle{}, false
	return p
}

// Differentiate returns ∂e/∂p[column], where p comes from Mark.
func (p Points) Differentiate(e *formula.Expr, column int, opaque formula.Opaque) *formula.Expr {
	column = p.Column("diff", column)
	return e.Derivative(p.base, column, opaque).Mul(p.unit().Take(column))
}
