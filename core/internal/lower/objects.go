package lower

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// objects tracks the inputs that stand for calls. A call becomes a step only
// if the result needs it, and equal calls are one input.
type objects struct {
	widths   Widths
	observed map[string]Observation
	calls    map[*formula.Expr]*call
	inputs   map[callKey]*formula.Expr
	// guessed has the calls whose widths this evaluation has not yet observed.
	guessed []*formula.Expr
	// deferred is the first error that came after a guess, and may be due to it.
	deferred error
	// The results of rewriting calls' inputs.
	moved, plain map[*formula.Expr]*formula.Expr
}

type call struct {
	Call
	width int
	at    []*formula.Expr
}

type callKey struct {
	slot        algebra.Slot
	partials    string
	first, last *formula.Expr
}

func newObjects(guesses Widths, observations []Observation) objects {
	o := objects{
		widths: Widths{}, observed: map[string]Observation{},
		calls: map[*formula.Expr]*call{}, inputs: map[callKey]*formula.Expr{},
		moved: map[*formula.Expr]*formula.Expr{}, plain: map[*formula.Expr]*formula.Expr{},
	}
	maps.Copy(o.widths, guesses)
	for _, seen := range observations {
		if first, ok := o.observed[seen.Key]; ok {
			seen.mustHave(first.Width)
		}
		o.observed[seen.Key], o.widths[seen.Key] = seen, seen.Width
	}
	return o
}

func (o Observation) mustHave(width int) {
	if o.Width != width {
		fault.Raisef("%s must return %d %s, got %d", o.Name, width, []string{"column", "columns"}[min(width-1, 1)], o.Width)
	}
}

func (c *compiler) Call(n *algebra.Node, k, width int, at ...*formula.Expr) *formula.Expr {
	slot := algebra.Slot{Node: c.position[n], Arg: k}
	made := call{Call{Slot: slot, Exact: n.Spec(k).Exact, Key: fmt.Sprint(slot, at[0].Width)}, width, at}
	seen, observed := c.observed[made.Key]
	if width > 0 {
		if observed {
			seen.mustHave(width)
		}
		return c.inputOf(made)
	}
	if made.width = max(1, c.widths[made.Key]); !observed {
		c.guessed = append(c.guessed, c.inputOf(made))
	}
	return c.inputOf(made)
}

func (c *compiler) inputOf(made call) *formula.Expr {
	key := callKey{made.Slot, fmt.Sprint(made.Partials), made.at[0], made.at[len(made.at)-1]}
	if c.inputs[key] == nil {
		input := c.graph.Input(key.first.Axes|key.last.Axes, made.width)
		c.inputs[key], c.calls[input] = input, &made
	}
	return c.inputs[key]
}

func (c *compiler) Arguments(input *formula.Expr) []*formula.Expr {
	if call := c.calls[input]; call != nil {
		return call.at
	}
	return nil
}

func (c *compiler) Partial(input *formula.Expr, k, column int) *formula.Expr {
	made := *c.calls[input]
	made.Partials = append(slices.Clone(made.Partials), Partial{k, column})
	return c.inputOf(made)
}

// A chunk has a few MB of entries, and enough points for fast triangular solves.
const chunkEntries, leastChunk = 1 << 19, 256

func (c *compiler) addCall(made *call) int {
	step := Step{Call: &made.Call}
	switch first, last := made.at[0].Axes, made.at[len(made.at)-1].Axes; {
	case len(made.at) == 1:
		step.Call.Method = Points
		if c.Job == Elwise && made.Exact && made.width > 1 {
			c.plan.Chunk = max(leastChunk, chunkEntries/made.width)
		}
	case first == last:
		step.Call.Method = Paired
	default:
		step.Call.Method, step.Call.Swapped = Pairwise, first == formula.Cols
	}
	for _, at := range made.at {
		step.Inputs = append(step.Inputs, c.store(c.toRows(at)))
	}
	register := c.addStep(step)
	if step.Call.Method == Points {
		c.expected[register] = made.width
	}
	return register
}

// rewrite applies replace to e and to the arguments of the calls in it, and remembers those
// calls in done. It drops the marks that said which points a derivative was taken by.
func (c *compiler) rewrite(e *formula.Expr, done map[*formula.Expr]*formula.Expr,
	replace func(e *formula.Expr, args []*formula.Expr) *formula.Expr,
) *formula.Expr {
	return c.graph.Rewrite([]*formula.Expr{e}, func(e *formula.Expr, args []*formula.Expr) *formula.Expr {
		switch original := c.calls[e]; {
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
