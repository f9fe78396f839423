package divergence

import (
	"context"
	"math"
	"time"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/schedule"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// isFused reports whether one primitive can stand in for the quick program. It takes the total
// of contiguous μ and σ against one prior in a single loop, whose divisions overlap with the rest.
func (s Spec) isFused(params Params, operands []tile.Array) bool {
	if !s.quick || !s.Total || s.Softplus || s.Arrays != 0b11 || s.Gradients != 0 && s.Gradients != 0b11 {
		return false
	}
	count, flat := contiguousLength(operands)
	return (s.Measure == GaussianKL || s.Measure == EvenJS) && params[1] > 0 &&
		flat && count > 0 && operands[0].Count() == count && operands[1].Count() == count
}

// fused holds the arguments of simd's SumGaussian.
type fused[T simd.Float] struct {
	// arrays are μ, σ and any gradients.
	arrays  [4][]T
	numbers [4]T
	js      int
	weight  float64
}

// piece is how many elements the primitive sums at once, which bounds its rounding.
const piece = 2048

func runFused[T simd.Float](ctx context.Context, measure Measure, params Params, operands []tile.Array) (float64, error) {
	f := &fused[T]{numbers: [4]T{T(params[0]), T(params[1]), T(1 / params[1]), T(params.weight())}, weight: params.weight()}
	if measure == EvenJS {
		f.js, f.weight = 1, f.weight/2
	}
	count := operands[0].Count()
	for k, a := range operands {
		f.arrays[k] = unsafe.Slice((*T)(a.Data), count)
	}
	pieces := schedule.CeilDiv(count, piece)
	if pieces <= 2 {
		return f.sum(0, pieces), ctx.Err()
	}
	// One thread gets through about 16 bytes of μ in a nanosecond, or half that for JS or with gradients.
	work := time.Duration(count * operands[0].ItemSize * len(operands) * (1 + f.js) / 32)
	totals := make([]float64, min(pieces, 64))
	err := parallel.RunApart(ctx, parallel.Workers(len(totals), work), len(totals), func(_, task int) {
		totals[task] = f.sum(pieces*task/len(totals), pieces*(task+1)/len(totals))
	})
	return simd.For[float64]().Sum(totals), err
}

// sum takes a run of pieces.
func (f *fused[T]) sum(from, to int) (total float64) {
	// A product's exponent must stay within this.
	reach := 900
	if unsafe.Sizeof(T(0)) == 4 {
		reach = 96
	}
	for at := from * piece; at < to*piece; at += piece {
		// The first ratio suggests how many can share a logarithm. Fewer do if that fails.
		_, exponent := math.Frexp(float64(f.arrays[1][at] * f.numbers[2]))
		terms := math.NaN()
		for factors := min(32, reach/(max(exponent, -exponent)+3)); math.IsNaN(terms); factors /= 4 {
			terms = 0
			// With fewer factors, sums must be shorter to round as little.
			for k, n := 0, piece/32*max(factors, 1); k < piece; k += n {
				terms += f.terms(at+k, min(n, piece-k), max(factors, 1))
			}
			if factors <= 1 {
				break
			}
		}
		total += terms * f.weight
	}
	return total
}

// terms sums those of n elements that exist.
func (f *fused[T]) terms(first, n, factors int) float64 {
	var a [4][]T
	for k, array := range f.arrays {
		a[k] = array[min(first, len(array)):min(first+n, len(array))]
	}
	return simd.For[T]().SumGaussian(a[2], a[3], a[0], a[1], f.numbers[:], f.js, factors)
}
