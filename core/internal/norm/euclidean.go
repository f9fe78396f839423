package norm

import (
	"context"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/tile"
	"github.com/mercer-ml/mercer/core/internal/vec"
)

// The usual loss is one Euclidean norm of contiguous arrays. It has a loop of its
// own: on a small batch, laying out the general passes takes longer than the
// arithmetic, and on a large one they pause between reads.
const (
	// longestSum bounds the rounding in a primitive's partial sums.
	longestSum = 2048
	// leastPiece is the fewest elements in a task.
	leastPiece = 4 * longestSum
	mostPieces = 64
	// bytesPerNanosecond is about how fast one thread reads each array.
	bytesPerNanosecond = 32
)

func (c *Call) isEuclidean(gradX, gradY tile.Array) bool {
	whole := uint64(1)<<len(c.X.Shape) - 1
	fits := func(a tile.Array) bool { return slices.Equal(a.Shape, c.X.Shape) && a.IsContiguous() }
	return c.Norm == Norm{Ord: 2} && c.Reduced&whole == whole && c.X.Count() > 0 && fits(c.X) && fits(c.Y) &&
		(gradX.Data == nil || fits(gradX)) && (gradY.Data == nil || fits(gradY))
}

// euclidean takes such a norm and its gradients. It is not done if the call is
// another, or if its sum cannot be trusted.
func (c *Call) euclidean(ctx context.Context, cotangent float64, gradX, gradY tile.Array) (norm float64, done bool, err error) {
	switch {
	case !c.isEuclidean(gradX, gradY):
		return 0, false, nil
	case c.X.ItemSize == 4:
		return euclideanOf[float32](c, gradX, gradY).run(ctx, cotangent)
	}
	return euclideanOf[float64](c, gradX, gradY).run(ctx, cotangent)
}

type euclidean[T vec.Float] struct {
	x, y []T
	// first receives x − y, and then first and second the gradients. They may be nil.
	first, second []T
	// sign is that of the first gradient.
	sign float64
}

func euclideanOf[T vec.Float](c *Call, gradX, gradY tile.Array) euclidean[T] {
	elements := func(a tile.Array) []T {
		if a.Data == nil {
			return nil
		}
		return unsafe.Slice((*T)(a.Data), a.Count())
	}
	if gradX.Data == nil {
		return euclidean[T]{elements(c.X), elements(c.Y), elements(gradY), nil, -1}
	}
	return euclidean[T]{elements(c.X), elements(c.Y), elements(gradX), elements(gradY), 1}
}

func (e euclidean[T]) run(ctx context.Context, cotangent float64) (norm float64, done bool, err error) {
	sum, err := e.inPieces(ctx, euclidean[T].squares, 0)
	if least, most := (Norm{Ord: 2}).trustedRange(unsafe.Sizeof(T(0)) == 4); err != nil || !(least < sum && sum < most) {
		return 0, err != nil, err
	}
	if norm = math.Sqrt(sum); e.first != nil {
		_, err = e.inPieces(ctx, euclidean[T].scale, T(e.sign*cotangent/norm))
	}
	return norm, true, err
}

// inPieces adds up what do returns for pieces that do not depend on the threads.
func (e euclidean[T]) inPieces(ctx context.Context, do func(e euclidean[T], from, to int, factor T) float64, factor T) (float64, error) {
	n := len(e.x)
	if n <= 2*leastPiece {
		return do(e, 0, n, factor), nil
	}
	const longestPiece = 1 << 20
	piece := min(n/(mostPieces*leastPiece)+1, longestPiece/leastPiece) * leastPiece
	sums := make([]float64, (n+piece-1)/piece)
	workers := parallel.Workers(len(sums), time.Duration(n*int(unsafe.Sizeof(factor))/bytesPerNanosecond))
	err := parallel.RunApart(ctx, workers, len(sums), func(_, k int) {
		sums[k] = do(e, k*piece, min(n, (k+1)*piece), factor)
	})
	return vec.For[float64]().Sum(sums), err
}

func (e euclidean[T]) squares(from, to int, _ T) (sum float64) {
	for ops := vec.For[T](); from < to; from += longestSum {
		x, y := e.x[from:min(to, from+longestSum)], e.y[from:]
		if e.first != nil {
			ops.Sub(e.first[from:][:len(x)], x, y[:len(x)])
		}
		sum += ops.SqGap(x, y)
	}
	return sum
}

func (e euclidean[T]) scale(from, to int, factor T) float64 {
	ops, first := vec.For[T](), e.first[from:to]
	if ops.Mul(first, first, []T{factor}); e.second != nil {
		ops.Neg(e.second[from:to], first)
	}
	return 0
}
