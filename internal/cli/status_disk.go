package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// diskProbeBytes approximates the size of a small commit.
const diskProbeBytes = 64 << 10

// checkDiskSpace returns an error if a local warehouse or checkpoint cache of config has no free space. The pipeline
// cannot report that error itself, because it saves its status on the same disk.
func checkDiskSpace(config pipelineconfig.Config) error {
	var directories []string
	if warehouseConfig, err := config.GetOutputWarehouse(); err == nil {
		directories = append(directories, warehouseConfig.String())
	}
	if source, err := config.GetSource(); err == nil {
		if _, warehouseConfig, err := config.GetCache(source.CheckpointCache); err == nil &&
			warehouseConfig.Location != "" {
			directories = append(directories, warehouseConfig.String())
		}
	}
	for _, directory := range slices.Compact(directories) {
		// Other errors are ignored, because the pipeline may run as another user or write to an object store.
		errno, _ := errors.AsType[syscall.Errno](writeProbeFile(directory))
		if errno == syscall.ENOSPC || errno == syscall.EDQUOT {
			return fmt.Errorf("the disk of %s is full (%w): free space, or run kyma-connect compact", directory, errno)
		}
	}
	return nil
}

// writeProbeFile writes and deletes a temporary file. Unlike statfs, a write accounts for quotas, inodes and reserved
// blocks.
func writeProbeFile(directory string) error {
	file, err := os.CreateTemp(directory, ".status-probe-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	content := make([]byte, diskProbeBytes)
	_, _ = rand.Read(content) // Random bytes are incompressible. rand.Read never fails.
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
