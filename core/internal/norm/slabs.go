package norm

import (
	"context"
	"slices"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
)

// slabGroups keeps a slab's sums, and for short groups its elements, in the caches.
const slabGroups = 1 << 16

// eachSlab lays out the slabs of arrays in turn, and visits each with the number
// of its first group. The layout must be that of arrays.
func (w *work) eachSlab(arrays operandSet, first int, visit func(first int) error) error {
	if w.groups <= slabGroups {
		return visit(first)
	}
	// Cutting the outermost dimension keeps a slab's groups consecutive.
	back, size := 0, 1
	for k := range max(len(arrays[ofX].Shape), len(arrays[ofY].Shape)) {
		if n := max(extent(arrays[ofX], k), extent(arrays[ofY], k)); n > 1 && w.reduced>>k&1 == 0 {
			back, size = k, n
		}
	}
	inner := w.groups / size
	step := max(1, slabGroups/inner)
	for from := 0; from < size; from += step {
		for k, a := range arrays {
			w.arrays[k] = cut(a, back, from, min(step, size-from))
		}
		w.arrange(w.reduced, &w.arrays)
		if err := w.eachSlab(w.arrays, first+from*inner, visit); err != nil {
			return err
		}
	}
	return nil
}

// eachSlabOfGradients is eachSlab for visits that write gradients. Where several
// slabs share an input's elements, it adds up what they write.
func (w *work) eachSlabOfGradients(visit func(first int) error) error {
	var shared []int
	for _, k := range []int{ofGradX, ofGradY, ofGradW} {
		broadcasts := func(d dimension) bool { return !d.reduced && d.strides[k] == 0 }
		if w.groups > slabGroups && w.arrays[k].Data != nil && slices.ContainsFunc(w.dims, broadcasts) {
			shared = append(shared, k)
			if err := fill(w.ctx, w.withParts(k), 0); err != nil {
				return err
			}
		}
	}
	if shared == nil {
		return w.eachSlab(w.arrays, 0, visit)
	}

	var memory [ofGroups][]float64
	return w.eachSlab(w.arrays, 0, func(first int) error {
		var totals, shares [ofGroups]tile.Array
		imaginary := w.imaginary
		for _, k := range shared {
			totals[k] = w.withParts(k)
			memory[k] = grown(memory[k], totals[k].Count()*totals[k].ItemSize/8+1)
			shares[k] = tile.Contiguous(unsafe.Pointer(&memory[k][0]), totals[k].ItemSize, totals[k].Shape)
			w.arrays[k].Data, w.arrays[k].Strides, w.imaginary[k] = shares[k].Data, shares[k].Strides, shares[k].ItemSize
		}
		w.arrange(w.reduced, &w.arrays)
		err := visit(first)
		w.imaginary = imaginary
		for _, k := range shared {
			if err == nil {
				err = passes.Of(pass{job: addArrays}).Run(w.ctx, nil, totals[k], shares[k], totals[k])
			}
		}
		return err
	})
}

// hasParts reports whether an operand has real and imaginary parts. Weights are always real.
func (w *work) hasParts(operand int) bool { return w.Complex && operand%inputs != ofW }

// withParts returns an operand with the dimension of real and imaginary parts, if it had one.
func (w *work) withParts(operand int) tile.Array {
	a := w.arrays[operand]
	if rank := len(a.Shape); w.hasParts(operand) {
		a.Shape, a.Strides = append(a.Shape[:rank:rank], 2), append(a.Strides[:rank:rank], w.imaginary[operand])
	}
	return a
}

// extent returns the size of the dimension that has back more behind it.
func extent(a tile.Array, back int) int {
	if at := len(a.Shape) - 1 - back; at >= 0 {
		return a.Shape[at]
	}
	return 1
}

// cut returns n places of that dimension, unless a broadcasts along it.
func cut(a tile.Array, back, from, n int) tile.Array {
	if extent(a, back) != 1 {
		at := len(a.Shape) - 1 - back
		a.Data, a.Shape = unsafe.Add(a.Data, from*a.Strides[at]), slices.Clone(a.Shape)
		a.Shape[at] = n
	}
	return a
}

// skip moves a contiguous array on by n elements, if it has data.
func skip(a tile.Array, n int) tile.Array {
	if a.Data != nil {
		a.Data = unsafe.Add(a.Data, n*a.ItemSize)
	}
	return a
}

// fill sets all of a, if it has data.
func fill(ctx context.Context, a tile.Array, value float64) error {
	if a.Data == nil {
		return nil
	}
	return passes.Of(pass{job: fillArray}).Run(ctx, []float64{value}, a)
}
