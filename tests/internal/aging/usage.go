package aging

import (
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// These limits apply to a warehouse that has received 10 orders per second for 49 minutes, with default settings.
const (
	MaxLowRateFileCount = 1303
	MaxLowRateBytes     = 36_300_000
)

// DiskUsage is the size of a directory tree.
type DiskUsage struct {
	FileCount int
	// ByteCount sums the file sizes, and AllocatedBytes the disk blocks of the files and directories.
	ByteCount, AllocatedBytes int64
}

// Max returns the maximum of each member of u and other.
func (u DiskUsage) Max(other DiskUsage) DiskUsage {
	return DiskUsage{
		FileCount:      max(u.FileCount, other.FileCount),
		ByteCount:      max(u.ByteCount, other.ByteCount),
		AllocatedBytes: max(u.AllocatedBytes, other.AllocatedBytes),
	}
}

// MeasureDiskUsage returns the size of directory. It skips the files that are deleted meanwhile.
func MeasureDiskUsage(directory string) (usage DiskUsage, _ error) {
	const blockBytes = 512
	err := filepath.Walk(directory, func(_ string, info fs.FileInfo, err error) error {
		if err != nil {
			return objectstore.IgnoreNotExist(err)
		}
		usage.AllocatedBytes += info.Sys().(*syscall.Stat_t).Blocks * blockBytes
		if !info.IsDir() {
			usage.FileCount++
			usage.ByteCount += info.Size()
		}
		return nil
	})
	return usage, err
}
