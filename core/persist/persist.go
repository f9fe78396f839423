// Package persist saves and loads kernels, means, GPs and posteriors, in the
// format that Python's mercer.save and mercer.load use too (docs/format.md).
//
// A model is a kernel.Kernel, a kernel.Mean, a gp.GP, a *gp.Posterior, a gp.Multi
// or a *gp.MultiPosterior.
// Loading runs no code from the file.
package persist

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

// Reasons that a file cannot be loaded, for errors.Is.
var (
	ErrInvalid = errors.New("not a valid Mercer file")
	ErrNewer   = errors.New("saved by a newer release of Mercer")
)

// Write writes a model to w.
func Write(ctx context.Context, w io.Writer, model any) (err error) {
	defer fault.Recover(&err)
	describe(model).write(ctx, w)
	return nil
}

// Read reads a model of type M from a file of the given size. An M of any
// accepts every model.
func Read[M any](ctx context.Context, file io.ReaderAt, size int64) (model M, err error) {
	defer fault.Recover(&err)
	c := readContents(ctx, file, size)
	restored, err := c.restore()
	if err != nil {
		return model, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	model, ok := restored.(M)
	if !ok {
		return model, fault.Typef("expected a %v, got a %T", reflect.TypeFor[M](), restored)
	}
	return model, nil
}

// Load reads the model of type M that is saved at path.
func Load[M any](ctx context.Context, path string) (model M, err error) {
	// Opening a pipe would wait for its writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return model, fmt.Errorf("cannot load %s: it is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return model, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return model, err
	}
	if model, err = Read[M](ctx, file, info.Size()); err != nil {
		return model, fmt.Errorf("cannot load %s: %w", path, err)
	}
	return model, nil
}

// Save writes a model to path atomically: whatever fails, the path holds either
// what it held before or the whole model. A file that it replaces keeps its
// permissions, and its owner and group where the system allows. A symbolic link
// stays, and its target is written.
func Save(ctx context.Context, path string, model any) (err error) {
	defer fault.Recover(&err)
	c := describe(model)
	old, err := os.Stat(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	path = linkTarget(path)
	if old != nil && !old.Mode().IsRegular() {
		return fmt.Errorf("cannot save to %s: it is not a regular file", path)
	}
	// Unlike os.CreateTemp, this gives a new file the usual permissions.
	directory, _ := filepath.Split(path)
	draft := directory + ".mercer-" + rand.Text()
	file := fault.Must(os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666))
	defer os.Remove(draft)
	defer file.Close()
	if old != nil {
		copyOwner(file, old)
		fault.Check(file.Chmod(old.Mode().Perm()))
	}
	c.write(ctx, file)
	fault.Check(errors.Join(file.Sync(), file.Close()))
	return os.Rename(draft, path)
}

// linkTarget follows a chain of symbolic links, whose end need not exist yet. It
// cleans no path, since ".." after a linked directory is for the system to resolve.
func linkTarget(path string) string {
	const mostLinks = 255
	for range mostLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if directory, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = directory + target
		}
		path = target
	}
	return path
}
