// Package cuda writes a formula program as CUDA C++, and says how to launch it.
// It calls nothing of NVIDIA's: the host compiles the source with NVRTC.
//
// The loops are written by hand, in pass.cuh and totals.cuh. This package fills in
// their constants, and one straight-line function for each stage of the schedule.
// A call is one pass over the pairs, or two if it has sums both for rows and for
// columns, and then one block that finishes any totals. How the work is cut depends
// only on the program and the shapes, so sums are joined in a fixed order.
package cuda

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/schedule"
)

type expr = *formula.Expr

// Each column of a point is a variable in the source, so these bound the time to
// compile it, and what a thread spills from its registers.
const (
	maxWidth      = 64
	maxOperations = 20_000
	// maxHeld bounds the values of one point that its pairs read, and twice that the
	// totals. Both must fit into 48 KB of shared memory.
	maxHeld = 128
)

// maxWords keeps a launch within CUDA's 32 KB of arguments.
// Only segments can exceed it, given the limits on numbers and on arrays.
const maxWords, maxArrays = 3900, 48

// Module is a program that has been analysed. It is safe for concurrent use.
type Module struct {
	*schedule.Schedule
	program *formula.Program
	call    schedule.Call
	// Host computes the numbers that each launch is given. It is nil if there are none.
	Host *formula.Program

	// numbers and totals say where an expression's columns start among all of their kind.
	numbers, totals         map[expr]int
	numberCount, totalCount int
	// inputs gives the position of an array, or that of a parameter among the tensors, by its Index.
	inputs map[int]int
	passes []*pass
}

// pass is the part of a program that one launch computes.
type pass struct {
	// own is the axis along which the threads must lie, or Pairs if either will do.
	own formula.Axes
	// outputs are positions among the program's, and totals are sums over all points.
	outputs []int
	totals  []expr
}

// New analyses p. It returns nil if p is too large for this back end.
func New(p *formula.Program, call schedule.Call) *Module {
	m := &Module{
		Schedule: schedule.New(p.Primitive()), program: p, call: call,
		numbers: map[expr]int{}, totals: map[expr]int{}, inputs: map[int]int{},
	}
	if len(p.Arrays) == 0 || m.isTooLarge() {
		return nil
	}
	for k, array := range p.Arrays {
		m.inputs[array.Index] = k
	}
	for k, position := range call.Tensors {
		m.inputs[p.Params[position].Input.Index] = k
	}

	host := schedule.NewHost(p.Params, m.Outputs, call)
	// Constants are better written into the source.
	host.Results = slices.DeleteFunc(host.Results, func(e expr) bool { return e.Op == formula.OpConst })
	for _, e := range host.Results {
		m.numbers[e], m.numberCount = m.numberCount, m.numberCount+e.Width
	}
	m.Host = host.Program()
	m.divide()
	if m.numberCount > maxWords/2 || len(p.Arrays) > maxArrays || m.totalCount > 2*maxHeld {
		return nil
	}
	return m
}

func (m *Module) isTooLarge() bool {
	operations, isHeld := 0, map[expr]bool{}
	var held [formula.Pairs + 1]int
	for _, e := range m.Exprs {
		for _, arg := range e.Args {
			if (e.Axes == formula.Pairs || e.Op.Reduces()) && !isHeld[arg] {
				isHeld[arg], held[arg.Axes] = true, held[arg.Axes]+arg.Width
			}
		}
		// The parameters' gradients are one wide output, which no thread loops over.
		if operations += e.Width; e.Width > maxWidth && e.Axes != formula.Fixed {
			return true
		}
	}
	return operations > maxOperations || max(held[formula.Rows], held[formula.Cols]) > maxHeld
}

// divide assigns the outputs and totals to passes.
func (m *Module) divide() {
	var byAxes [formula.Pairs + 1]pass
	for k, e := range m.Outputs {
		byAxes[e.Axes].outputs = append(byAxes[e.Axes].outputs, k)
	}
	for _, e := range m.Exprs {
		if e.Op.Reduces() && e.Axes == formula.Fixed {
			m.totals[e], m.totalCount = m.totalCount, m.totalCount+e.Width
			byAxes[e.Args[0].Axes].totals = append(byAxes[e.Args[0].Axes].totals, e)
		}
	}
	for _, own := range []formula.Axes{formula.Rows, formula.Cols, formula.Pairs} {
		switch p := &byAxes[own]; {
		case len(p.outputs)+len(p.totals) == 0:
		case own == formula.Pairs && len(m.passes) > 0:
			// Work on pairs joins a pass that visits them anyway.
			last := m.passes[len(m.passes)-1]
			last.outputs, last.totals = append(last.outputs, p.outputs...), append(last.totals, p.totals...)
		default:
			p.own = own
			m.passes = append(m.passes, p)
		}
	}
}

func (m *Module) uses(wanted func(e expr) bool) bool { return slices.ContainsFunc(m.Exprs, wanted) }

func (m *Module) usesOp(op formula.Op) bool { return m.uses(func(e expr) bool { return e.Op == op }) }

// TakesMaximum reports whether the program's reductions are maxima. They are
// never mixed with sums.
func (m *Module) TakesMaximum() bool { return m.usesOp(formula.OpGreatest) }

func (m *Module) draws() bool { return m.usesOp(formula.OpUniform) || m.usesOp(formula.OpNormal) }

// needsMirror reports whether a symmetric matrix might round differently on the two
// sides of its diagonal. It cannot if pairs see their points only through distances
// and dot products between the same features of both.
func (m *Module) needsMirror() bool {
	if !m.program.Symmetric || m.Outputs[0].Axes != formula.Pairs {
		return false
	}
	twins := map[[2]expr]bool{}
	var areTwins func(a, b expr) bool
	areTwins = func(a, b expr) bool {
		if a.Axes == formula.Fixed || b.Axes == formula.Fixed {
			return a == b
		}
		answer, found := twins[[2]expr{a, b}]
		if !found {
			answer = a.Op == b.Op && slices.Equal(a.Columns, b.Columns) && slices.EqualFunc(a.Args, b.Args, areTwins) &&
				(a.Op != formula.OpInput || len(m.program.Arrays) == 2)
			twins[[2]expr{a, b}] = answer
		}
		return answer
	}
	return m.uses(func(e expr) bool {
		if e.Axes == formula.Pairs && (e.Op == formula.OpSqDist || e.Op == formula.OpDot) {
			return !areTwins(e.Args[0], e.Args[1])
		}
		return e.Axes == formula.Pairs && slices.ContainsFunc(e.Args, func(arg expr) bool {
			return arg.Axes == formula.Rows || arg.Axes == formula.Cols
		})
	})
}
