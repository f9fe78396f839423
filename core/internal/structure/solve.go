package structure

import "math"

// solvable reports whether a is square and has as many rows as b, and fails if not.
func (e *Engine) solvable(a, b Matrix) bool {
	if e.square(a) && a.Rows != b.Rows {
		e.failf("the right-hand side must have %d rows, like the matrix, got shape (%d, %d)", a.Rows, b.Rows, b.Cols)
	}
	return e.err == nil
}

// mapColumns returns L·b for the linear map L that f applies.
func (e *Engine) mapColumns(b Matrix, f func(Array) Array) Matrix {
	switch {
	case b.Kind == Zero:
		return b
	case b.thin() && b.rank() < b.Cols:
		b = e.term(b)
		return lowRank(f(b.Left), b.Middle, b.Right)
	}
	return dense(f(e.Expand(b)))
}

// divided returns a⁻¹b for a Diagonal, Lower or Upper a.
func (e *Engine) divided(a, b Matrix) Matrix {
	x := Matrix{}
	switch {
	case a.Kind == Lower:
		x = e.mapColumns(b, func(b Array) Array { return e.solve(opSolveLower, a.Values, b) })
	case a.Kind == Upper:
		x = e.mapColumns(b, func(b Array) Array { return e.solve(opSolveUpper, a.Values, b) })
	case b.Kind == Diagonal:
		return diagonal(e.over(b.Values, a.Values))
	case b.Kind == Woodbury:
		return woodbury(e.over(b.Values, a.Values), lowRank(e.over(b.Left, a.Values), b.Middle, b.Right))
	default:
		x = e.mapColumns(b, func(b Array) Array { return e.over(b, a.Values) })
	}
	if b.stored() {
		x.Kind = productKind(a.Kind, b.Kind)
	} else if b.Kind == Diagonal {
		x.Kind = a.Kind
	}
	return x
}

// Solve returns a⁻¹b for any invertible a.
func (e *Engine) Solve(a, b Matrix) Matrix {
	return e.solveWith(a, b, func(how method) Factorization {
		f, _ := e.factorizeBy(how, a, false)
		return f
	})
}

// solveWith is Solve, given how to factorise the matrices that are best solved so.
func (e *Engine) solveWith(a, b Matrix, factorize func(method) Factorization) Matrix {
	if !e.solvable(a, b) {
		return Matrix{}
	}
	switch {
	case a.Kind == Diagonal || a.Kind == Lower || a.Kind == Upper:
		e.require(e.abs(e.Diag(a)), ErrSingular)
		return e.divided(a, b)
	case a.Kind == Zero || a.thin() && a.rank() < a.Rows:
		return e.failf("the matrix is singular: it has size %d and rank at most %d; add noise to its diagonal", a.Rows, a.rank())
	case a.Kind == Woodbury && a.rank() < a.Rows:
		methods := []func() Matrix{
			func() Matrix { return e.checkedSolve(a, factorize(method{oneRound: !e.Abstract}), b) },
			func() Matrix { return e.checkedSolve(a, factorize(method{}), b) },
			func() Matrix { return e.solveWoodbury(a, b) },
			func() Matrix { return e.solveDense(a, b) },
		}
		if a.Rows > maxFallback {
			methods = methods[:3]
		}
		if a.Left != a.Right || !a.weighted() {
			methods = methods[2:]
		}
		return methods[e.choose(len(methods), ErrIndefinite, ErrDiagonal, ErrSingular, errCondition)]()
	}
	return e.solveDense(a, b)
}

func (e *Engine) solveDense(a, b Matrix) Matrix {
	return e.mapColumns(b, func(b Array) Array { return e.solve(opSolve, e.Expand(a), b) })
}

// solveWoodbury serves any Woodbury matrix with an invertible diagonal term D:
// (D + LMRᵀ)⁻¹ = D⁻¹ − D⁻¹L·(I + MRᵀD⁻¹L)⁻¹M·RᵀD⁻¹.
func (e *Engine) solveWoodbury(a, b Matrix) Matrix {
	e.require(e.abs(a.Values), ErrSingular)
	left := e.over(a.Left, a.Values)
	pivot := e.addDiagonal(e.middleTimes(a, e.dot(e.t(a.Right), left)), e.number(1))
	middle := e.solve(opSolve, pivot, e.scaled(-1, e.middle(a)))
	inverse := woodbury(e.over(e.number(1), a.Values), lowRank(left, middle, e.over(a.Right, a.Values)))
	if b.Kind == Diagonal || b.Kind == Woodbury {
		e.requireInverse(a, inverse)
		return e.MatMul(inverse, b)
	}
	return e.mapColumns(b, func(b Array) Array {
		// One step of refinement wins back what the two terms lose by cancelling.
		x := e.applied(inverse, b)
		x = e.plus(x, e.applied(inverse, e.minus(b, e.applied(a, x))))
		e.requireSolution(a, x, b, math.Pow(e.roundoff(), 2.0/3))
		return x
	})
}

// checkedSolve is FactorSolve, given the matrix a that f factorises. It fails
// where that would multiply by an inverse which has lost half its digits.
func (e *Engine) checkedSolve(a Matrix, f Factorization, b Matrix) Matrix {
	x := e.FactorSolve(f, b)
	if e.err == nil && a.Kind == Woodbury && f.exact && !f.basis.absent() && (b.Kind == Diagonal || b.Kind == Woodbury) {
		e.requireInverse(a, e.ridgeInverse(f))
	}
	return x
}

// requireInverse tries the inverse of a Woodbury matrix on one irregular vector.
// The inverse's two terms cancel in a row where the diagonal term of a is tiny.
func (e *Engine) requireInverse(a, inverse Matrix) {
	v := e.sized(opNoise, a.Rows, 1)
	x, halfDigits := e.applied(inverse, v), math.Sqrt(e.roundoff())
	term := e.columnSums(e.abs(e.times(inverse.Values, v)))
	e.require(e.detach(e.minus(e.columnSums(e.abs(x)), e.scaled(halfDigits, term))), errCondition)
	e.requireSolution(a, x, v, halfDigits)
}

// requireSolution fails unless the backward error Σ|b − a·x| / Σ(|b| + |a|·|x|) of
// each column is below tolerance, for a Woodbury matrix a.
func (e *Engine) requireSolution(a Matrix, x, b Array, tolerance float64) {
	magnitudes := woodbury(e.abs(a.Values), lowRank(e.abs(a.Left), e.abs(a.Middle), e.abs(a.Right)))
	bound := e.columnSums(e.plus(e.abs(b), e.applied(magnitudes, e.abs(x))))
	residual := e.columnSums(e.abs(e.minus(b, e.applied(a, x))))
	e.require(e.detach(e.plus(e.minus(e.scaled(tolerance, bound), residual), e.tiny())), errCondition)
}

// Identity returns the identity matrix of the size of a.
func (e *Engine) Identity(a Matrix) Matrix {
	e.square(a)
	return diagonal(e.full(1, a.Rows, 1))
}
