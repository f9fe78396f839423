// Package cache keeps what is costly to prepare, within a bound.
package cache

import "sync"

// Cache forgets everything when it is full, which costs nothing on a hit. It is
// safe for concurrent use, and its zero value is empty.
type Cache[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]*V
	used    int
}

// Get returns the value for key, or nil.
func (c *Cache[K, V]) Get(key K) *V {
	c.mu.RLock()
	value := c.entries[key]
	c.mu.RUnlock()
	return value
}

// Put adds a value of some cost, after forgetting the others if theirs has reached the budget.
func (c *Cache[K, V]) Put(key K, value *V, cost, budget int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || c.used >= budget {
		c.entries, c.used = map[K]*V{}, 0
	}
	c.entries[key] = value
	c.used += cost
}
