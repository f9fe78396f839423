package structure

import "math"

// ridge factorises I + U·M·Uᵀ, which is a Woodbury matrix after its diagonal
// term has been scaled to the identity.
//
// The textbook identity inverts M and squares the condition number of U. Here a
// diagonal S is chosen with Δ = I − S⁻¹MS⁻¹ positive semi-definite. Solving with
// I + US²Uᵀ is then ridge regression: a projection away from the columns of
// [US; I], which two rounds of Cholesky QR make orthonormal. What M lacks of S²
// is a second update, by Δ, which is near zero for large positive weights.
//
// One round is enough, and is tried first, if the columns are far from dependent.
//
// The result is the same for any S and any first round, so both are constants to
// differentiation, and gradients are right at zero weights and repeated columns.
type ridge struct {
	// [basis; tail] = [US; I]·tail, and gram·gramᵀ is its Gram matrix.
	basis, tail, gram Array
	// update = (I − ΔH)⁻¹Δ with H = I − (I + SUᵀUS)⁻¹, and mix·mixᵀ = I + update.
	// That is positive definite just when the whole matrix is.
	update, mix Array
	// s is the diagonal of S, and pivot = I − ΔH.
	s, pivot Array
	// oneRound is whether one round was enough.
	oneRound bool
}

// arrays returns the parts of the ridge, in a fixed order.
func (r *ridge) arrays() []*Array {
	return []*Array{&r.basis, &r.tail, &r.gram, &r.update, &r.mix, &r.s, &r.pivot}
}

// mostInflation bounds what one round may lose: the diagonal of the inverse of the
// Gram matrix, once the columns have been scaled to unit length.
const mostInflation = 32

// firstBasis returns U: the low-rank term's factor, divided by the root of the diagonal term.
func (e *Engine) firstBasis(root Array, term Matrix) Array {
	return e.sized(opDivideRows, term.Rows, term.rank(), term.Left, root)
}

func (e *Engine) newRidge(root Array, term Matrix, oneRound bool) (r ridge) {
	rank, none, one := term.rank(), e.number(0), e.number(1)
	u := e.firstBasis(root, term)
	middle := e.middle(term)

	inner := e.dot(e.t(u), u)
	fixed := e.detach(inner)
	norms := e.sqrt(e.plus(e.diagonal(fixed), one))
	s := e.sqrt(e.over(e.plus(e.dot(e.abs(e.detach(middle)), norms), e.over(one, norms)), norms))
	fixed = e.times(e.times(s, fixed), e.t(s))
	e.require(e.plus(e.scaled(0, e.diagonal(fixed)), one), ErrNotFinite)
	if r.s, r.oneRound = s, oneRound; oneRound {
		reciprocal := e.over(one, s)
		r.basis, r.tail = u, e.embed(reciprocal)
		r.gram = e.cholesky(inner, e.times(reciprocal, reciprocal))
	} else {
		// The shift covers the rounding errors of inner, which may swamp the identity.
		shift := 4 * e.roundoff() * float64(rank) * (4 + math.Sqrt(float64(term.Rows)))
		first := e.cholesky(fixed, e.plus(one, e.scaled(shift, e.diagonal(fixed))))
		r.tail = e.t(e.solve(opSolveLower, first, e.eye(rank)))
		// This order stores the basis by columns, like u.
		r.basis = e.t(e.dot(e.t(e.times(s, r.tail)), e.t(u)))
		r.gram = e.cholesky(e.plus(e.dot(e.t(r.basis), r.basis), e.dot(e.t(r.tail), r.tail)), none)
	}

	half := e.solve(opSolveLower, r.gram, e.t(r.tail))
	covariance := e.dot(e.t(half), half)
	if oneRound {
		inflation := e.times(e.diagonal(covariance), e.plus(e.diagonal(fixed), one))
		e.require(e.minus(e.number(mostInflation), inflation), errCondition)
		e.require(e.minus(e.number(e.mostSignal()), e.diagonal(fixed)), errCondition)
	} else {
		e.requireNoExactRow(r, u)
	}
	kept := e.over(e.over(middle, s), e.t(s))
	lacking := e.minus(e.eye(rank), kept)
	r.pivot = e.plus(kept, e.dot(lacking, covariance))
	r.update = e.apply(Operation{Op: opSolve, Rows: rank, Cols: rank, Fault: ErrIndefinite}, r.pivot, lacking)
	r.mix = e.cholesky(e.scaled(0.5, e.plus(r.update, e.t(r.update))), one)
	return r
}

// mostSignal is the ratio of a row's low-rank term to its diagonal term up to which
// two projections leave an accurate residual in that row, whatever the other rows are.
func (e *Engine) mostSignal() float64 { return math.Pow(e.roundoff(), -1.25) }

// requireNoExactRow fails if a row is beyond mostSignal, and its leverage is one to
// rounding. Such a row is an exact observation, which the regression cannot hold.
func (e *Engine) requireNoExactRow(r ridge, u Array) {
	orthonormal := e.dot(e.solve(opSolveLower, r.gram, e.eye(u.Cols)), e.t(r.basis))
	scaled := e.t(e.times(u, e.t(r.s)))
	leverage, signal := e.columnDots(orthonormal, orthonormal), e.columnDots(scaled, scaled)
	one, rounding := e.number(1), e.number(64*e.roundoff())
	slack := e.plus(e.over(e.abs(e.minus(one, leverage)), rounding), e.over(e.number(e.mostSignal()), e.plus(signal, one)))
	e.require(e.detach(e.minus(slack, one)), errCondition)
}

func (e *Engine) ridgeLogDet(r ridge) Array {
	logDet := e.scaled(2, e.sumOfLogs(e.over(e.diagonal(r.gram), e.diagonal(r.tail))))
	logDet = e.plus(logDet, e.sized(opLogDet, 1, 1, r.pivot))
	if e.Abstract {
		return e.plus(logDet, e.scaled(0, e.sumOfLogs(e.detach(e.diagonal(r.mix)))))
	}
	return logDet
}

// symmetrized returns (a + aᵀ)/2 for a low-rank a, with one factor on both sides.
func (e *Engine) symmetrized(a Matrix) Matrix {
	if a.Left == a.Right {
		return a
	}
	// Factors of unlike sizes would give terms that cancel.
	size := func(factor Array) Array {
		fixed := e.detach(factor)
		return e.t(e.sqrt(e.plus(e.columnDots(fixed, fixed), e.number(e.roundoff()*e.roundoff()))))
	}
	left, right := size(a.Left), size(a.Right)
	both := e.beside(e.over(a.Left, left), e.over(a.Right, right))
	half := e.scaled(0.5, e.times(e.times(e.t(left), e.middle(a)), right))
	corner := e.full(0, a.rank(), a.rank())
	return lowRank(both, e.above(e.beside(corner, half), e.beside(e.t(half), corner)), both)
}

// regress returns the residuals and the coefficients of the ridge regression of b.
func (e *Engine) regress(f Factorization, b Array) (residuals, coefficients Array) {
	b = e.over(b, f.Root.Values)
	c := e.solveSquared(f.gram, e.dot(e.t(f.basis), b))
	return e.minus(b, e.dot(f.basis, c)), e.dot(f.tail, c)
}

// ridgeWhiten returns the first rows and the last rows of W·b.
func (e *Engine) ridgeWhiten(f Factorization, b Array) (top, bottom Array) {
	residuals, coefficients := e.regress(f, b)
	return residuals, e.dot(e.t(f.mix), coefficients)
}

// ridgeSolveOwn returns a⁻¹·Left·m, where Left is the factor on both sides of a.
func (e *Engine) ridgeSolveOwn(f Factorization, m Array) Array {
	across := e.solveSquared(f.gram, e.t(f.tail))
	m = e.over(m, f.s)
	m = e.plus(m, e.dot(f.update, e.minus(m, e.dot(f.tail, e.dot(across, m)))))
	return e.over(e.dot(f.basis, e.dot(across, m)), f.Root.Values)
}

func (e *Engine) ridgeSolve(f Factorization, b Array) Array {
	residuals, coefficients := e.regress(f, b)
	// Residuals far smaller than b are mostly rounding error, until projected again.
	c := e.solveSquared(f.gram, e.minus(e.dot(e.t(f.basis), residuals), e.dot(e.t(f.tail), coefficients)))
	coefficients = e.plus(coefficients, e.dot(f.tail, c))
	c = e.minus(c, e.solveSquared(f.gram, e.dot(e.t(f.tail), e.dot(f.update, coefficients))))
	return e.over(e.minus(residuals, e.dot(f.basis, c)), f.Root.Values)
}

func (e *Engine) ridgeInverse(f Factorization) Matrix {
	root, across := f.Root.Values, e.solveSquared(f.gram, e.t(f.tail))
	middle := e.minus(e.dot(across, e.dot(f.update, e.t(across))), e.solveSquared(f.gram, e.eye(f.gram.Rows)))
	factor := e.over(f.basis, root)
	return woodbury(e.over(e.number(1), e.times(root, root)), lowRank(factor, middle, factor))
}
