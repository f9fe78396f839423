// Package prefetch asks the processor to start loading memory.
package prefetch

// Line is the size of a cache line, or less.
const Line = 64
