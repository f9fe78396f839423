package persist

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryVersionHasSamplesThatLoad(t *testing.T) {
	for v := 1; v <= version; v++ {
		paths, err := filepath.Glob(fmt.Sprintf("testdata/version%d-*.mercer", v))
		require.NoError(t, err)
		require.NotEmpty(t, paths, "version %d has no samples: run `make samples`", v)
		for _, path := range paths {
			file, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.EqualValues(t, v, binary.LittleEndian.Uint32(file[8:]), path)
			_, err = Load[any](t.Context(), path)
			assert.NoError(t, err)
		}
	}
}
