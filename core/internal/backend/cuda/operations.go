package cuda

import (
	"fmt"
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// formats gives the code of the element-wise operations. NVRTC is told not to
// contract products and sums by itself, so that every copy of a formula rounds alike.
var formats = map[formula.Op]string{
	formula.OpAdd: "%s + %s", formula.OpSub: "%s - %s", formula.OpMul: "%s * %s", formula.OpDiv: "%s / %s",
	formula.OpMin: "minimum(%s, %s)", formula.OpMax: "maximum(%s, %s)", formula.OpIfLess: "%s < %s ? %s : %s",
	formula.OpRem: "fma(rint(%[1]s / %[2]s), -%[2]s, %[1]s)",
	formula.OpAbs: "fabs(%s)", formula.OpSign: "sign(%s)", formula.OpRound: "rint(%s)", formula.OpSqrt: "sqrt(%s)",
	formula.OpExp: "exp(%s)", formula.OpExpm1: "expm1(%s)", formula.OpLog: "log(%s)", formula.OpLog1p: "log1p(%s)",
	formula.OpErfc: "erfc(%s)", formula.OpSinPi: "sinpi(%s)", formula.OpCosPi: "cospi(%s)",
}

// column returns column c of e, or its only one.
func (s *stages) column(e expr, c int) scalar {
	key := column{e, c % e.Width}
	v, found := s.columns[key]
	if !found {
		v = s.compute(e, key.index)
		s.columns[key] = v
	}
	return v
}

func (s *stages) compute(e expr, c int) scalar {
	if first, ok := s.numbers[e]; ok {
		return s.define(fixedStage, fmt.Sprintf("call.numbers[%d]", first+c))
	}
	if first, ok := s.totals[e]; ok {
		return s.define(fixedStage, fmt.Sprintf("totals[%d]", first+c))
	}
	if e.Op.Reduces() {
		sum := fmt.Sprintf("sums[%d]", s.sums)
		s.sums++
		s.accumulate(sum, e, c)
		return scalar{name: sum, in: sumStage}
	}
	switch e.Op {
	case formula.OpConst:
		if s.call.Single {
			return scalar{constant: e.Single}
		}
		return scalar{constant: e.Value}
	case formula.OpInput:
		return s.input(e, c)
	case formula.OpEye:
		return s.define(pairStage, "T(point.index == j)")
	case formula.OpUniform, formula.OpNormal:
		return s.draw(e)
	case formula.OpSpread:
		return s.column(e.Args[0], c)
	case formula.OpTake:
		return s.column(e.Args[0], e.Columns[c])
	case formula.OpConcat:
		parts := e.Args
		for ; c >= parts[0].Width; parts = parts[1:] {
			c -= parts[0].Width
		}
		return s.column(parts[0], c)
	case formula.OpSumCols, formula.OpDot, formula.OpSqDist:
		return s.sumOverColumns(e)
	}
	return s.elementwise(e, c)
}

func (s *stages) input(e expr, c int) scalar {
	k := s.inputs[e.Index]
	load := func(f function, j string) scalar {
		return s.define(f, fmt.Sprintf("load(layout, point, %d, %s, %d)", k, j, c))
	}
	switch s.functionOf(e) {
	case ownStage:
		return load(ownLoads, "0")
	case otherStage:
		return load(otherStage, "j")
	case pairStage:
		return s.define(pairLoads, fmt.Sprintf("load_pair(layout, point, %d, j)", k))
	}
	// A device cannot raise an error, so a parameter of the wrong sign gives NaN.
	v := s.define(fixedStage, fmt.Sprintf("tensor(call, %d)[%d]", k, c))
	switch s.program.Params[s.call.Tensors[k]].Domain {
	case formula.Positive:
		return s.define(fixedStage, "%[1]s > 0 ? %[1]s : not_a_number()", v)
	case formula.Nonnegative:
		return s.define(fixedStage, "%[1]s >= 0 ? %[1]s : not_a_number()", v)
	}
	return v
}

// draw calls the function of random.cuh that has the name of e's operation.
func (s *stages) draw(e expr) scalar {
	call := func(f function, group string) string {
		return fmt.Sprintf("%s(%s, %s, %d, point.number, %s)",
			e.Op, s.read(s.column(e.Args[0], 0), f), s.read(s.column(e.Args[0], 1), f), int(e.Args[1].Value), group)
	}
	if e.Axes == formula.Rows {
		return s.define(ownStage, call(ownStage, "0")+".v[0]")
	}
	s.add(pairDraws, "draws[%d] = %s;", s.noises, call(pairDraws, "group"))
	s.noises++
	return scalar{name: fmt.Sprintf("pair.noise[%d]", s.noises-1), in: pairStage}
}

func (s *stages) sumOverColumns(e expr) (sum scalar) {
	f := s.functionOf(e)
	for c := range e.Args[0].Width {
		a, b := s.column(e.Args[0], c), scalar{constant: 1}
		if e.Op != formula.OpSumCols {
			b = s.column(e.Args[1], c)
		}
		if e.Op == formula.OpSqDist {
			a, b = s.squareFactors(e, c, s.define(f, "%s - %s", a, b))
		}
		if c == 0 {
			sum = s.define(f, "%s * %s", a, b)
		} else {
			sum = s.define(f, "fma(%s, %s, %s)", a, b, sum)
		}
	}
	return sum
}

// squareFactors returns two factors of the term of the distance e in column c.
func (s *stages) squareFactors(e expr, c int, difference scalar) (scalar, scalar) {
	if len(e.Args) < 3 {
		return difference, difference
	}
	f, weight := s.functionOf(e), s.column(e.Args[2], c)
	sumsSquares := func(sum expr) bool { return sum.Op == formula.OpSqSum && slices.Equal(sum.Args[1:], e.Args[:2]) }
	if slices.ContainsFunc(s.totalled, sumsSquares) {
		// The weights' gradient needs the plain square too. It must then be in range,
		// and a finite factor keeps a difference of zero from giving NaN.
		largest := scalar{constant: math.MaxFloat64}
		if s.call.Single {
			largest.constant = math.MaxFloat32
		}
		return s.define(f, "%s * %s", difference, difference), s.define(fixedStage, "minimum(%[1]s * %[1]s, %s)", weight, largest)
	}
	scaled := s.define(f, "%s * %s", difference, weight)
	return scaled, scaled
}

func (s *stages) elementwise(e expr, c int) scalar {
	f := s.functionOf(e)
	columns := func(exprs ...expr) (found []scalar) {
		for _, e := range exprs {
			found = append(found, s.column(e, c))
		}
		return found
	}
	isOwnProduct := func(arg expr) bool { return arg.Op == formula.OpMul && s.Uses[arg] == 1 && s.Stage[arg] == s.Stage[e] }
	if k := slices.IndexFunc(e.Args, isOwnProduct); k >= 0 && e.Op == formula.OpAdd && f != fixedStage {
		return s.define(f, "fma(%s, %s, %s)", columns(e.Args[k].Args[0], e.Args[k].Args[1], e.Args[1-k])...)
	}
	if f == pairStage && s.radial {
		if v, ok := s.profileStep(e); ok {
			return v
		}
	}
	format, ok := formats[e.Op]
	if !ok {
		panic(fmt.Sprintf("cuda: no code for %s", e.Op))
	}
	return s.define(f, format, columns(e.Args...)...)
}

// profileStep writes the two costly steps of a radial kernel in float32, in fewer
// instructions than the general functions take.
func (s *stages) profileStep(e expr) (_ scalar, ok bool) {
	switch arg := e.Args[0]; {
	case e.Op == formula.OpExp && arg.Op == formula.OpMul && arg.Args[1].Axes == formula.Fixed:
		// A distance was rounded already, so rounding its factor costs no more accuracy.
		rate := s.column(arg.Args[1], 0)
		if rate.name == "" {
			rate.constant *= math.Log2E / 2
		} else {
			rate = s.define(fixedStage, "%s * %s", rate, scalar{constant: math.Log2E / 2})
		}
		return s.define(pairStage, "exp4(%s * %s)", s.column(arg.Args[0], 0), rate), true
	case e.Op == formula.OpMin && arg.Op == formula.OpSqrt:
		if bound, ok := e.Args[1].Constant(); ok && 1 <= bound && bound <= 1e18 {
			return s.define(pairStage, "bounded_sqrt(%s, %s)", s.column(arg.Args[0], 0), scalar{constant: bound}), true
		}
	}
	return scalar{}, false
}
