// Gen writes the vector primitives into the parent directory.
//
// Package algo holds the algorithms, ir the machine that they are written for,
// and emit the translation of that machine to each target.
package main

import (
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/algo"
	"github.com/mercer-ml/mercer/core/internal/simd/gen/emit"
	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

func main() {
	for _, backend := range emit.Backends {
		if err := generate(backend); err != nil {
			log.Fatal(err)
		}
	}
}

func generate(backend emit.Backend) error {
	var funcs []*ir.Func
	for _, primitive := range algo.Primitives {
		for _, bits := range []int{32, 64} {
			f, err := build(primitive, backend.Target, bits)
			if err != nil {
				return err
			}
			funcs = append(funcs, f)
		}
	}
	files, err := backend.Files(funcs)
	if err != nil {
		return err
	}
	for name, contents := range files {
		if err := os.WriteFile(filepath.Join("..", name), contents, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// build interleaves as many chains as the target has registers for.
func build(primitive algo.Primitive, target ir.Target, bits int) (f *ir.Func, err error) {
	chains := primitive.Chains
	if target.VectorBytes == 0 {
		chains = 1
	}
	if target.VectorBytes >= 32 && slices.Contains(algo.Spilled, primitive.Name) {
		f = ir.New(target, primitive.Name, bits, min(chains, target.Registers*3/8), primitive.Params)
		primitive.Build(f)
		f.Spill()
		return f, f.Finish()
	}
	for ; chains > 0; chains-- {
		// Blocks of five to seven vectors leave long tails on common lengths.
		if chains > 4 && chains < 8 {
			continue
		}
		f = ir.New(target, primitive.Name, bits, chains, primitive.Params)
		primitive.Build(f)
		if err = f.Finish(); err == nil {
			break
		}
	}
	return f, err
}
