package tile

import (
	"sync"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

type opcode uint8

const (
	opAbs opcode = iota
	opSign
	opRound
	opCube
	opSqrt
	opExp
	opExpm1
	opLog
	opLog1p
	opLog1pPositive
	opLog1pUnit
	opErfc
	opSinPi
	opCosPi
	opCopy

	opAdd
	opSub
	opMul
	opDiv
	opMin
	opMax

	opMulAdd
	opMulExp
	opDecay

	opRootDecay
	opMulOverlap // only ever a step of a chain
	opIfLess

	opConst
	opParam
	opImport // a parameter, in the precision of the arrays
	opLoad
	opStore
	opEye
	opUniform
	opNormal

	opRepeatRow  // a vector of parameters, once for each point
	opSpreadRows // a row point's number, once for each of its pairs
	opSpreadCols
	opPack // column points, transposed into a panel
	opUnpack
	opTake
	opConcat
	opSumCols
	opSumSizes // of the absolute values in the columns
	opRowSqDist
	opPairSqDist
	opWideSqDist
	opPairDot

	opTotal // sums over all points or pairs
	opTotalProduct
	opTotalRatioKL
	opSqDiff
	opRowSum // sums for each row point
	opRowDot
	opRowDiff
	opColSum // sums for each column point, as a panel
	opColDot
	opColDiff
)

func (op opcode) elementwise() bool { return op <= opIfLess }

// direct lists the operations that are one primitive.
var direct = map[formula.Op]opcode{
	formula.OpAbs: opAbs, formula.OpSign: opSign, formula.OpRound: opRound, formula.OpSqrt: opSqrt,
	formula.OpExp: opExp, formula.OpExpm1: opExpm1, formula.OpLog: opLog, formula.OpLog1p: opLog1p,
	formula.OpErfc: opErfc, formula.OpSinPi: opSinPi, formula.OpCosPi: opCosPi,
	formula.OpAdd: opAdd, formula.OpSub: opSub, formula.OpMul: opMul, formula.OpDiv: opDiv,
	formula.OpMin: opMin, formula.OpMax: opMax, formula.OpIfLess: opIfLess, formula.OpSpread: opCopy,
}

// cost estimates the nanoseconds that op takes for each float64. It only has
// to be good enough to size tasks.
func (op opcode) cost() float64 {
	switch op {
	case opExp, opLog1pUnit, opTotalRatioKL, opMulExp, opDecay, opSqrt:
		return 0.7
	case opRootDecay, opExpm1, opLog, opLog1p, opLog1pPositive, opSinPi, opCosPi, opUniform:
		return 1.2
	case opErfc, opNormal:
		return 3
	case opTake, opConcat:
		return 0.5
	case opLoad, opStore, opDiv, opMulOverlap, opPack, opUnpack, opSumCols, opSumSizes, opRowSqDist:
		return 0.2
	case opPairSqDist, opWideSqDist, opPairDot, opRowDot, opColDot:
		return 0.05
	default:
		return 0.1
	}
}

// primitives indexes a set of primitives by opcode.
type primitives[T simd.Float] struct {
	*simd.Ops[T]
	unary   [opCopy + 1]func(dst, a []T)
	binary  [opMax + 1]func(dst, a, b []T)
	ternary [opDecay + 1]func(dst, a, b, c []T)
	// idle holds machines between calls, for their scratch memory.
	idle sync.Pool
}

func newPrimitives[T simd.Float]() *primitives[T] {
	v := simd.For[T]()
	return &primitives[T]{
		Ops: v,
		unary: [...]func(dst, a []T){
			opAbs: v.Abs, opSign: v.Sign, opRound: v.Round, opSqrt: v.Sqrt, opExp: v.Exp, opExpm1: v.Expm1,
			opLog: v.Log, opLog1p: v.Log1p, opErfc: v.Erfc, opSinPi: v.SinPi, opCosPi: v.CosPi, opCopy: v.Copy,
			opLog1pPositive: v.Log1pPositive, opLog1pUnit: v.Log1pUnit, opCube: v.Cube,
		},
		binary: [...]func(dst, a, b []T){
			opAdd: v.Add, opSub: v.Sub, opMul: v.Mul, opDiv: v.Div, opMin: v.Min, opMax: v.Max,
		},
		ternary: [...]func(dst, a, b, c []T){opMulAdd: v.MulAdd, opMulExp: v.MulExp, opDecay: decay(v)},
	}
}

var (
	singles = newPrimitives[float32]()
	doubles = newPrimitives[float64]()
)
