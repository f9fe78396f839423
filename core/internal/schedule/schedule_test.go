package schedule_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/formula/formulatest"
	"github.com/mercer-ml/mercer/core/internal/schedule"
)

type expr = *formula.Expr

func argsOf(e expr) []expr { return e.Args }

func TestStagesReadOnlyEarlierOnes(t *testing.T) {
	for seed := range formulatest.Seeds() {
		s := schedule.New(formulatest.Random(seed, seed%2 == 1).Program.Gradient([]int{0, 1}, []int{0, 1, 2}).Primitive())
		for _, e := range s.Exprs {
			followsSum := slices.ContainsFunc(formula.Sorted(e), func(e expr) bool { return e.Op.Reduces() })
			require.Equal(t, followsSum, s.Stage[e] > schedule.Pairs, "seed %d", seed)
			for _, arg := range e.Args {
				require.LessOrEqual(t, s.Stage[arg], s.Stage[e], "seed %d", seed)
			}
		}
	}
}

func TestSharesOfASumMustAddUp(t *testing.T) {
	g := formula.NewGraph()
	x, pairs := g.Input(formula.Rows, 1), g.Input(formula.Pairs, 1)
	sum := pairs.Sum(formula.Cols)
	for _, e := range []expr{sum.Exp(), sum.Plus(1), sum.Square(), x.Div(sum), sum.Mul(pairs), pairs.Sum(formula.Pairs).Mul(x)} {
		assert.Panics(t, func() { schedule.New([]expr{e}) })
	}
	linear, total := sum.Mul(x).Add(sum.Div(x)), pairs.Sum(formula.Pairs).Exp()
	s := schedule.New([]expr{linear, total})
	assert.Equal(t, []schedule.Stage{schedule.RowSums, schedule.Totals}, []schedule.Stage{s.Stage[linear], s.Stage[total]})
}

func TestALongSumNeedsFewValuesAtOnce(t *testing.T) {
	x := formula.NewGraph().Input(formula.Rows, 1)
	sum := x
	for k := range 500 {
		sum = x.Plus(float64(k)).Exp().Sub(sum)
	}
	order := schedule.Order([]expr{sum}, argsOf, func(expr) bool { return false })
	alive, most := 0, 0
	for _, finished := range schedule.LastUses(order, argsOf) {
		most, alive = max(most, alive+1), alive+1-len(finished)
	}
	assert.LessOrEqual(t, most, 4)
	assert.Equal(t, 1, alive)
}

func TestHostComputesWhatNeedsNoTensor(t *testing.T) {
	g := formula.NewGraph()
	a, b, x := g.Input(formula.Fixed, 1), g.Input(formula.Fixed, 2), g.Input(formula.Rows, 2)
	params := []formula.Param{{Input: a, Domain: formula.Positive}, {Input: b, Domain: formula.Positive}}
	output := x.Div(b.Square().Add(g.ByPrecision(10, 20))).Sub(a.Exp().Sub(b.Take(1)))
	program := schedule.NewHost(params, []expr{output}, schedule.Call{Tensors: []int{0}, Single: true}).Program()

	// The tensor's stand-in is outside its domain, which must not be checked.
	p := formulatest.Random(0, false)
	p.Values[program.Params[0].Input], p.Values[program.Params[1].Input] = []float64{0}, []float64{2, 3}
	assert.Equal(t, []float64{14, 19, 3}, p.Run(program)[0])
}

// play follows steps without computing, and returns the nodes that are left.
func play(t *testing.T, nodes []expr, position map[expr]int, steps []schedule.Assignment, given []int) []int {
	alive := slices.Clone(given)
	for _, step := range steps {
		reads := nodes[step.Node].Args
		if nodes[step.Node].Op == formula.OpApply {
			require.Subset(t, alive, step.Reads)
			require.Equal(t, []int{position[reads[0]]}, play(t, nodes, position, step.Block, step.Reads))
			reads = reads[1:]
		}
		for _, arg := range reads {
			require.Contains(t, alive, position[arg])
		}
		alive = slices.DeleteFunc(append(alive, step.Node), func(k int) bool { return slices.Contains(step.Frees, k) })
	}
	return alive
}

func TestReplayFreesEachValueAfterItsLastUse(t *testing.T) {
	for seed := range formulatest.Seeds() {
		tensors := [][]int{nil, {0}, {1}, {0, 1}}[seed%4]
		replay := schedule.NewReplay(formulatest.Random(seed, true).Program, schedule.Call{Tensors: tensors})
		nodes, position := replay.Program.Nodes(), map[expr]int{}
		for k, e := range nodes {
			position[e] = k
		}
		left := play(t, nodes, position, replay.Steps, slices.Concat(tensors, []int{2, 3, 4}, replay.Numbers))
		// Inputs that the formula ignores are never freed.
		used := formula.Sorted(replay.Program.Outputs...)
		left = slices.DeleteFunc(left, func(k int) bool { return !slices.Contains(used, nodes[k]) })
		assert.Equal(t, []int{position[replay.Program.Outputs[0]]}, left, "seed %d", seed)
	}
}

func TestReplayKeepsValuesAndGradients(t *testing.T) {
	for seed := range formulatest.Seeds() {
		p := formulatest.Random(seed, false)
		weights := p.Like(p.Program.Outputs[0])
		results := func(program *formula.Program) []float64 {
			gradient := program.Gradient([]int{0, 1}, []int{0, 1})
			p.Values[gradient.Arrays[3]] = weights
			return slices.Concat(append(p.Run(program), p.Run(gradient)...)...)
		}
		rewritten := schedule.NewReplay(p.Program, schedule.Call{Tensors: []int{0, 1}}).Program
		assert.InDeltaSlice(t, results(p.Program), results(rewritten), 1e-9, "seed %d", seed)
	}
}
