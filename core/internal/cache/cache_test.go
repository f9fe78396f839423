package cache

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestForgetsOnceTheBudgetIsReached(t *testing.T) {
	var c Cache[string, int]
	first, second, third := new(int), new(int), new(int)
	assert.Nil(t, c.Get("first"))

	c.Put("first", first, 4, 10)
	c.Put("second", second, 6, 10)
	assert.Same(t, first, c.Get("first"))
	assert.Same(t, second, c.Get("second"))

	c.Put("third", third, 1, 10)
	assert.Nil(t, c.Get("first"))
	assert.Same(t, third, c.Get("third"))
}
