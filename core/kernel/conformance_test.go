package kernel_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/kernel/kerneltest"
)

func TestKernelsConform(t *testing.T) {
	for _, k := range examples() {
		assert.NoError(t, kerneltest.Check(k, randomMatrix(1, 11, 2)), "%v", k)
	}
}

// boastful is the linear kernel, with a false claim.
type boastful struct{ gaussian }

func (boastful) Eval(x, y []float64) float64 { return x[0] * y[0] }

func TestSuiteFindsFaults(t *testing.T) {
	for message, k := range map[string]kernel.Kernel{
		"transpose":  kernel.EQ().ShiftEach([]float64{0}, []float64{1}),
		"eigenvalue": kernel.EQ().Sub(kernel.Matern12()),
		"stationary": kernel.Custom(boastful{}),
		"finite":     kernel.Custom(gaussian{0}),
	} {
		assert.ErrorContains(t, kerneltest.Check(k, randomMatrix(1, 11, 2)), message)
	}
}
