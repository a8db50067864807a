package oracle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/avro/ocf"
)

// UnreadableSentinel is appended to the content of a file that cannot be decoded, so that a test can search for it.
const UnreadableSentinel = "\x00unreadable\x00"

// FindFiles returns the paths of the files below directory for which FileContains is true.
func FindFiles(directory, substring string) (paths []string, _ error) {
	err := filepath.WalkDir(directory, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) { // A running pipeline has deleted the file since the listing.
			return nil
		}
		if FileContains(path, content, substring) {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

// FileContains reports whether a file contains substring, either literally or hex-encoded as in a resume token. It also
// searches the decompressed values of Parquet and Avro files.
func FileContains(name string, content []byte, substring string) bool {
	switch extension := filepath.Ext(name); {
	case len(content) == 0:
	case extension == ".parquet":
		content = appendParquetValues(content, content)
	case extension == ".avro":
		content = appendAvroValues(content, content)
	}
	return bytes.Contains(content, []byte(substring)) || bytes.Contains(content, fmt.Appendf(nil, "%X", substring))
}

func appendParquetValues(buffer, content []byte) []byte {
	file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return append(buffer, UnreadableSentinel...)
	}
	reader := parquet.NewReader(file)
	defer reader.Close()
	for rows := make([]parquet.Row, 256); err == nil; {
		var n int
		n, err = reader.ReadRows(rows)
		for _, row := range rows[:n] {
			for _, value := range row {
				buffer = value.AppendBytes(buffer)
			}
		}
	}
	if !errors.Is(err, io.EOF) {
		return append(buffer, UnreadableSentinel...)
	}
	return buffer
}

func appendAvroValues(buffer, content []byte) []byte {
	reader, err := ocf.NewReader(bytes.NewReader(content))
	for err == nil {
		var record any
		err = reader.Decode(&record)
		buffer = fmt.Appendf(buffer, "%s", record) // Column bounds are byte slices, which %s prints unescaped.
	}
	if !errors.Is(err, io.EOF) {
		return append(buffer, UnreadableSentinel...)
	}
	return buffer
}
