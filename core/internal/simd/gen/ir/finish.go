package ir

import (
	"fmt"
	"slices"
)

const maskRegisters = 7

// Finish drops dead code and assigns registers. It fails if the function
// needs more registers than the target has, which Spill can prevent.
func (f *Func) Finish() error {
	if !f.Returns {
		f.Return()
	}
	for f.dropDeadCode() {
	}
	if f.IntRegisters == 0 {
		return nil
	}
	return f.assignRegisters()
}

// dropDeadCode removes the writes that nothing reads afterwards.
func (f *Func) dropDeadCode() (changed bool) {
	read := map[*Var]bool{}
	for _, in := range f.Code {
		for _, v := range in.In {
			read[v] = read[v] || v != in.Out
		}
	}
	_, last := f.lifetimes()
	var live []Instr
	for i, in := range f.Code {
		if in.Out == nil || read[in.Out] && last[in.Out] > i {
			live = append(live, in)
		}
	}
	changed, f.Code = len(live) < len(f.Code), live
	return changed
}

// lifetimes gives the first and last instruction at which each variable lives.
func (f *Func) lifetimes() (first, last map[*Var]int) {
	first, last = map[*Var]int{}, map[*Var]int{}
	var loops []int
	for i, in := range f.Code {
		for _, v := range append([]*Var{in.Out}, in.In...) {
			if v == nil || v.Class == ClassLiteral {
				continue
			}
			if _, seen := first[v]; !seen {
				first[v] = i
			}
			last[v] = i
		}
		switch in.Op {
		case "While":
			loops = append(loops, i)
		case "EndWhile":
			start := loops[len(loops)-1]
			loops = loops[:len(loops)-1]
			// What enters a loop must survive until its next turn.
			for v := range last {
				if first[v] < start && last[v] > start {
					last[v] = i
				}
			}
		}
	}
	return first, last
}

// assignRegisters is a linear scan. A result takes over the register of an
// operand that dies, which suits instructions that overwrite an operand.
func (f *Func) assignRegisters() error {
	first, last := f.lifetimes()
	ints := make([]*Var, f.IntRegisters)
	holders := map[Class][]*Var{
		ClassInt: ints, ClassPtr: ints,
		ClassVector: make([]*Var, f.Registers), ClassMask: make([]*Var, maskRegisters),
	}
	for i, in := range f.Code {
		if in.Out == nil || first[in.Out] != i {
			continue
		}
		class := holders[in.Out.Class]
		reg := slices.IndexFunc(class, func(v *Var) bool { return v == nil || last[v] < i })
		for _, v := range slices.Backward(f.overwritable(in)) {
			if slices.Contains(class, v) && last[v] == i {
				reg = v.Reg
			}
		}
		if reg < 0 {
			return fmt.Errorf("%s for %s runs out of registers at %s", f.Name, f.Target.Name, in.Op)
		}
		in.Out.Reg, class[reg] = reg, in.Out
	}
	return nil
}

// overwritable lists the operands whose register the result may take, the
// cheapest first.
func (f *Func) overwritable(in Instr) []*Var {
	switch in.Op {
	case "FMA", "FMS", "MulAdd":
		if f.Accumulating {
			return in.In[2:]
		}
		return []*Var{in.In[2], in.In[0], in.In[1]}
	case "Permute":
		return in.In[:2]
	case "Minus", "Times":
		return in.In[:1]
	}
	return in.In
}
