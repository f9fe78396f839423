package emit

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

// R0 to R15 hold variables, R19 the constants' address and R20 any other.
const neonInts = 16

// neon writes one function as arm64 assembly.
type neon struct {
	f      *ir.Func
	out    *strings.Builder
	pool   *pool
	labels int
}

func neonFiles(funcs []*ir.Func) (map[string][]byte, error) {
	n := &neon{out: &strings.Builder{}, pool: &pool{}}
	n.out.WriteString(header + "#include \"textflag.h\"\n")
	for _, n.f = range funcs {
		frame, args := n.f.ScratchLen*n.f.Bits/8, paramOffset(n.f, "")
		if frame > 0 {
			frame += 16
		}
		if n.f.Returns {
			args += 8
		}
		fmt.Fprintf(n.out, "\n// func %s%s\nTEXT ·%[1]s(SB), $%[3]d-%d\n", symbol(n.f), signature(n.f), frame, args)
		n.put("MOVD $constants<>(SB), R19")
		assemble(n.f, n)
	}
	n.out.WriteString("\n")
	for offset := 0; offset < len(n.pool.data); offset += 8 {
		fmt.Fprintf(n.out, "DATA constants<>+%d(SB)/8, $%#016x\n", offset, n.pool.word(offset))
	}
	fmt.Fprintf(n.out, "GLOBL constants<>(SB), RODATA|NOPTR, $%d\n", len(n.pool.data))
	return assemblyFiles(funcs, "arm64", []byte(n.out.String()))
}

func (n *neon) put(format string, args ...any) { fmt.Fprintf(n.out, "\t"+format+"\n", args...) }

func (n *neon) int(v *ir.Var) string {
	if v.Class == ir.ClassLiteral {
		return fmt.Sprint("$", v.Literal)
	}
	return fmt.Sprint("R", v.Reg)
}

// shift is the logarithm of an element's size.
func (n *neon) shift() int { return bits.TrailingZeros(uint(n.f.Bits / 8)) }

// offset sets dst to the pointer base moved by index elements.
func (n *neon) offset(base string, index *ir.Var, dst string) {
	if index.Class == ir.ClassLiteral {
		n.put("ADD $%d, %s, %s", index.Literal<<n.shift(), base, dst)
	} else {
		n.put("ADD R%d<<%d, %s, %s", index.Reg, n.shift(), base, dst)
	}
}

// row gives a register with a memory operation's address, less its Imm.
func (n *neon) row(in ir.Instr) string {
	if in.In[1].Class == ir.ClassLiteral {
		return n.int(in.In[0])
	}
	n.offset(n.int(in.In[0]), in.In[1], "R20")
	return "R20"
}

// address gives a register with a memory operation's whole address.
func (n *neon) address(in ir.Instr) string {
	if in.Imm == 0 {
		return n.row(in)
	}
	n.offset(n.row(in), ir.N(in.Imm), "R20")
	return "R20"
}

func (n *neon) label(name string) { fmt.Fprintf(n.out, "%s:\n", name) }

func (n *neon) jump(label string) { n.put("B %s", label) }

func (n *neon) branch(a *ir.Var, relation string, b *ir.Var, label string) {
	n.put("CMP %s, %s", n.int(b), n.int(a))
	n.put("B%s %s", map[string]string{"<": "LT", "<=": "LE", ">": "GT", ">=": "GE", "==": "EQ", "!=": "NE"}[relation], label)
}

func (n *neon) instr(in ir.Instr) {
	switch {
	case in.Op == "Return":
		n.put("RET")
	case in.Out != nil && in.Out.Class != ir.ClassVector:
		n.scalar(in)
	case !n.memory(in):
		n.vector(in)
	}
}

func (n *neon) scalar(in ir.Instr) {
	out := n.int(in.Out)
	switch in.Op {
	case "Arg", "Base", "Len":
		name, offset, field := argument(n.f, in)
		n.put("MOVD %s+%d(FP), %s", name, offset, out)
		if field >= 0 {
			n.put("MOVD %d(%s), %[2]s", field, out)
		}
	case "Word", "BaseOf", "LenOf":
		n.put("ADD R%d<<3, R%d, R20", in.In[1].Reg, in.In[0].Reg)
		if in.Op != "Word" {
			n.put("ADD R%d<<4, R20, R20", in.In[1].Reg)
		}
		n.put("MOVD %d(R20), %s", sliceFields[in.Op], out)
	case "Scratch":
		n.put("ADD $%d, RSP, %s", 16+in.Imm<<n.shift(), out)
	case "Set", "Part":
		if from := n.int(in.In[0]); from != out {
			n.put("MOVD %s, %s", from, out)
		}
	default:
		a, b := n.int(in.In[0]), n.int(in.In[1])
		if in.Out.Class == ir.ClassPtr {
			n.offset(a, in.In[1], out)
			return
		}
		if in.Op == "Times" && in.In[1].Class == ir.ClassLiteral {
			n.put("MOVD %s, R20", b)
			b = "R20"
		}
		names := map[ir.Mnemonic]string{"Plus": "ADD", "Minus": "SUB", "Times": "MUL", "Masked": "AND", "Halved": "LSR"}
		n.put("%s %s, %s, %s", names[in.Op], b, a, out)
	}
}

// memory writes the instruction if it is one that moves data or takes a part.
func (n *neon) memory(in ir.Instr) bool {
	moves := map[int]string{4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}
	size, element := n.f.Bits/8, byPrecision(n.f, "S", "D")
	switch in.Op {
	case "Pattern":
		n.put("FMOVQ %d(R19), F%d", n.pool.add(n.f.Bits, slices.Repeat(in.Bits, n.f.Lanes/len(in.Bits))), in.Out.Reg)
	case "Broadcast":
		n.put("VLD1R (%s), [%s]", n.address(in), n.lanes(in.Out))
	case "Prefetch":
		n.put("PRFM (%s), PLDL1KEEP", n.address(in))
	case "LoadLow":
		n.put("%s %d(%s), F%d", moves[in.In[2].Literal*size], in.Imm*size, n.row(in), in.Out.Reg)
	case "StoreLow":
		n.put("%s F%d, %d(%s)", moves[in.In[3].Literal*size], in.In[2].Reg, in.Imm*size, n.row(in))
	case "LoadPart":
		n.put("%s (%s), F%d", moves[size], n.address(in), in.Out.Reg)
		n.laterLanes(in, in.In[2], func(lane int) { n.put("VLD1 (R20), V%d.%s[%d]", in.Out.Reg, element, lane) })
	case "StorePart":
		n.put("%s F%d, (%s)", moves[size], in.In[2].Reg, n.address(in))
		n.laterLanes(in, in.In[3], func(lane int) { n.put("VST1 V%d.%s[%d], (R20)", in.In[2].Reg, element, lane) })
	case "Keep":
		n.copy(in.In[0], in.Out)
		for lane := 1; lane < n.f.Lanes; lane++ {
			n.put("CMP $%d, %s", lane, n.int(in.In[1]))
			n.put("BGT 2(PC)")
			n.put("VMOV ZR, V%d.%s[%d]", in.Out.Reg, element, lane)
		}
	default:
		return false
	}
	return true
}

// laterLanes visits the lanes of a part after the first, with R20 at each.
func (n *neon) laterLanes(in ir.Instr, part *ir.Var, visit func(lane int)) {
	n.labels++
	done := fmt.Sprint("part", n.labels)
	for lane := 1; lane < n.f.Lanes; lane++ {
		n.branch(part, "<=", ir.N(lane), done)
		in.Imm++
		n.address(in)
		visit(lane)
	}
	n.label(done)
}
