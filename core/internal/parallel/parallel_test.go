package parallel

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

func TestConcurrentCallsRunEachTaskOnce(t *testing.T) {
	var callers sync.WaitGroup
	for workers := 1; workers <= 5; workers++ {
		callers.Go(func() {
			for tasks := range 60 {
				runs, busy := make([]int, tasks), make([]atomic.Bool, workers)
				run := Run
				if tasks%2 == 1 {
					run = RunApart
				}
				assert.NoError(t, run(t.Context(), workers, tasks, func(worker, task int) {
					assert.False(t, busy[worker].Swap(true), "two helpers share a number")
					runs[task]++
					busy[worker].Store(false)
				}))
				for _, n := range runs {
					assert.Equal(t, 1, n)
				}
			}
		})
	}
	callers.Wait()
}

func TestHelpersJoinAndThenLeave(t *testing.T) {
	var helped atomic.Bool
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	err := Run(ctx, 2, 1<<40, func(worker, _ int) {
		if worker > 0 {
			helped.Store(true)
			cancel()
		}
	})
	assert.ErrorIs(t, err, context.Canceled)
	assert.True(t, helped.Load())
	assert.Eventually(t, func() bool { return watching.Load() == 0 }, 10*time.Second, time.Millisecond)
}

func TestAPanicBecomesAnError(t *testing.T) {
	err := Run(t.Context(), 3, 100, func(_, task int) {
		if task == 40 {
			panic("broken")
		}
	})
	assert.ErrorIs(t, err, fault.ErrInternal)
}

func TestWorkersFollowTheWorkAndTheLimit(t *testing.T) {
	defer func(n int) { require.NoError(t, SetThreads(n)) }(Threads())
	require.NoError(t, SetThreads(8))
	assert.Equal(t, 1, Workers(100, time.Microsecond))
	assert.Equal(t, 3, Workers(3, time.Second))
	assert.Equal(t, 8, Workers(100, time.Second))
	assert.ErrorContains(t, SetThreads(0), "from 1 to 4096, got 0")
}

func TestFoldJoinsInTaskOrder(t *testing.T) {
	var joined, want []int
	fold := NewFold(func(task *int) { joined = append(joined, *task) })
	require.NoError(t, Run(t.Context(), 4, 3*MaxParked, func(_, task int) {
		if task == 1 {
			time.Sleep(5 * time.Millisecond)
		}
		fold.Submit(task, &task)
	}))
	for task := range 3 * MaxParked {
		want = append(want, task)
	}
	assert.Equal(t, want, joined)
}
