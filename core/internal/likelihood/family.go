// Package likelihood holds the distributions p(y | f) of an observation y, given the
// value f of a latent function. Each is one file that gives its log density as a
// formula, from which its derivatives are derived.
//
// Functions raise a fault when they fail, so callers defer fault.Recover.
package likelihood

import (
	"fmt"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

type expr = *formula.Expr

// Family is one kind of likelihood. Its functions take the values of its Params.
type Family struct {
	Name string
	// Params names its parameters, which are positive.
	Params []string
	// Support completes the sentence "y must be …", and Allows tests it. They are
	// unset if y may be any number, and otherwise y is a whole number from 0.
	Support string
	Allows  func(y float64) bool

	// LogDensity is log p(y | f).
	LogDensity func(y, f expr, params []expr) expr
	// Bound is set if that is not concave in f. It is minus the curvature of a parabola
	// that touches it at f, and lies below it everywhere.
	Bound func(y, f expr, params []expr) expr
	// Bend returns the f around which the log density bends, and over what width.
	Bend func(y float64, params []float64) (centre, width float64)

	// CDF is P(Y ≤ y | f).
	CDF func(y, f float64, params []float64) float64
	// Mean is E[Y | f], which rises with f.
	Mean func(f float64) float64
	// Moments returns the mean and variance of Y when f is normal. It is nil if Y is
	// 0 or 1, so that they follow from the density.
	Moments func(mean, variance float64, params []float64) (float64, float64)
	// Latent returns a rough value of f for each observation, from which a fit takes its scales.
	Latent func(y []float64) []float64

	programs func() *programs
}

var families = map[string]*Family{}

func register(f Family) *Family {
	f.programs = compiledOnce(&f)
	families[f.Name] = &f
	return &f
}

// Named returns the family of that name, or nil.
func Named(name string) *Family { return families[name] }

// Check returns an error that names the first y that the family cannot give.
func (f *Family) Check(y []float64) error {
	for i, value := range y {
		if f.Allows != nil && !f.Allows(value) {
			return fmt.Errorf("y must be %s for a %s likelihood, got %v in row %d", f.Support, f.Name, value, i)
		}
	}
	return nil
}

// stirlingError returns log Γ(x) less (x − ½)·log x − x + ½·log 2π, for x > 0. Densities
// cancel those large terms on paper, and so keep their digits at a large x.
// It is Stirling's series at x + 12, stepped back down.
func stirlingError(x expr) expr {
	const shift = 12
	z := x.Plus(shift)
	total := z.Square().Inv().Poly(1.0/12, -1.0/360, 1.0/1260, -1.0/1680, 1.0/1188).Div(z)
	for k := range shift {
		at := x.Plus(float64(k))
		total = total.Add(at.Inv().Log1p().Mul(at.Plus(0.5)).Plus(-1))
	}
	return total
}
