package structure

// Beside returns [a b].
func (e *Engine) Beside(a, b Matrix) Matrix {
	if a.Rows != b.Rows {
		return e.failf("blocks side by side must have as many rows, got %d and %d", a.Rows, b.Rows)
	}
	if a.Kind == Zero && b.Kind == Zero {
		return zero(a.Rows, a.Cols+b.Cols)
	}
	e.reserve("a block matrix", a.Rows, a.Cols+b.Cols)
	return dense(e.beside(e.Expand(a), e.Expand(b)))
}

// Above returns a on top of b.
func (e *Engine) Above(a, b Matrix) Matrix {
	if a.Cols != b.Cols {
		return e.failf("rows of blocks must have as many columns, got %d and %d", a.Cols, b.Cols)
	}
	if a.Kind == Zero && b.Kind == Zero {
		return zero(a.Rows+b.Rows, a.Cols)
	}
	e.reserve("a block matrix", a.Rows+b.Rows, a.Cols)
	return dense(e.above(e.Expand(a), e.Expand(b)))
}

// BlockDiagonal returns the matrix with a and then b on its diagonal, and zeros elsewhere.
func (e *Engine) BlockDiagonal(a, b Matrix) Matrix {
	isDiagonal := func(m Matrix) bool { return m.Kind == Diagonal || m.Kind == Zero && m.Rows == m.Cols }
	if isDiagonal(a) && isDiagonal(b) && (a.Kind != Zero || b.Kind != Zero) {
		return diagonal(e.above(e.Diag(a), e.Diag(b)))
	}
	return e.Above(e.Beside(a, zero(a.Rows, b.Cols)), e.Beside(zero(b.Rows, a.Cols), b))
}

// Submatrix returns the rows and the columns of a at some distinct indices.
func (e *Engine) Submatrix(a Matrix, at Array) Matrix {
	if a.stored() {
		return dense(e.t(e.take(e.t(e.take(a.Values, at)), at)))
	}
	if a.Kind == Diagonal || a.Kind == Woodbury {
		a.Values = e.take(a.Values, at)
	}
	if a.Kind == LowRank || a.Kind == Woodbury {
		a.Left, a.Right = e.factors(a, a, func(factor, _ Array) Array { return e.take(factor, at) })
	}
	a.Rows, a.Cols = at.Rows, at.Rows
	return a
}
