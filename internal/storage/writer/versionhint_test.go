package writer_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// hintFixture is a table with two commits, each from a different sink.
type hintFixture struct {
	firstSink             *sinkFixture
	directory, hintPath   string
	firstHint, secondHint string
}

func newHintFixture(t *testing.T) *hintFixture {
	fixture := &hintFixture{directory: t.TempDir()}
	fixture.hintPath = filepath.Join(fixture.directory, "shop", "orders", "metadata", warehouse.VersionHintFile)
	fixture.firstSink = newSinkFixture(t, fixture.directory)
	secondSink := newSinkFixture(t, fixture.directory)
	fixture.firstSink.writeBatches(newBatch(`{}`, newRow("a", "8201")))
	fixture.firstHint = fixture.readHint(t)
	secondSink.writeBatches(newBatch(`{}`, newRow("b", "8202")))
	secondSink.Close()
	fixture.secondHint = fixture.readHint(t)
	require.NotEqual(t, fixture.firstHint, fixture.secondHint)
	return fixture
}

func (f *hintFixture) readHint(t *testing.T) string {
	hint, err := os.ReadFile(f.hintPath)
	require.NoError(t, err)
	return string(hint)
}

func (f *hintFixture) writeFirstHint(t *testing.T) {
	require.NoError(t, os.WriteFile(f.hintPath, []byte(f.firstHint), 0o600))
}

func TestReplayOnStaleSinkKeepsLaterVersionHint(t *testing.T) {
	fixture := newHintFixture(t)
	fixture.firstSink.writeBatches(newBatch(`{}`, newRow("a", "8201")))
	assert.Equal(t, fixture.secondHint, fixture.readHint(t))
}

func TestFinishRepairsVersionHintWrittenOutOfOrder(t *testing.T) {
	fixture := newHintFixture(t)
	outdatedTable, err := fixture.firstSink.Warehouse.LoadTable(t.Context(), ordersTable)
	require.NoError(t, err)
	fixture.firstSink.writeBatches(newBatch(`{}`, newRow("c", "8203")))
	latestHint := fixture.readHint(t)
	require.NoError(t, outdatedTable.WriteVersionHint())
	fixture.firstSink.Finish(t.Context())
	assert.Equal(t, latestHint, fixture.readHint(t))
}

func TestReplayOnNewSinkRepairsVersionHint(t *testing.T) {
	fixture := newHintFixture(t)
	fixture.writeFirstHint(t)
	newSinkFixture(t, fixture.directory).writeBatches(newBatch(`{}`, newRow("b", "8202")))
	assert.Equal(t, fixture.secondHint, fixture.readHint(t))
}

func TestFullPassRepairsVersionHint(t *testing.T) {
	fixture := newHintFixture(t)
	fixture.firstSink.Close()
	fixture.writeFirstHint(t)
	store, err := warehouse.Create(fixture.directory)
	require.NoError(t, err)
	defer store.Close()
	// Each policy has its own full pass. With a retention, Finish does not limit the duration of that pass.
	policy := maintenance.Policy{Retention: 24 * time.Hour}
	scheduler := maintenance.StartScheduler(maintenance.Config{Warehouse: store, Policy: policy, Warnf: t.Errorf})
	defer scheduler.Close()
	scheduler.Finish(t.Context())
	assert.Equal(t, fixture.secondHint, fixture.readHint(t))
}
