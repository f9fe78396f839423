package lower

import (
	"encoding/json"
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

	// position has each node's place in the listing. The next three link parameters and
	// their slots, and lowered has the formula of each node at the points that it has met.
	position map[*algebra.Node]int
	params   []formula.Param
	paramAt  map[algebra.Slot]*formula.Expr
	slotOf   map[*formula.Expr]int
	lowered  map[application]*formula.Expr

	// In a matrix, x varies along the rows and y along the columns. yRows is y varying along
	// the rows, as a call or a program of single points takes it. It is x if they are the same.
	x, y, yRows  *formula.Expr
	requirements []requirement
	calls

	registers  []register
	registerOf map[*formula.Expr]int
	// answered has the registers of earlier rounds' steps, by digest.
	answered map[string]int
	// roundStart is the register of the round's first step.
	roundStart int
	// These become the fields of the Round.
	report    []int
	output    *Step
	structure Structure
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

func newCompiler(nodes []*algebra.Node, request Request) *compiler {
	g := formula.NewGraph()
	c := &compiler{
		Request: request, graph: g, calls: newCalls(), answered: map[string]int{},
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
	c.registers, c.registerOf = []register{X: {value: c.x}, Y: {value: c.yRows}, Probe: {}}, map[*formula.Expr]int{c.yRows: Y}
	c.registerOf[c.x] = X
	return c
}

// compile adds the steps of the result, unless it had to guess a width.
func (c *compiler) compile(root *algebra.Node) (err error) {
	defer fault.Recover(&err)
	x, y := distance.Of(c.x), distance.Of(c.y)
	x.Original, y.Original = c.Same || c.Apart, c.Same || c.Apart
	if !root.Has(algebra.TwoWidths) {
		distance.CheckWidths(x, y)
	}
	e := c.unmarked(c.Lower(root, x, y))
	if c.guessed != nil {
		return nil
	}
	checked := map[*formula.Expr]bool{}
	for _, r := range c.requirements {
		if offence := c.toRows(r.offence); !checked[offence] {
			step := c.program([]*formula.Expr{offence})
			step.Complaint, checked[offence] = r.complaint, true
			c.addStep(step, offence)
		}
	}
	if (c.Job == Matrix || c.Job == MatVec) && c.addStructure(e) {
		return nil
	}
	output := c.program(c.outputs(e), c.x, c.y)
	output.Program.Symmetric = (c.Job == Matrix || c.Job == Dense) && c.Same && root.Has(algebra.Symmetric)
	c.output = &output
	return nil
}

// outputs returns what the job makes of the kernel's formula.
func (c *compiler) outputs(e *formula.Expr) []*formula.Expr {
	if c.Job == Elwise {
		return []*formula.Expr{e.Spread(formula.Rows, 1)}
	}
	outputs := []*formula.Expr{e.Spread(formula.Pairs, 1)}
	if c.Job == MatVec || c.Job == DenseMatVec {
		v := c.graph.Input(formula.Cols, c.V)
		c.registerOf[v], outputs[0] = V, outputs[0].Apply(v)
	}
	if c.Directions == "" {
		return outputs
	}
	var directions []formula.Direction
	fault.Check(json.Unmarshal([]byte(c.Directions), &directions))
	return (&formula.Program{Params: c.params, Outputs: outputs}).Jacobian(directions, c).Outputs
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
		if c.isCertain(err) {
			fault.Raise(err)
		} else if err != nil {
			// Going on finds the other calls, so that one round makes them all.
			e = c.graph.Const(0)
		}
		c.lowered[key] = e
	}
	return c.lowered[key]
}

func (c *compiler) attempt(n *algebra.Node, x, y distance.Points) (_ *formula.Expr, err error) {
	defer fault.Recover(&err)
	return n.Kind.Lower(algebra.Scope{Node: n, X: x, Y: y, Compiler: c}), nil
}

// store returns the register that holds e, an expression of row points or a call.
func (c *compiler) store(e *formula.Expr) int {
	k, ok := c.registerOf[e]
	if ok {
		return k
	}
	if made := c.callOf[e]; made != nil {
		k = c.addStep(c.callStep(made), e)
	} else {
		k = c.addStep(c.program([]*formula.Expr{e}), e)
	}
	c.registerOf[e] = k
	return k
}

// program returns the step that computes outputs, after adding those that it reads. The
// shaping arrays come first among its inputs even if it does not read them, because the
// host takes the output's shape from them.
func (c *compiler) program(outputs []*formula.Expr, shaping ...*formula.Expr) (step Step) {
	shaping = slices.Compact(shaping)
	arrays := shaping
	for _, input := range formula.Sorted(outputs...) {
		if slot, ok := c.slotOf[input]; ok {
			step.Params = append(step.Params, slot)
		} else if input.Op == formula.OpInput && !slices.Contains(shaping, input) {
			arrays = append(arrays, input)
		}
	}
	slices.Sort(step.Params)
	var params []formula.Param
	for _, slot := range step.Params {
		params = append(params, c.params[slot])
	}
	for _, array := range arrays {
		if _, ok := c.registerOf[array]; !ok && array.Axes == formula.Cols {
			array = c.toRows(array)
		}
		step.Inputs = append(step.Inputs, c.store(array))
	}
	step.Program = formula.NewProgram(params, arrays, outputs...)
	return step
}
