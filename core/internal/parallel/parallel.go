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

	"golang.org/x/sys/cpu"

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
	return run(ctx, workers, tasks, 1, do)
}

// RunApart is Run in no particular order. Each worker starts on a run of tasks
// of its own, so that workers seldom write to the same pages or cache lines.
func RunApart(ctx context.Context, workers, tasks int, do func(worker, task int)) error {
	return run(ctx, workers, tasks, workers, do)
}

type alone struct{}

// Alone returns the context for what a task of a run with ctx calls. Further runs stay
// on the task's thread, since the cores are taken, and leave cancelling to the first.
func Alone(ctx context.Context) context.Context {
	return context.WithValue(context.WithoutCancel(ctx), alone{}, true)
}

// IsAlone reports whether ctx comes from [Alone].
func IsAlone(ctx context.Context) bool { return ctx.Value(alone{}) != nil }

func run(ctx context.Context, workers, tasks, queues int, do func(worker, task int)) error {
	if workers > 1 && IsAlone(ctx) {
		workers = 1
	}
	c := &crew{workers: int64(workers), do: do, queues: make([]queue, queues)}
	for k := range c.queues {
		c.queues[k].next.Store(int64(k * tasks / queues))
		c.queues[k].end = int64((k + 1) * tasks / queues)
	}
	switch {
	case workers <= 1:
		c.work(ctx, 0)
	case borrow(ctx, c):
		dismiss(c)
	default:
		recruit(c)
		defer dismiss(c)
		c.work(ctx, 0)
	}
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
	workers int64
	do      func(worker, task int)
	queues  []queue
	// joined counts the helpers that have asked for a place.
	joined  atomic.Int64
	active  atomic.Int64
	failure atomic.Pointer[error]
}

// queue is a run of tasks, on a cache line of its own.
type queue struct {
	next atomic.Int64
	end  int64
	_    cpu.CacheLinePad
}

func (c *crew) work(ctx context.Context, worker int) {
	c.active.Add(1)
	defer c.active.Add(-1)
	if err := c.claimAll(ctx, worker); err != nil {
		failure := err
		c.failure.CompareAndSwap(nil, &failure)
		for k := range c.queues {
			c.queues[k].next.Store(c.queues[k].end)
		}
	}
}

func (c *crew) claimAll(ctx context.Context, worker int) (err error) {
	defer fault.Recover(&err)
	for k := range c.queues {
		q := &c.queues[(worker+k)%len(c.queues)]
		for task := q.next.Add(1) - 1; task < q.end; task = q.next.Add(1) - 1 {
			c.do(worker, int(task))
			if err := ctx.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}
