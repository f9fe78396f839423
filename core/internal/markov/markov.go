// Package markov writes a Gaussian process on a line as a linear function of a state
// that is Markov (Hartikainen and Särkkä 2010). A kernel states its own model, and the
// models of sums and products follow.
package markov

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Model holds formulas of two times x and y, where y is no earlier in the data's own
// coordinate. Between them the state z moves by
//
//	z(y) = Transition·z(x) + N(0, Noise),
//
// and the process is f(y) = Observation·z(y).
type Model struct {
	Transition Matrix
	// Noise must stay accurate as it vanishes with the gap, so it is not to be found by
	// subtracting from Covariance.
	Noise Matrix
	// Covariance is that of z(y) before any data. It and Observation do not depend on x.
	Covariance  Matrix
	Observation Vector
}

// Size returns the length of the state.
func (m Model) Size() int { return len(m.Observation) }

// Static returns the model of a sum of features with independent, constant coefficients.
func Static(features, variances Vector) Model {
	one := features[0].Graph().Const(1)
	return Model{
		Transition: Diagonal(slices.Repeat(Vector{one}, len(features))), Noise: Diagonal(make(Vector, len(features))),
		Covariance: Diagonal(variances), Observation: features,
	}
}

// Scaled returns the model of c times m's kernel.
func (m Model) Scaled(c *formula.Expr) Model {
	m.Noise, m.Covariance = m.Noise.Scaled(c), m.Covariance.Scaled(c)
	return m
}

// Sum returns the model of a sum of kernels, whose state lists theirs in turn.
func Sum(terms ...Model) (sum Model) {
	for _, term := range terms {
		sum.Observation = append(sum.Observation, term.Observation...)
	}
	blocks := func(of func(Model) Matrix) Matrix {
		whole, first := Diagonal(make(Vector, sum.Size())), 0
		for _, term := range terms {
			for i, row := range of(term) {
				copy(whole[first+i][first:], row)
			}
			first += term.Size()
		}
		return whole
	}
	sum.Transition = blocks(func(m Model) Matrix { return m.Transition })
	sum.Noise = blocks(func(m Model) Matrix { return m.Noise })
	sum.Covariance = blocks(func(m Model) Matrix { return m.Covariance })
	return sum
}

// Product returns the model of a product of kernels, by Kronecker products.
func Product(a, b Model) Model {
	n, size := b.Size(), a.Size()*b.Size()
	kronecker := func(left, right Matrix) Matrix {
		return NewMatrix(size, func(i, j int) *formula.Expr { return Times(left[i/n][j/n], right[i%n][j%n]) })
	}
	// The noise is new in a, or else new in b and carried over in a.
	carried := NewSymmetric(a.Size(), func(i, j int) *formula.Expr { return Plus(a.Covariance[i][j], Negated(a.Noise[i][j])) })
	newInA, newInB := kronecker(a.Noise, b.Covariance), kronecker(carried, b.Noise)
	return Model{
		Transition:  kronecker(a.Transition, b.Transition),
		Noise:       NewSymmetric(size, func(i, j int) *formula.Expr { return Plus(newInA[i][j], newInB[i][j]) }),
		Covariance:  kronecker(a.Covariance, b.Covariance),
		Observation: NewVector(size, func(i int) *formula.Expr { return Times(a.Observation[i/n], b.Observation[i%n]) }),
	}
}

// Aligned returns the same process, with itself in place of the entry pivot of its state.
// That entry's observation must be 1. before is the observation at the time x.
//
// Precise data leave the process a tiny variance, and its parts large ones. In this basis
// a filter holds the tiny one as a number of its own, and not as a difference of those.
func (m Model) Aligned(pivot int, before Vector) Model {
	unit := make(Vector, m.Size())
	unit[pivot] = m.Observation[pivot]
	covariance := func(c Matrix) Matrix {
		cross := c.Apply(m.Observation)
		cross[pivot] = cross.Dot(m.Observation)
		return NewSymmetric(m.Size(), func(i, j int) *formula.Expr {
			switch pivot {
			case i:
				return cross[j]
			case j:
				return cross[i]
			}
			return c[i][j]
		})
	}
	transition := slices.Clone(m.Transition)
	transition[pivot] = m.Transition.Transposed().Apply(m.Observation)
	for i, row := range transition {
		transition[i] = row.Aligned(pivot, before)
	}
	return Model{transition, covariance(m.Noise), covariance(m.Covariance), unit}
}

// Aligned returns the linear function v of a state, as one of the state that [Model.Aligned]
// makes of it with the given observation.
func (v Vector) Aligned(pivot int, observation Vector) Vector {
	aligned := v.AddScaled(Negated(v[pivot]), observation)
	aligned[pivot] = v[pivot]
	return aligned
}

// Harmonics is the cosine series of a radial kernel on the unit circle: with a given
// length, it is Σ weight_j·cos(jθ) between points that are an angle θ apart.
type Harmonics struct {
	// Count returns the last j that is needed for an error below rounding, or most if
	// that is less.
	Count func(length float64, most int) int
	// Weights returns those from j = 0 to count.
	Weights func(length *formula.Expr, count int) Vector
}

// Periodic returns the model of a cosine series, at an angle in units of π (Solin and
// Särkkä 2014). The state is its coefficients, which makes the transition the identity.
func Periodic(angle *formula.Expr, weights Vector) Model {
	features, variances := Vector{angle.Graph().Const(1)}, Vector{weights[0]}
	for j, weight := range weights[1:] {
		multiple := angle.Times(float64(j + 1))
		features, variances = append(features, multiple.CosPi(), multiple.SinPi()), append(variances, weight, weight)
	}
	return Static(features, variances)
}
