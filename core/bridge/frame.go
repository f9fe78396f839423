package bridge

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
)

// scratch is memory for one call, which a small call has no time to allocate.
type scratch struct {
	arrays  []tile.Array
	numbers []float64
	layout  [2]int
}

var idleScratch = sync.Pool{New: func() any { return new(scratch) }}

// newScratch has no arrays, and count arbitrary numbers.
func newScratch(count int) *scratch {
	s := idleScratch.Get().(*scratch)
	s.resize(count)
	return s
}

func (s *scratch) resize(count int) { s.numbers = slices.Grow(s.numbers[:0], count)[:count] }

// vector views the numbers as an array.
func (s *scratch) vector() tile.Array {
	s.layout = [2]int{len(s.numbers), 8}
	return tile.Array{Data: unsafe.Pointer(unsafe.SliceData(s.numbers)), ItemSize: 8, Shape: s.layout[:1], Strides: s.layout[1:]}
}

func (s *scratch) release() {
	clear(s.arrays)
	s.arrays = s.arrays[:0]
	idleScratch.Put(s)
}

// readFrame lists the arrays of the frame at address, until release. A frame is a
// list of words: their count, and then for each array its address, item size,
// rank, shape and strides.
func readFrame(address int64) *scratch {
	s := newScratch(0)
	start := (*int)(pointer(int(address)))
	for words := unsafe.Slice(start, *start)[1:]; len(words) > 0; {
		rank, layout := words[2], words[3:]
		s.arrays = append(s.arrays, tile.Array{
			Data: pointer(words[0]), ItemSize: words[1], Shape: layout[:rank], Strides: layout[rank : 2*rank],
		})
		words = layout[2*rank:]
	}
	return s
}

// pointer converts the address of memory that the caller keeps alive.
func pointer(address int) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

// elements returns a contiguous array as a slice.
func elements[T any](a tile.Array) []T { return unsafe.Slice((*T)(a.Data), a.Count()) }
