package statespace

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/cache"
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/markov"
	"github.com/mercer-ml/mercer/core/kernel"
)

// mostStates bounds the length of the state. A step has about its square of operations.
const mostStates = 128

// model is the state-space model of all kernels of one shape, with its programs.
type model struct {
	markov.Model
	graph *formula.Graph
	// The model's formulas are of two successive times, and of a parameter for each
	// of the kernel's slots.
	before, time *formula.Expr
	params       []*formula.Expr
	// addends has the observation of each of the kernel's addends.
	addends []markov.Vector
	// pivot is the entry of the state that is the process itself, or −1.
	pivot int

	// building guards the graph and the programs, which are built on first use.
	building sync.Mutex
	programs [programKinds]*program
}

// process is a model with values for its parameters.
type process struct {
	*model
	nodes  []*algebra.Node
	values []float64
}

var models cache.Cache[string, model]

// processOf returns k as a process on one column, and whether it is one.
func processOf(k kernel.Kernel) (p process, ok bool) {
	tree := evaluate.Expression(k).Tree(false)
	p.nodes = tree.Nodes()
	key, counts := tree.Shape(), map[*algebra.Node]int{}
	for _, n := range p.nodes {
		if !mayHaveModel(n) {
			return p, false
		}
		if n.Kind == algebra.Periodic {
			counts[n] = harmonicCount(n.Kids()[0])
			key += fmt.Sprint(" ", counts[n])
		}
	}
	for _, slot := range algebra.Slots(p.nodes) {
		p.values = append(p.values, p.nodes[slot.Node].Args[slot.Arg].Values[0])
	}
	if p.model = models.Get(key); p.model == nil {
		// The programs of the largest model take about a quarter of the budget.
		const leastCost, budget = 256, 4 * mostStates * mostStates
		p.model = newModel(p.nodes, counts)
		models.Put(key, p.model, max(p.Size()*p.Size(), leastCost), budget)
	}
	return p, p.Size() > 0
}

// mayHaveModel rules out most kernels at a glance. A negative term is no process by itself.
func mayHaveModel(n *algebra.Node) bool {
	if len(n.Args) > len(n.Kind.Args) || slices.ContainsFunc(n.Args, func(a algebra.Arg) bool { return len(a.Values) != 1 }) {
		return false
	}
	switch n.Kind {
	case algebra.Scaled, algebra.Divided:
		return n.Args[0].Values[0] >= 0
	case algebra.Zero, algebra.One, algebra.Sum, algebra.Product, algebra.Shifted, algebra.Stretched, algebra.Selected, algebra.Periodic:
		return true
	}
	return n.Kind.Markov != nil || n.Kind.Harmonics != nil
}

// harmonicCount returns how many harmonics n has on a circle, or 0 if it has no series.
func harmonicCount(n *algebra.Node) int {
	length := 1.0
	for ; n.Kind == algebra.Scaled || n.Kind == algebra.Divided || n.Kind == algebra.Stretched; n = n.Kids()[0] {
		if n.Kind == algebra.Stretched {
			length *= n.Args[0].Values[0]
		}
	}
	if n.Kind.Harmonics == nil {
		return 0
	}
	// Rounding up saves compiling at every step of a fit.
	return n.Kind.Harmonics.Count(math.Abs(length), mostStates) | 1
}

// newModel returns one of size 0 if the kernel has none.
func newModel(nodes []*algebra.Node, counts map[*algebra.Node]int) *model {
	m := &model{graph: formula.NewGraph()}
	b := builder{model: m, counts: counts, inputs: map[argument]*formula.Expr{}}
	for _, slot := range algebra.Slots(nodes) {
		param := m.graph.Input(formula.Fixed, 1)
		m.params, b.inputs[argument{nodes[slot.Node], slot.Arg}] = append(m.params, param), param
	}
	m.before, m.time = m.graph.Input(formula.Rows, 1), m.graph.Input(formula.Rows, 1)
	addends := b.addends(nodes[len(nodes)-1], distance.Of(m.before), distance.Of(m.time))
	m.Model = markov.Sum(addends...)
	first := 0
	for _, addend := range addends {
		own := make(markov.Vector, m.Size())
		first += copy(own[first:], addend.Observation)
		m.addends = append(m.addends, own)
	}
	if m.pivot = slices.IndexFunc(m.Observation, func(e *formula.Expr) bool { return e != nil && e.Is(1) }); m.pivot >= 0 {
		for k, own := range m.addends {
			m.addends[k] = own.Aligned(m.pivot, m.Observation)
		}
		m.Model = m.Aligned(m.pivot, markov.NewVector(m.Size(), m.observedBefore))
	}
	return m
}

// observedBefore returns an entry of the observation at the time before.
func (m *model) observedBefore(i int) *formula.Expr {
	if m.Observation[i] == nil {
		return nil
	}
	return m.graph.Rewrite(m.Observation[i:i+1], func(e *formula.Expr, _ []*formula.Expr) *formula.Expr {
		if e == m.time {
			return m.before
		}
		return nil
	})[0]
}

type argument struct {
	node *algebra.Node
	k    int
}

// builder is the compiler that kernels state their models to. They need no more of
// one than their parameters.
type builder struct {
	algebra.Compiler
	*model
	counts map[*algebra.Node]int
	inputs map[argument]*formula.Expr
}

func (b builder) Graph() *formula.Graph                      { return b.graph }
func (b builder) Input(n *algebra.Node, k int) *formula.Expr { return b.inputs[argument{n, k}] }

// addends returns a model for each of solver.Addends, or nil if one has none or they
// are too large.
func (b builder) addends(n *algebra.Node, x, y distance.Points) (addends []markov.Model) {
	one := markov.Vector{b.graph.Const(1)}
	switch n.Kind {
	case algebra.Zero:
		return []markov.Model{{}}
	case algebra.One:
		return []markov.Model{markov.Static(one, one)}
	case algebra.Sum:
		for _, term := range n.Operands(algebra.Sum) {
			own := b.addends(term, x, y)
			if addends = append(addends, own...); own == nil || sizeOf(addends) > mostStates {
				return nil
			}
		}
		return addends
	case algebra.Product:
		product := markov.Static(one, one)
		for _, factor := range n.Operands(algebra.Product) {
			own := b.addends(factor, x, y)
			if own == nil || product.Size()*sizeOf(own) > mostStates {
				return nil
			}
			product = markov.Product(product, markov.Sum(own...))
		}
		return []markov.Model{product}
	case algebra.Scaled, algebra.Divided:
		for _, addend := range b.addends(n.Kids()[0], x, y) {
			addends = append(addends, addend.Scaled(b.scale(n)))
		}
		return addends
	case algebra.Shifted:
		return b.addends(n.Kids()[0], x.Shift(b.Input(n, 0)), y.Shift(b.Input(n, 0)))
	case algebra.Stretched:
		return b.addends(n.Kids()[0], x.Stretch(b.Input(n, 0), false), y.Stretch(b.Input(n, 0), false))
	case algebra.Selected:
		return b.addends(n.Kids()[0], x.Select(n.Args[0].Ints()), y.Select(n.Args[0].Ints()))
	case algebra.Periodic:
		if count := b.counts[n]; count > 0 && 2*count < mostStates {
			return []markov.Model{markov.Periodic(y.Phase(b.Input(n, 0)), b.harmonicWeights(n.Kids()[0], one[0], count))}
		}
		return nil
	}
	if n.Kind.Markov != nil {
		if own := n.Kind.Markov(algebra.Scope{Node: n, X: x, Y: y, Compiler: b}); own != nil {
			return []markov.Model{*own}
		}
	}
	return nil
}

func (b builder) scale(n *algebra.Node) *formula.Expr {
	if n.Kind == algebra.Divided {
		return b.Input(n, 0).Inv()
	}
	return b.Input(n, 0)
}

// harmonicWeights follows the same path as harmonicCount.
func (b builder) harmonicWeights(n *algebra.Node, length *formula.Expr, count int) markov.Vector {
	switch n.Kind {
	case algebra.Scaled, algebra.Divided:
		return b.harmonicWeights(n.Kids()[0], length, count).Scaled(b.scale(n))
	case algebra.Stretched:
		return b.harmonicWeights(n.Kids()[0], length.Mul(b.Input(n, 0)), count)
	}
	return n.Kind.Harmonics.Weights(length, count)
}

func sizeOf(addends []markov.Model) (size int) {
	for _, addend := range addends {
		size += addend.Size()
	}
	return size
}

// byValues turns derivatives by the model's parameters into those by the kernel's values,
// of which one may fill several slots.
func (p process) byValues(byParams []float64) []float64 {
	params, ofSlot := algebra.Params(p.nodes)
	gradient := make([]float64, len(params))
	for slot, derivative := range byParams {
		gradient[ofSlot[slot]] += derivative
	}
	return gradient
}
