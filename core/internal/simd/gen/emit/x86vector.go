package emit

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

// x86Form is an instruction in float32 and in float64.
type x86Form [2]func(...operand.Op)

func (x x86) put(form x86Form, ops ...operand.Op) { byPrecision(x.f, form[0], form[1])(ops...) }

// regular gives the instructions that take the operands, last first, and then
// the result.
func (x x86) regular() map[ir.Mnemonic]x86Form {
	return map[ir.Mnemonic]x86Form{
		"Move": {x.VMOVAPS, x.VMOVAPD}, "Add": {x.VADDPS, x.VADDPD}, "Sub": {x.VSUBPS, x.VSUBPD},
		"Mul": {x.VMULPS, x.VMULPD}, "Div": {x.VDIVPS, x.VDIVPD}, "Sqrt": {x.VSQRTPS, x.VSQRTPD},
		"And": {x.VANDPS, x.VANDPD}, "Or": {x.VORPS, x.VORPD}, "Xor": {x.VXORPS, x.VXORPD},
		"AddBits": {x.VPADDD, x.VPADDQ}, "SubBits": {x.VPSUBD, x.VPSUBQ},
		"Scale": {x.VSCALEFPS, x.VSCALEFPD}, "Exponent": {x.VGETEXPPS, x.VGETEXPPD},
	}
}

func (x x86) vector(in ir.Instr) {
	if in.Op == "ReturnTotal" {
		x.returnTotal(in.In)
		return
	}
	var operands [3]operand.Op
	for i, v := range in.In {
		operands[i] = x.op(v)
	}
	a, b, c, out, imm := operands[0], operands[1], operands[2], x.op(in.Out), operand.U8(in.Imm)
	if form, ok := x.regular()[in.Op]; ok {
		if b == nil {
			x.put(form, a, out)
		} else {
			x.put(form, b, a, out)
		}
		return
	}
	switch in.Op {
	case "Zeros":
		x.VXORPS(x.low(in.Out, 16), x.low(in.Out, 16), x.low(in.Out, 16))
	case "AtMost":
		x.put(x86Form{x.VMINPS, x.VMINPD}, a, b, out)
	case "AtLeast":
		x.put(x86Form{x.VMAXPS, x.VMAXPD}, a, b, out)
	case "Less":
		x.put(x86Form{x.VCMPPS, x.VCMPPD}, operand.U8(0x11), b, a, out)
	case "Equal":
		x.put(x86Form{x.VCMPPS, x.VCMPPD}, operand.U8(0), b, a, out)
	case "Shl":
		x.put(x86Form{x.VPSLLD, x.VPSLLQ}, imm, a, out)
	case "Shr":
		x.put(x86Form{x.VPSRLD, x.VPSRLQ}, imm, a, out)
	case "FMA", "MulAdd":
		x.fused(x86Form{x.VFMADD213PS, x.VFMADD213PD}, x86Form{x.VFMADD231PS, x.VFMADD231PD}, a, b, c, out)
	case "FMS":
		x.fused(x86Form{x.VFNMADD213PS, x.VFNMADD213PD}, x86Form{x.VFNMADD231PS, x.VFNMADD231PD}, a, b, c, out)
	default:
		if x.f.Rich {
			x.avx512(in, a, b, c, out)
		} else {
			x.avx2(in, a, b, c, out)
		}
	}
}

func (x x86) copy(from, to operand.Op) {
	if from != to {
		x.VMOVAPS(from, to)
	}
}

// fused chooses the form that overwrites the operand already in out.
func (x x86) fused(overFactor, overAddend x86Form, a, b, c, out operand.Op) {
	switch out {
	case a:
		x.put(overFactor, c, b, out)
	case b:
		x.put(overFactor, c, a, out)
	default:
		x.copy(c, out)
		x.put(overAddend, b, a, out)
	}
}

// toNearest rounds ties to even, whatever the processor's mode.
const toNearest = operand.U8(8)

func (x x86) avx512(in ir.Instr, a, b, c, out operand.Op) {
	switch in.Op {
	case "Round":
		x.put(x86Form{x.VRNDSCALEPS, x.VRNDSCALEPD}, toNearest, a, out)
	case "Select":
		x.put(x86Form{x.VBLENDMPS, x.VBLENDMPD}, b, c, a, out)
	case "Keep":
		byPrecision(x.f, x.VMOVAPS_Z, x.VMOVAPD_Z)(a, b, out)
	case "Splat":
		x.put(x86Form{x.VPBROADCASTD, x.VPBROADCASTQ}, byPrecision[operand.Op](x.f, x86Ints[in.In[0].Reg].As32(), a), out)
	case "Rotate":
		x.put(x86Form{x.VPROLD, x.VPROLQ}, operand.U8(in.Imm), a, out)
	case "Mantissa":
		x.put(x86Form{x.VGETMANTPS, x.VGETMANTPD}, operand.U8(0b1111), a, out)
	case "Permute":
		if out == a {
			x.put(x86Form{x.VPERMT2PS, x.VPERMT2PD}, c, b, out)
		} else {
			x.copy(b, out)
			x.put(x86Form{x.VPERMI2PS, x.VPERMI2PD}, c, a, out)
		}
	default:
		panic("no AVX-512 for " + in.Op)
	}
}

func (x x86) avx2(in ir.Instr, a, b, c, out operand.Op) {
	switch in.Op {
	case "Round":
		byPrecision(x.f, x.VROUNDPS, x.VROUNDPD)(toNearest, a, out)
	case "Select":
		byPrecision(x.f, x.VBLENDVPS, x.VBLENDVPD)(a, b, c, out)
	case "Keep":
		x.VANDPS(b, a, out)
	case "Splat":
		x.VMOVQ(a, x.low(in.Out, 16))
		x.put(x86Form{x.VPBROADCASTD, x.VPBROADCASTQ}, x.low(in.Out, 16), out)
	case "LowWords":
		x.VMOVSLDUP(a, out)
	case "JoinWords":
		x.VBLENDPS(operand.U8(0xaa), b, a, out)
	case "LookupWords":
		x.VPERMPS(x.constants.Offset(x.pool.add(32, in.Bits)), a, out)
	case "Unzip", "UnzipHalves":
		picks := byPrecision(x.f, [2]operand.U8{0x88, 0xdd}, [2]operand.U8{0x44, 0xee})
		x.VSHUFPS(picks[in.Imm], b, a, out)
		if in.Op == "Unzip" {
			// Shuffles stay within halves, so the middle quarters change places.
			x.VPERMPD(operand.U8(0xd8), out, out)
		}
	default:
		panic("no AVX2 for " + in.Op)
	}
}

func (x x86) returnTotal(sums []*ir.Var) {
	bytes, total, other := x.f.VectorBytes, sums[0], spare(sums)
	upperHalf := func(v *ir.Var, bytes int) {
		if bytes == 64 {
			x.VEXTRACTF64X4(operand.U8(1), x.low(v, 64), x.low(other, 32))
		} else {
			x.VEXTRACTF128(operand.U8(1), x.low(v, 32), x.low(other, 16))
		}
	}
	for _, v := range sums {
		if x.f.Bits == 32 {
			upperHalf(v, bytes)
			x.VCVTPS2PD(x.low(other, bytes/2), x.op(other))
			x.VCVTPS2PD(x.low(v, bytes/2), x.op(v))
			x.VADDPD(x.op(other), x.op(v), x.op(v))
		}
		if v != total {
			x.VADDPD(x.op(v), x.op(total), x.op(total))
		}
	}
	for ; bytes > 16; bytes /= 2 {
		upperHalf(total, bytes)
		x.VADDPD(x.low(other, bytes/2), x.low(total, bytes/2), x.low(total, bytes/2))
	}
	x.VHADDPD(x.low(total, 16), x.low(total, 16), reg.X0)
	x.VMOVSD(reg.X0, operand.NewParamAddr("ret", paramOffset(x.f, "")))
	x.instr(ir.Instr{Op: "Return"})
}
