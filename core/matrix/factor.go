package matrix

import (
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/structure"
)

// Errors about a matrix's values, for errors.Is.
var (
	ErrIndefinite error = structure.ErrIndefinite
	ErrAsymmetric error = structure.ErrAsymmetric
	ErrSingular   error = structure.ErrSingular
	ErrNotFinite  error = structure.ErrNotFinite
)

// Factor is the factorisation of a symmetric positive definite matrix a. For a
// diagonal plus a low-rank matrix it takes O(n) time and memory. It shares no
// memory with a, and is safe for concurrent use.
type Factor struct {
	factor         structure.Factorization
	jitter, logDet float64
}

// Factorize factorises a, as it is. A *mat.Cholesky gives its own factor.
func Factorize(a mat.Matrix) (*Factor, error) { return factorize(a, []structure.Jitter{{}}) }

// FactorizeWithJitter factorises a + jitter·I with the least jitter that works, out
// of zero and 1e-12, 1e-11, …, 1e-4 times the mean of the diagonal.
func FactorizeWithJitter(a mat.Matrix) (*Factor, error) { return factorize(a, structure.Jitters(0)) }

func factorize(a mat.Matrix, jitters []structure.Jitter) (*Factor, error) {
	given, factored := a.(*mat.Cholesky)
	if factored {
		if given == nil || given.IsEmpty() {
			return nil, errEmpty
		}
		a = given.RawU().T()
	}
	sym, symmetric := a.(*mat.SymDense)
	if symmetric && sym != nil && !sym.IsEmpty() {
		raw, upper := sym.RawSymmetric(), new(mat.Dense)
		upper.SetRawMatrix(blas64.General{Rows: raw.N, Cols: raw.N, Stride: raw.Stride, Data: raw.Data})
		a = upper
	}
	var jitter, logDet structure.Array
	return compute(func(e *engine, m operands) (f structure.Factorization) {
		if f.Root, jitter = m[0], column([]float64{0}, 1, 1); !factored {
			f, jitter = e.Factorize(m[0], jitters, symmetric)
		}
		logDet = e.FactorLogDet(f)
		e.Force(append(f.Arrays(), &jitter, &logDet)...)
		return f
	}, func(f structure.Factorization) *Factor { return &Factor{f, number(jitter), number(logDet)} }, a)
}

// Jitter returns what was added to the diagonal of a.
func (f *Factor) Jitter() float64 { return f.jitter }

// LogDet returns the logarithm of the determinant of a.
func (f *Factor) LogDet() float64 { return f.logDet }

// Solve returns a⁻¹b.
func (f *Factor) Solve(b mat.Matrix) (*mat.Dense, error) {
	return reduce(func(e *engine, b structure.Matrix) structure.Array { return e.Expand(e.FactorSolve(f.factor, b)) }, denseOf, b)
}

// Inverse returns a⁻¹. It is diagonal, or a *Woodbury, if a was factorised as one.
func (f *Factor) Inverse() mat.Matrix {
	e := structure.NewEngine(f.factor.Root.Rows)
	return build(forced(e, e.FactorSolve(f.factor, e.Identity(f.factor.Root))))
}

// Whiten returns W·b for a W with WᵀW = a⁻¹. W may have more rows than a.
func (f *Factor) Whiten(b mat.Matrix) (*mat.Dense, error) {
	return reduce(func(e *engine, b structure.Matrix) structure.Array { return e.Expand(e.Whiten(f.factor, b)) }, denseOf, b)
}
