package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
)

// expression is a kernel or a mean.
type expression interface {
	Kernel | Mean
	Err() error
	tree() *evaluate.Tree
}

func display[E expression](e E) string {
	if err := e.Err(); err != nil {
		return "invalid: " + err.Error()
	}
	return e.tree().Root.String()
}

func equal[E expression](a, b E) bool {
	return a.Err() == nil && b.Err() == nil && algebra.Equal(a.tree().Root, b.tree().Root)
}

func terms[E expression](e E) []E {
	if e.Err() != nil {
		return []E{e}
	}
	var found []E
	for _, term := range e.tree().Root.Operands(algebra.Sum) {
		found = append(found, E(evaluate.Of(term)))
	}
	return found
}

func factors[E expression](e E) []E {
	if e.Err() != nil {
		return []E{e}
	}
	var found []E
	root := e.tree().Root
	for _, factor := range root.Factors() {
		if factor.Node == nil {
			factor.Node = algebra.Constant(root.Mean, factor.Scale)
		}
		found = append(found, E(evaluate.Of(factor.Node)))
	}
	return found
}

func params[E expression](e E) []Param {
	if e.Err() != nil {
		return nil
	}
	found, _ := algebra.Params(e.tree().Nodes())
	return found
}

func withParams[E expression](e E, params []Param) E {
	return E(evaluate.Build(func() *algebra.Node { return algebra.WithParams(e.tree().Root, params) }))
}

func withValues[E expression](e E, values []float64) E {
	return E(evaluate.Build(func() *algebra.Node { return algebra.WithValues(e.tree().Root, values) }))
}

// Err returns what went wrong in building k, if anything did.
func (k Kernel) Err() error { return evaluate.Expression(k).Err() }

// String writes k as an expression.
func (k Kernel) String() string { return display(k) }

// Equal reports whether k and other are the same sums and products of the same
// parts, in any order.
func (k Kernel) Equal(other Kernel) bool { return equal(k, other) }

// Stationary reports whether k is known to depend on x − y alone.
func (k Kernel) Stationary() bool { return k.Err() == nil && k.root().Has(algebra.Stationary) }

// Terms returns the terms of a sum, or else just k.
func (k Kernel) Terms() []Kernel { return terms(k) }

// Factors returns the factors of a product, with scales as constant kernels, or else just k.
func (k Kernel) Factors() []Kernel { return factors(k) }

// Params lists the parameters of k, from the inside out and from left to right.
func (k Kernel) Params() []Param { return params(k) }

// WithParams returns k with other values, bounds, fixings and priors, in the order of Params.
func (k Kernel) WithParams(params []Param) Kernel { return withParams(k, params) }

// WithValues returns k with other values for all its parameters, in the order of Params.
func (k Kernel) WithValues(values []float64) Kernel { return withValues(k, values) }

// Err returns what went wrong in building m, if anything did.
func (m Mean) Err() error { return evaluate.Expression(m).Err() }

// String writes m as an expression.
func (m Mean) String() string { return display(m) }

// Equal reports whether m and other are the same sums and products of the same
// parts, in any order.
func (m Mean) Equal(other Mean) bool { return equal(m, other) }

// Terms returns the terms of a sum, or else just m.
func (m Mean) Terms() []Mean { return terms(m) }

// Factors returns the factors of a product, with scales as constant means, or else just m.
func (m Mean) Factors() []Mean { return factors(m) }

// Params lists the parameters of m, from the inside out and from left to right.
func (m Mean) Params() []Param { return params(m) }

// WithParams returns m with other values, bounds, fixings and priors, in the order of Params.
func (m Mean) WithParams(params []Param) Mean { return withParams(m, params) }

// WithValues returns m with other values for all its parameters, in the order of Params.
func (m Mean) WithValues(values []float64) Mean { return withValues(m, values) }
