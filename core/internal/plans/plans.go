// Package plans keeps the plans of programs that are built on demand.
package plans

import (
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/cache"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// most bounds a cache, for callers whose every call is different.
const most = 512

// Description says which program to build.
type Description interface {
	comparable
	Program() *formula.Program
}

// Cache is safe for concurrent use, and its zero value is empty.
type Cache[D Description] struct{ known cache.Cache[D, tile.Plan] }

// Of returns the plan of a description.
func (c *Cache[D]) Of(d D) *tile.Plan {
	plan := c.known.Get(d)
	if plan == nil {
		plan = tile.NewPlan(d.Program())
		c.known.Put(d, plan, 1, most)
	}
	return plan
}
