package tile

import (
	"fmt"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/schedule"
)

// stage says when an instruction runs, and so how many points it covers. These
// are the schedule's stages, and one in which a worker rounds the parameters to
// the precision of the arrays.
type stage uint8

const (
	paramStage  stage = iota // once for the call, in float64
	importStage              // once for each worker
	rowStage                 // for a block of row points
	colStage                 // for a block of column points
	pairStage                // for each tile of the block's pairs
	rowSumStage              // on the block's sums for its row points
	colSumStage
	totalStage // once, in float64, on the sums of all blocks
	stages
)

// value is an instruction and the result that it leaves.
type value struct {
	op    opcode
	args  []*value
	width int
	// runs is the stage that computes it, and home the stage that may read it. They
	// differ for sums, which accumulate in the one and are complete in the other.
	runs, home stage

	columns        []int
	double, single float64
	// operand is the position of an array or a distance, or the offset of a parameter.
	operand int
	// swapped marks pairs whose rows are the array's columns.
	swapped bool

	uses int
	// readWhole marks a value with a reader that is not a step of a grid.
	readWhole bool
	// slot numbers the value, and place is its buffer in home's scratch.
	slot, place int
	// output is the store that an element-wise value may be computed into.
	output *value
	// chain is set in the last value of a fused chain, and linked in its earlier
	// values. A transient one is read only by the next, so it stays in registers.
	chain             *chain
	linked, transient bool
	// inGrid marks the values of a chain that can run as a grid. A local one has no reader outside it.
	inGrid, local bool
}

// translator turns expressions into values, making every broadcast explicit.
type translator struct {
	*schedule.Schedule
	variant
	conditions [][2]*value
	operands   map[int]int
	values     map[*formula.Expr]*value
	// magnitudes are the expressions that cannot be negative.
	magnitudes map[*formula.Expr]bool
	rootTerms  map[*formula.Expr]*rootTerm
	// ratios maps each RatioKL that the program may hold to its argument.
	ratios  map[*formula.Expr]*formula.Expr
	derived map[derivation]*value
	one     *value
	// weighted counts the distances that may standardise their points.
	weighted int
}

type derivation struct {
	op    opcode
	from  *value
	home  stage
	width int
}

// translate returns the stores of p's outputs, and the conditions that a variant may settle.
func translate(p *formula.Program, which variant) (stores []*value, conditions [][2]*value) {
	t := translator{
		Schedule: schedule.New(p.Primitive()), variant: which, operands: map[int]int{}, magnitudes: map[*formula.Expr]bool{},
		values: map[*formula.Expr]*value{}, derived: map[derivation]*value{}, rootTerms: map[*formula.Expr]*rootTerm{},
		one: &value{op: opConst, width: 1, double: 1, single: 1}, ratios: map[*formula.Expr]*formula.Expr{},
	}
	offset := 0
	for _, param := range p.Params {
		t.operands[param.Input.Index] = offset
		offset += param.Input.Width
	}
	for k, array := range p.Arrays {
		t.operands[array.Index] = k
	}

	for _, e := range t.Exprs {
		t.magnitudes[e] = isMagnitude(e, t.magnitudes)
		t.rootTerms[e] = t.asRootTerm(e)
		if t.values[e] = t.value(e); e.Op == formula.OpLog {
			t.ratios[e.Args[0].RatioKL()] = e.Args[0]
		}
	}

	stores = make([]*value, len(t.Outputs))
	for k, e := range t.Outputs {
		v := t.values[e]
		stores[k] = &value{
			op: opStore, args: []*value{v}, width: v.width, runs: v.home, home: v.home,
			operand: len(p.Arrays) + k, swapped: t.swap,
		}
	}
	return stores, t.conditions
}

func (t *translator) axes(e *formula.Expr) formula.Axes {
	if t.swap && (e.Axes == formula.Rows || e.Axes == formula.Cols) {
		return formula.Pairs &^ e.Axes
	}
	return e.Axes
}

// stageOf returns the stage in which e is available.
func (t *translator) stageOf(e *formula.Expr) stage {
	s := t.Stage[e]
	if t.swap {
		s = s.Transposed()
	}
	return [...]stage{
		schedule.Params: paramStage, schedule.Rows: rowStage, schedule.Cols: colStage, schedule.Pairs: pairStage,
		schedule.RowSums: rowSumStage, schedule.ColSums: colSumStage, schedule.Totals: totalStage,
	}[s]
}

func (t *translator) value(e *formula.Expr) *value {
	if e.Op.Reduces() {
		return t.reduction(e)
	}
	if branch := t.settledBranch(e); branch != nil {
		return branch
	}
	v := &value{width: e.Width, home: t.stageOf(e), swapped: t.swap}
	v.runs = v.home
	switch e.Op {
	case formula.OpConst:
		v.op, v.double, v.single = opConst, e.Value, e.Single
	case formula.OpInput:
		v.op, v.operand = opLoad, t.operands[e.Index]
		if e.Axes == formula.Fixed {
			v.op = opParam
		}
	case formula.OpEye:
		v.op = opEye
	case formula.OpUniform, formula.OpNormal:
		if v.op, v.args = opUniform, []*value{t.values[e.Args[0]], t.values[e.Args[1]]}; e.Op == formula.OpNormal {
			v.op = opNormal
		}
	case formula.OpTake:
		v.op, v.columns, v.args = opTake, e.Columns, []*value{t.values[e.Args[0]]}
	case formula.OpSumCols:
		v.op, v.args = opSumCols, []*value{t.values[e.Args[0]]}
		if terms := v.args[0]; terms.op == opAbs && e.Axes != formula.Fixed {
			v.op, v.args = opSumSizes, terms.args
		}
	case formula.OpConcat:
		v.op = opConcat
		for _, arg := range e.Args {
			v.args = append(v.args, t.fit(t.values[arg], v.home, arg.Width))
		}
	case formula.OpSqDist, formula.OpDot:
		t.join(e, v)
	default:
		if !t.rootDecay(e, v) {
			t.elementwise(e, v)
		}
	}
	return v
}

// absorbs reports whether arg is an op that only e uses, over the same points.
func (t *translator) absorbs(e, arg *formula.Expr, op formula.Op) bool {
	return arg.Op == op && t.Uses[arg] == 1 && arg.Axes == e.Axes && arg.Width == e.Width
}

// elementwise fills in v, fusing neighbours where a primitive does both.
func (t *translator) elementwise(e *formula.Expr, v *value) {
	emit := func(op opcode, args ...*value) {
		v.op = op
		for _, arg := range args {
			v.args = append(v.args, t.fit(arg, v.home, v.width))
		}
	}
	args := func(e *formula.Expr) (found []*value) {
		for _, arg := range e.Args {
			found = append(found, t.values[arg])
		}
		return found
	}
	scaledExp := func(exp *formula.Expr, scale *value) {
		switch power := exp.Args[0]; {
		case power.Op == formula.OpMul && isRoundedMagnitude(power.Args[0], t.magnitudes) && isNumber(power.Args[1]):
			emit(opDecay, append(args(power), scale)...)
		case t.absorbs(exp, power, formula.OpMul):
			emit(opMulExp, append(args(power), scale)...)
		default:
			emit(opMulExp, t.values[power], t.one, scale)
		}
	}

	if a, b := e.AsOverlap(); a != nil {
		// The step prepares its first point once for each row.
		if t.stageOf(b) == rowStage {
			a, b = b, a
		}
		emit(opMulOverlap, t.one, t.values[a], t.values[b])
		return
	}
	// Of two overlaps, the later one multiplies the earlier.
	for k, arg := range slices.Backward(e.Args) {
		if overlap := t.values[arg]; e.Op == formula.OpMul && t.absorbs(e, arg, formula.OpMax) && overlap.op == opMulOverlap {
			emit(opMulOverlap, t.values[e.Args[1-k]], overlap.args[1], overlap.args[2])
			return
		}
	}
	for k, arg := range e.Args {
		switch {
		case e.Op == formula.OpAdd && t.absorbs(e, arg, formula.OpMul) && t.values[arg].op == opMul:
			emit(opMulAdd, append(args(arg), t.values[e.Args[1-k]])...)
			return
		case e.Op == formula.OpMul && t.absorbs(e, arg, formula.OpExp) && t.values[arg].op != opRootDecay:
			scaledExp(arg, t.values[e.Args[1-k]])
			return
		case e.Op == formula.OpMul && t.absorbs(e, arg, formula.OpMul) && arg.Args[0] == e.Args[1-k] && arg.Args[1] == e.Args[1-k]:
			emit(opCube, t.values[e.Args[1-k]])
			return
		case e.Op == formula.OpMul && t.absorbs(e, arg, formula.OpMul) && t.values[arg].op == opDecay &&
			e.Axes != formula.Fixed && isNumber(e.Args[1-k]):
			// The number joins the exponential's other factor, and so needs no pass of its own.
			inner := t.values[arg].args
			emit(opDecay, inner[0], inner[1], t.product(inner[2], t.values[e.Args[1-k]]))
			return
		case e.Op == formula.OpExp && arg.Op == formula.OpMul:
			scaledExp(e, t.one)
			return
		}
	}
	if e.Op == formula.OpLog1p && isDecay(e.Args[0], t.magnitudes) {
		emit(opLog1pUnit, args(e)...)
		return
	}
	if e.Op == formula.OpLog1p && t.magnitudes[e.Args[0]] {
		emit(opLog1pPositive, args(e)...)
		return
	}
	if e.Op == formula.OpRem {
		step := func(op opcode, args ...*value) *value {
			return &value{op: op, args: args, width: v.width, runs: v.home, home: v.home}
		}
		a, b := t.fit(t.values[e.Args[0]], v.home, v.width), t.values[e.Args[1]]
		emit(opMulAdd, step(opRound, step(opDiv, a, t.fit(b, v.home, v.width))), t.negate(b), a)
		return
	}
	op, ok := direct[e.Op]
	if !ok {
		panic(fmt.Sprintf("tile: no primitive for %s", e.Op))
	}
	emit(op, args(e)...)
}

// fit broadcasts v for use in the given stage and width. A single parameter
// stays as it is, because primitives broadcast it themselves.
func (t *translator) fit(v *value, home stage, width int) *value {
	if v.home == paramStage && home != paramStage && home != totalStage {
		v = t.derive(opImport, v, importStage, v.width)
	}
	switch {
	case v.home == paramStage || v.home == totalStage || v.home == importStage && v.width == 1:
		return v
	case v.home == importStage:
		return t.derive(opRepeatRow, v, home, width)
	case home == pairStage && v.home == rowStage:
		return t.derive(opSpreadRows, v, home, 1)
	case home == pairStage && v.home == colStage:
		return t.derive(opSpreadCols, v, home, 1)
	case v.width != width:
		wide := t.derive(opTake, v, v.home, width)
		wide.columns = make([]int, width)
		return wide
	}
	return v
}

func (t *translator) derive(op opcode, from *value, home stage, width int) *value {
	key := derivation{op, from, home, width}
	if t.derived[key] == nil {
		v := &value{op: op, args: []*value{from}, width: width, runs: home, home: home}
		if t.derived[key] = v; op == opImport && from.op == opConst {
			v.op, v.args, v.double, v.single = opConst, nil, from.double, from.single
		}
	}
	return t.derived[key]
}

// points returns the values of the row points and the panel of column points among exprs.
func (t *translator) points(exprs ...*formula.Expr) (found []*value) {
	for _, e := range exprs {
		if v := t.values[e]; v.home == colStage {
			found = append(found, t.derive(opPack, v, colStage, v.width))
		} else {
			found = slices.Insert(found, 0, v)
		}
	}
	return found
}

func (t *translator) join(e *formula.Expr, v *value) {
	switch {
	case e.Op == formula.OpDot:
		v.op, v.args = opPairDot, t.points(e.Args...)
	case e.Axes == formula.Pairs && e.Args[0].Width >= gramWidth:
		v.op, v.args = opWideSqDist, []*value{t.values[e.Args[0]], t.values[e.Args[1]]}
		if t.swap {
			slices.Reverse(v.args)
		}
	case e.Axes == formula.Pairs:
		v.op, v.args = opPairSqDist, t.points(e.Args[:2]...)
	default:
		v.op, v.args = opRowSqDist, []*value{t.values[e.Args[0]], t.values[e.Args[1]]}
	}
	if len(e.Args) == 3 {
		w := t.values[e.Args[2]]
		v.args = append(v.args, t.derive(opImport, w, importStage, w.width))
		if v.op == opPairSqDist && w.width >= weightedWidth && t.weighted < mostWeighted {
			// It is numbered from 1, and also reads the column points as they came.
			t.weighted++
			v.operand, v.args = t.weighted, append(v.args, v.args[1].args[0])
		}
	}
}

func (t *translator) reduction(e *formula.Expr) *value {
	summand := e.Args[0]
	if e.Op == formula.OpSum && isNumber(e) {
		if v, hasRatio := t.totalByTerms(summand); hasRatio {
			return v
		}
	}
	from, axes := t.values[summand], t.axes(e)
	v := &value{args: append([]*value{from}, t.points(e.Args[1:]...)...), width: e.Width, runs: from.home, home: t.stageOf(e)}
	byAxis := func(rows, cols opcode) opcode {
		if axes == formula.Rows {
			return rows
		}
		return cols
	}
	switch {
	case e.Op == formula.OpSqSum:
		v.op = opSqDiff
	case e.Op == formula.OpGreatest:
		panic("tile: only a GPU takes maxima over pairs")
	case e.Op == formula.OpApply:
		v.op = byAxis(opRowDot, opColDot)
	case e.Op == formula.OpDiffSum:
		v.op = byAxis(opRowDiff, opColDiff)
	case axes != formula.Fixed:
		v.op = byAxis(opRowSum, opColSum)
	case e.Width == 1 && from.op == opMul && t.Uses[summand] == 1 &&
		from.args[0].home != importStage && from.args[1].home != importStage:
		v.op, v.args = opTotalProduct, from.args
	default:
		v.op = opTotal
	}
	if axes != formula.Cols {
		return v
	}
	sums := t.derive(opUnpack, v, colSumStage, v.width)
	if v.op != opColDiff {
		return sums
	}
	// The primitive takes the column point from the row point.
	return t.negate(sums)
}

func (t *translator) negate(v *value) *value {
	return t.product(v, &value{op: opConst, width: 1, double: -1, single: -1})
}

// product returns v times a number of the parameter stage.
func (t *translator) product(v, number *value) *value {
	return &value{op: opMul, args: []*value{v, t.fit(number, v.home, v.width)}, width: v.width, runs: v.home, home: v.home}
}
