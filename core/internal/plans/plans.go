// Package plans keeps the plans of programs that are built on demand.
package plans

import (
	"sync"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/tile"
)

// most bounds a cache, for callers whose every call is different.
const most = 512

// Description says which program to build.
type Description interface {
	comparable
	Program() *formula.Program
}

// Cache is safe for concurrent use, and its zero value is empty.
type Cache[D Description] struct {
	mu    sync.Mutex
	known map[D]*tile.Plan
}

// Of returns the plan of a description.
func (c *Cache[D]) Of(d D) *tile.Plan {
	c.mu.Lock()
	defer c.mu.Unlock()
	plan := c.known[d]
	if plan == nil {
		if len(c.known)%most == 0 {
			c.known = map[D]*tile.Plan{}
		}
		plan = tile.NewPlan(d.Program())
		c.known[d] = plan
	}
	return plan
}
