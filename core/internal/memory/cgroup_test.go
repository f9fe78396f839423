package memory

import (
	"math"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestTheLeastLimitOfNestedGroupsCounts(t *testing.T) {
	for name, c := range map[string]struct {
		groups string
		limits map[string]string
		want   float64
	}{
		"no groups": {want: math.Inf(1)},
		"container": {"0::/\n", map[string]string{"memory.max": "700\n"}, 700},
		"Slurm, version 2": {"0::/slurm/job_7/step_0/task_0\n", map[string]string{
			"slurm/memory.max":                     "900\n",
			"slurm/job_7/memory.max":               "400\n",
			"slurm/job_7/step_0/task_0/memory.max": "max\n",
			"slurm/job_8/memory.max":               "100\n",
		}, 400},
		"Slurm, version 1": {"5:cpu,cpuacct:/other\n4:memory:/slurm/job_7\n", map[string]string{
			"memory/memory.limit_in_bytes":             "9223372036854771712\n",
			"memory/slurm/job_7/memory.limit_in_bytes": "300\n",
			"memory/other/memory.limit_in_bytes":       "100\n",
		}, 300},
		"container that sees the host's names": {"4:memory:/docker/abc\n", map[string]string{
			"memory/memory.limit_in_bytes": "500\n",
		}, 500},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}}
		for file, text := range c.limits {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.want, cgroupLimit(root), name)
	}
}
