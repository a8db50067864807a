package objectstore

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// blockingFile is a diskFile whose Sync returns the next value of results.
type blockingFile struct {
	diskFile
	results chan error
}

func (f blockingFile) Sync() error { return <-f.results }
func (blockingFile) Close() error  { return nil }

func TestDirectorySyncIsSharedOnlyByEarlierCallers(t *testing.T) {
	originalDisk := localDisk
	t.Cleanup(func() { localDisk = originalDisk })
	synctest.Test(t, func(t *testing.T) {
		results := make(chan error)
		var syncCount, finishedCount atomic.Int32
		localDisk.openFile = func(string, int) (diskFile, error) {
			syncCount.Add(1)
			return blockingFile{results: results}, nil
		}
		var callers sync.WaitGroup
		startCallers := func(count int, expectedErr error) {
			for range count {
				callers.Go(func() {
					defer finishedCount.Add(1)
					assert.ErrorIs(t, syncDirectory("shop"), expectedErr)
				})
			}
			synctest.Wait()
		}
		errDisk := errors.New("I/O error")
		startCallers(1, nil)
		startCallers(5, errDisk)
		results <- nil
		synctest.Wait()
		require.EqualValues(t, 1, finishedCount.Load(), "a sync served a caller that arrived after its start")
		startCallers(3, nil)
		results <- errDisk
		results <- nil
		callers.Wait()
		assert.EqualValues(t, 3, syncCount.Load())
		assert.Empty(t, syncQueues)
	})
}
