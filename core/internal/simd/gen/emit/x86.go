package emit

import (
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

// x86Ints leaves out the frame pointer, and R15, which is scratch space here.
var x86Ints = []reg.GPPhysical{
	reg.RAX, reg.RBX, reg.RCX, reg.RDX, reg.RSI, reg.RDI,
	reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R14,
}

// x86 writes one function in AVX2 or, for a rich target, AVX-512.
type x86 struct {
	*build.Context
	f         *ir.Func
	pool      *pool
	constants operand.Mem
	scratch   operand.Mem
}

func x86Files(funcs []*ir.Func) (map[string][]byte, error) {
	x := x86{Context: build.NewContext(), pool: &pool{}}
	x.constants = x.StaticGlobal("constants")
	x.DataAttributes(attr.RODATA | attr.NOPTR)
	for _, x.f = range funcs {
		x.Function(symbol(x.f))
		// avo could find the type Pairs only in a package that already builds.
		x.SignatureExpr("func" + strings.NewReplacer("Pairs[float32]", "struct{}", "Pairs[float64]", "struct{}").Replace(signature(x.f)))
		if x.f.ScratchLen > 0 {
			x.scratch = x.AllocLocal(x.f.ScratchLen*x.f.Bits/8 + x.f.VectorBytes)
		}
		assemble(x.f, x)
	}
	for offset := 0; offset < len(x.pool.data); offset += 8 {
		x.AddDatum(offset, operand.U64(x.pool.word(offset)))
	}
	file, err := x.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{Name: generator}).Print(file)
	if err != nil {
		return nil, err
	}
	return assemblyFiles(funcs, "amd64", text)
}

// op is a variable's whole register, or a literal's value.
func (x x86) op(v *ir.Var) operand.Op {
	switch v.Class {
	case ir.ClassLiteral:
		return operand.I32(v.Literal)
	case ir.ClassVector:
		return x.low(v, x.f.VectorBytes)
	case ir.ClassMask:
		return reg.Opmask.Lookup(reg.Index(v.Reg+1), reg.S64)
	}
	return x86Ints[v.Reg]
}

// low is the narrowest name for a vector register that covers so many bytes.
func (x x86) low(v *ir.Var, bytes int) operand.Op {
	specs := map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}
	return reg.Vector.Lookup(reg.Index(v.Reg), specs[max(bytes, 16)])
}

// sum is the address base + (index + offset)·scale.
func (x x86) sum(base, index *ir.Var, offset, scale int) operand.Mem {
	m := operand.Mem{Base: x86Ints[base.Reg], Disp: (offset + index.Literal) * scale}
	if index.Class != ir.ClassLiteral {
		m.Index, m.Scale = x86Ints[index.Reg], uint8(scale)
	}
	return m
}

func (x x86) label(name string) { x.Label(name) }

func (x x86) jump(label string) { x.JMP(operand.LabelRef(label)) }

func (x x86) branch(a *ir.Var, relation string, b *ir.Var, label string) {
	x.CMPQ(x.op(a), x.op(b))
	jumps := map[string]func(operand.Op){"<": x.JLT, "<=": x.JLE, ">": x.JGT, ">=": x.JGE, "==": x.JEQ, "!=": x.JNE}
	jumps[relation](operand.LabelRef(label))
}

func (x x86) instr(in ir.Instr) {
	switch {
	case in.Op == "Return":
		x.VZEROUPPER()
		x.RET()
	case in.Out != nil && (in.Out.Class == ir.ClassInt || in.Out.Class == ir.ClassPtr):
		x.scalar(in)
	case !x.memory(in):
		x.vector(in)
	}
}

func (x x86) scalar(in ir.Instr) {
	out := x86Ints[in.Out.Reg]
	switch in.Op {
	case "Arg", "Base", "Len":
		name, offset, field := argument(x.f, in)
		x.MOVQ(operand.NewParamAddr(name, offset), out)
		if field >= 0 {
			x.MOVQ(operand.Mem{Base: out, Disp: field}, out)
		}
	case "Word", "BaseOf", "LenOf":
		index := x86Ints[in.In[1].Reg]
		if in.Op != "Word" {
			x.LEAQ(operand.Mem{Base: index, Index: index, Scale: 2}, reg.R15)
			index = reg.R15
		}
		x.MOVQ(operand.Mem{Base: x86Ints[in.In[0].Reg], Index: index, Scale: 8, Disp: sliceFields[in.Op]}, out)
	case "Scratch":
		x.LEAQ(x.scratch.Offset(in.Imm*x.f.Bits/8+x.f.VectorBytes), out)
		x.ANDQ(operand.I32(-x.f.VectorBytes), out)
	case "Plus":
		scale := 1
		if in.Out.Class == ir.ClassPtr {
			scale = x.f.Bits / 8
		}
		x.LEAQ(x.sum(in.In[0], in.In[1], 0, scale), out)
	default:
		// avo drops a move of a register to itself.
		x.MOVQ(x.op(in.In[0]), out)
		switch b := in.In[len(in.In)-1]; in.Op {
		case "Minus":
			x.SUBQ(x.op(b), out)
		case "Masked":
			x.ANDQ(x.op(b), out)
		case "Halved":
			x.SHRQ(operand.U8(b.Literal), out)
		case "Times":
			if b.Class == ir.ClassLiteral {
				x.IMUL3Q(x.op(b), out, out)
			} else {
				x.IMULQ(x.op(b), out)
			}
		}
	}
}

// memory writes the instruction if it is one that moves data or makes a part.
func (x x86) memory(in ir.Instr) bool {
	f, size := x.f, x.f.Bits/8
	address := func() operand.Mem { return x.sum(in.In[0], in.In[1], in.Imm, size) }
	broadcast := byPrecision(f, x.VBROADCASTSS, x.VBROADCASTSD)
	maskedMove := byPrecision(f, x.VMASKMOVPS, x.VMASKMOVPD)
	switch in.Op {
	case "Pattern":
		if from := x.constants.Offset(x.pool.add(f.Bits, in.Bits)); len(in.Bits) == 1 {
			broadcast(from, x.op(in.Out))
		} else {
			x.VMOVUPS(from, x.op(in.Out))
		}
	case "Broadcast":
		broadcast(address(), x.op(in.Out))
	case "Prefetch":
		x.PREFETCHT0(address())
	case "LoadLow":
		bytes := in.In[2].Literal * size
		x.move(bytes, address(), x.low(in.Out, bytes))
	case "LoadHigh":
		x.VINSERTF128(operand.U8(1), address(), x.op(in.In[2]), x.op(in.Out))
	case "StoreLow":
		bytes := in.In[3].Literal * size
		x.move(bytes, x.low(in.In[2], bytes), address())
	case "LoadPart":
		if f.Rich {
			byPrecision(f, x.VMOVUPS_Z, x.VMOVUPD_Z)(address(), x.op(in.In[2]), x.op(in.Out))
		} else {
			maskedMove(address(), x.op(in.In[2]), x.op(in.Out))
		}
	case "StorePart":
		if f.Rich {
			byPrecision(f, x.VMOVUPS, x.VMOVUPD)(x.op(in.In[2]), x.op(in.In[3]), address())
		} else {
			maskedMove(x.op(in.In[2]), x.op(in.In[3]), address())
		}
	case "Part":
		if f.Rich {
			x.MOVQ(operand.I32(-1), reg.R15)
			x.BZHIQ(x.op(in.In[0]), reg.R15, reg.R15)
			x.KMOVW(reg.R15L, x.op(in.Out))
		} else {
			n := x86Ints[in.In[0].Reg]
			x.LEAQ(x.constants.Offset(x.pool.window(f)), reg.R15)
			x.NEGQ(n)
			x.VMOVUPS(operand.Mem{Base: reg.R15, Index: n, Scale: uint8(size)}, x.op(in.Out))
			x.NEGQ(n)
		}
	default:
		return false
	}
	return true
}

func (x x86) move(bytes int, from, to operand.Op) {
	switch bytes {
	case 4:
		x.VMOVSS(from, to)
	case 8:
		x.VMOVSD(from, to)
	default:
		x.VMOVUPS(from, to)
	}
}
