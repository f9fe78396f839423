package parallel

import "sync"

// MaxParked bounds the memory that one slow task can hold up. Up to so many
// tasks may be run in any order, and more must be claimed in order.
const MaxParked = 64

// Fold joins the partial results of tasks in task order, whichever finishes
// first, so that sums have the same bits on any number of threads.
type Fold[P any] struct {
	join   func(*P)
	mu     sync.Mutex
	turn   sync.Cond
	next   int
	parked map[int]*P
	spare  []*P
}

// NewFold returns a Fold that passes each result to join, which must leave it
// ready to be used again.
func NewFold[P any](join func(*P)) *Fold[P] {
	f := &Fold[P]{join: join, parked: map[int]*P{}}
	f.turn.L = &f.mu
	return f
}

// Submit hands in the result of a task, and returns an empty one. Every task
// that starts must be submitted.
func (f *Fold[P]) Submit(task int, result *P) *P {
	f.mu.Lock()
	defer f.mu.Unlock()
	for task != f.next && len(f.parked) >= MaxParked {
		f.turn.Wait()
	}
	f.parked[task] = result
	for ready := f.parked[f.next]; ready != nil; ready = f.parked[f.next] {
		delete(f.parked, f.next)
		f.next++
		f.join(ready)
		f.spare = append(f.spare, ready)
		f.turn.Broadcast()
	}
	if len(f.spare) == 0 {
		return new(P)
	}
	empty := f.spare[len(f.spare)-1]
	f.spare = f.spare[:len(f.spare)-1]
	return empty
}
