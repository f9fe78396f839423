package lower_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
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

// drive is a host whose functions return the widths that next gives. It returns every round.
func drive(root *algebra.Node, request lower.Request, next func() int) ([]*lower.Round, error) {
	rounds, _, err := driveCounting(root, request, next)
	return rounds, err
}

// driveCounting also counts the calls of Next.
func driveCounting(root *algebra.Node, request lower.Request, next func() int) (rounds []*lower.Round, asked int, err error) {
	var history []lower.Report
	var ahead []*lower.Round
	for {
		if len(ahead) == 0 {
			asked++
			if ahead, err = lower.Next(algebra.Nodes(root), request, history); err != nil {
				return rounds, asked, err
			}
		}
		round := ahead[0]
		if rounds, ahead = append(rounds, round), ahead[1:]; round.Report == nil {
			return rounds, asked, nil
		}
		report := lower.Report{Receipt: round.Receipt}
		for range round.Report {
			report.Widths, report.Names = append(report.Widths, next()), append(report.Names, "f")
		}
		if history = append(history, report); !slices.Equal(report.Widths, round.Receipt.Guess) {
			ahead = nil
		}
	}
}

func always(width int) func() int { return func() int { return width } }

func TestNoStepComesTwiceOrReadsAWidthBeforeItIsReported(t *testing.T) {
	algebratest.Each(300, 4, func(e algebratest.Example, random *rand.Rand) {
		job := []lower.Job{lower.Matrix, lower.Elwise, lower.MatVec}[random.IntN(3)]
		rounds, err := drive(e.Node, lower.Request{Job: job, X: 2, Y: 2, V: 1}, always(2))
		require.NoError(t, err, "%v", e.Node)
		filled, called := lower.Given, map[string]bool{}
		for _, round := range rounds {
			for _, step := range round.Steps {
				for _, input := range step.Inputs {
					require.True(t, 0 <= input && input < filled)
					require.NotContains(t, round.Report, input, "%v", e.Node)
				}
				if step.Call != nil {
					require.Contains(t, round.Report, filled)
					call := fmt.Sprint(*step.Call, step.Inputs)
					require.False(t, called[call], "%v", e.Node)
					called[call] = true
				}
				filled++
			}
		}
	})
}

func TestOneRoundMakesAllIndependentCalls(t *testing.T) {
	sum := eq
	for range 50 {
		sum = algebra.Add(sum, transformed(algebra.Stretched.Of(eq, algebra.Reals(1, 2, 3))))
	}
	rounds, err := drive(sum, request, always(3))
	require.NoError(t, err)
	require.Len(t, rounds, 2)
	assert.Len(t, rounds[0].Steps, 50)
	assert.Empty(t, rounds[1].Steps)
}

func TestNestedFunctionsAreCompiledAFewTimes(t *testing.T) {
	left, right := eq, linear
	for range 200 {
		left, right = transformed(left), transformed(right)
	}
	// The first functions keep the width of the points, or change it.
	for _, width := range []int{2, 3} {
		rounds, asked, err := driveCounting(algebra.Add(left, right), request, always(width))
		require.NoError(t, err)
		assert.Len(t, rounds, 201)
		assert.Less(t, asked, 10)
	}
}

func TestBadWidthsEndInAnError(t *testing.T) {
	_, err := drive(transformed(algebra.Stretched.Of(eq, algebra.Reals(1, 2, 3))), request, always(1))
	assert.ErrorContains(t, err, "one entry for each of the 1 input columns, got 3")

	width := 1
	_, err = drive(transformed(eq), lower.Request{Job: lower.Matrix, X: 2, Y: 2}, func() int { width++; return width })
	assert.ErrorContains(t, err, "f must return 2 columns, got 3")

	mean := algebra.TensorProduct.Build(true, nil, algebra.Holding(algebratest.Bend))
	_, err = drive(mean, lower.Request{Job: lower.Elwise, X: 2, Y: 2, Same: true}, always(2))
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
		rounds, err := drive(root, request, nil)
		require.NoError(t, err)
		r := rounds[0].Structure
		assert.Equal(t, want, [4]bool{rounds[0].Output != nil, r.Constant != 0, r.Diagonal != 0, r.Left != 0}, "%v", root)
	}
}

func TestGradientsPassOnlyThroughFunctionsThatNeedThem(t *testing.T) {
	passes := func(root *algebra.Node, gradient, byInputs bool) (found bool) {
		rounds, err := drive(root, lower.Request{Job: lower.Dense, X: 2, Y: 2, Gradient: gradient, ByInputs: byInputs}, always(2))
		require.NoError(t, err)
		if reverse := rounds[len(rounds)-1].Reverse; reverse != nil {
			found = slices.ContainsFunc(reverse.Steps, func(step lower.Step) bool { return step.Call != nil })
		}
		return found
	}
	inside, outside := transformed(algebra.Stretched.Of(eq, algebra.Real(2))), algebra.Stretched.Of(transformed(eq), algebra.Real(2))
	assert.False(t, passes(inside, true, false))
	assert.True(t, passes(inside, true, true))
	assert.True(t, passes(outside, true, false))
	assert.False(t, passes(outside, false, false))
}
