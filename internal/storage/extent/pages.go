package extent

import (
	"bytes"
	"math/bits"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/parquet-go/parquet-go/encoding/rle"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

const compressionLevel = 1

var zstdCodec, _ = compress.GetCodec(compress.Codecs.Zstd) // arrow-go always registers it.

// pageCompressor has the settings and the buffers that the leaves of a file share.
type pageCompressor struct {
	pageBytes int
	// bufferedBytes is the total size of the pages of the current row group.
	bufferedBytes                            int
	encodedIndexes, uncompressed, compressed []byte
	// pageWriter is nil until the first chunk of a file is written.
	pageWriter file.PageWriter
}

type encodedPage struct {
	content                      []byte
	encoding                     parquet.Encoding
	entryCount, uncompressedSize int
}

// handleFullPage ends the current page, unless dictionary encoding leaves room in it. A page ends within a row only if
// it is far beyond its limits.
func (e *leafEncoder) handleFullPage(isRowStart bool) {
	if !isRowStart && len(e.values) < maxPageOverrun*e.pageBytes && e.entryCount < maxPageOverrun*maxPageEntries {
		return
	}
	e.indexValues()
	switch {
	case e.isPlain:
		e.flushPlainPage(nil)
	case len(e.dictionary.plain) > e.pageBytes:
		e.closeDictionary()
	case e.entryCount >= maxPageEntries || len(e.indexes) >= e.getMaxPageIndexes():
		e.flushPage()
	}
}

func (e *leafEncoder) getMaxPageIndexes() int { return e.pageBytes / 2 }

// indexValues replaces e.values with dictionary indexes, unless the chunk is plain. If they are the first values of the
// chunk and a dictionary does not shrink them, it makes the chunk plain instead.
func (e *leafEncoder) indexValues() {
	e.isPlain = e.isPlain || !e.allowsDictionary
	if e.isPlain || len(e.values) == 0 {
		return
	}
	isFirst := len(e.dictionary.endOffsets) == 0
	var value, previousValue []byte
	var index int32
	for remainder := e.values; len(remainder) > 0; previousValue = value {
		value, remainder = e.splitValue(remainder)
		if !bytes.Equal(value, previousValue) {
			index = e.dictionary.addEntry(value)
		}
		e.indexes = append(e.indexes, index)
	}
	indexBytes := len(e.indexes) * bits.Len(uint(len(e.dictionary.endOffsets))) / 8
	if isFirst && len(e.dictionary.plain)+indexBytes > len(e.values)*maxDictionaryPercent/100 {
		e.dictionary.clear()
		e.indexes = e.indexes[:0]
		e.isPlain = true
		return
	}
	e.values = e.values[:0]
}

// maxDictionaryPercent limits the size of a chunk's first values in dictionary encoding, relative to plain encoding.
const maxDictionaryPercent = 80

// closeDictionary makes the remainder of the chunk plain.
func (e *leafEncoder) closeDictionary() {
	e.indexValues()
	if len(e.indexes) > 0 {
		e.flushPage()
	}
	e.isPlain = true
}

// flushPage ends the current page, after indexValues.
func (e *leafEncoder) flushPage() {
	if len(e.indexes) == 0 {
		e.flushPlainPage(nil)
		return
	}
	// The encoding fails only for a negative index.
	e.encodedIndexes, _ = new(rle.DictionaryEncoding).EncodeInt32(e.encodedIndexes, e.indexes)
	e.indexes = e.indexes[:0]
	e.storePage(append(e.flushLevels(), e.encodedIndexes...), parquet.Encodings.RLEDict)
}

// flushPlainPage ends the current page. Unless largeValue is nil, e.values ends with its length instead of a value.
func (e *leafEncoder) flushPlainPage(largeValue []byte) {
	page := e.flushLevels()
	valuesOffset := len(page)
	if e.kind == flatten.Bool {
		e.addBounds(e.values)
		page = appendPackedBools(page, e.values)
	} else {
		page = append(append(page, e.values...), largeValue...)
		e.addBounds(page[valuesOffset:])
	}
	e.values = e.values[:0]
	e.isPlain = true
	e.storePage(page, parquet.Encodings.Plain)
}

// flushLevels returns the start of the current page.
func (e *leafEncoder) flushLevels() []byte {
	return e.definitionLevels.flush(e.repetitionLevels.flush(e.uncompressed[:0], e.entryCount), e.entryCount)
}

func appendPackedBools(page, values []byte) []byte {
	for i, value := range values {
		if i%8 == 0 {
			page = append(page, 0)
		}
		page[len(page)-1] |= value << (i % 8)
	}
	return page
}

// maxCompressedPercent is the compressed size of a chunk's first page above which the chunk is stored uncompressed.
const maxCompressedPercent = 95

func (e *leafEncoder) storePage(page []byte, encoding parquet.Encoding) {
	e.uncompressed = page
	content := page
	if !e.isUncompressed {
		e.compressed = zstdCodec.EncodeLevel(e.compressed, page, compressionLevel)
		isSample := len(e.pages) == 0 && len(page) >= e.pageBytes
		e.isUncompressed = isSample && len(e.compressed) > len(page)*maxCompressedPercent/100
	}
	if !e.isUncompressed {
		content = e.compressed
	}
	e.pages = append(e.pages, encodedPage{bytes.Clone(content), encoding, e.entryCount, len(page)})
	e.bufferedBytes += len(content)
	e.entryCount = 0
}
