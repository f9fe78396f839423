package structure

// MatMul returns the matrix product a·b.
func (e *Engine) MatMul(a, b Matrix) Matrix {
	if a.Cols != b.Rows {
		return e.failf("cannot multiply matrices of shapes (%d, %d) and (%d, %d)", a.Rows, a.Cols, b.Rows, b.Cols)
	}
	switch {
	case a.Kind == Zero || b.Kind == Zero:
		return zero(a.Rows, b.Cols)
	case a.Kind == Constant && b.Kind == Constant:
		return constant(e.scaled(float64(a.Cols), e.times(a.Values, b.Values)), a.Rows, b.Cols)
	case a.thin() && b.thin():
		a, b = e.term(a), e.term(b)
		inner := e.middleTimes(a, e.t(e.middleTimes(e.Transpose(b), e.dot(e.t(b.Left), a.Right))))
		return e.Checked(lowRank(a.Left, inner, b.Right))
	// A product with a few columns, such as a vector, is no larger than its factors.
	case b.stored() && a.thin() && b.Cols <= a.rank():
		return dense(e.applied(a, b.Values))
	case a.stored() && b.thin() && a.Rows <= b.rank():
		return dense(e.t(e.applied(e.Transpose(b), e.t(a.Values))))
	case b.thin():
		b = e.term(b)
		return lowRank(e.applied(a, b.Left), b.Middle, b.Right)
	case a.thin():
		a = e.term(a)
		return lowRank(a.Left, a.Middle, e.applied(e.Transpose(b), a.Right))
	case b.stored():
		return filled(productKind(a.Kind, b.Kind), e.applied(a, b.Values))
	case a.stored():
		return filled(productKind(b.Kind, a.Kind), e.t(e.applied(e.Transpose(b), e.t(a.Values))))
	case b.Kind == Woodbury:
		return e.Add(e.MatMul(a, diagonal(b.Values)), e.MatMul(a, e.term(b)))
	case a.Kind == Woodbury:
		return woodbury(e.times(a.Values, b.Values), e.MatMul(e.term(a), b))
	}
	return diagonal(e.times(a.Values, b.Values))
}

// productKind returns the kind of a product, or quotient, with a stored matrix.
func productKind(other, stored Structure) Structure {
	if other == Diagonal || other == stored {
		return stored
	}
	return Dense
}

// applied returns a·b, for any a but a Zero.
func (e *Engine) applied(a Matrix, b Array) Array {
	switch a.Kind {
	case Diagonal:
		return e.times(a.Values, b)
	case Constant:
		return e.broadcast(e.times(a.Values, e.columnSums(b)), a.Rows, b.Cols)
	case LowRank:
		return e.dot(a.Left, e.middleTimes(a, e.dot(e.t(a.Right), b)))
	case Woodbury:
		return e.plus(e.times(a.Values, b), e.applied(e.term(a), b))
	}
	return e.dot(a.Values, b)
}

// MatMulDiag returns the diagonal of a·b.
func (e *Engine) MatMulDiag(a, b Matrix) Array {
	if a.stored() && b.stored() && a.Cols == b.Rows && a.Rows == b.Cols {
		return e.columnDots(e.t(a.Values), b.Values)
	}
	return e.Diag(e.MatMul(a, b))
}
