package divergence

import "github.com/mercer-ml/mercer/core/internal/formula"

// softplus is log(1 + eˣ), for any x.
var softplus = formula.Define("softplus", func(order int, _ float64, args []expr) expr {
	x, g := args[0], args[0].Graph()
	small := x.Abs().Neg().Exp()
	switch order {
	case 0:
		return x.Max(g.Const(0)).Add(small.Log1p())
	case 1:
		return x.IfLess(g.Const(0), small, g.Const(1)).Div(small.Plus(1))
	case 2:
		return small.Div(small.Plus(1).Square())
	}
	return nil
})

// logSoftplus has a derivative that is at most 1, though that of the logarithm alone may be huge.
var logSoftplus = formula.Define("log_softplus", func(order int, _ float64, args []expr) expr {
	switch scale := softplus.Of(args[0]); order {
	case 0:
		return scale.Log()
	case 1:
		return scale.Derivative(args[0], 0, nil).Div(scale)
	}
	return nil
})

// heldAboveUnderflow bounds ρ where σ = softplus(ρ) is far enough from underflow to
// divide by, and too small to matter otherwise. Below that, log σ is ρ.
func heldAboveUnderflow(rho expr) expr { return rho.Max(rho.Graph().ByPrecision(-60, -400)) }
