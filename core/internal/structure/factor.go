package structure

import (
	"math"
	"slices"
)

// Factor is the factorisation of a positive definite matrix.
type Factor struct {
	// Root is Lower or Diagonal. Root·Rootᵀ is the matrix, or its diagonal term
	// if there is a ridge.
	Root Matrix
	ridge
}

// Jitter is an addition to a diagonal: the lesser of Absolute, and Relative
// times the mean of the diagonal.
type Jitter struct{ Absolute, Relative float64 }

// Method is one way to factorise.
type Method struct {
	Jitter Jitter
	// Expand is whether to ignore structure.
	Expand bool
}

// maxFallback is the largest size at which a matrix is expanded because a method
// for its structure failed.
const maxFallback = 4096

// Methods returns the ways to factorise a with these jitters, in the order to try them.
func Methods(a Matrix, jitters []Jitter) []Method {
	structured := a.Kind == Diagonal || !a.stored() && a.rank() < a.Rows
	var methods []Method
	for _, jitter := range jitters {
		methods = append(methods, Method{Jitter: jitter, Expand: !structured})
	}
	// The low-rank term may make up for a diagonal term that is not positive.
	if structured && a.Kind == Woodbury && a.Rows <= maxFallback {
		methods = slices.Insert(methods, 1, Method{Jitter: jitters[0], Expand: true})
	}
	return methods
}

// Factorize factorises a by one of the methods, and returns the jitter it added.
// symmetric vouches for a, of which only the upper triangle is then read.
func (e *Engine) Factorize(a Matrix, methods []Method, symmetric bool) (Factor, Array) {
	if !e.square(a) {
		return Factor{}, Array{}
	}
	if a.Kind == Zero {
		e.failf("%w: it is zero", ErrIndefinite)
		return Factor{}, Array{}
	}
	return e.factorizeBy(methods[e.choose(len(methods), ErrIndefinite, ErrDiagonal)], a, symmetric)
}

// FactorizeExactly factorises a Woodbury matrix by its structure, with no jitter.
func (e *Engine) FactorizeExactly(a Matrix) Factor {
	f, _ := e.factorizeBy(Method{}, a, false)
	return f
}

func (e *Engine) factorizeBy(method Method, a Matrix, symmetric bool) (Factor, Array) {
	shift, mean := e.number(0), Array{}
	suspect := !symmetric && (a.stored() || a.Left != a.Right || a.Middle.Cols > 1)
	if suspect || method.Jitter != (Jitter{}) {
		mean = e.scaled(1/float64(max(a.Rows, 1)), e.columnSums(e.abs(e.detach(e.Diag(a)))))
		shift = e.jitter(method.Jitter, mean)
	}
	if suspect {
		shift = e.ifSymmetric(a, mean, shift)
	}
	if method.Expand {
		return Factor{Root: filled(Lower, e.cholesky(e.Expand(a), shift))}, shift
	}

	column, fault := a.Values, ErrDiagonal
	if a.thin() {
		column = e.broadcast(shift, a.Rows, 1)
	} else if method.Jitter != (Jitter{}) || suspect {
		column = e.plus(column, shift)
	}
	if a.Kind != Woodbury {
		fault = ErrIndefinite
	}
	e.require(column, fault)
	f := Factor{Root: diagonal(e.sqrt(column))}
	if a.Kind != Diagonal {
		f.ridge = e.newRidge(f.Root.Values, e.symmetrized(e.term(a)))
	}
	return f, shift
}

func (e *Engine) jitter(j Jitter, mean Array) Array {
	switch {
	case math.IsInf(j.Relative, 1):
		return e.number(j.Absolute)
	case math.IsInf(j.Absolute, 1):
		return e.scaled(j.Relative, mean)
	}
	return e.binary(opMinimum, e.number(j.Absolute), e.scaled(j.Relative, mean))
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
	if e.Blind {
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
				f, _ := e.factorizeBy(Method{Jitter: jitter, Expand: true}, a, false)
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
func (e *Engine) FactorLogDet(f Factor) Array {
	logDet := e.scaled(2, e.sumOfLogs(e.Diag(f.Root)))
	if f.basis.absent() {
		return logDet
	}
	return e.plus(logDet, f.logDet)
}

// Whiten returns W·b for a W with WᵀW = a⁻¹, which may have more rows than a.
func (e *Engine) Whiten(f Factor, b Matrix) Matrix {
	switch {
	case !e.solvable(f.Root, b):
		return Matrix{}
	case f.basis.absent():
		return e.divided(f.Root, b)
	case b.Kind == Zero:
		return zero(b.Rows+f.basis.Cols, b.Cols)
	}
	return e.mapColumns(b, func(b Array) Array { return e.ridgeWhiten(f, b) })
}

// FactorSolve returns a⁻¹b.
func (e *Engine) FactorSolve(f Factor, b Matrix) Matrix {
	switch {
	case !e.solvable(f.Root, b):
		return Matrix{}
	case f.basis.absent():
		return e.divided(e.Transpose(f.Root), e.divided(f.Root, b))
	case b.Kind == Diagonal || b.Kind == Woodbury:
		return e.MatMul(e.ridgeInverse(f), b)
	}
	return e.mapColumns(b, func(b Array) Array { return e.ridgeSolve(f, b) })
}

// quadratic returns two matrices whose product is bᵀa⁻¹c.
func (e *Engine) quadratic(f Factor, b, c Matrix) (Matrix, Matrix) {
	if !f.basis.absent() && e.solvable(f.Root, b) {
		// Whitening these would fill them in.
		if b.Kind == Diagonal || b.Kind == Woodbury {
			return e.Transpose(b), e.FactorSolve(f, c)
		}
		if c.Kind == Diagonal || c.Kind == Woodbury {
			return e.Transpose(e.FactorSolve(f, b)), c
		}
	}
	white := e.Whiten(f, b)
	if b == c {
		return e.Transpose(white), white
	}
	return e.Transpose(white), e.Whiten(f, c)
}
