package cuda

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/schedule"
)

// function is one of the generated functions that pass.cuh declares.
type function int

const (
	fixedStage function = iota
	ownLoads
	ownStage
	otherStage
	pairLoads
	pairDraws
	pairStage
	sumStage
	functions
)

// handOver names the struct in which a function leaves values for later ones.
var handOver = [functions]string{fixedStage: "fixed", ownLoads: "own", ownStage: "own", otherStage: "other", pairLoads: "pair"}

// scalar is one column of an expression: a variable of some function, or a constant.
type scalar struct {
	// name is empty in a constant.
	name     string
	in       function
	constant float64
}

type column struct {
	expr
	index int
}

// stages writes the functions of one launch, a column at a time. Columns that
// nothing reads cost nothing, and equal statements are shared.
type stages struct {
	*Module
	own  formula.Axes
	code [functions][]string
	// widths counts the values in each struct of handOver.
	widths       map[string]int
	sums, noises int
	// radial is whether a float32 program has distances.
	radial bool
	// totalled lists the sums over all points that this launch finds.
	totalled []expr

	columns    map[column]scalar
	statements map[scalar]scalar
	handed     map[scalar]string
}

func (m *Module) newStages(own formula.Axes) *stages {
	return &stages{
		Module: m, own: own, widths: map[string]int{},
		columns: map[column]scalar{}, statements: map[scalar]scalar{}, handed: map[scalar]string{},
	}
}

// writePass writes the functions of p, with the threads along own.
func (m *Module) writePass(p *pass, own formula.Axes) *stages {
	s := m.newStages(own)
	s.radial, s.totalled = m.call.Single && m.usesOp(formula.OpSqDist), p.totals
	for _, k := range p.outputs {
		s.store(k)
	}
	for _, e := range p.totals {
		for c := range e.Width {
			total := fmt.Sprintf("totals[%d]", m.totals[e]+c)
			if e.Args[0].Axes == formula.Pairs {
				s.accumulate(total, e, c)
			} else {
				s.add(sumStage, "%s%s += %s;", s.firstSpanOnly(e.Args[0]), total, s.read(s.column(e.Args[0], c), sumStage))
			}
		}
	}
	return s
}

// writeTotals writes, as the fixed stage, the outputs that vary with no point.
func (m *Module) writeTotals() *stages {
	s := m.newStages(formula.Fixed)
	for k, e := range m.Outputs {
		for c := 0; c < e.Width && e.Axes == formula.Fixed; c++ {
			s.add(fixedStage, "output(call, %d)[%d] = T(%s);", k, c, s.read(s.column(e, c), fixedStage))
		}
	}
	return s
}

func (s *stages) store(k int) {
	e := s.Outputs[k]
	if e.Axes == formula.Pairs {
		s.add(pairStage, "store_pair(output(call, %d), layout, point, j, %s);", k, s.read(s.column(e, 0), pairStage))
		return
	}
	for c := range e.Width {
		s.add(sumStage, "%soutput(call, %d)[point_offset(layout, point, span) * %d + %d] = %s;",
			s.firstSpanOnly(e), k, e.Width, c, s.read(s.column(e, c), sumStage))
	}
}

// isShare reports whether each span computes its own share of e.
func (m *Module) isShare(e expr) bool {
	return m.Stage[e] == schedule.RowSums || m.Stage[e] == schedule.ColSums
}

// firstSpanOnly guards the use of a value that every span computes in full.
func (s *stages) firstSpanOnly(e expr) string {
	if s.isShare(e) {
		return ""
	}
	return "if (span == 0) "
}

// accumulate adds a pair's term of the reduction e to a sum.
func (s *stages) accumulate(sum string, e expr, c int) {
	arg := func(k int) scalar { return s.column(e.Args[k], c) }
	weight := arg(0)
	if e.Axes == formula.Fixed {
		weight = s.define(pairStage, "point.exists ? %s : T(0)", weight)
	}
	var factor scalar
	switch e.Op {
	case formula.OpSum, formula.OpGreatest:
		s.add(pairStage, "%s = join(%[1]s, %s);", sum, s.read(weight, pairStage))
		return
	case formula.OpApply:
		factor = arg(1)
	default:
		// The difference is taken as the distance takes it, row minus column, to share it.
		a, b, sign := arg(1), arg(2), 1.0
		if e.Args[1].Axes == formula.Cols {
			a, b, sign = b, a, -1
		}
		if factor = s.define(pairStage, "%s - %s", a, b); e.Op == formula.OpSqSum {
			factor = s.define(pairStage, "%s * %s", factor, factor)
		} else if sign < 0 {
			weight = s.define(pairStage, "-%s", weight)
		}
	}
	s.add(pairStage, "%s = fma(%s, %s, %[1]s);", sum, s.read(weight, pairStage), s.read(factor, pairStage))
}

// functionOf returns the function that computes e.
func (s *stages) functionOf(e expr) function {
	switch {
	case e.Axes == formula.Fixed:
		return fixedStage
	case e.Axes == formula.Pairs:
		return pairStage
	case s.isShare(e):
		return sumStage
	case e.Axes == s.own:
		return ownStage
	}
	return otherStage
}

func (s *stages) add(f function, format string, args ...any) {
	s.code[f] = append(s.code[f], fmt.Sprintf(format, args...))
}

// define returns a variable of f. Its value is format, with the args in place of each %s.
func (s *stages) define(f function, format string, args ...scalar) scalar {
	operands := make([]any, len(args))
	for k, arg := range args {
		operands[k] = s.read(arg, f)
	}
	value := scalar{name: fmt.Sprintf(format, operands...), in: f}
	variable, found := s.statements[value]
	if !found {
		variable = scalar{name: fmt.Sprint("t", len(s.statements)), in: f}
		s.statements[value] = variable
		s.add(f, "const %s %s = %s;", typeIn(f), variable.name, value.name)
	}
	return variable
}

// read returns the code for v within f.
func (s *stages) read(v scalar, f function) string {
	switch {
	case v.name == "":
		return fmt.Sprintf("%s(%s)", typeIn(f), literal(v.constant))
	case v.in == f:
		return v.name
	case s.handed[v] == "":
		holder := handOver[v.in]
		s.handed[v] = fmt.Sprintf("%s.v[%d]", holder, s.widths[holder])
		s.widths[holder]++
		s.add(v.in, "%s = T(%s);", s.handed[v], v.name)
	}
	return s.handed[v]
}

func typeIn(f function) string {
	if f == fixedStage {
		return "double"
	}
	return "T"
}

func literal(v float64) string {
	switch {
	case math.IsNaN(v):
		return "not_a_number()"
	case math.IsInf(v, 1):
		return "infinity()"
	case math.IsInf(v, -1):
		return "-infinity()"
	}
	return strconv.FormatFloat(v, 'e', -1, 64)
}

// definition returns f under the given signature.
func (s *stages) definition(signature string, f function) string {
	return fmt.Sprintf("\nINLINE void %s {\n  %s\n}\n", signature, strings.Join(s.code[f], "\n  "))
}
