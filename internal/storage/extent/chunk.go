package extent

import (
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// writeChunk pads the chunk to rowCount rows, writes it to output, and starts the next chunk.
func (e *leafEncoder) writeChunk(
	output *offsetWriter, chunk *metadata.ColumnChunkMetaDataBuilder, rowCount int64,
) error {
	e.padRows(rowCount)
	e.indexValues()
	if e.entryCount > 0 {
		e.flushPage()
	}
	if e.hasStatistics {
		e.addBounds(e.dictionary.plain)
		chunk.SetStats(e.bounds.encodeStatistics(e.kind, rowCount-e.valueCount))
	}
	err := e.writePages(output, chunk)
	e.chunkState = chunkState{}
	e.dictionary.clear()
	return err
}

// pageCounter has the totals that arrow-go's unbuffered file.PageWriter keeps, but does not declare.
type pageCounter interface {
	NumValues() int64
	TotalUncompressedSize() int64
}

// writePages writes the pages of the chunk, and completes its metadata. PageWriter.Close would also serialize that
// metadata, into a new buffer that it discards.
func (e *leafEncoder) writePages(output *offsetWriter, chunk *metadata.ColumnChunkMetaDataBuilder) error {
	if err := e.resetPageWriter(output, chunk); err != nil {
		return err
	}
	startOffset := output.offset
	info := metadata.ChunkMetaInfo{IndexPageOffset: -1}
	pageCounts := metadata.EncodingStats{DataEncodingStats: map[parquet.Encoding]int32{}}
	if entryCount := len(e.dictionary.endOffsets); entryCount > 0 {
		info.DictPageOffset = startOffset
		pageCounts.DictEncodingStats = map[parquet.Encoding]int32{parquet.Encodings.Plain: 1}
		content := memory.NewBufferBytes(e.dictionary.plain)
		page := file.NewDictionaryPage(content, int32(entryCount), parquet.Encodings.Plain)
		defer page.Release()
		if _, err := e.pageWriter.WriteDictionaryPage(page); err != nil {
			return err
		}
	}
	info.DataPageOffset = output.offset
	for _, page := range e.pages {
		pageCounts.DataEncodingStats[page.encoding]++
		dataPage := file.NewDataPageV1(memory.NewBufferBytes(page.content), int32(page.entryCount),
			page.encoding, parquet.Encodings.RLE, parquet.Encodings.RLE, int32(page.uncompressedSize))
		_, err := e.pageWriter.WriteDataPage(dataPage)
		dataPage.Release()
		if err != nil {
			return err
		}
	}
	totals := e.pageWriter.(pageCounter)
	info.NumValues = totals.NumValues()
	info.UncompressedSize = totals.TotalUncompressedSize()
	info.CompressedSize = output.offset - startOffset
	return chunk.Finish(info, info.DictPageOffset > 0, false, pageCounts)
}

// resetPageWriter prepares e.pageWriter for the chunk, and sets the codec of that.
func (e *leafEncoder) resetPageWriter(output *offsetWriter, chunk *metadata.ColumnChunkMetaDataBuilder) (err error) {
	codec := compress.Codecs.Zstd
	if e.isUncompressed {
		codec = compress.Codecs.Uncompressed
		chunk.Contents().MetaData.Codec = 0 // UNCOMPRESSED, whose constant is in an internal package of arrow-go
	}
	if e.pageWriter != nil {
		return e.pageWriter.Reset(output, codec, compressionLevel, chunk, -1, -1, nil, nil)
	}
	e.pageWriter, err = file.NewPageWriter(
		output, codec, compressionLevel, chunk, -1, -1, memory.DefaultAllocator, false, nil, nil)
	return err
}
