package lower_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/algebra/algebratest"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

var (
	eq, linear = algebratest.Leaf("EQ"), algebratest.Leaf("Linear")
	request    = lower.Request{Job: lower.Matrix, X: 2, Y: 2, Same: true}
)

func transformed(n *algebra.Node) *algebra.Node {
	return algebra.Transformed.Of(n, algebra.Holding(&algebratest.Function{}))
}

// drive is a host whose functions return the widths that next gives. It counts the plans.
func drive(root *algebra.Node, request lower.Request, next func() int) (_ *lower.Plan, plans int, _ error) {
	var observed []lower.Observation
planning:
	for {
		plan, err := lower.Compile(algebra.Nodes(root), request, nil, observed)
		if plans++; err != nil {
			return nil, plans, err
		}
		widths := map[int]int{}
		for k, step := range plan.Steps {
			if step.Call != nil {
				widths[lower.Given+k] = next()
				observed = append(observed, lower.Observation{Key: step.Call.Key, Width: widths[lower.Given+k], Name: "f"})
			}
			for i, width := range step.Expect {
				if step.Inputs == nil || widths[step.Inputs[i]] != width {
					continue planning
				}
			}
		}
		return plan, plans, nil
	}
}

func always(width int) func() int { return func() int { return width } }

func TestNoStepReadsAWidthBeforeItIsChecked(t *testing.T) {
	algebratest.Each(300, 4, func(e algebratest.Example, random *rand.Rand) {
		job := []lower.Job{lower.Matrix, lower.Elwise, lower.MatVec}[random.IntN(3)]
		plan, _, err := drive(e.Node, lower.Request{Job: job, X: 2, Y: 2, V: 1}, always(2))
		require.NoError(t, err, "%v", e.Node)
		unchecked := map[int]bool{}
		for k, step := range plan.Steps {
			for _, input := range step.Inputs {
				require.Less(t, input, lower.Given+k)
				require.Equal(t, step.Expect != nil, unchecked[input], "%v", e.Node)
				delete(unchecked, input)
			}
			if step.Call != nil {
				unchecked[lower.Given+k] = true
			}
		}
		require.Empty(t, unchecked)
	})
}

func TestOneMorePlanCorrectsAllIndependentGuesses(t *testing.T) {
	sum := eq
	for range 50 {
		sum = algebra.Add(sum, transformed(algebra.Stretched.Of(eq, algebra.Reals(1, 2, 3))))
	}
	plan, plans, err := drive(sum, request, always(3))
	require.NoError(t, err)
	assert.Equal(t, 2, plans)

	again, err := lower.Compile(algebra.Nodes(sum), request, plan.Widths, nil)
	require.NoError(t, err)
	assert.Equal(t, plan.Result, again.Result, "the next evaluation starts from what this one learnt")
}

func TestBadWidthsEndInAnError(t *testing.T) {
	_, _, err := drive(transformed(algebra.Stretched.Of(eq, algebra.Reals(1, 2, 3))), request, always(1))
	assert.ErrorContains(t, err, "one entry for each of the 1 input columns, got 3")

	width := 1
	_, _, err = drive(transformed(eq), request, func() int { width++; return width })
	assert.ErrorContains(t, err, "f must return 2 columns, got 3")

	mean := algebra.TensorProduct.Build(true, nil, algebra.Holding(algebratest.Bend))
	_, _, err = drive(mean, lower.Request{Job: lower.Elwise, X: 2, Y: 2, Same: true}, always(2))
	assert.ErrorContains(t, err, "f must return 1 column, got 2")
}

func TestStructureIsFound(t *testing.T) {
	noise, three := algebratest.Leaf("Delta", algebra.Real(1e-6)), algebra.Constant(false, algebra.Real(3))
	for root, want := range map[*algebra.Node][4]bool{
		eq:                          {true, false, false, false},
		three:                       {false, true, false, false},
		algebra.Multiply(eq, noise): {false, false, true, false},
		algebra.Power(algebra.Add(linear, three), 2): {false, false, false, true},
		algebra.Add(linear, noise):                   {false, false, true, true},
		algebra.Add(linear, eq):                      {true, false, false, false},
		algebratest.Leaf("Zero"):                     {},
	} {
		plan, _, err := drive(root, request, nil)
		require.NoError(t, err)
		r := plan.Result
		assert.Equal(t, want, [4]bool{r.Array != 0, r.Constant != 0, r.Diagonal != 0, r.Left != 0}, "%v", root)
	}
}

func TestGradientsPassOnlyThroughFunctionsThatNeedThem(t *testing.T) {
	passes := func(root *algebra.Node, wanted lower.Wanted) (found bool) {
		plan, _, err := drive(root, lower.Request{Job: lower.Dense, X: 2, Y: 2, Gradient: wanted}, always(2))
		require.NoError(t, err)
		for _, step := range plan.Steps {
			found = found || step.Call != nil && step.Active != nil
		}
		return found
	}
	inside, outside := transformed(algebra.Stretched.Of(eq, algebra.Real(2))), algebra.Stretched.Of(transformed(eq), algebra.Real(2))
	assert.False(t, passes(inside, lower.Params))
	assert.True(t, passes(inside, lower.Inputs))
	assert.True(t, passes(outside, lower.Params))
	assert.False(t, passes(outside, lower.Nothing))
}
