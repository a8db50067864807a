package objectstore

import (
	"os"
	"path/filepath"
	"syscall"
)

// RemoveEmptyDirectories deletes the local directory at location and its descendants, except those that contain a
// file. It does nothing in an object store, which has no directories.
func RemoveEmptyDirectories(location string) {
	if directory, err := ParseLocalPath(location); err == nil && IsLocal(location) {
		removeEmptyTree(directory)
	}
}

func removeEmptyTree(directory string) {
	entries, _ := os.ReadDir(directory)
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmptyTree(filepath.Join(directory, entry.Name()))
		}
	}
	_ = syscall.Rmdir(directory) // Unlike os.Remove, it does not delete a symbolic link.
}
