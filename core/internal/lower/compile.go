package lower

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/memory"
)

// maxFormula bounds the operations in a formula. Derivatives of nested products
// can grow it far beyond the size of the expression. Each operation may take
// operationBytes, with its gradient and its copies in a host.
const maxFormula, operationBytes = 1_000_000, 10_000

// compiler writes an expression as one formula, and then cuts that into steps at the calls.
type compiler struct {
	Request
	graph *formula.Graph
	plan  Plan

	// position has each node's place in the listing. The next three link parameters and
	// their slots, and lowered has the formula of each node at the points that it has met.
	position map[*algebra.Node]int
	params   []formula.Param
	paramAt  map[algebra.Slot]*formula.Expr
	slotOf   map[*formula.Expr]int
	lowered  map[application]*formula.Expr

	// In a matrix, x varies along the rows and y along the columns. yRows is y varying along
	// the rows, as a call or a program of single points takes it. It is x if they are the same.
	x, y, yRows *formula.Expr
	registers   map[*formula.Expr]int
	// expected has the width of each register that a call of points fills.
	expected     map[int]int
	requirements []requirement
	objects
}

type application struct {
	node *algebra.Node
	x, y distance.Points
}

// requirement is a condition on the inputs. It is met where offence is 0.
type requirement struct {
	offence   *formula.Expr
	complaint string
}

// Compile plans a request on the last of nodes, which list an expression kids first.
// observed has what the present evaluation has seen of users' functions so far.
func Compile(nodes []*algebra.Node, request Request, guesses Widths, observed []Observation) (_ *Plan, err error) {
	defer fault.Recover(&err)
	c := newCompiler(nodes, request, newObjects(guesses, observed))
	err = c.compile(nodes[len(nodes)-1])
	if err != nil && (len(c.guessed) == 0 || errors.Is(err, fault.ErrInternal)) {
		return nil, err
	}
	if err != nil {
		// A wrong guess may be the cause. This plan only observes the calls.
		for _, call := range c.guessed {
			c.store(c.toRows(call))
		}
	}
	if c.stage(); err != nil {
		c.plan.Steps, c.plan.Result = append(c.plan.Steps, Step{Expect: []int{unmet}}), Result{}
	}
	c.plan.markActive(request.Gradient)
	c.plan.Widths = c.widths
	return &c.plan, nil
}

func newCompiler(nodes []*algebra.Node, request Request, o objects) *compiler {
	g := formula.NewGraph()
	c := &compiler{
		Request: request, graph: g, objects: o, expected: map[int]int{},
		position: map[*algebra.Node]int{}, paramAt: map[algebra.Slot]*formula.Expr{},
		slotOf: map[*formula.Expr]int{}, lowered: map[application]*formula.Expr{},
	}
	g.Limit(int(min(maxFormula, memory.Limit()/operationBytes)))
	for k, n := range nodes {
		c.position[n] = k
	}
	for k, slot := range algebra.Slots(nodes) {
		n := nodes[slot.Node]
		input, spec := g.Input(formula.Fixed, n.Args[slot.Arg].Width()), n.Spec(slot.Arg)
		c.params = append(c.params, formula.Param{Input: input, Name: spec.Name, Domain: n.Domain(slot.Arg)})
		c.paramAt[slot], c.slotOf[input] = input, k
	}

	c.x, c.yRows = g.Input(formula.Rows, request.X), g.Input(formula.Rows, request.Y)
	if request.Same {
		c.yRows = c.x
	}
	if c.y = c.yRows; request.Job != Elwise {
		c.y = g.Input(formula.Cols, c.yRows.Width)
	}
	c.registers = map[*formula.Expr]int{c.yRows: Y}
	c.registers[c.x] = X
	return c
}

func (c *compiler) compile(root *algebra.Node) (err error) {
	defer fault.Recover(&err)
	x, y := distance.Of(c.x), distance.Of(c.y)
	x.Original, y.Original = c.Same || c.Apart, c.Same || c.Apart
	if !root.Has(algebra.TwoWidths) {
		distance.CheckWidths(x, y)
	}
	e := c.unmarked(c.Lower(root, x, y))
	fault.Check(c.deferred)
	for _, r := range c.requirements {
		if r.offence = c.toRows(r.offence); c.registers[r.offence] == 0 {
			c.plan.Steps[c.store(r.offence)-Given].Complaint = r.complaint
		}
	}

	if c.Job == Elwise {
		c.plan.Result.Array = c.output(e.Spread(formula.Rows, 1), c.x, c.y)
		return nil
	}
	if (c.Job == Matrix || c.Job == MatVec) && c.outputStructure(e) {
		return nil
	}
	e = e.Spread(formula.Pairs, 1)
	if c.Job == MatVec || c.Job == DenseMatVec {
		v := c.graph.Input(formula.Cols, c.V)
		c.registers[v] = V
		c.plan.Result.Array = c.output(e.Apply(v), c.x, c.y)
		return nil
	}
	outputs := []*formula.Expr{e}
	if c.Directions != "" {
		var directions []formula.Direction
		fault.Check(json.Unmarshal([]byte(c.Directions), &directions))
		outputs = (&formula.Program{Params: c.params, Outputs: outputs}).Jacobian(directions, c).Outputs
	}
	c.plan.Result.Array = c.addProgram(outputs, c.x, c.y)
	program := c.plan.Steps[len(c.plan.Steps)-1].Program
	program.Symmetric = c.Same && root.Has(algebra.Symmetric)
	return nil
}

func (c *compiler) Graph() *formula.Graph { return c.graph }

func (c *compiler) Require(offence *formula.Expr, complaint string) {
	c.requirements = append(c.requirements, requirement{offence, complaint})
}

func (c *compiler) Input(n *algebra.Node, k int) *formula.Expr {
	return c.paramAt[algebra.Slot{Node: c.position[n], Arg: k}]
}

func (c *compiler) Lower(n *algebra.Node, x, y distance.Points) *formula.Expr {
	key := application{n, x, y}
	if c.lowered[key] == nil {
		e, err := c.attempt(n, x, y)
		// A wrongly guessed width may be the cause. Going on finds the other calls, so
		// that one run of them corrects every guess.
		if err != nil {
			if len(c.guessed) == 0 || errors.Is(err, fault.ErrInternal) {
				fault.Raise(err)
			}
			e, c.deferred = c.graph.Const(0), cmp.Or(c.deferred, err)
		}
		c.lowered[key] = e
	}
	return c.lowered[key]
}

func (c *compiler) attempt(n *algebra.Node, x, y distance.Points) (_ *formula.Expr, err error) {
	defer fault.Recover(&err)
	return n.Kind.Lower(algebra.Scope{Node: n, X: x, Y: y, Compiler: c}), nil
}

// output adds the program for a part of the result, and returns its register.
// The shaping arrays come first among its inputs even if it does not read them,
// because the host takes the output's shape from them.
func (c *compiler) output(e *formula.Expr, shaping ...*formula.Expr) int {
	return c.addProgram([]*formula.Expr{e}, shaping...)
}

// store returns the register that holds e, an expression of row points or a call.
func (c *compiler) store(e *formula.Expr) int {
	register, ok := c.registers[e]
	if ok {
		return register
	}
	if call := c.calls[e]; call != nil {
		register = c.addCall(call)
	} else {
		register = c.output(e)
	}
	c.registers[e] = register
	return register
}

func (c *compiler) addProgram(outputs []*formula.Expr, arrays ...*formula.Expr) int {
	shaping := slices.Compact(arrays)
	arrays = shaping
	var step Step
	var params []formula.Param
	for _, input := range formula.Sorted(outputs...) {
		if slot, ok := c.slotOf[input]; ok {
			step.Params = append(step.Params, slot)
		} else if input.Op == formula.OpInput && !slices.Contains(shaping, input) {
			arrays = append(arrays, input)
		}
	}
	slices.Sort(step.Params)
	for _, slot := range step.Params {
		params = append(params, c.params[slot])
	}
	for _, array := range arrays {
		if _, ok := c.registers[array]; !ok && array.Axes == formula.Cols {
			array = c.toRows(array)
		}
		step.Inputs = append(step.Inputs, c.store(array))
	}
	step.Program = formula.NewProgram(params, arrays, outputs...)
	return c.addStep(step)
}

func (c *compiler) addStep(step Step) int {
	c.plan.Steps = append(c.plan.Steps, step)
	return Given + len(c.plan.Steps) - 1
}
