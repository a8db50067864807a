package objectstore

import (
	"io/fs"
	"strings"
)

// DiskFile is exported for the durability tests, which import the writer and so must be in an external package.
type DiskFile = diskFile

// ReplaceLocalDisk replaces the system calls of LocalStore for the rest of the process.
func ReplaceLocalDisk(
	openFile func(string, int) (DiskFile, error),
	makeDirectory func(string, fs.FileMode) error,
	removeFile func(string) error,
) {
	localDisk = diskOperations{openFile: openFile, makeDirectory: makeDirectory, removeFile: removeFile}
}

// ClearSyncedDirectories resets the cache of synced directories below root, as a restart of the process does.
func ClearSyncedDirectories(root string) {
	for directory := range syncedDirectories.Range {
		if strings.HasPrefix(directory.(string), root+"/") {
			syncedDirectories.Delete(directory)
		}
	}
}
