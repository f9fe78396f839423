package persist

import (
	"errors"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/schema"
	"github.com/mercer-ml/mercer/core/kernel"
)

// header describes a model. The parts that it has say which type that is.
type header struct {
	Kernel    []node            `json:"kernel,omitempty"`
	Mean      []node            `json:"mean,omitempty"`
	Pins      []pin             `json:"pins,omitempty"`
	Noise     *schema.Noise     `json:"noise,omitempty"`
	Posterior *schema.Posterior `json:"posterior,omitempty"`
	Arrays    []layout          `json:"arrays,omitempty"`
}

func describe(model any) contents {
	c, pins := contents{arrays: schema.Arrays{}}, &pinTable{}
	var add func(model any)
	add = func(model any) {
		switch model := model.(type) {
		case kernel.Kernel:
			c.Kernel = listNodes(evaluate.Expression(model).Tree(false).Root, pins)
		case kernel.Mean:
			c.Mean = listNodes(evaluate.Expression(model).Tree(true).Root, pins)
		case gp.GP:
			fault.Check(model.Err())
			add(model.Kernel)
			if model.Mean != (kernel.Mean{}) {
				add(model.Mean)
			}
			c.Noise = schema.OfNoise(model, c.arrays)
		case gp.Multi:
			fault.Check(model.Err())
			if add(model.GP); model.Scales == nil {
				fault.Raisef("a gp.Multi must have offsets and scales to be saved, got none: save its GP")
			}
			c.Noise.Offsets, c.Noise.Scales = model.Offsets, model.Scales
		case *gp.MultiPosterior:
			fault.Check(model.Err())
			add(model.Prior)
			c.Posterior = schema.OfMultiPosterior(model, c.arrays)
		case *gp.Posterior:
			fault.Check(model.Err())
			add(model.Prior)
			c.Posterior = schema.OfPosterior(model, c.arrays)
		default:
			fault.Raise(fault.Typef("model must be a kernel.Kernel, a kernel.Mean, a gp.GP, a gp.Multi or a pointer to a posterior of either, got %T", model))
		}
	}
	add(model)
	c.Pins = pins.listed
	return c
}

func (c contents) restore() (_ any, err error) {
	defer fault.Recover(&err)
	pins, alone := restorePins(c.Pins), c.Noise == nil && c.Posterior == nil
	k := func() kernel.Kernel { return kernel.Kernel(evaluate.Of(buildNodes(c.Kernel, false, pins))) }
	m := func() kernel.Mean { return kernel.Mean(evaluate.Of(buildNodes(c.Mean, true, pins))) }
	switch {
	case alone && c.Mean == nil:
		return k(), nil
	case alone && c.Kernel == nil:
		return m(), nil
	case c.Noise == nil:
		return nil, errors.New("a GP must have noise, got none")
	}
	prior := c.Noise.Restore(gp.GP{Kernel: k()}, c.arrays)
	if c.Mean != nil {
		prior.Mean = m()
	}
	model := schema.Model(prior, c.Noise, c.Posterior, c.arrays)
	return model, model.Err()
}

func at[T any](list []T, k int, what string) T {
	if k < 0 || k >= len(list) {
		fault.Raisef("%s %d is not among the %d before it", what, k, len(list))
	}
	return list[k]
}
