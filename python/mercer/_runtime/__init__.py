"""The boundary with Go: requests, and the programs that it compiles."""
