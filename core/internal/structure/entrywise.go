package structure

// Add returns a + b. As in the other entrywise operations, sizes of one broadcast.
func (e *Engine) Add(a, b Matrix) Matrix { return e.sum(opAdd, a, b) }

// Subtract returns a − b.
func (e *Engine) Subtract(a, b Matrix) Matrix { return e.sum(opSubtract, a, b) }

func (e *Engine) sum(op Primitive, a, b Matrix) Matrix {
	if a, b = e.aligned(a, b); e.err != nil {
		return Matrix{}
	}
	switch {
	case b.Kind == Zero:
		return a
	case a.Kind == b.Kind && a.Kind != LowRank && a.Kind != Woodbury:
		a.Values = e.binary(op, a.Values, b.Values)
		return a
	case a.Kind != Zero && a.Kind != Diagonal && b.Kind != Diagonal && (a.stored() || b.stored()):
		return dense(e.binary(op, e.entries(a), e.entries(b)))
	case op == opSubtract:
		b = e.Scale(b, -1)
	}
	switch {
	case a.Kind == Zero:
		return b
	case a.stored():
		return filled(a.Kind, e.addDiagonal(a.Values, b.Values))
	case b.stored():
		return filled(b.Kind, e.addDiagonal(b.Values, a.Values))
	}

	var term Matrix
	switch {
	case a.Kind == Diagonal:
		term = e.term(b)
	case b.Kind == Diagonal:
		term = e.term(a)
	default:
		term = e.joined(e.term(a), e.term(b))
	}
	switch {
	case a.thin() && b.thin():
		return term
	case a.thin():
		return woodbury(b.Values, term)
	case b.thin():
		return woodbury(a.Values, term)
	}
	return woodbury(e.plus(a.Values, b.Values), term)
}

// joined adds two low-rank matrices.
func (e *Engine) joined(a, b Matrix) Matrix {
	left, right := e.factors(a, b, e.beside)
	if a.weighted() && b.weighted() {
		return lowRank(left, e.above(a.Middle, b.Middle), right)
	}
	corner := e.full(0, a.rank(), b.rank())
	return lowRank(left, e.above(e.beside(e.middle(a), corner), e.beside(e.t(corner), e.middle(b))), right)
}

// factors combines the left factors and the right factors, just once if they agree.
func (e *Engine) factors(a, b Matrix, combine func(a, b Array) Array) (left, right Array) {
	left = combine(a.Left, b.Left)
	if a.Left == a.Right && b.Left == b.Right {
		return left, left
	}
	return left, combine(a.Right, b.Right)
}

// Scale returns by·a.
func (e *Engine) Scale(a Matrix, by float64) Matrix { return e.rescaled(opMultiply, a, e.number(by)) }

// rescaled multiplies or divides a by a 1 × 1 array.
func (e *Engine) rescaled(op Primitive, a Matrix, by Array) Matrix {
	for _, part := range []*Array{&a.Values, &a.Middle} {
		if !part.absent() {
			*part = e.binary(op, *part, by)
		}
	}
	return a
}

// Multiply returns the entrywise product of a and b.
func (e *Engine) Multiply(a, b Matrix) Matrix {
	if a, b = e.aligned(a, b); e.err != nil {
		return Matrix{}
	}
	for _, kind := range []Structure{Zero, Constant, Diagonal, Lower, Upper, Dense} {
		if b.Kind == kind {
			a, b = b, a
		}
		if a.Kind == kind {
			break
		}
	}
	switch {
	case a.Kind == Zero:
		return a
	case a.Kind == Constant:
		return e.rescaled(opMultiply, b, a.Values)
	case a.Kind == Diagonal || a.Kind == Lower && b.Kind == Upper:
		return diagonal(e.times(e.Diag(a), e.Diag(b)))
	case a.stored():
		return filled(a.Kind, e.times(a.Values, e.entries(b)))
	case a.rank()*b.rank() > max(min(a.Rows, a.Cols), a.rank(), b.rank()):
		return dense(e.times(e.Expand(a), e.Expand(b)))
	}

	s, t := e.term(a), e.term(b)
	left, right := e.factors(s, t, e.columnPairs)
	product := lowRank(left, e.middlePairs(s, t), right)
	switch {
	case a.Kind == Woodbury && b.Kind == Woodbury:
		return woodbury(e.plus(e.times(a.Values, e.Diag(b)), e.times(b.Values, e.Diag(s))), product)
	case a.Kind == Woodbury:
		return woodbury(e.times(a.Values, e.Diag(t)), product)
	case b.Kind == Woodbury:
		return woodbury(e.times(b.Values, e.Diag(s)), product)
	}
	return product
}

// middlePairs returns the Kronecker product of the middle factors.
func (e *Engine) middlePairs(a, b Matrix) Array {
	if a.weighted() && b.weighted() {
		return e.t(e.columnPairs(e.t(a.Middle), e.t(b.Middle)))
	}
	repeated := e.t(e.columnPairs(e.t(e.middle(a)), e.full(1, a.rank(), b.rank())))
	tiled := e.t(e.columnPairs(e.full(1, b.rank(), a.rank()), e.t(e.middle(b))))
	return e.columnPairs(repeated, tiled)
}

// Divide returns the entrywise quotient of a and b.
func (e *Engine) Divide(a, b Matrix) Matrix {
	if a, b = e.aligned(a, b); e.err != nil {
		return Matrix{}
	}
	if b.Kind == Zero {
		b = constant(e.number(0), b.Rows, b.Cols)
	}
	if b.Kind == Constant {
		if !a.stored() && a.Kind != Constant {
			// The zeros that the structure implies would be NaN.
			e.require(e.abs(b.Values), ErrDivision)
		}
		return e.rescaled(opDivide, a, b.Values)
	}
	return dense(e.broadcast(e.over(e.entries(a), e.entries(b)), a.Rows, a.Cols))
}

// Power raises every entry of a to a power.
func (e *Engine) Power(a Matrix, exponent float64) Matrix {
	raised := func(x Array) Array {
		return e.apply(Operation{Op: opPower, Rows: x.Rows, Cols: x.Cols, Number: exponent}, x)
	}
	switch {
	case exponent == 1 || a.Kind == Zero && exponent > 0:
		return a
	case exponent == 2:
		return e.Multiply(a, a)
	case a.Kind == Constant || a.Kind == Diagonal && exponent > 0:
		a.Values = raised(a.Values)
		return a
	}
	return dense(raised(e.Expand(a)))
}

// entries returns an array that broadcasts to a.
func (e *Engine) entries(a Matrix) Array {
	if a.Kind == Constant {
		return a.Values
	}
	return e.Expand(a)
}

// aligned broadcasts a and b to one shape.
func (e *Engine) aligned(a, b Matrix) (Matrix, Matrix) {
	rows, cols := broadcastSize(a.Rows, b.Rows), broadcastSize(a.Cols, b.Cols)
	if b.Rows != rows && b.Rows != 1 || b.Cols != cols && b.Cols != 1 {
		return e.failf("shapes (%d, %d) and (%d, %d) do not broadcast", a.Rows, a.Cols, b.Rows, b.Cols), b
	}
	return e.stretched(a, b, rows, cols), e.stretched(b, a, rows, cols)
}

// stretched broadcasts a, to meet other. A row or a column that repeats has rank one.
func (e *Engine) stretched(a, other Matrix, rows, cols int) Matrix {
	switch {
	case a.Rows == rows && a.Cols == cols:
		return a
	case a.Kind == Zero || a.Kind == Constant:
		a.Rows, a.Cols = rows, cols
		return a
	case a.Rows == 1 && a.Cols == 1:
		return constant(e.Expand(a), rows, cols)
	case other.stored() && other.Rows == rows && other.Cols == cols:
		// The result is stored too, and the backend broadcasts.
		return Matrix{Kind: Dense, Rows: rows, Cols: cols, Values: e.Expand(a)}
	case a.Rows == 1 && rows != 1:
		return lowRank(e.full(1, rows, 1), e.number(1), e.t(e.Expand(a)))
	}
	return lowRank(e.Expand(a), e.number(1), e.full(1, cols, 1))
}
