package structure

// Structure names a structure.
type Structure string

// The structures.
const (
	Dense    Structure = "dense"
	Lower    Structure = "lower"
	Upper    Structure = "upper"
	Diagonal Structure = "diagonal"
	Constant Structure = "constant"
	Zero     Structure = "zero"
	LowRank  Structure = "low-rank"
	Woodbury Structure = "woodbury"
)

// Matrix is a structured matrix.
type Matrix struct {
	Kind       Structure
	Rows, Cols int
	// Values holds all entries of a Dense, Lower or Upper matrix, the 1 × 1 value
	// of a Constant, and as a column the diagonal term of a Diagonal or Woodbury.
	Values Array
	// The low-rank term is Left·Middle·Rightᵀ. Middle is square, or a column that
	// stands for a diagonal matrix. Left == Right where it is known that they agree.
	Left, Middle, Right Array
}

func filled(kind Structure, values Array) Matrix {
	return Matrix{Kind: kind, Rows: values.Rows, Cols: values.Cols, Values: values}
}

func dense(values Array) Matrix { return filled(Dense, values) }

func diagonal(column Array) Matrix {
	return Matrix{Kind: Diagonal, Rows: column.Rows, Cols: column.Rows, Values: column}
}

func constant(value Array, rows, cols int) Matrix {
	return Matrix{Kind: Constant, Rows: rows, Cols: cols, Values: value}
}

func zero(rows, cols int) Matrix { return Matrix{Kind: Zero, Rows: rows, Cols: cols} }

func lowRank(left, middle, right Array) Matrix {
	return Matrix{Kind: LowRank, Rows: left.Rows, Cols: right.Rows, Left: left, Middle: middle, Right: right}
}

func woodbury(column Array, term Matrix) Matrix {
	term.Kind, term.Values = Woodbury, column
	return term
}

// stored reports whether every entry is in memory.
func (a Matrix) stored() bool { return a.Kind == Dense || a.Kind == Lower || a.Kind == Upper }

// thin reports whether a is nothing but a low-rank term.
func (a Matrix) thin() bool { return a.Kind == LowRank || a.Kind == Constant }

// weighted reports whether the middle factor is diagonal.
func (a Matrix) weighted() bool { return a.Middle.Cols == 1 }

func (a Matrix) rank() int {
	if a.Kind == Constant {
		return 1
	}
	return a.Left.Cols
}

// Checked returns a matrix from outside, once its parts are known to fit. Its
// middle factor may be absent or not square.
func (e *Engine) Checked(a Matrix) Matrix {
	if a.Kind != LowRank && a.Kind != Woodbury {
		return a
	}
	left, middle, right := a.Left.Cols, a.Middle, a.Right.Cols
	switch {
	case a.Kind == Woodbury && (a.Values.Rows != a.Left.Rows || a.Values.Rows != a.Right.Rows):
		return e.failf("the diagonal term has size %d, but the low-rank term has shape (%d, %d)",
			a.Values.Rows, a.Left.Rows, a.Right.Rows)
	case middle.absent() && left == right:
		a.Middle = e.full(1, left, 1)
	case middle.absent():
		return e.failf("the left and right factors must have as many columns, got %d and %d", left, right)
	case middle.Rows != left || middle.Cols != right && (middle.Cols != 1 || left != right):
		return e.failf("factors of %d and %d columns do not fit a middle factor of shape (%d, %d)",
			left, right, middle.Rows, middle.Cols)
	case left != right:
		a.Left, a.Middle = e.dot(a.Left, middle), e.full(1, right, 1)
	}
	return a
}

// square reports whether a is square, and fails if not.
func (e *Engine) square(a Matrix) bool {
	if a.Rows != a.Cols {
		e.failf("the matrix must be square, got shape (%d, %d)", a.Rows, a.Cols)
	}
	return e.err == nil
}

// term returns the low-rank term of a Constant, LowRank or Woodbury matrix.
func (e *Engine) term(a Matrix) Matrix {
	if a.Kind != Constant {
		return lowRank(a.Left, a.Middle, a.Right)
	}
	left := e.full(1, a.Rows, 1)
	if a.Rows == a.Cols {
		return lowRank(left, a.Values, left)
	}
	return lowRank(left, a.Values, e.full(1, a.Cols, 1))
}

// middle returns the middle factor as a square array.
func (e *Engine) middle(a Matrix) Array {
	if a.weighted() {
		return e.embed(a.Middle)
	}
	return a.Middle
}

// leftward returns Left·Middle.
func (e *Engine) leftward(a Matrix) Array {
	if a.weighted() {
		return e.times(a.Left, e.t(a.Middle))
	}
	return e.dot(a.Left, a.Middle)
}

// Weighted returns a with a diagonal middle factor.
func (e *Engine) Weighted(a Matrix) Matrix {
	if !a.weighted() {
		a.Left, a.Middle = e.leftward(a), e.full(1, a.rank(), 1)
	}
	return a
}

// middleTimes returns Middle·b.
func (e *Engine) middleTimes(a Matrix, b Array) Array {
	if a.weighted() {
		return e.times(a.Middle, b)
	}
	return e.dot(a.Middle, b)
}

// Expand returns every entry of a.
func (e *Engine) Expand(a Matrix) Array {
	if !a.stored() {
		e.reserve("a "+string(a.Kind)+" matrix", a.Rows, a.Cols)
	}
	switch a.Kind {
	case Zero:
		return e.full(0, a.Rows, a.Cols)
	case Constant:
		return e.broadcast(a.Values, a.Rows, a.Cols)
	case Diagonal:
		return e.embed(a.Values)
	case LowRank:
		return e.dot(e.leftward(a), e.t(a.Right))
	case Woodbury:
		return e.addDiagonal(e.Expand(e.term(a)), a.Values)
	}
	return a.Values
}

// Transpose returns aᵀ.
func (e *Engine) Transpose(a Matrix) Matrix {
	switch a.Kind {
	case Dense:
		return dense(e.t(a.Values))
	case Lower:
		return filled(Upper, e.t(a.Values))
	case Upper:
		return filled(Lower, e.t(a.Values))
	case LowRank, Woodbury:
		if !a.weighted() {
			a.Middle = e.t(a.Middle)
		}
	}
	a.Rows, a.Cols, a.Left, a.Right = a.Cols, a.Rows, a.Right, a.Left
	return a
}
