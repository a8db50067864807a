package main

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func (b *bench) newMongodumpCommand(directory, database string, args ...string) *exec.Cmd {
	return b.newCommand("mongodump", append(args, "--quiet", "--uri", b.server.URL(database), "--out", directory)...)
}

func (b *bench) newMongodump(database string, documentCount int) program {
	directory := b.getTempPath("dump")
	return program{
		name:       "mongodump",
		newCommand: func(int) *exec.Cmd { return b.newMongodumpCommand(directory, database) },
		afterRun: func(int) error {
			dumpedCount, err := sumFiles(directory, ".bson", countDocuments)
			return errors.Join(err, checkRowCount(int(dumpedCount), documentCount), os.RemoveAll(directory))
		},
	}
}

// measureGzipDump returns the size of the documents in a mongodump --gzip.
func (b *bench) measureGzipDump(database string) (int64, error) {
	directory := b.getTempPath("gzipped")
	defer os.RemoveAll(directory)
	if _, err := runForOutput(b.newMongodumpCommand(directory, database, "--gzip")); err != nil {
		return 0, err
	}
	return sumFiles(directory, ".bson.gz", func(file *os.File) (int64, error) { return file.Seek(0, io.SeekEnd) })
}

func countDocuments(file *os.File) (documentCount int64, _ error) {
	for reader := bufio.NewReaderSize(file, 1<<20); ; documentCount++ {
		if _, err := reader.Peek(1); errors.Is(err, io.EOF) {
			return documentCount, nil
		}
		if _, err := bson.ReadDocument(reader); err != nil {
			return documentCount, err
		}
	}
}

// sumFiles returns the sum of measure over the files in directory, recursively, whose names end in suffix.
func sumFiles(directory, suffix string, measure func(*os.File) (int64, error)) (sum int64, _ error) {
	err := filepath.WalkDir(directory, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, suffix) {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		quantity, err := measure(file)
		sum += quantity
		return err
	})
	return sum, err
}
