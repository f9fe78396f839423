package simd

import "golang.org/x/sys/cpu"

func accelerated() (sets []*instructionSet) {
	x := &cpu.X86
	if !x.HasAVX2 || !x.HasFMA {
		return nil
	}
	if x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512VL && x.HasBMI2 {
		sets = append(sets, &avx512)
	}
	return append(sets, &avx2)
}
