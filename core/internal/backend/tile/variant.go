package tile

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// mostConditions bounds the number of variants of one program.
const mostConditions = 4

// variant is one of the ways to compile a program.
type variant struct {
	// swap exchanges rows and columns. Vectors run along the columns.
	swap bool
	// outcomes is 0, or else has a leading 1 and then a bit for each condition on the
	// parameters, the first lowest. Only the branches that these choose are computed.
	outcomes int
}

// compiled returns a variant, which it compiles on first use.
func (r *Runner) compiled(which variant) *executable {
	cached := &r.upright[which.outcomes]
	if which.swap {
		cached = &r.swapped[which.outcomes]
	}
	if cached.Load() == nil {
		cached.Store(compile(r.program, which))
	}
	return cached.Load()
}

// settledBranch returns the branch that e takes, if the parameters decide that and
// the variant says how. Otherwise it returns nil.
func (t *translator) settledBranch(e *formula.Expr) *value {
	if e.Op != formula.OpIfLess || e.Axes == formula.Fixed || !isNumber(e.Args[0]) || !isNumber(e.Args[1]) {
		return nil
	}
	condition := [2]*value{t.values[e.Args[0]], t.values[e.Args[1]]}
	k := slices.Index(t.conditions, condition)
	if k < 0 && len(t.conditions) < mostConditions {
		k, t.conditions = len(t.conditions), append(t.conditions, condition)
	}
	if k < 0 || t.outcomes == 0 {
		return nil
	}
	if branch := t.values[e.Args[3-t.outcomes>>k&1]]; branch.home == t.stageOf(e) && branch.width == e.Width {
		return branch
	}
	return nil
}

// evaluateParams runs the parameter stage.
func (j *job) evaluateParams() {
	j.fixed.bind(j, [stages]int{paramStage: 1, totalStage: 1})
	j.fixed.execute(paramStage)
}

// outcomes compares the parameters as a worker would, in its precision.
func (j *job) outcomes() int {
	if len(j.conditions) == 0 {
		return 0
	}
	j.evaluateParams()
	number := func(v *value) float64 {
		if v.op == opConst {
			return j.constant(v)
		}
		return j.fixed.slots[v.slot][0]
	}
	bits := 1
	for _, condition := range slices.Backward(j.conditions) {
		a, b := number(condition[0]), number(condition[1])
		if bits *= 2; a < b && (!j.single || float32(a) < float32(b)) {
			bits++
		}
	}
	return bits
}
