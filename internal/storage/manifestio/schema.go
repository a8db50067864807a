// Package manifestio reads and writes Iceberg's manifests and manifest lists.
//
// iceberg-go parses an Avro schema up to three times for each file, which is half of the CPU time of a small commit.
// This package parses the schemas of an unpartitioned table once, and passes all other files to iceberg-go.
package manifestio

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

const (
	// defaultFormatVersion is the Iceberg format version of the files that are read with a cached schema. Later
	// versions also assign row IDs.
	defaultFormatVersion = 2
	// unassignedSequence is iceberg-go's value for a sequence number that the manifest list assigns.
	unassignedSequence = -1
)

type schemaGetter func() (*avro.Schema, error)

// entrySchemaGetters has the schema of an unpartitioned manifest, by Iceberg format version.
var entrySchemaGetters = map[int]schemaGetter{2: newEntrySchemaGetter(2), 3: newEntrySchemaGetter(3)}

var getListSchema = newSchemaGetter(func(output io.Writer) error {
	return iceberg.WriteManifestList(defaultFormatVersion, output, 0, nil, new(int64), 0, nil)
})

func newEntrySchemaGetter(formatVersion int) schemaGetter {
	return newSchemaGetter(func(output io.Writer) error {
		_, err := iceberg.NewManifestWriter(formatVersion, output, *iceberg.UnpartitionedSpec, iceberg.NewSchema(0), 0)
		return err
	})
}

// newSchemaGetter takes a schema from the header of an empty file, because iceberg-go does not export it.
func newSchemaGetter(writeHeader func(io.Writer) error) schemaGetter {
	return sync.OnceValues(func() (*avro.Schema, error) {
		var header bytes.Buffer
		if err := writeHeader(&header); err != nil {
			return nil, err
		}
		reader, err := ocf.NewReader(&header)
		if err != nil {
			return nil, err
		}
		return reader.Schema(), reader.Close()
	})
}

// errUnsupportedFile means that iceberg-go must read the file.
var errUnsupportedFile = errors.New("the file cannot be read with a cached schema")

// openReader fails unless content has defaultFormatVersion, and the schema that getSchema returns.
func openReader(content []byte, getSchema schemaGetter) (*ocf.Reader, error) {
	// ocf compares the text of this schema with that of the header.
	parseSchema := func(string, ...avro.SchemaOpt) (*avro.Schema, error) { return getSchema() }
	reader, err := ocf.NewReader(bytes.NewReader(content), ocf.WithParseSchema(parseSchema))
	if err == nil && string(reader.Metadata()["format-version"]) != strconv.Itoa(defaultFormatVersion) {
		return nil, errors.Join(errUnsupportedFile, reader.Close())
	}
	return reader, err
}
