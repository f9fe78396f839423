package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// ChangePoint returns the kernel that passes from before to after around a
// location in one column. With σ(x) = 1/(1 + exp(−steepness·(x[column] − location))) it is
//
//	(1 − σ(x))(1 − σ(y))·before(x, y) + σ(x)σ(y)·after(x, y).
func ChangePoint(before, after Kernel, location, steepness float64, column int) Kernel {
	return build(func() *algebra.Node {
		return algebra.New(changePoint, false, []*algebra.Node{before.root(), after.root()},
			algebra.Real(location), algebra.Real(steepness), algebra.Int(column))
	})
}

var changePoint = algebra.Register(algebra.Kind{
	Name: "ChangePoint", Kids: 2, Traits: algebra.Symmetric,
	Args: []algebra.Spec{
		{Name: "location", Domain: formula.Finite, Role: algebra.Location},
		{Name: "steepness", Domain: formula.Positive, Positive: true, Role: algebra.Steepness},
		{Name: "column", Type: algebra.Integer, Role: algebra.Column},
	},
	Lower: func(s algebra.Scope) *formula.Expr {
		past := func(p distance.Points) *formula.Expr {
			column := p.Column("column", s.Node.Args[2].Int())
			return p.Select([]int{column}).Shift(s.Param(0)).Value().Mul(s.Param(1))
		}
		weighted := func(kid int, x, y *formula.Expr) *formula.Expr {
			return logistic.Of(x).Mul(logistic.Of(y)).Mul(s.Kid(kid))
		}
		x, y := past(s.X), past(s.Y)
		return weighted(0, x.Neg(), y.Neg()).Add(weighted(1, x, y))
	},
})

// logistic brings its own slope, since the chain rule gives NaN where exp overflows.
var logistic = formula.Define("logistic", func(order int, _ float64, args []*formula.Expr) *formula.Expr {
	at := func(t *formula.Expr) *formula.Expr { return t.Neg().Exp().Plus(1).Inv() }
	switch order {
	case 0:
		return at(args[0])
	case 1:
		return at(args[0]).Mul(at(args[0].Neg()))
	}
	return nil
})
