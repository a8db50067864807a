package objectstore

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Downloaded extents may contain values that are purged later, so they are never cached. The modification time of a
// download directory is updated while it is in use, which identifies the directories of killed processes.
const (
	downloadDirectoryPrefix = "kyma-connect-extents-"
	heartbeatInterval       = time.Minute
	staleDownloadAge        = 10 * heartbeatInterval
)

// NewDownloadDirectory creates a temporary directory. The caller must call removeDirectory.
func NewDownloadDirectory() (directory string, removeDirectory func(), err error) {
	if directory, err = os.MkdirTemp("", downloadDirectoryPrefix); err != nil {
		return "", nil, err
	}
	done := make(chan struct{})
	go func() {
		for heartbeats := time.Tick(heartbeatInterval); ; {
			select {
			case now := <-heartbeats:
				_ = os.Chtimes(directory, now, now)
			case <-done:
				return
			}
		}
	}()
	return directory, sync.OnceFunc(func() {
		close(done)
		_ = os.RemoveAll(directory)
	}), nil
}

// RemoveStaleDownloads deletes the download directories that have had no heartbeat for staleDownloadAge.
func RemoveStaleDownloads() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), downloadDirectoryPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > staleDownloadAge {
			_ = os.RemoveAll(filepath.Join(os.TempDir(), entry.Name()))
		}
	}
}
