package structure

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// pass computes some long arrays, block by block, and sums over them. In a
// block, an array is a few vectors along the long direction, whichever that is.
type pass struct {
	moves []move
	// A block has this length, and this many vectors. The sums have this many numbers.
	length, vectors, sums int
	// products estimates the work for each row.
	products int
}

// move is what a pass does for one value in each block: load it from memory, or
// compute it and perhaps store it.
type move struct {
	value       int
	load, store bool
	// at is the value's first vector, or the start of its sums. a and b are the
	// first vectors of its operands, or -1 for small ones.
	at, a, b int
}

// A block should fill half a level-2 cache, if that leaves its length within bounds.
const cacheFloats, shortestBlock, longestBlock = 1 << 15, 176, 4096

// newPass returns the pass for some values, and notes the outputs that it stores.
func (p *Executable) newPass(wanted []int, stored []bool) (s pass) {
	needed, at := make([]bool, len(p.values)), make([]int, len(p.values))
	for k, step := range slices.Backward(p.values) {
		needed[k], at[k] = needed[k] || !stored[k] && slices.Contains(wanted, k), -1
		for _, arg := range step.Args {
			needed[arg] = needed[arg] || needed[k] && !stored[k] && p.isLong(p.values[arg].Operation)
		}
	}
	for k, step := range p.values {
		if !needed[k] {
			continue
		}
		m := move{value: k, load: stored[k], store: !stored[k] && p.isLong(step.Operation) && slices.Contains(p.outputs, k)}
		if len(step.Args) > 0 {
			m.a, m.b = at[step.Args[0]], at[step.Args[len(step.Args)-1]]
		}
		switch {
		case p.reduces(step):
			m.at, s.sums = s.sums, s.sums+max(1, step.Rows*step.Cols)
			s.products += step.Rows * step.Cols
		case isView(step.Op) && !m.load:
			m.at, at[k] = m.a, m.a
		default:
			m.at, at[k] = s.vectors, s.vectors
			s.vectors += p.width(step.Operation)
			s.products += 4 * p.width(step.Operation)
		}
		s.moves, stored[k] = append(s.moves, m), stored[k] || m.store
	}
	// An odd multiple of the alignment keeps the vectors from colliding in the cache.
	length := min(max(cacheFloats/max(1, s.vectors), shortestBlock), longestBlock, p.long+simd.PanelAlign-1)
	s.length = (length/simd.PanelAlign | 1) * simd.PanelAlign
	return s
}

var scratches = sync.Pool{New: func() any { return new([]float64) }}

// stream runs a pass. Its sums do not depend on the number of threads.
func (x *execution) stream(ctx context.Context, s pass) error {
	for len(s.moves) > 0 && s.moves[len(s.moves)-1].value >= x.failed {
		s.moves = s.moves[:len(s.moves)-1]
	}
	if len(s.moves) == 0 {
		return nil
	}
	small := make([][]float64, len(s.moves))
	for k, m := range s.moves {
		small[k] = x.coefficients(m)
	}
	blocks := (x.long + s.length - 1) / s.length
	tasks := min(blocks, max(8, min(64, (1<<18)/max(1, s.sums))))
	// A spare cache line keeps apart the sums of different workers.
	stride := s.sums + 16
	sums := make([]float64, tasks*stride)
	workers := parallel.Workers(tasks, time.Duration(x.long*s.products/8))
	err := parallel.RunApart(ctx, workers, tasks, func(_, task int) {
		scratch := scratches.Get().(*[]float64)
		defer scratches.Put(scratch)
		*scratch = slices.Grow((*scratch)[:0], s.vectors*s.length)
		b := block{execution: x, data: (*scratch)[:s.vectors*s.length], stride: s.length, sums: sums[task*stride:]}
		for k := task * blocks / tasks; k < (task+1)*blocks/tasks; k++ {
			b.first = k * s.length
			b.length = min(s.length, x.long-b.first)
			for i, m := range s.moves {
				b.do(m, small[i])
			}
		}
	})
	for task := 1; task < tasks; task++ {
		vector.Add(sums[:s.sums], sums[:s.sums], sums[task*stride:][:s.sums])
	}
	for _, m := range s.moves {
		switch step := x.values[m.value]; {
		case x.isLong(step.Operation):
		case step.Op == opRequire && sums[m.at] > 0:
			x.failed = min(x.failed, m.value)
		case step.Op == opMatMul:
			x.grids[m.value] = tabulate(step.Rows, step.Cols, func(i, j int) float64 {
				if m.a == m.b {
					i, j = max(i, j), min(i, j)
				}
				start, _ := m.band(i, step.Cols)
				return sums[start+j]
			})
		default:
			x.grids[m.value] = tabulate(step.Rows, step.Cols, func(i, j int) float64 { return sums[m.at+i+j] })
		}
	}
	return err
}

// coefficients returns the small operand of a move, with a row for each vector of the result.
func (x *execution) coefficients(m move) []float64 {
	step := x.values[m.value]
	for _, arg := range step.Args {
		if g := x.grids[arg]; !m.load && !x.isLong(x.values[arg].Operation) {
			if step.Rows == x.long {
				g = g.t()
			}
			return g.clone().Data
		}
	}
	if step.Op == opFull {
		return []float64{step.Number}
	}
	return nil
}
