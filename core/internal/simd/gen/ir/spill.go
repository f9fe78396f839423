package ir

import "slices"

// Spill makes the code fit the vector registers, so that more chains can hide each other's latency.
// It moves the vectors that are needed last to the stack, if they live between two branches.
func (f *Func) Spill() {
	for f.dropDeadCode() {
	}
	s := spiller{Func: f, old: f.Code, renamed: map[*Var]*Var{}}
	s.first, s.last = f.lifetimes()
	f.Code = nil
	s.stack = f.Scratch(0)
	for i, in := range s.old {
		s.now = i
		s.held = slices.DeleteFunc(s.held, s.isDead)
		operands := slices.Clone(in.In)
		for k, v := range in.In {
			if v.Class == ClassVector {
				operands[k] = s.fetch(v)
			}
		}
		if out := in.Out; out != nil && out.Class == ClassVector && s.first[out] == i {
			if !slices.ContainsFunc(f.overwritable(in), func(v *Var) bool { return v.Class == ClassVector && s.last[v] == i }) {
				s.makeRoom()
			}
			s.held, s.renamed[out] = append(s.held, out), out
		}
		in.In = operands
		f.emit(in)
	}
	f.ScratchLen += len(s.stored) * f.Lanes
}

// spiller copies the old code, and is now at one instruction of it.
type spiller struct {
	*Func
	old         []Instr
	now         int
	first, last map[*Var]int
	// held lists the vectors in registers, where they go by the name that renamed gives.
	held    []*Var
	renamed map[*Var]*Var
	// stored has the vector at each place of the stack.
	stored []*Var
	stack  Ptr
}

func (s *spiller) isDead(v *Var) bool { return s.last[v] < s.now }

func (s *spiller) address(v *Var) Addr { return At(s.stack).Plus(slices.Index(s.stored, v) * s.Lanes) }

// fetch brings v into a register, unless it is in one.
func (s *spiller) fetch(v *Var) *Var {
	if !slices.Contains(s.held, v) {
		s.makeRoom()
		s.held, s.renamed[v] = append(s.held, v), s.Load(s.address(v), 1, nil)[0]
	}
	return s.renamed[v]
}

func (s *spiller) makeRoom() {
	if len(s.held) < s.Registers {
		return
	}
	v := slices.MaxFunc(s.held, func(a, b *Var) int { return s.wait(a) - s.wait(b) })
	s.held = slices.DeleteFunc(s.held, func(u *Var) bool { return u == v })
	if slices.Contains(s.stored, v) {
		return
	}
	if free := slices.IndexFunc(s.stored, s.isDead); free >= 0 {
		s.stored[free] = v
	} else {
		s.stored = append(s.stored, v)
	}
	s.Store(s.address(v), Vec{s.renamed[v]}, nil)
}

// wait counts the instructions until v is next read. It is 0 if v must stay in its register.
func (s *spiller) wait(v *Var) int {
	pins := func(in Instr) bool {
		return in.Out == v || slices.Contains([]Mnemonic{"If", "Else", "EndIf", "While", "EndWhile"}, in.Op)
	}
	if slices.ContainsFunc(s.old[s.first[v]+1:s.last[v]+1], pins) {
		return 0
	}
	return slices.IndexFunc(s.old[s.now:], func(in Instr) bool { return slices.Contains(in.In, v) })
}
