package matrix

import (
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/structure"
)

type (
	engine   = structure.Engine
	operands = []structure.Matrix
)

func binary(rule func(*engine, structure.Matrix, structure.Matrix) structure.Matrix, a, b mat.Matrix) (mat.Matrix, error) {
	return compute(func(e *engine, m operands) structure.Matrix { return forced(e, rule(e, m[0], m[1])) }, build, a, b)
}

func reduce[R any](rule func(*engine, structure.Matrix) structure.Array, convert func(structure.Array) R, a mat.Matrix) (R, error) {
	return compute(func(e *engine, m operands) structure.Array {
		result := rule(e, m[0])
		e.Force(&result)
		return result
	}, convert, a)
}

// Add returns a + b. Here and in Sub and MulElem, a single row or column is repeated to fit.
func Add(a, b mat.Matrix) (mat.Matrix, error) { return binary((*engine).Add, a, b) }

// Sub returns a − b.
func Sub(a, b mat.Matrix) (mat.Matrix, error) { return binary((*engine).Subtract, a, b) }

// MulElem returns the entrywise product of a and b.
func MulElem(a, b mat.Matrix) (mat.Matrix, error) { return binary((*engine).Multiply, a, b) }

// Mul returns the matrix product a·b.
func Mul(a, b mat.Matrix) (mat.Matrix, error) { return binary((*engine).MatMul, a, b) }

// Scale returns by·a.
func Scale(by float64, a mat.Matrix) (mat.Matrix, error) { return MulElem(a, NewConstant(by, 1, 1)) }

// Solve returns a⁻¹b for any invertible a. To solve more than once with a
// positive definite matrix, use Factorize.
func Solve(a, b mat.Matrix) (mat.Matrix, error) { return binary((*engine).Solve, a, b) }

// Expand returns a with every entry stored.
func Expand(a mat.Matrix) (*mat.Dense, error) { return reduce((*engine).Expand, denseOf, a) }

// Diag returns the diagonal of a.
func Diag(a mat.Matrix) ([]float64, error) { return reduce((*engine).Diag, values, a) }

// Trace returns the sum of the diagonal of a.
func Trace(a mat.Matrix) (float64, error) { return reduce((*engine).Trace, number, a) }

// Sum returns the sum of all entries of a.
func Sum(a mat.Matrix) (float64, error) { return reduce((*engine).Sum, number, a) }
