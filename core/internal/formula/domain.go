package formula

import (
	"fmt"
	"math"
)

// Domain is the set of values that a parameter may take. Its text completes
// the sentence "… must be".
type Domain string

// The domains. All but Unchecked exclude NaN and the infinities.
const (
	Unchecked   Domain = ""
	Finite      Domain = "finite"
	Nonzero     Domain = "finite and not zero"
	Positive    Domain = "finite and positive"
	Nonnegative Domain = "finite and not negative"
	Fraction    Domain = "between 0 and 1"
)

// Check returns an error that names the parameter if a value lies outside d.
func (d Domain) Check(name string, values []float64) error {
	if d == Unchecked {
		return nil
	}
	for _, v := range values {
		finite := math.Abs(v) <= math.MaxFloat64
		if !finite || d == Fraction && (v <= 0 || v >= 1) ||
			v == 0 && (d == Nonzero || d == Positive) || v < 0 && (d == Positive || d == Nonnegative) {
			return fmt.Errorf("%s must be %s, got %v", name, d, v)
		}
	}
	return nil
}
