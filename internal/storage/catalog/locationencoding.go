package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"net/url"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/storage/manifestio"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// unescapeManifestLocations reverts the percent-encoding that iceberg-go applies to the locations of local manifests
// and manifest lists, because other engines read a location literally. It changes metadata, which must not be
// committed yet, and the manifest lists that updates add. It returns the new metadata and its JSON form.
func unescapeManifestLocations(
	ctx context.Context, metadata table.Metadata, updates []table.Update,
) (table.Metadata, []byte, error) {
	metadataJSON, err := marshalMetadata(metadata)
	if err != nil {
		return nil, nil, err
	}
	literalPrefix := metadata.Location() + "/"
	prefixURL, err := url.Parse(literalPrefix)
	if err != nil || !objectstore.IsLocal(literalPrefix) || prefixURL.String() == literalPrefix {
		return metadata, metadataJSON, err
	}
	escapedPrefix := prefixURL.String()
	addedSnapshots, err := extractAddedSnapshots(updates)
	if err != nil {
		return nil, nil, err
	}
	replacer := strings.NewReplacer(escapedPrefix, literalPrefix)
	for _, snapshot := range addedSnapshots {
		if err := rewriteManifestList(ctx, metadata.FormatVersion(), snapshot, replacer); err != nil {
			return nil, nil, err
		}
	}
	metadataJSON = bytes.ReplaceAll(metadataJSON,
		formatManifestListPrefix(escapedPrefix), formatManifestListPrefix(literalPrefix))
	metadata, err = table.ParseMetadataBytes(metadataJSON)
	return metadata, metadataJSON, err
}

// marshalMetadata is json.Marshal, which would parse and copy the result of the MarshalJSON method.
func marshalMetadata(metadata table.Metadata) ([]byte, error) {
	if marshaler, ok := metadata.(json.Marshaler); ok {
		return marshaler.MarshalJSON()
	}
	return json.Marshal(metadata)
}

// formatManifestListPrefix returns the start of a JSON member "manifest-list" whose value starts with locationPrefix.
func formatManifestListPrefix(locationPrefix string) []byte {
	jsonString, _ := json.Marshal(locationPrefix)
	return append([]byte(`"manifest-list":`), jsonString[:len(jsonString)-1]...)
}

// rewriteManifestList applies replacer to each location in the manifest list of snapshot.
func rewriteManifestList(ctx context.Context, version int, snapshot table.Snapshot, replacer *strings.Replacer) error {
	manifests, err := snapshot.Manifests(ctx, objectstore.LocalStore{})
	if err != nil {
		return err
	}
	isChanged := false
	for i, manifest := range manifests {
		// Only a manifest that snapshot adds has an escaped location. The others must keep their row IDs.
		if location := replacer.Replace(manifest.FilePath()); location != manifest.FilePath() {
			manifests[i] = manifestio.CopyManifest(manifest, location).Build()
			isChanged = true
		}
	}
	if !isChanged {
		return nil
	}
	content, err := manifestio.EncodeList(version, &snapshot, manifests)
	if err != nil {
		return err
	}
	return objectstore.LocalStore{}.WriteFile(ctx, snapshot.ManifestList, content)
}
