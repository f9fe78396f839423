// Package programcache keeps programs that are built on demand, ready for the tile runner.
package programcache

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
type Cache[D Description] struct{ entries cache.Cache[D, tile.Runner] }

// Of returns the runner of a description.
func (c *Cache[D]) Of(d D) *tile.Runner {
	runner := c.entries.Get(d)
	if runner == nil {
		runner = tile.NewRunner(d.Program())
		c.entries.Put(d, runner, 1, most)
	}
	return runner
}
