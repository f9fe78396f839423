package evaluate

import (
	"fmt"
	"sync"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/cache"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

// compiled is a plan whose programs are ready to run.
type compiled struct {
	*lower.Plan
	programs []*tile.Runner
	calls    bool

	// Differentiating adds to the graph that all steps share.
	differentiating sync.Mutex
	gradients       map[int]*tile.Runner
}

type planKey struct {
	shape, widths, observed string
	request                 lower.Request
}

// cacheBytes bounds the shapes of the cached plans, and leastBytes is what each counts for.
const cacheBytes, leastBytes = 1 << 20, 1 << 11

var compiledPlans cache.Cache[planKey, compiled]

func (t *Tree) compile(request lower.Request, observed ...lower.Observation) *compiled {
	nodes := t.Nodes()
	key := planKey{shape: t.shape, request: request}
	var widths lower.Widths
	if seen := t.widths.Load(); seen != nil {
		widths, key.widths = *seen, fmt.Sprint(*seen)
	}
	if observed != nil {
		key.observed = fmt.Sprint(observed)
	}
	c := compiledPlans.Get(key)
	if c != nil {
		return c
	}

	c = &compiled{Plan: fault.Must(lower.Compile(nodes, request, widths, observed)), gradients: map[int]*tile.Runner{}}
	c.programs = make([]*tile.Runner, len(c.Steps))
	for k, step := range c.Steps {
		if step.Program != nil {
			c.programs[k] = tile.NewRunner(step.Program)
		} else {
			c.calls = true
		}
	}
	// One huge plan must not evict its own gradient on every call.
	compiledPlans.Put(key, c, min(max(len(t.shape), leastBytes), cacheBytes/8), cacheBytes)
	return c
}

// gradient returns the derivative of a step by all its parameters and active inputs.
func (c *compiled) gradient(step int) *tile.Runner {
	c.differentiating.Lock()
	defer c.differentiating.Unlock()
	if c.gradients[step] == nil {
		program := c.Steps[step].Program
		params := make([]int, len(program.Params))
		for k := range params {
			params[k] = k
		}
		c.gradients[step] = tile.NewRunner(program.Gradient(params, c.Steps[step].Active))
	}
	return c.gradients[step]
}
