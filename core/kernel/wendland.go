package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Wendland returns the piecewise polynomial kernel that is 0 from ‖x − y‖ = 1 on,
// and has 2q derivatives, for q from 0 to 3. With r = ‖x − y‖ on d columns and
// j = ⌊d/2⌋ + q + 1, it is (1 − r)^(j+q) times a polynomial of degree q.
func Wendland(q int) Kernel { return leaf(wendland, algebra.Int(q)) }

// wendlandOrders counts the values of q.
const wendlandOrders = 4

var wendland = algebra.Register(algebra.Kind{
	Name: "Wendland", Traits: algebra.Radial,
	Args:       []algebra.Spec{{Name: "q", Type: algebra.Integer}},
	Check:      func(n *algebra.Node) error { return checkRange(n, 0, 0, wendlandOrders-1) },
	Smoothness: func(n *algebra.Node) int { return 2 * n.Args[0].Int() },
	Lower: func(s algebra.Scope) *formula.Expr {
		q := s.Node.Args[0].Int()
		j := s.X.Width()/2 + q + 1
		return wendlandProfile.With(float64(j*wendlandOrders + q)).Of(s.SqDist())
	},
})

// The derivative by r² is a multiple of the profile with the same j and one q less.
var wendlandProfile = formula.Define("wendland", func(order int, option float64, args []*formula.Expr) *formula.Expr {
	j, q, factor := float64(int(option)/wendlandOrders), int(option)%wendlandOrders, 1.0
	if order > q {
		return nil
	}
	for range order {
		twice := float64(2 * q)
		factor, q = -factor*(j+twice)*(j+twice-1)/(2*(twice-1)), q-1
	}
	polynomials := [wendlandOrders][]float64{
		{1},
		{1, j + 1},
		{1, j + 2, (j + 1) * (j + 3) / 3},
		{1, j + 3, (2*j*j + 12*j + 15) / 5, (j + 1) * (j + 3) * (j + 5) / 15},
	}
	r := args[0].Sqrt().Min(args[0].Graph().Const(1))
	return r.Neg().Plus(1).Pow(int(j) + q).Mul(r.Poly(polynomials[q]...)).Times(factor)
})
