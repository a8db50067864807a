package cache

import (
	"os"
	"path/filepath"
	"testing"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func TestStateCacheImplementsCacheContractAcrossRestarts(t *testing.T) {
	ctx := t.Context()
	directory := t.TempDir()
	firstCache := &stateCache{config: warehouse.Config{Location: directory}}
	_, err := firstCache.Get(ctx, "k")
	require.ErrorIs(t, err, service.ErrKeyNotFound)
	require.NoError(t, firstCache.Add(ctx, "k", []byte("a"), nil))
	require.ErrorIs(t, firstCache.Add(ctx, "k", []byte("b"), nil), service.ErrKeyAlreadyExists)
	require.NoError(t, firstCache.Set(ctx, "k", []byte("c"), nil))
	require.NoError(t, firstCache.Close(ctx))
	require.NoError(t, firstCache.Close(ctx))

	restartedCache := &stateCache{config: warehouse.Config{Location: directory}}
	defer restartedCache.Close(ctx)
	value, err := restartedCache.Get(ctx, "k")
	require.NoError(t, err)
	assert.Equal(t, "c", string(value))
	require.NoError(t, restartedCache.Delete(ctx, "k"))
	_, err = restartedCache.Get(ctx, "k")
	require.ErrorIs(t, err, service.ErrKeyNotFound)
}

// If a read error were reported as a missing checkpoint, mongo_cdc would start a new snapshot.
func TestCorruptStoreIsNotReportedAsMissingKey(t *testing.T) {
	cache := &stateCache{config: warehouse.Config{Location: t.TempDir()}}
	require.NoError(t, os.WriteFile(filepath.Join(cache.config.Location, "catalog.db"), []byte("not a database"),
		0o600))
	_, err := cache.Get(t.Context(), "k")
	require.ErrorContains(t, err, "cannot open the warehouse")
	assert.NotErrorIs(t, err, service.ErrKeyNotFound)
}

func TestPluginDoesNotReplaceFileSchemeOfHost(t *testing.T) {
	cache := &stateCache{config: warehouse.Config{Location: t.TempDir()}}
	defer cache.Close(t.Context())
	require.NoError(t, cache.Set(t.Context(), "k", []byte("a"), nil))

	fileIO, err := iceio.LoadFS(t.Context(), nil, "file:///warehouse")
	require.NoError(t, err)
	assert.IsType(t, iceio.LocalFS{}, fileIO)
}
