module github.com/mercer-ml/mercer/core/internal/vec/gen

go 1.26.0

require (
	github.com/mmcloughlin/avo v0.6.0
	golang.org/x/tools v0.50.0
)
