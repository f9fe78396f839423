package structure

import (
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/linalg"
)

// Factorization is the factorisation of a positive definite matrix.
type Factorization struct {
	// Root is Lower or Diagonal. Root·Rootᵀ is the matrix, or its diagonal term
	// if there is a ridge.
	Root Matrix
	ridge
	// exact is whether it has neither jitter nor ignored structure.
	exact bool
}

// Arrays returns the parts of the Factorization, in a fixed order.
func (f *Factorization) Arrays() []*Array {
	if f.basis.absent() {
		return []*Array{&f.Root.Values}
	}
	return append([]*Array{&f.Root.Values}, f.arrays()...)
}

// Jitter is an addition to a diagonal. At most one of its fields is set.
type Jitter struct {
	// OfMean is a fraction of the mean of the diagonal, and OfEach one of each entry.
	Absolute, OfMean, OfEach float64
}

// Jitters returns no jitter, the chosen ones, and then those of [linalg.Jitters]
// that are not lost to the given rounding error.
func Jitters(roundoff float64, chosen ...Jitter) []Jitter {
	jitters := append([]Jitter{{}}, chosen...)
	for _, fraction := range linalg.Jitters {
		if fraction > roundoff/2 {
			jitters = append(jitters, Jitter{OfMean: fraction})
		}
	}
	return jitters
}

// method is one way to factorise.
type method struct {
	jitter Jitter
	// expand is whether to ignore structure.
	expand bool
	// oneRound is whether to take the quick way to a ridge, which may give way.
	oneRound bool
}

// maxFallback is the largest size at which a matrix is expanded because a method
// for its structure failed.
const maxFallback = 4096

// methods returns the ways to factorise a with these jitters, in the order to try them.
func (e *Engine) methods(a Matrix, jitters []Jitter) []method {
	structured := a.Kind == Diagonal || !a.stored() && a.rank() < a.Rows
	var methods []method
	for _, jitter := range jitters {
		methods = append(methods, method{jitter: jitter, expand: !structured})
	}
	// The low-rank term may make up for a diagonal term that is not positive.
	if structured && a.Kind == Woodbury && a.Rows <= maxFallback {
		methods = slices.Insert(methods, 1, method{jitter: jitters[0], expand: true})
	}
	if structured && a.Kind != Diagonal && !e.Abstract {
		methods = slices.Insert(methods, 0, method{jitter: jitters[0], oneRound: true})
	}
	return methods
}

// Factorize factorises a with the first of the jitters that works, and returns what it added.
// symmetric vouches for a, of which only the upper triangle is then read.
func (e *Engine) Factorize(a Matrix, jitters []Jitter, symmetric bool) (Factorization, Array) {
	if !e.square(a) {
		return Factorization{}, Array{}
	}
	if a.Kind == Zero {
		e.failf("%w: it is zero", ErrIndefinite)
		return Factorization{}, Array{}
	}
	methods := e.methods(a, jitters)
	return e.factorizeBy(methods[e.choose(len(methods), ErrIndefinite, ErrDiagonal, errCondition)], a, symmetric)
}

func (e *Engine) factorizeBy(how method, a Matrix, symmetric bool) (Factorization, Array) {
	shift, mean := e.number(0), Array{}
	suspect := !symmetric && (a.stored() || a.Left != a.Right || a.Middle.Cols > 1)
	if suspect || how.jitter != (Jitter{}) {
		mean = e.scaled(1/float64(max(a.Rows, 1)), e.columnSums(e.abs(e.detach(e.Diag(a)))))
		shift = e.jitter(how.jitter, a, mean)
	}
	if suspect {
		shift = e.ifSymmetric(a, mean, shift)
	}
	if how.expand {
		root := filled(Lower, e.cholesky(e.Expand(a), shift))
		if how.jitter == (Jitter{}) && !e.Abstract && !e.Single {
			// Rounding may leave a singular matrix a positive pivot, which means nothing.
			pivots := e.detach(e.Diag(root))
			e.require(e.minus(e.times(pivots, pivots), e.scaled(float64(a.Rows)*e.roundoff(), e.detach(e.Diag(a)))), ErrIndefinite)
		}
		return Factorization{Root: root}, shift
	}

	column, fault := a.Values, ErrDiagonal
	if a.thin() {
		column = e.broadcast(shift, a.Rows, 1)
	} else if how.jitter != (Jitter{}) || suspect {
		column = e.plus(column, shift)
	}
	if a.Kind != Woodbury {
		fault = ErrIndefinite
	}
	e.require(column, fault)
	f := Factorization{Root: diagonal(e.sqrt(column)), exact: how.jitter == Jitter{}}
	if a.Kind != Diagonal {
		f.ridge = e.newRidge(f.Root.Values, e.symmetrized(e.term(a)), how.oneRound)
	}
	return f, shift
}

// jitter returns what j adds to the diagonal of a, which has the given mean.
func (e *Engine) jitter(j Jitter, a Matrix, mean Array) Array {
	switch e.jittered = j.OfMean; {
	case j.OfMean != 0:
		return e.scaled(j.OfMean, mean)
	case j.OfEach != 0:
		// An entry of zero needs some, too.
		return e.scaled(j.OfEach, e.plus(e.abs(e.detach(e.Diag(a))), e.scaled(e.roundoff(), mean)))
	}
	return e.number(j.Absolute)
}

// ifSymmetric returns value, and fails unless a is symmetric to half the working
// precision. It compares a·v with aᵀ·v for one irregular v, which costs far less
// than reading a across its rows.
func (e *Engine) ifSymmetric(a Matrix, mean, value Array) Array {
	v := e.sized(opNoise, a.Rows, 1)
	gap := e.abs(e.detach(e.minus(e.applied(a, v), e.applied(e.Transpose(a), v))))
	e.require(e.plus(e.scaled(0, gap), e.number(1)), ErrNotFinite)
	n := float64(a.Rows)
	tolerance := math.Sqrt(n*e.roundoff()) + 8*n*e.roundoff()
	// What is left of a prior after conditioning keeps the prior's rounding errors.
	slack := e.minus(e.plus(e.scaled(tolerance, mean), e.number(8*n*e.roundoff())), gap)
	e.require(slack, ErrAsymmetric)
	if e.Abstract {
		return e.plus(value, e.scaled(0, e.sumOfLogs(slack)))
	}
	return value
}

// Cholesky returns an L with L·Lᵀ = a. It has as few columns as the structure
// allows if a is positive semi-definite by its form, and is otherwise triangular.
func (e *Engine) Cholesky(a Matrix, jitters []Jitter) Matrix {
	if !e.square(a) || a.Kind == Zero {
		return a
	}
	var methods []func() Matrix
	if a.Kind == Diagonal || a.Kind == Constant || a.Kind == LowRank && a.Left == a.Right && a.weighted() && a.rank() < a.Rows {
		methods = append(methods, func() Matrix { return e.root(a) })
	}
	if len(methods) == 0 || a.Kind == LowRank && a.Rows <= maxFallback {
		for _, jitter := range jitters {
			methods = append(methods, func() Matrix {
				f, _ := e.factorizeBy(method{jitter: jitter, expand: true}, a, false)
				return f.Root
			})
		}
	}
	return methods[e.choose(len(methods), ErrIndefinite)]()
}

// root takes the square root of the weights of a Diagonal, Constant or symmetric LowRank.
func (e *Engine) root(a Matrix) Matrix {
	root := func(x Array) Array {
		e.require(e.plus(x, e.tiny()), ErrIndefinite)
		return e.sqrt(x)
	}
	switch a.Kind {
	case Diagonal:
		return diagonal(root(a.Values))
	case Constant:
		return constant(root(e.over(a.Values, e.number(float64(a.Rows)))), a.Rows, a.Cols)
	}
	return dense(e.times(a.Left, e.t(root(a.Middle))))
}

// FactorLogDet returns the logarithm of the determinant.
func (e *Engine) FactorLogDet(f Factorization) Array {
	logDet := e.scaled(2, e.sumOfLogs(e.Diag(f.Root)))
	if f.basis.absent() {
		return logDet
	}
	return e.plus(logDet, e.ridgeLogDet(f.ridge))
}

// Whiten returns W·b for a W with WᵀW = a⁻¹, which may have more rows than a.
func (e *Engine) Whiten(f Factorization, b Matrix) Matrix {
	switch {
	case !e.solvable(f.Root, b):
		return Matrix{}
	case f.basis.absent():
		return e.divided(f.Root, b)
	case b.Kind == Zero:
		return zero(b.Rows+f.basis.Cols, b.Cols)
	}
	return e.mapColumns(b, func(b Array) Array { return e.above(e.ridgeWhiten(f, b)) })
}

// FactorSolve returns a⁻¹b.
func (e *Engine) FactorSolve(f Factorization, b Matrix) Matrix {
	switch {
	case !e.solvable(f.Root, b):
		return Matrix{}
	case f.Root.Kind == Lower && b.Kind == Diagonal:
		return e.MatMul(dense(e.unary(opInvertSquared, f.Root.Values)), b)
	case f.basis.absent():
		return e.divided(e.Transpose(f.Root), e.divided(f.Root, b))
	case b.Kind == Diagonal || b.Kind == Woodbury:
		return e.MatMul(e.ridgeInverse(f), b)
	}
	return e.mapColumns(b, func(b Array) Array { return e.ridgeSolve(f, b) })
}

// quadratic returns bᵀa⁻¹c, or the part of it that product computes of a product.
func (e *Engine) quadratic(f Factorization, b, c Matrix, product func(x, y Matrix) Matrix) Matrix {
	switch {
	case f.basis.absent() || !e.solvable(f.Root, b) || !e.solvable(f.Root, c):
	// Whitening these would fill them in.
	case b.Kind == Diagonal || b.Kind == Woodbury:
		return product(e.Transpose(b), e.FactorSolve(f, c))
	case c.Kind == Diagonal || c.Kind == Woodbury:
		return product(e.Transpose(e.FactorSolve(f, b)), c)
	case b.stored() && c.stored():
		bTop, bBottom := e.ridgeWhiten(f, b.Values)
		cTop, cBottom := e.ridgeWhiten(f, c.Values)
		return e.Add(product(dense(e.t(bTop)), dense(cTop)), product(dense(e.t(bBottom)), dense(cBottom)))
	}
	return product(e.Transpose(e.Whiten(f, b)), e.Whiten(f, c))
}
