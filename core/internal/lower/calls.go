package lower

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// calls tracks the inputs of a formula that stand for calls. Equal calls are one input.
type calls struct {
	// observed has what earlier rounds reported, by Call.Key.
	observed map[string]observation
	callOf   map[*formula.Expr]*call
	inputs   map[callKey]*formula.Expr
	// guessed has the calls whose widths are not yet known. They are taken to be those of
	// their points, which serves only to find more calls.
	guessed []*formula.Expr
	// The results of rewriting calls' inputs.
	moved, plain map[*formula.Expr]*formula.Expr
}

type call struct {
	Call
	width int
	at    []*formula.Expr
	// depth is how many calls are nested in its points.
	depth int
}

type callKey struct {
	slot        algebra.Slot
	partials    string
	first, last *formula.Expr
}

// observation is the width of a function's result, and its name for messages.
type observation struct {
	width int
	name  string
}

func newCalls() calls {
	return calls{
		observed: map[string]observation{}, callOf: map[*formula.Expr]*call{}, inputs: map[callKey]*formula.Expr{},
		moved: map[*formula.Expr]*formula.Expr{}, plain: map[*formula.Expr]*formula.Expr{},
	}
}

func (o observation) mustHave(width int) {
	if o.width != width {
		fault.Raisef("%s must return %d %s, got %d", o.name, width, []string{"column", "columns"}[min(width-1, 1)], o.width)
	}
}

func (c *compiler) Call(n *algebra.Node, k, width int, at ...*formula.Expr) *formula.Expr {
	slot := algebra.Slot{Node: c.position[n], Arg: k}
	made := Call{Slot: slot, Partials: []Partial{}, Exact: n.Spec(k).Exact, Key: fmt.Sprint(slot, at[0].Width)}
	seen, observed := c.observed[made.Key]
	if observed && width > 0 {
		seen.mustHave(width)
	}
	depth := 0
	for _, e := range formula.Sorted(at...) {
		if inner := c.callOf[e]; inner != nil {
			depth = max(depth, inner.depth+1)
		}
	}
	input := c.inputOf(call{made, cmp.Or(width, seen.width, at[0].Width), at, depth})
	if !observed && width == 0 {
		c.guessed = append(c.guessed, input)
	}
	return input
}

func (c *compiler) inputOf(made call) *formula.Expr {
	key := callKey{made.Slot, fmt.Sprint(made.Partials), made.at[0], made.at[len(made.at)-1]}
	if c.inputs[key] == nil {
		input := c.graph.Input(key.first.Axes|key.last.Axes, made.width)
		c.inputs[key], c.callOf[input] = input, &made
	}
	return c.inputs[key]
}

func (c *compiler) Arguments(input *formula.Expr) []*formula.Expr {
	if made := c.callOf[input]; made != nil {
		return made.at
	}
	return nil
}

func (c *compiler) Partial(input *formula.Expr, k, column int) *formula.Expr {
	made := *c.callOf[input]
	made.Partials = append(slices.Clone(made.Partials), Partial{k, column})
	return c.inputOf(made)
}

// callStep returns the step that makes a call, after adding those of its arguments.
func (c *compiler) callStep(made *call) Step {
	step := Step{Call: &made.Call}
	switch first, last := made.at[0].Axes, made.at[len(made.at)-1].Axes; {
	case len(made.at) == 1:
		step.Call.Method = Points
	case first == last:
		step.Call.Method = Paired
	default:
		step.Call.Method, step.Call.Swapped = Pairwise, first == formula.Cols
	}
	for _, at := range made.at {
		step.Inputs = append(step.Inputs, c.store(c.toRows(at)))
	}
	return step
}

// rewrite applies replace to e and to the arguments of the calls in it, and remembers those
// calls in done. It drops the marks that said which points a derivative was taken by.
func (c *compiler) rewrite(e *formula.Expr, done map[*formula.Expr]*formula.Expr,
	replace func(e *formula.Expr, args []*formula.Expr) *formula.Expr,
) *formula.Expr {
	return c.graph.Rewrite([]*formula.Expr{e}, func(e *formula.Expr, args []*formula.Expr) *formula.Expr {
		switch original := c.callOf[e]; {
		case e.Op == formula.OpMark:
			return args[0]
		case original == nil:
			return replace(e, args)
		case done[e] == nil:
			made := *original
			made.at = nil
			for _, at := range original.at {
				made.at = append(made.at, c.rewrite(at, done, replace))
			}
			done[e] = c.inputOf(made)
		}
		return done[e]
	})[0]
}

// unmarked drops marks, and the noise between points that are Apart.
func (c *compiler) unmarked(e *formula.Expr) *formula.Expr {
	return c.rewrite(e, c.plain, func(e *formula.Expr, _ []*formula.Expr) *formula.Expr {
		if c.Apart && e.Op == formula.OpEye {
			return c.graph.Const(0)
		}
		return nil
	})
}

// toRows turns column points into row points, and pairs into their diagonal.
// If y is x, an expression of y thus becomes its twin of x.
func (c *compiler) toRows(e *formula.Expr) *formula.Expr {
	return c.rewrite(e, c.moved, func(e *formula.Expr, args []*formula.Expr) *formula.Expr {
		switch {
		case e == c.y:
			return c.yRows
		case e.Op == formula.OpEye:
			return c.graph.Const(1)
		case e.Op == formula.OpSpread && e.Axes != formula.Fixed:
			return args[0].Spread(formula.Rows, e.Width)
		}
		return nil
	})
}
