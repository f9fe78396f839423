// Package fortran backs gonum's blas64 and lapack64 with a tuned library that
// the host language has loaded.
//
// Fortran reads a row-major matrix as its transpose, so each routine here asks
// for the transpose of its result.
package fortran

import (
	"fmt"
	"math"
	"unsafe"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	blasgonum "gonum.org/v1/gonum/blas/gonum"
	lapackgonum "gonum.org/v1/gonum/lapack/gonum"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// Arguments are those of a routine, which takes them all by reference.
type Arguments [13]unsafe.Pointer

// Call calls the routine at an address. A binding sets it once, when it loads.
var Call func(routine uintptr, arguments *Arguments)

// Routines are the addresses of routines that take 32-bit integers.
type Routines struct{ Gemv, Trsv, Gemm, Syrk, Trsm, Potrf, Potri uintptr }

// Use makes gonum call the routines. It keeps its own for everything else.
func Use(routines Routines) {
	blas64.Use(tunedBLAS{at: routines})
	lapack64.Use(tunedLAPACK{at: routines})
}

type tunedBLAS struct {
	blasgonum.Implementation
	at Routines
}

func (t tunedBLAS) Dgemv(op blas.Transpose, m, n int, alpha float64, a []float64, lda int, x []float64, incX int, beta float64, y []float64, incY int) {
	if m == 0 || n == 0 {
		return
	}
	inner, outer := shape(op, n, m)
	Call(t.at.Gemv, &Arguments{flipped(op), integer(n), integer(m), scalar(alpha), array(a, m, n, lda), integer(lda),
		array(x, inner, 1, incX), integer(incX), scalar(beta), array(y, outer, 1, incY), integer(incY)})
}

func (t tunedBLAS) Dtrsv(uplo blas.Uplo, op blas.Transpose, diag blas.Diag, n int, a []float64, lda int, x []float64, incX int) {
	Call(t.at.Trsv, &Arguments{triangle(uplo), flipped(op), letter(diag), integer(n), array(a, n, n, lda), integer(lda),
		array(x, n, 1, incX), integer(incX)})
}

func (t tunedBLAS) Dgemm(opA, opB blas.Transpose, m, n, k int, alpha float64, a []float64, lda int, b []float64, ldb int, beta float64, c []float64, ldc int) {
	rowsA, colsA := shape(opA, m, k)
	rowsB, colsB := shape(opB, k, n)
	Call(t.at.Gemm, &Arguments{letter(opB), letter(opA), integer(n), integer(m), integer(k), scalar(alpha),
		array(b, rowsB, colsB, ldb), integer(ldb), array(a, rowsA, colsA, lda), integer(lda), scalar(beta), array(c, m, n, ldc), integer(ldc)})
}

func (t tunedBLAS) Dsyrk(uplo blas.Uplo, op blas.Transpose, n, k int, alpha float64, a []float64, lda int, beta float64, c []float64, ldc int) {
	rows, cols := shape(op, n, k)
	Call(t.at.Syrk, &Arguments{triangle(uplo), flipped(op), integer(n), integer(k), scalar(alpha),
		array(a, rows, cols, lda), integer(lda), scalar(beta), array(c, n, n, ldc), integer(ldc)})
}

func (t tunedBLAS) Dtrsm(side blas.Side, uplo blas.Uplo, op blas.Transpose, diag blas.Diag, m, n int, alpha float64, a []float64, lda int, b []float64, ldb int) {
	other, size := blas.Right, m
	if side == blas.Right {
		other, size = blas.Left, n
	}
	Call(t.at.Trsm, &Arguments{letter(other), triangle(uplo), letter(op), letter(diag), integer(n), integer(m), scalar(alpha),
		array(a, size, size, lda), integer(lda), array(b, m, n, ldb), integer(ldb)})
}

type tunedLAPACK struct {
	lapackgonum.Implementation
	at Routines
}

func (t tunedLAPACK) Dpotrf(uplo blas.Uplo, n int, a []float64, lda int) bool {
	return inPlace(t.at.Potrf, uplo, n, a, lda)
}

func (t tunedLAPACK) Dpotri(uplo blas.Uplo, n int, a []float64, lda int) bool {
	return inPlace(t.at.Potri, uplo, n, a, lda)
}

func inPlace(routine uintptr, uplo blas.Uplo, n int, a []float64, lda int) bool {
	var info int32
	Call(routine, &Arguments{triangle(uplo), integer(n), array(a, n, n, lda), integer(lda), unsafe.Pointer(&info)})
	return info == 0
}

// shape returns the shape of a matrix that op turns into rows × cols.
func shape(op blas.Transpose, rows, cols int) (int, int) {
	if op == blas.NoTrans {
		return rows, cols
	}
	return cols, rows
}

// array panics, as gonum does, where Fortran would stray outside data.
func array(data []float64, rows, cols, stride int) unsafe.Pointer {
	if rows > 0 && cols > 0 {
		_ = data[(rows-1)*max(stride, -stride)+cols-1]
	}
	return unsafe.Pointer(unsafe.SliceData(data))
}

func integer(n int) unsafe.Pointer {
	if n > math.MaxInt32 {
		panic(fmt.Sprintf("a dimension of %d is too large for BLAS", n))
	}
	return unsafe.Pointer(new(int32(n)))
}

func scalar(x float64) unsafe.Pointer { return unsafe.Pointer(&x) }

// letter relies on gonum's constants being Fortran's letters.
func letter[T ~byte](option T) unsafe.Pointer { return unsafe.Pointer(&option) }

func flipped(op blas.Transpose) unsafe.Pointer {
	if op == blas.NoTrans {
		return letter(blas.Trans)
	}
	return letter(blas.NoTrans)
}

func triangle(uplo blas.Uplo) unsafe.Pointer {
	if uplo == blas.Upper {
		return letter(blas.Lower)
	}
	return letter(blas.Upper)
}
