package emit

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

// This file has what the assembly targets share.

// assemblyFiles pairs a target's assembly with the Go file that declares it.
func assemblyFiles(funcs []*ir.Func, arch string, assembly []byte) (map[string][]byte, error) {
	var stubs strings.Builder
	for _, f := range funcs {
		fmt.Fprintf(&stubs, "//go:noescape\nfunc %s%s\n\n", symbol(f), signature(f))
	}
	source, err := goFile(funcs, "", stubs.String())
	stem := funcs[0].Target.Name + "_" + arch
	return map[string][]byte{"generated_" + stem + ".go": source, "generated_" + stem + ".s": assembly}, err
}

// pairsFields has the offsets of the fields of simd.Pairs.
var pairsFields = map[string]int{"X": 0, "Y": 24, "Rows": 48, "Cols": 56, "Width": 64, "Stride": 72, "Soon": 80, "SoonStride": 104}

// paramOffset is a parameter's place among the arguments, or else their size.
func paramOffset(f *ir.Func, name string) (offset int) {
	for _, p := range f.Params {
		if p.Name == name {
			break
		}
		offset += 8
		if strings.HasPrefix(p.Type, "[]") {
			offset += 16
		}
	}
	return offset
}

// argument locates what an Arg, Base or Len reads: a word in the frame, and
// then, if field ≥ 0, that offset from where the word points.
func argument(f *ir.Func, in ir.Instr) (name string, offset, field int) {
	name, fieldName, indirect := strings.Cut(in.Name, ".")
	offset = paramOffset(f, name)
	switch {
	case indirect:
		return name, offset, pairsFields[fieldName]
	case in.Op == "Base":
		return name + "_base", offset, -1
	case in.Op == "Len":
		return name + "_len", offset + 8, -1
	}
	return name, offset, -1
}

// sliceFields has the offsets of what BaseOf and LenOf read, in a slice of three words.
var sliceFields = map[ir.Mnemonic]int{"BaseOf": 0, "LenOf": 8}

// machine is a writer of assembly for one function.
type machine interface {
	label(name string)
	jump(label string)
	branch(a *ir.Var, relation string, b *ir.Var, label string)
	instr(in ir.Instr)
}

var negated = map[string]string{"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}

// assemble turns structured control into branches. Loops test at their end.
func assemble(f *ir.Func, m machine) {
	var open []int
	for i, in := range f.Code {
		switch in.Op {
		case "If", "While":
			open = append(open, i)
			m.branch(in.In[0], negated[in.Name], in.In[1], fmt.Sprint("end", i))
			if in.Op == "While" {
				m.label(fmt.Sprint("loop", i))
			}
		case "Else":
			m.jump(fmt.Sprint("end", i))
			m.label(fmt.Sprint("end", open[len(open)-1]))
			open[len(open)-1] = i
		case "EndIf", "EndWhile":
			start := open[len(open)-1]
			open = open[:len(open)-1]
			if in.Op == "EndWhile" {
				m.branch(in.In[0], in.Name, in.In[1], fmt.Sprint("loop", start))
			}
			m.label(fmt.Sprint("end", start))
		default:
			m.instr(in)
		}
	}
}

// pool is a file's read-only data, in which equal constants are shared.
type pool struct {
	data    []byte
	offsets map[string]int
}

// add gives the offset of the lanes, which are padded to a multiple of 8 bytes.
func (p *pool) add(bits int, lanes []uint64) int {
	var data []byte
	for _, lane := range lanes {
		data = append(data, binary.LittleEndian.AppendUint64(nil, lane)[:bits/8]...)
	}
	data = append(data, make([]byte, len(data)%8)...)
	offset, ok := p.offsets[string(data)]
	if !ok {
		if p.offsets == nil {
			p.offsets = map[string]int{}
		}
		offset = len(p.data)
		p.offsets[string(data)], p.data = offset, append(p.data, data...)
	}
	return offset
}

// window gives the offset at which a vector of set bits meets a clear one. The
// vector that starts n elements before it is the mask of n lanes.
func (p *pool) window(f *ir.Func) int {
	lanes := slices.Repeat([]uint64{^uint64(0)}, f.Lanes)
	return p.add(f.Bits, append(lanes, make([]uint64, f.Lanes)...)) + f.VectorBytes
}

func (p *pool) word(offset int) uint64 { return binary.LittleEndian.Uint64(p.data[offset:]) }

// spare is a vector register that holds none of vars.
func spare(vars []*ir.Var) *ir.Var {
	v := &ir.Var{Class: ir.ClassVector}
	for slices.ContainsFunc(vars, func(u *ir.Var) bool { return u.Reg == v.Reg }) {
		v.Reg++
	}
	return v
}

func byPrecision[T any](f *ir.Func, single, double T) T {
	if f.Bits == 32 {
		return single
	}
	return double
}
