package tablecopy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

type jsonObject = map[string]any

// locationProperties would make the copy write its new files to the source.
var locationProperties = []string{
	"write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path",
}

// ReadMetadata returns the content of a metadata file, or a *catalog.DamagedFileError.
func ReadMetadata(ctx context.Context, store objectstore.Store, location string) (table.Metadata, error) {
	loadIO := func(context.Context) (iceio.IO, error) { return store, nil }
	storedTable, err := table.NewFromLocation(ctx, nil, location, loadIO, nil)
	if err == nil {
		return storedTable.Metadata(), nil
	}
	if _, isReadError := errors.AsType[*fs.PathError](err); isReadError || fatal.IsFatal(err) || ctx.Err() != nil {
		return nil, classifyReadError(location, err)
	}
	return nil, &catalog.DamagedFileError{Location: location}
}

// rewriteMetadata writes the metadata file of the copy, which has only snapshots, and returns its location. It edits
// the JSON, because iceberg-go has no update that changes a snapshot.
func (c *tableCopy) rewriteMetadata(metadata table.Metadata, location string, snapshots []*snapshot) (string, error) {
	document, err := convertToObject(metadata)
	if err != nil {
		return "", err
	}
	document["location"] = c.target.Location
	// The statistics files of other engines are optional, and earlier metadata files describe the source.
	for _, key := range []string{"metadata-log", "statistics", "partition-statistics"} {
		delete(document, key)
	}
	for _, key := range locationProperties {
		delete(getField[jsonObject](document, "properties"), key)
	}
	editSnapshots(document, snapshots)
	content, err := json.Marshal(document)
	if err != nil {
		return "", err
	}
	c.recordReplacedFile(c.recordedDirectory + "/metadata/" + path.Base(location))
	for entry := range metadata.PreviousFiles() {
		c.recordReplacedFile(entry.MetadataFile)
	}
	newLocation := fmt.Sprintf("%s/metadata/%05d-%s.metadata.json",
		c.target.Location, catalog.ParseMetadataVersion(location)+1, deriveUUID(c.target.Location, content))
	return newLocation, c.storeContent(newLocation, content)
}

func convertToObject(metadata table.Metadata) (document jsonObject, _ error) {
	content, err := json.Marshal(metadata)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber() // A snapshot ID does not fit in a float64.
	err = decoder.Decode(&document)
	return document, err
}

// editSnapshots sets the manifest list of each of snapshots in document, and removes all other snapshots.
func editSnapshots(document jsonObject, snapshots []*snapshot) {
	listsByID := map[string]string{}
	for _, snapshot := range snapshots {
		listsByID[fmt.Sprint(snapshot.id)] = snapshot.newLocation
	}
	getList := func(element any) string { return listsByID[fmt.Sprint(element.(jsonObject)["snapshot-id"])] }
	isOmitted := func(element any) bool { return getList(element) == "" }
	if elements := getField[[]any](document, "snapshots"); elements != nil {
		elements = slices.DeleteFunc(elements, isOmitted)
		for _, element := range elements {
			element.(jsonObject)["manifest-list"] = getList(element)
		}
		document["snapshots"] = elements
	}
	// A gap in the log would make a query by time read the snapshot before the omitted one.
	logEntries := getField[[]any](document, "snapshot-log")
	for i, entry := range logEntries {
		if isOmitted(entry) {
			document["snapshot-log"] = logEntries[i+1:]
		}
	}
}
