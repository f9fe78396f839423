package distance

import (
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// CheckWidths raises a fault unless x and y have equally many columns.
func CheckWidths(x, y Points) {
	if x.Width() != y.Width() {
		fault.Raisef("x and y must have the same number of columns, got %d and %d", x.Width(), y.Width())
	}
}

// Dot returns ⟨x, y⟩.
func Dot(x, y Points) *formula.Expr {
	CheckWidths(x, y)
	return formula.Dot(x.Value(), y.Value())
}

// SqDist returns ‖x − y‖².
func SqDist(x, y Points) *formula.Expr {
	CheckWidths(x, y)
	if x.length != y.length || x.lengths != y.lengths || x.shift != y.shift {
		return sumOver(x, func(c int) *formula.Expr { return Difference(x, y, c).Square() })
	}
	var s *formula.Expr
	if x.lengths != nil {
		s = formula.SqDist(x.base, y.base, x.lengths.Inv())
	} else if s = chords(x.circle, y.circle); s == nil {
		s = formula.SqDist(x.base, y.base, nil)
	}
	if x.length != nil {
		s = s.Mul(x.length.Inv().Square())
	}
	return s
}

// WeightedSqDist returns ‖w·(x − y)‖², for a number w or one for each column.
func WeightedSqDist(x, y Points, w *formula.Expr) *formula.Expr {
	CheckWidths(x, y)
	if x.unit() != y.unit() || x.shift != y.shift {
		return sumOver(x, func(c int) *formula.Expr { return Difference(x, y, c).Mul(w.Take(c)).Square() })
	}
	return formula.SqDist(x.base, y.base, w.Div(x.unit()))
}

// Along returns ⟨w, x − y⟩, for a number w or one for each column.
func Along(x, y Points, w *formula.Expr) *formula.Expr {
	if w.Width == 1 {
		// Several of these then share their sum.
		return sumOver(x, func(c int) *formula.Expr { return Difference(x, y, c) }).Mul(w)
	}
	return sumOver(x, func(c int) *formula.Expr { return Difference(x, y, c).Mul(w.Take(c)) })
}

// sumOver adds up a term for each column of p.
func sumOver(p Points, term func(column int) *formula.Expr) *formula.Expr {
	terms := make([]*formula.Expr, p.Width())
	for column := range terms {
		terms[column] = term(column)
	}
	return formula.Fold(terms, (*formula.Expr).Add)
}

// Difference returns x − y in one column.
func Difference(x, y Points, column int) *formula.Expr {
	CheckWidths(x, y)
	unit := x.unit()
	switch {
	case unit != y.unit():
		xWhole, xRest := x.divided(column)
		yWhole, yRest := y.divided(column)
		return xWhole.Sub(yWhole).Add(xRest.Sub(yRest))
	case x.shift == y.shift:
		return x.base.Take(column).Sub(y.base.Take(column)).Mul(unit.Take(column).Inv())
	}
	xHigh, xLow := x.shifted(column)
	yHigh, yLow := y.shifted(column)
	return xHigh.Sub(yHigh).Add(xLow.Sub(yLow)).Mul(unit.Take(column).Inv())
}

// shifted returns a column of base − shift, and its rounding error (Knuth's two-sum).
func (p Points) shifted(column int) (high, low *formula.Expr) {
	a := p.base.Take(column)
	if p.shift == nil {
		return a, a.Graph().Const(0)
	}
	b := p.shift.Take(column)
	high = a.Sub(b)
	rounded := a.Sub(high)
	return high, a.Sub(high.Add(rounded)).Add(rounded.Sub(b)).Stop()
}

// Gap returns |y − x| on one column, for points under the same shifts and stretches of
// which y is no earlier. Unlike an absolute value, it has a slope where they are equal.
func Gap(x, y Points) *formula.Expr { return y.base.Sub(x.base).Mul(x.unit().Abs().Inv()) }

// divided returns a column of the points as a whole number and the rest. A remainder is
// exact, so far from the origin this keeps the digits that a plain quotient rounds away.
func (p Points) divided(column int) (whole, rest *formula.Expr) {
	high, low := p.shifted(column)
	unit := p.unit().Take(column)
	remainder := high.Rem(unit)
	return high.Sub(remainder).Div(unit).Round(), remainder.Add(low).Div(unit)
}
