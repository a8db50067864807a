package objectstore

import "sync"

// directorySync is one fsync of a directory, which serves every caller that arrived before it started.
type directorySync struct {
	done chan struct{}
	err  error
}

// syncQueue has the sync of a directory that is running, and the one that will follow it or nil.
type syncQueue struct{ running, next *directorySync }

var (
	syncQueuesMutex sync.Mutex
	// syncQueues has an entry for each directory that is being synced.
	syncQueues = map[string]*syncQueue{}
)

// syncDirectory is SyncPath for a directory. Concurrent callers share syncs, such as the tables of a namespace that are
// created together, or the data files of a commit.
func syncDirectory(directory string) error {
	syncQueuesMutex.Lock()
	queue := syncQueues[directory]
	if queue == nil {
		queue = &syncQueue{}
		syncQueues[directory] = queue
	}
	if sharedSync := queue.next; sharedSync != nil {
		syncQueuesMutex.Unlock()
		<-sharedSync.done
		return sharedSync.err
	}
	ownSync := &directorySync{done: make(chan struct{})}
	// The running sync may have started before the caller's change.
	if runningSync := queue.running; runningSync != nil {
		queue.next = ownSync
		syncQueuesMutex.Unlock()
		<-runningSync.done
		syncQueuesMutex.Lock()
		queue.next = nil
	}
	queue.running = ownSync
	syncQueuesMutex.Unlock()

	ownSync.err = SyncPath(directory)

	syncQueuesMutex.Lock()
	defer syncQueuesMutex.Unlock()
	if queue.next == nil {
		delete(syncQueues, directory)
	}
	close(ownSync.done)
	return ownSync.err
}
