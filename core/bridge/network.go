package bridge

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/divergence"
	"github.com/mercer-ml/mercer/core/internal/fault"
)

// Small tensors are copied side by side and run as one, which costs less than a run for each.
const (
	smallBytes  = 8 << 10
	packedBytes = 32 << 10
)

// mostOperands counts μ, ρ, a prior's two arguments for each weight, and two outputs.
const mostOperands = 6

// tensor has the addresses of contiguous operands.
type tensor struct {
	length    int
	addresses [mostOperands]int
}

// network is the memory of one call of runEach.
type network struct {
	loss *lossProgram
	// count is how many operands a tensor has.
	count    int
	operands []tile.Array
	params   divergence.Params
	// length and itemSize are the shape and the strides of the operands.
	length, itemSize [1]int
	packed           [mostOperands][packedBytes / 8]float64
}

var idleNetworks = sync.Pool{New: func() any { return new(network) }}

func init() {
	register("loss.network", func(body string) handler {
		loss := decodeLoss(body)
		return handlerFunc(func(ctx context.Context, arrays []tile.Array) string {
			return strconv.FormatFloat(runEach(ctx, loss, elements[float64](arrays[0]), elements[int](arrays[1])), 'g', -1, 64)
		})
	})
}

// runEach runs a divergence on each tensor of a network, with noise of its own, and
// returns the sum of the totals. params has a row for each tensor, or one for all.
// words has the numbers of tensors and of those rows, the item size, the tensors'
// lengths, the addresses of each one's inputs, and those of each one's outputs.
func runEach(ctx context.Context, loss *lossProgram, params []float64, words []int) (sum float64) {
	count, paramRows, itemSize, words := words[0], words[1], words[2], words[3:]
	n := idleNetworks.Get().(*network)
	defer idleNetworks.Put(n)
	n.loss, n.itemSize[0] = loss, itemSize

	inputs, outputs := words[count:][:loss.inputs()*count], words[(1+loss.inputs())*count:]
	n.count = loss.inputs() + len(outputs)/count
	bytes := func(k int) int { return words[k] * itemSize }
	paramsOf := func(k int) []float64 { return rowOf(params, k%paramRows, paramRows) }
	tensorOf := func(k int) tensor {
		t := tensor{length: words[k]}
		copy(t.addresses[copy(t.addresses[:], rowOf(inputs, k, count)):], rowOf(outputs, k, count))
		return t
	}
	var group [32]tensor
	for first := 0; first < count; {
		members, room := append(group[:0], tensorOf(first)), packedBytes-bytes(first)
		n.params = append(n.params[:0], paramsOf(first)...)
		for k := first + 1; k < count && max(bytes(first), bytes(k)) <= smallBytes; k++ {
			if room -= bytes(k); room < 0 || !slices.Equal(n.params, paramsOf(k)) {
				break
			}
			members = append(members, tensorOf(k))
		}
		n.params.Step(first)
		sum, first = sum+fault.Must(n.runTogether(ctx, members)), first+len(members)
	}
	return sum
}

func (n *network) runTogether(ctx context.Context, members []tensor) (float64, error) {
	if len(members) == 1 {
		return n.run(ctx, members[0].length, func(k int) unsafe.Pointer { return pointer(members[0].addresses[k]) })
	}
	start := func(k int) unsafe.Pointer { return unsafe.Pointer(&n.packed[k]) }
	// each visits the memory of one operand in each member, and its place in the packed one.
	each := func(k int, visit func(own, packed []byte)) (length int) {
		packed := unsafe.Slice((*byte)(start(k)), packedBytes)
		for _, t := range members {
			visit(unsafe.Slice((*byte)(pointer(t.addresses[k])), t.length*n.itemSize[0]), packed[length*n.itemSize[0]:])
			length += t.length
		}
		return length
	}
	length := 0
	for k := range n.loss.inputs() {
		length = each(k, func(own, packed []byte) { copy(packed, own) })
	}
	total, err := n.run(ctx, length, start)
	for k := n.loss.inputs(); k < n.count; k++ {
		each(k, func(own, packed []byte) { copy(own, packed) })
	}
	return total, err
}

func (n *network) run(ctx context.Context, length int, start func(int) unsafe.Pointer) (float64, error) {
	n.length[0], n.operands = length, n.operands[:0]
	for k := range n.count {
		n.operands = append(n.operands, tile.Array{Data: start(k), ItemSize: n.itemSize[0], Shape: n.length[:], Strides: n.itemSize[:]})
	}
	defer clear(n.operands)
	return n.loss.Run(ctx, n.params, n.operands...)
}

func rowOf[T any](table []T, k, rows int) []T {
	width := len(table) / rows
	return table[k*width:][:width]
}
