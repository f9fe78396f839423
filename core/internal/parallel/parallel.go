// Package parallel spreads numbered tasks over the cores.
package parallel

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

// MaxThreads bounds SetThreads.
const MaxThreads = 4096

var threads atomic.Int64

func init() {
	// OpenMP allows a list, with one count for each level of nesting.
	outermost, _, _ := strings.Cut(os.Getenv("OMP_NUM_THREADS"), ",")
	if n, err := strconv.Atoi(strings.TrimSpace(outermost)); err != nil || SetThreads(n) != nil {
		threads.Store(int64(runtime.GOMAXPROCS(0)))
	}
}

// Threads returns the most threads that one call uses.
func Threads() int { return int(threads.Load()) }

// SetThreads sets the most threads that one call uses.
func SetThreads(n int) error {
	if n < 1 || n > MaxThreads {
		return fmt.Errorf("the number of threads must be from 1 to %d, got %d", MaxThreads, n)
	}
	threads.Store(int64(n))
	return nil
}

// Workers returns how many workers suit tasks that take work in all.
func Workers(tasks int, work time.Duration) int {
	most := min(Threads(), tasks, int(work/workToShare))
	if most <= 1 {
		return 1
	}
	if inLoop() {
		return most
	}
	return max(1, min(most, int(work/workToWake)))
}

// Run calls do for tasks 0 to tasks−1, which are claimed in order. The caller
// is worker 0, and alone polls ctx, between tasks. No call of do is in
// progress when Run returns.
func Run(ctx context.Context, workers, tasks int, do func(worker, task int)) error {
	c := &crew{tasks: int64(tasks), workers: int64(workers), do: do}
	if workers > 1 {
		recruit(c)
		defer dismiss(c)
	}
	c.work(ctx, 0)
	// Spinning beats sleeping for the length of one task. Helpers that have not
	// started by now find nothing to do, and are not waited for.
	for start := now(); c.active.Load() > 0; {
		if now()-start > spinLimit {
			time.Sleep(spinLimit / 4)
		}
	}
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}

const spinLimit = 500 * time.Microsecond

// crew is the state that the workers of one call share.
type crew struct {
	tasks, workers int64
	do             func(worker, task int)
	// joined counts the helpers that have asked for a place.
	joined  atomic.Int64
	next    atomic.Int64
	active  atomic.Int64
	failure atomic.Pointer[error]
}

func (c *crew) work(ctx context.Context, worker int) {
	c.active.Add(1)
	defer c.active.Add(-1)
	if err := c.claimAll(ctx, worker); err != nil {
		failure := err
		c.failure.CompareAndSwap(nil, &failure)
		c.next.Store(c.tasks)
	}
}

func (c *crew) claimAll(ctx context.Context, worker int) (err error) {
	defer fault.Recover(&err)
	for task := c.next.Add(1) - 1; task < c.tasks; task = c.next.Add(1) - 1 {
		c.do(worker, int(task))
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
