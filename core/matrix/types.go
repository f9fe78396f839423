// Package matrix has structured matrices, and linear algebra that keeps their
// structure. They are gonum matrices, and mix with gonum's own: *mat.DiagDense
// is the diagonal kind, *mat.TriDense the triangular one, and any other
// mat.Matrix counts as dense.
//
// Constructors keep their arguments without copying, and results may share
// memory with operands. No function changes an operand. Parts that do not fit
// together are reported by the first function that is given the matrix.
package matrix

import "gonum.org/v1/gonum/mat"

// LowRank is the matrix left·diag(weights)·rightᵀ.
type LowRank struct {
	left, right *mat.Dense
	weights     []float64
}

// NewLowRank returns left·diag(weights)·rightᵀ. A right that is nil, or the
// same pointer as left, marks the matrix as symmetric. Nil weights are ones.
func NewLowRank(left, right *mat.Dense, weights []float64) *LowRank {
	if right == nil {
		right = left
	}
	return &LowRank{left, right, weights}
}

// Factors returns the parts of left·diag(weights)·rightᵀ. Nil weights are ones.
func (a *LowRank) Factors() (left, right *mat.Dense, weights []float64) {
	return a.left, a.right, a.weights
}

// Rank returns the number of columns of the factors, which bounds the rank.
func (a *LowRank) Rank() int { return a.left.RawMatrix().Cols }

// Dims returns the numbers of rows and columns.
func (a *LowRank) Dims() (rows, cols int) { return a.left.RawMatrix().Rows, a.right.RawMatrix().Rows }

// At returns one entry. Like gonum's matrices, it panics out of range.
func (a *LowRank) At(i, j int) float64 {
	sum, right := 0.0, a.right.RawRowView(j)
	for k, term := range a.left.RawRowView(i) {
		if a.weights != nil {
			term *= a.weights[k]
		}
		sum += term * right[k]
	}
	return sum
}

// T returns the transpose, a *LowRank.
func (a *LowRank) T() mat.Matrix { return &LowRank{a.right, a.left, a.weights} }

// Woodbury is a diagonal matrix plus a low-rank one.
type Woodbury struct {
	diag    *mat.DiagDense
	lowRank *LowRank
}

// NewWoodbury returns diag + lowRank.
func NewWoodbury(diag *mat.DiagDense, lowRank *LowRank) *Woodbury { return &Woodbury{diag, lowRank} }

// Terms returns the two terms of the sum.
func (a *Woodbury) Terms() (*mat.DiagDense, *LowRank) { return a.diag, a.lowRank }

// Dims returns the numbers of rows and columns.
func (a *Woodbury) Dims() (rows, cols int) { return a.diag.Dims() }

// At returns one entry. Like gonum's matrices, it panics out of range.
func (a *Woodbury) At(i, j int) float64 { return a.diag.At(i, j) + a.lowRank.At(i, j) }

// T returns the transpose, a *Woodbury.
func (a *Woodbury) T() mat.Matrix { return &Woodbury{a.diag, a.lowRank.T().(*LowRank)} }

// Constant is a matrix whose entries are all the same.
type Constant struct {
	value      float64
	rows, cols int
}

// NewConstant returns a rows × cols matrix full of value.
func NewConstant(value float64, rows, cols int) *Constant { return &Constant{value, rows, cols} }

// Value returns the value of every entry.
func (a *Constant) Value() float64 { return a.value }

// Dims returns the numbers of rows and columns.
func (a *Constant) Dims() (rows, cols int) { return a.rows, a.cols }

// At returns one entry. Like gonum's matrices, it panics out of range.
func (a *Constant) At(i, j int) float64 {
	checkIndex(a, i, j)
	return a.value
}

// T returns the transpose, a *Constant.
func (a *Constant) T() mat.Matrix { return &Constant{a.value, a.cols, a.rows} }

// Zero is a matrix of zeros.
type Zero struct{ rows, cols int }

// NewZero returns a rows × cols matrix of zeros.
func NewZero(rows, cols int) *Zero { return &Zero{rows, cols} }

// Dims returns the numbers of rows and columns.
func (a *Zero) Dims() (rows, cols int) { return a.rows, a.cols }

// At returns 0. Like gonum's matrices, it panics out of range.
func (a *Zero) At(i, j int) float64 {
	checkIndex(a, i, j)
	return 0
}

// T returns the transpose, a *Zero.
func (a *Zero) T() mat.Matrix { return &Zero{a.cols, a.rows} }

func checkIndex(a mat.Matrix, i, j int) {
	rows, cols := a.Dims()
	if i < 0 || i >= rows {
		panic(mat.ErrRowAccess)
	}
	if j < 0 || j >= cols {
		panic(mat.ErrColAccess)
	}
}
