package kernel

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Coregion returns the kernel B[x, y] between the outputs of a multi-output
// process, with B = W·Wᵀ + diag(kappa). Its inputs are one column of output
// numbers from 0, and any other value is an error. W has a row for each output.
// kappa is one number, or one for each output.
func Coregion(W mat.Matrix, kappa ...float64) Kernel {
	return build(func() *algebra.Node {
		outputs := evaluate.View("W", W).Shape[0]
		return algebra.New(coregion, false, nil, table("W", W, outputs), algebra.Reals(kappa...), algebra.Int(outputs))
	})
}

var coregion = algebra.Register(algebra.Kind{
	Name: "Coregion", Traits: algebra.Symmetric, Smoothness: algebra.Differentiable(0),
	Args: []algebra.Spec{
		{Name: "W", Type: algebra.Vector, Domain: formula.Finite, Role: algebra.Loading},
		{Name: "kappa", Type: algebra.Vector, Domain: formula.Nonnegative, Positive: true, Role: algebra.Variance},
		{Name: "outputs", Type: algebra.Integer, Domain: formula.Positive, Hidden: true},
	},
	Check: func(n *algebra.Node) error {
		switch outputs, kappas := n.Args[2].Int(), n.Args[1].Width(); {
		case n.Args[0].Width()%outputs != 0:
			return fmt.Errorf("the matrix W must have a row for each of the %d outputs, got %d entries", outputs, n.Args[0].Width())
		case kappas != 1 && kappas != outputs:
			return fmt.Errorf("kappa must be one number, or one for each of the %d outputs, got %d", outputs, kappas)
		}
		return nil
	},
	Lower: func(s algebra.Scope) *formula.Expr {
		if distance.CheckWidths(s.X, s.Y); s.X.Width() != 1 {
			fault.Raisef("Coregion needs one column of output numbers, got %d columns: select it", s.X.Width())
		}
		outputs, x, y := s.Node.Args[2].Int(), s.X.Value().Stop(), s.Y.Value().Stop()
		rank := s.Param(0).Width / outputs
		// A few columns are quicker one by one, since all their steps then stay in registers.
		together := rank
		if rank <= 4 {
			together = 1
		}
		rowOfW := func(label *formula.Expr) (parts []*formula.Expr) {
			zero, nearest := s.Const(0), label.Round().Min(s.Const(float64(outputs-1))).Max(s.Const(0))
			miss := label.Sub(nearest).Abs()
			s.Require(miss.IfLess(s.Const(1e-3), zero, label),
				fmt.Sprintf("the inputs of Coregion must be output numbers from 0 to %d", outputs-1))
			for c := 0; c < rank; c += together {
				parts = append(parts, lookUp(label, outputs, func(k int) *formula.Expr {
					return s.Param(0).Take(formula.Range(k*rank+c, together)...)
				}))
			}
			// Traced and compiled code cannot raise that error, and gives NaN.
			parts[0] = parts[0].Add(zero.Div(miss.IfLess(s.Const(1e-3), s.Const(1), zero)))
			return parts
		}
		kappa := lookUp(x, s.Param(1).Width, func(k int) *formula.Expr { return s.Param(1).Take(k) })
		// On pairs, arithmetic is faster than a comparison.
		same := s.Const(1).Sub(x.Round().Sub(y.Round()).Abs().Min(s.Const(1)))
		sum, ofX, ofY := same.Mul(kappa), rowOfW(x), rowOfW(y)
		for k := range ofX {
			sum = sum.Add(formula.Dot(ofX[k], ofY[k]))
		}
		return sum
	},
})

// lookUp returns entry(k) for the k below count that is nearest to label.
func lookUp(label *formula.Expr, count int, entry func(int) *formula.Expr) *formula.Expr {
	found := entry(0)
	for k := 1; k < count; k++ {
		found = label.IfLess(label.Graph().Const(float64(k)-0.5), found, entry(k))
	}
	return found
}
