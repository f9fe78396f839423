module github.com/mercer-ml/mercer

go 1.26.0
