package structure

// Diag returns the diagonal of a, as a column.
func (e *Engine) Diag(a Matrix) Array {
	n := min(a.Rows, a.Cols)
	switch a.Kind {
	case Zero:
		return e.full(0, n, 1)
	case Constant:
		return e.broadcast(a.Values, n, 1)
	case Diagonal:
		return a.Values
	case LowRank:
		a.Left = e.head(a.Left, n)
		return e.columnDots(e.t(e.leftward(a)), e.t(e.head(a.Right, n)))
	case Woodbury:
		return e.plus(a.Values, e.Diag(e.term(a)))
	}
	return e.diagonal(a.Values)
}

// Trace returns the sum of the diagonal of a.
func (e *Engine) Trace(a Matrix) Array { return e.columnSums(e.Diag(a)) }

// ColumnSums returns the sum of each column of a, as a column.
func (e *Engine) ColumnSums(a Matrix) Array {
	switch {
	case a.Kind == Zero:
		return e.full(0, a.Cols, 1)
	case a.stored():
		return e.t(e.columnSums(a.Values))
	}
	return e.applied(e.Transpose(a), e.full(1, a.Rows, 1))
}

// Sum returns the sum of all entries of a.
func (e *Engine) Sum(a Matrix) Array { return e.columnSums(e.ColumnSums(a)) }

// Block returns the entries of a in the rows i and the columns j.
func (e *Engine) Block(a Matrix, i, j Array) Array { return e.gather(a, i, j, e.t(j), e.Expand) }

// Entries returns the entries of a at the pairs of indices in i and j, as a column.
func (e *Engine) Entries(a Matrix, i, j Array) Array { return e.gather(a, i, j, j, e.Diag) }

// gather serves matrices that are not stored. across is j as it lies in the
// result, and read gets the result from the matrix of the chosen rows and columns.
func (e *Engine) gather(a Matrix, i, j, across Array, read func(Matrix) Array) Array {
	switch a.Kind {
	case Diagonal:
		return e.binary(opUnless, e.take(a.Values, i), e.minus(i, across))
	case Woodbury:
		term := e.gather(e.term(a), i, j, across, read)
		return e.plus(term, e.gather(diagonal(a.Values), i, j, across, read))
	case LowRank:
		return read(lowRank(e.take(a.Left, i), a.Middle, e.take(a.Right, j)))
	}
	a.Rows, a.Cols = i.Rows, j.Rows
	return read(a)
}
