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
	// Squarable is Nonzero, for a parameter that the program squares.
	Squarable Domain = "small and large enough to square"
)

// Check returns an error that names the parameter if a value lies outside d.
func (d Domain) Check(name string, values []float64) error {
	if d == Unchecked {
		return nil
	}
	if d == Squarable {
		d = Nonzero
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

// CheckIn is Check for a program whose floats have the given size in bytes.
func (d Domain) CheckIn(itemSize int, name string, values []float64) error {
	if err := d.Check(name, values); err != nil || d != Squarable {
		return err
	}
	limit := 1e150
	if itemSize == 4 {
		limit = 1e18
	}
	for _, v := range values {
		if size := math.Abs(v); size > limit || size < 1/limit {
			return fmt.Errorf("%s must be between %.0e and %.0e for float%d points, got %v: rescale the points",
				name, 1/limit, limit, 8*itemSize, v)
		}
	}
	return nil
}
