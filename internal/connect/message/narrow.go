package message

import (
	"bytes"
	"encoding/binary"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Relaxed Extended JSON writes an Int64 as a bare number, which is parsed as an Int32 if it fits. The functions in this
// file do the same to BSON, so that a column has the same type whichever format is selected for format: auto.

// narrowBatch returns changeBatch with an Int32 for each Int64 that fits. It copies changeBatch only if it has one.
func narrowBatch(changeBatch change.Batch) change.Batch {
	var buffer []byte
	hasSmallLong := false
	err := changeBatch.ForEachChange(func(rowChange *change.Change) error {
		hasSmallLong = hasSmallLong || len(narrowDocument(&buffer, rowChange.Doc)) < len(rowChange.Doc)
		return nil
	})
	if err != nil || !hasSmallLong { // The output reports the error.
		return changeBatch
	}
	builder := change.NewBatchBuilder(changeBatch.Namespace, len(changeBatch.Payload))
	_ = changeBatch.ForEachChange(func(rowChange *change.Change) error { // The same iteration has succeeded.
		rowChange.Doc = narrowDocument(&buffer, rowChange.Doc)
		builder.AddChange(rowChange)
		return nil
	})
	return builder.Finish()
}

// narrowDocument returns doc with an Int32 for each Int64 that fits. The result is doc or a slice of *buffer.
func narrowDocument(buffer *[]byte, doc []byte) []byte {
	if !canContainSmallLong(doc) {
		return doc
	}
	*buffer = appendNarrowed((*buffer)[:0], doc, 1)
	return *buffer
}

// canContainSmallLong searches doc for the bytes of an Int64 element that fits an Int32, which is several times as fast
// as iterating over its elements. False positives are possible, and false negatives are not.
func canContainSmallLong(doc []byte) bool {
	for {
		typeOffset := bytes.IndexByte(doc, byte(rawbson.Int64))
		if typeOffset < 0 {
			return false
		}
		// A type byte that is within the skipped key would have the same terminator, and so the same value.
		_, doc, _ = bytes.Cut(doc[typeOffset:], []byte{0})
		if len(doc) >= 8 && fitsInt32(int64(binary.LittleEndian.Uint64(doc))) {
			return true
		}
	}
}

func fitsInt32(value int64) bool { return value == int64(int32(value)) }

// appendNarrowed appends a document or an array. It copies one that is malformed or too deep, which the output reports.
func appendNarrowed(dst, doc []byte, depth int) []byte {
	dst, start := rawbson.BeginDocument(dst)
	elements := rawbson.NewIterator(doc)
	for elements.Next() {
		switch value := elements.Value(); {
		case value.Type == rawbson.Int64 && fitsInt32(value.Int()):
			dst = rawbson.AppendInt32(rawbson.AppendKey(dst, rawbson.Int32, elements.Key()), int32(value.Int()))
		case (value.Type == rawbson.Document || value.Type == rawbson.Array) && depth < rawbson.MaxDepth:
			dst = appendNarrowed(rawbson.AppendKey(dst, value.Type, elements.Key()), value.Data, depth+1)
		default:
			dst = append(rawbson.AppendKey(dst, value.Type, elements.Key()), value.Data...)
		}
	}
	if elements.Err() != nil {
		return append(dst[:start], doc...)
	}
	return rawbson.EndDocument(dst, start)
}
