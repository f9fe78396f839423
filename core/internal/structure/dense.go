package structure

import (
	"context"
	"slices"
	"time"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/parallel"
)

// A dense program factorises a large matrix, or uses its factor, on a few columns. Its
// passes over memory cost nearly as much as its arithmetic, so each large result is
// computed in the output that it becomes.

// fewColumns is the most right-hand sides of a dense program.
const fewColumns = 16

func isLarge(step Operation) bool { return min(step.Rows, step.Cols) > fewColumns }

// placeDense returns, for each value, the position of the output in whose memory it is
// computed, or -1. It returns nil unless the program is dense.
func (p *Executable) placeDense() []int {
	if p.longest() <= eagerSize {
		return nil
	}
	homes := make([]int, len(p.values))
	for k := range homes {
		homes[k] = -1
		if k >= p.inputs && isLarge(p.values[k].Operation) {
			homes[k] = slices.Index(p.outputs, k)
		}
	}
	for k, step := range slices.Backward(p.values) {
		large := func(arg int) bool { return isLarge(p.values[arg].Operation) }
		switch {
		case step.Op == opTake || step.Op == opUnless || step.Op != opRequire && step.Rows*step.Cols == 0:
			return nil
		case step.Op == opInput || isView(step.Op):
		case !large(k):
			reads := []Primitive{opMatMul, opDiagonal, opSolveLower, opSolveUpper}
			if slices.ContainsFunc(step.Args, large) && !slices.Contains(reads, step.Op) {
				return nil
			}
		case homes[k] < 0:
			return nil
		case step.Op == opMultiply && slices.Contains(step.Dead, step.Args[0]) && !large(step.Args[1]):
			homes[step.Args[0]] = homes[k]
		case step.Op == opMatMul && !slices.ContainsFunc(step.Args, large):
		case step.Op != opCholesky && step.Op != opInvertSquared:
			return nil
		}
	}
	return homes
}

func (p *Executable) factorizes() bool {
	return slices.ContainsFunc(p.values, func(step Instruction) bool { return step.Op == opCholesky })
}

// inBands calls do on consecutive rows of g that stay in the cache, on all cores.
func inBands(ctx context.Context, g *grid, do func(first, last int)) {
	const height, entriesPerNanosecond = 32, 2
	bands := (g.Rows + height - 1) / height
	workers := parallel.Workers(bands, time.Duration(g.Rows*g.Cols/entriesPerNanosecond))
	fault.Check(parallel.RunApart(ctx, workers, bands, func(_, band int) {
		do(band*height, min((band+1)*height, g.Rows))
	}))
}

// assignLower sets g, which is stored by rows, to the lower triangle of a square matrix.
func (g *grid) assignLower(ctx context.Context, from *grid) {
	inBands(ctx, g, func(first, last int) {
		g.t().rowRange(0, last).t().rowRange(first, last).assign(from.t().rowRange(0, last).t().rowRange(first, last))
		for i := first; i < last; i++ {
			clear(g.row(i)[i+1:])
		}
	})
}
