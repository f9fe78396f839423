package simd

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestChoice(t *testing.T) {
	for _, set := range available() {
		assert.Same(t, set, named(set.name))
	}
	assert.Same(t, available()[0], named(""))
	assert.Same(t, named(InstructionSet()).ops32, For[float32]())
	assert.Same(t, named(InstructionSet()).ops64, For[float64]())
	assert.Zero(t, testing.AllocsPerRun(10, func() { For[float32]() }))
}
