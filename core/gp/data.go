package gp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/dense"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/memory"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// ErrTooLarge marks a computation that was refused because memory cannot hold it.
var ErrTooLarge = fault.ErrMemory

// ErrNotPositive marks a covariance that no small jitter makes positive definite.
var ErrNotPositive = dense.ErrNotPositive

var errNotFinite = errors.New("must be finite")

var ops = simd.For[float64]()

// data are checked observations. They may share memory with the caller's.
type data struct {
	x *mat.Dense
	y []float64
}

func (g GP) observe(x mat.Matrix, y []float64) (data, error) {
	if err := g.Err(); err != nil {
		return data{}, err
	}
	points, err := pointsOf("x", x)
	if err != nil {
		return data{}, err
	}
	n, width := points.Dims()
	if len(y) != n {
		return data{}, fmt.Errorf("y must have one value for each row of x, got shapes (%d,) and (%d, %d)", len(y), n, width)
	}
	if err := g.Noise.checkCount(n); err != nil {
		return data{}, err
	}
	return data{points, y}, checkFinite("y", y, 1)
}

// residual returns y less the prior mean, as one row.
func (d data) residual(ctx context.Context, g GP) (*mat.Dense, error) {
	mean, err := g.meanAt(ctx, d.x)
	if err != nil {
		return nil, err
	}
	for i, value := range d.y {
		mean[i] = value - mean[i]
	}
	return asRow(mean), nil
}

// checkSymmetric tries a few points, unless the kernel is symmetric by its form.
// Factorisations read one triangle, so they would not notice.
func (g GP) checkSymmetric(ctx context.Context, x *mat.Dense) error {
	const points, tolerance = 16, 1e-4
	if cross(g.Kernel).tree().Root.Has(algebra.Symmetric) {
		return nil
	}
	rows := make([]int, min(points, count(x)))
	for i := range rows {
		rows[i] = i * count(x) / len(rows)
	}
	k := mat.NewDense(len(rows), len(rows), nil)
	if err := g.Kernel.PairwiseTo(ctx, k, pick(x, rows), nil); err != nil {
		return err
	}
	allowed := tolerance * floats.Norm(k.RawMatrix().Data, math.Inf(1))
	for i := range rows {
		for j := range i {
			if math.Abs(k.At(i, j)-k.At(j, i)) > allowed {
				return fmt.Errorf("the kernel must be symmetric, got %v and %v from %v between rows %d and %d",
					k.At(i, j), k.At(j, i), g.Kernel, rows[i], rows[j])
			}
		}
	}
	return nil
}

func (g GP) meanAt(ctx context.Context, x *mat.Dense) ([]float64, error) {
	mean, err := g.Mean.Eval(ctx, x)
	if err != nil {
		return nil, err
	}
	return mean, checkFinite("the mean", mean, 1)
}

func (g GP) varianceAt(ctx context.Context, x *mat.Dense) ([]float64, error) {
	variance, err := g.Kernel.Elwise(ctx, x, nil)
	if err != nil {
		return nil, err
	}
	return variance, checkFinite("the kernel's variance", variance, 1)
}

// pointsOf returns x, if it is finite, as a contiguous matrix with an identity
// of its own: a kernel takes one matrix on both sides for the very same points.
func pointsOf(name string, x mat.Matrix) (*mat.Dense, error) {
	points, isDense := x.(*mat.Dense)
	if x == nil || isDense && points == nil {
		return nil, fmt.Errorf("%s must be a matrix of points, got nil", name)
	}
	n, width := x.Dims()
	if n == 0 || width == 0 {
		return nil, fmt.Errorf("%s must have at least one point and one column, got shape (%d, %d)", name, n, width)
	}
	if !isDense || points.RawMatrix().Stride != width {
		points = mat.DenseCopyOf(x)
	}
	entries := points.RawMatrix().Data[:n*width]
	return mat.NewDense(n, width, entries), checkFinite(name, entries, width)
}

// pointsLike is pointsOf, for points that must be as wide as others.
func pointsLike(name string, x mat.Matrix, others *mat.Dense) (*mat.Dense, error) {
	points, err := pointsOf(name, x)
	if err != nil {
		return nil, err
	}
	n, width := points.Dims()
	if _, want := others.Dims(); width != want {
		return nil, fmt.Errorf("%s must have %d columns like the training points, got shape (%d, %d)", name, want, n, width)
	}
	return points, nil
}

func checkFinite(name string, values []float64, width int) error {
	if i := slices.IndexFunc(values, isNotFinite); i >= 0 {
		return fmt.Errorf("%s %w, got %v in row %d", name, errNotFinite, values[i], i/width)
	}
	return nil
}

func isNotFinite(value float64) bool { return !(math.Abs(value) <= math.MaxFloat64) }

func (n Noise) check() error {
	isBad := func(variance float64) bool { return variance < 0 || isNotFinite(variance) }
	if i := slices.IndexFunc(n.PerPoint, isBad); i >= 0 {
		return fmt.Errorf("noise must be finite and not negative, got %v in row %d", n.PerPoint[i], i)
	}
	if isBad(n.Variance) {
		return fmt.Errorf("noise must be finite and not negative, got %v", n.Variance)
	}
	if n.PerPoint == nil && !(n.Variance >= n.Lower && (n.Upper == 0 || n.Variance <= n.Upper)) {
		return fmt.Errorf("noise must be within its bounds (%v, %v), got %v", n.Lower, n.Upper, n.Variance)
	}
	return nil
}

func (n Noise) checkCount(points int) error {
	if n.PerPoint != nil && len(n.PerPoint) != points {
		return fmt.Errorf("noise must be one value, or one for each of the %d points, got %d", points, len(n.PerPoint))
	}
	return nil
}

func (n Noise) at(point int) float64 {
	if n.PerPoint != nil {
		return n.PerPoint[point]
	}
	return n.Variance
}

// usableShare is the part of memory that one computation may take.
const usableShare = 0.8

// reserve refuses a computation on more floats than memory holds.
func reserve(floats float64, what, advice string) error {
	if need, have := 8*floats, usableShare*memory.Available(8*floats); need > have {
		return fmt.Errorf("%s is %w: it needs %.1f GB, and %.1f GB can be had. %s", what, ErrTooLarge, need/1e9, have/1e9, advice)
	}
	return nil
}

// allocate returns a matrix with arbitrary entries. Loops must reuse theirs.
func allocate(ctx context.Context, rows, cols int) (*mat.Dense, error) {
	entries, err := memory.Floats(ctx, rows*cols)
	if err != nil {
		return nil, err
	}
	return mat.NewDense(rows, cols, entries), nil
}

// blockRows returns how many rows of a width to handle at once: a few MB, but
// enough for matrix products to run at speed.
func blockRows(width int) int { return min(max(1<<19/width, 64), 8192) }

func rowsOf(a *mat.Dense, first, last int) *mat.Dense {
	return a.Slice(first, last, 0, a.RawMatrix().Cols).(*mat.Dense)
}

func pick(a *mat.Dense, rows []int) *mat.Dense {
	picked := mat.NewDense(len(rows), a.RawMatrix().Cols, nil)
	for i, row := range rows {
		picked.SetRow(i, a.RawRowView(row))
	}
	return picked
}

func asRow(values []float64) *mat.Dense { return mat.NewDense(1, len(values), values) }

func count(a *mat.Dense) int { return a.RawMatrix().Rows }

func diagonalOf(a *mat.Dense) []float64 {
	diagonal := make([]float64, count(a))
	for i := range diagonal {
		diagonal[i] = a.At(i, i)
	}
	return diagonal
}

func addToDiagonal(a *mat.Dense, amount func(i int) float64) {
	for i := range count(a) {
		a.RawRowView(i)[i] += amount(i)
	}
}
