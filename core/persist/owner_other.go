//go:build !unix

package persist

import "os"

func copyOwner(*os.File, os.FileInfo) {}
