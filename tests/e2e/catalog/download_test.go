package catalog_test

import (
	"encoding/hex"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func listDownloadDirectories() []string {
	directories, _ := filepath.Glob(filepath.Join(os.TempDir(), "kyma-connect-extents-*"))
	return directories
}

func TestLargeExtentIsReadInBlocksAndDownloaded(t *testing.T) {
	testWarehouse := createWarehouse(t, servers.NewWarehouseConfig(t, storagetest.SQLiteCatalog, nil))
	randomSource := rand.NewChaCha8([32]byte{1})
	keys := make([]string, 6000)
	for i := range keys {
		var randomBytes [2000]byte
		_, _ = randomSource.Read(randomBytes[:])
		keys[i] = hex.EncodeToString(randomBytes[:])
	}
	require.NoError(t, newTableWriter(t, testWarehouse).writeRows(ordersTable, `{}`, keys...))
	actualKeys := readKeys(t, testWarehouse, ordersTable)
	slices.Sort(actualKeys)
	assert.True(t, slices.Equal(slices.Sorted(slices.Values(keys)), actualKeys))

	table, extents := loadExtents(t, testWarehouse, ordersTable)
	require.Greater(t, extents[0].Size, int64(11<<20), "the upload must have several parts")
	t.Setenv("TMPDIR", t.TempDir())
	paths, release, err := table.GetLocalPaths(t.Context(), extents)
	require.NoError(t, err)
	downloadedContent, err := os.ReadFile(paths[0])
	require.NoError(t, err)
	remoteFile, err := table.OpenFile(extents[0].Location)
	require.NoError(t, err)
	streamedContent, err := io.ReadAll(iotest.HalfReader(remoteFile))
	require.NoError(t, err)
	assert.True(t, slices.Equal(downloadedContent, streamedContent))
	random := rand.New(randomSource)
	for range 100 {
		offset := random.IntN(len(downloadedContent))
		buffer := make([]byte, random.IntN(3<<20))
		endOffset := offset + len(buffer)
		n, err := remoteFile.ReadAt(buffer, int64(offset))
		assert.Equal(t, endOffset > len(downloadedContent), err != nil)
		assert.True(t, slices.Equal(downloadedContent[offset:min(len(downloadedContent), endOffset)], buffer[:n]))
	}

	release()
	assert.Empty(t, listDownloadDirectories())
	missingExtent := warehouse.Extent{Location: extents[0].Location + "x", Size: 1}
	_, _, err = table.GetLocalPaths(t.Context(), append(extents, missingExtent))
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.Empty(t, listDownloadDirectories())

	// This download is not released before the assertions, which simulates a killed process.
	_, release, err = table.GetLocalPaths(t.Context(), extents)
	require.NoError(t, err)
	defer release()
	secondConfig := servers.NewWarehouseConfig(t, storagetest.SQLiteCatalog, nil)
	createWarehouse(t, secondConfig)
	require.Len(t, listDownloadDirectories(), 1)
	require.NoError(t, os.Chtimes(listDownloadDirectories()[0], time.Time{}, time.Now().Add(-time.Hour)))
	createWarehouse(t, secondConfig)
	assert.Empty(t, listDownloadDirectories())
}
