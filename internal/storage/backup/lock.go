package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// lockFileName is in the root of a backup while it is being written, and after a failure.
const lockFileName = "kyma-backup.lock"

var errLockLost = errors.New("another backup to the same target has started")

// targetLock excludes a second backup to one target, which would delete the files that the first has not published.
//
// The file has a status.Report, so the lock of a killed process is free as soon as a pipeline's status would be: at
// once on the same host, and after three missed heartbeats on another.
type targetLock struct {
	// ctx is canceled if another process takes the lock.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// wasAbandoned is true if the previous backup did not finish.
	wasAbandoned bool

	store      objectstore.Store
	location   string
	heartbeats sync.WaitGroup
}

func acquireLock(ctx context.Context, store objectstore.Store, root string) (*targetLock, error) {
	lock := &targetLock{store: store, location: root + "/" + lockFileName}
	owner, err := lock.readOtherOwner(ctx)
	if owner != nil {
		return nil, fmt.Errorf("another backup to %s is running, as process %d on %s: wait for it to finish",
			trimFileScheme(root), owner.PID, owner.Host)
	}
	lock.wasAbandoned = err == nil
	if err = objectstore.IgnoreNotExist(err); err == nil {
		err = lock.writeReport(ctx, status.NewRunning())
	}
	if err != nil {
		return nil, err
	}
	lock.ctx, lock.cancel = context.WithCancelCause(ctx)
	lock.heartbeats.Go(func() {
		for retry.Sleep(lock.ctx, status.HeartbeatInterval) == nil {
			if lock.checkOwnership() == nil {
				_ = lock.writeReport(lock.ctx, status.NewRunning()) // The next heartbeat repeats a failed write.
			}
		}
	})
	return lock, nil
}

// readOtherOwner returns the report in the file if another running process wrote it. It returns fs.ErrNotExist if there
// is no file.
func (l *targetLock) readOtherOwner(ctx context.Context) (*status.Report, error) {
	content, err := objectstore.ReadFile(ctx, l.store, l.location)
	if err != nil {
		return nil, err
	}
	ownReport := status.NewRunning()
	owner, err := status.Parse(content)
	isOwn := owner.PID == ownReport.PID && owner.Host == ownReport.Host && owner.PIDNamespace == ownReport.PIDNamespace
	if err == nil && owner.Running && !isOwn {
		return &owner, nil
	}
	return nil, nil
}

// checkOwnership cancels ctx if another process has overwritten or removed the file. Of two processes that start at the
// same time, only the one that wrote last passes this check.
func (l *targetLock) checkOwnership() error {
	owner, err := l.readOtherOwner(l.ctx)
	if owner != nil || errors.Is(err, fs.ErrNotExist) {
		l.cancel(errLockLost)
		return errLockLost
	}
	return err
}

func (l *targetLock) writeReport(ctx context.Context, report status.Report) error {
	content, _ := json.Marshal(report) // Every member is serializable.
	return l.store.WriteFile(ctx, l.location, content)
}

// release frees the lock, and returns the result of the backup, whose error was backupErr.
func (l *targetLock) release(backupErr error) error {
	l.cancel(nil)
	l.heartbeats.Wait()
	ctx := context.WithoutCancel(l.ctx)
	switch {
	case errors.Is(context.Cause(l.ctx), errLockLost):
		return errLockLost
	case backupErr != nil:
		_ = l.writeReport(ctx, status.New()) // After an error, the lock is free once this process has exited.
		return backupErr
	default:
		return l.store.Remove(ctx, l.location)
	}
}
