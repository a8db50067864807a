package tablecopy

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"maps"
	"strings"

	"github.com/twmb/avro/ocf"
)

// avroRecord is a record of a manifest or a manifest list. Unlike iceberg-go's types, it preserves unknown fields, and
// the null sequence numbers that an entry inherits from its manifest.
type avroRecord = map[string]any

// syncMarker is constant, so that equal records give equal files.
var syncMarker = [16]byte([]byte("kyma-connect-ocf"))

// scanAvro calls visitRecord on each record of an Avro container file.
func scanAvro(content []byte, visitRecord func(avroRecord) error) error {
	reader, err := ocf.NewReader(bytes.NewReader(content))
	if err != nil {
		return err
	}
	defer reader.Close()
	return scanRecords(reader, visitRecord)
}

func scanRecords(reader *ocf.Reader, visitRecord func(avroRecord) error) error {
	for {
		var record avroRecord
		err := reader.Decode(&record)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visitRecord(record)
		}
		if err != nil {
			return err
		}
	}
}

// rewriteAvro returns an Avro container file with the schema and the header of content, and its edited records.
func rewriteAvro(content []byte, editRecord func(avroRecord)) ([]byte, error) {
	reader, err := ocf.NewReader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	header := maps.Clone(reader.Metadata())
	maps.DeleteFunc(header, func(key string, _ []byte) bool { return strings.HasPrefix(key, "avro.") })
	var output bytes.Buffer
	writer, err := ocf.NewWriter(&output, reader.Schema(),
		ocf.WithMetadata(header), ocf.WithSyncMarker(syncMarker), ocf.WithCodec(ocf.DeflateCodec(flate.BestSpeed)))
	if err != nil {
		return nil, err
	}
	err = scanRecords(reader, func(record avroRecord) error {
		editRecord(record)
		return writer.Encode(record)
	})
	err = errors.Join(err, writer.Close())
	return output.Bytes(), err
}

// getField returns a field of record, or zero if it is null or absent.
func getField[T any](record avroRecord, name string) T {
	value, _ := record[name].(T)
	return value
}
