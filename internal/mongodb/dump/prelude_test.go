package dump

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var baseTime = time.Unix(1_700_000_000, 0)

// setModificationTimes sets each path's time to baseTime plus its offset.
func (f *loadFixture) setModificationTimes(offsets map[string]time.Duration) {
	for name, offset := range offsets {
		modifiedAt := baseTime.Add(offset)
		require.NoError(f.t, os.Chtimes(filepath.Join(f.directory, name), modifiedAt, modifiedAt))
	}
}

func TestStalePreludeIsDistinguishedFromCopy(t *testing.T) {
	const ms = time.Millisecond
	// Each offset is relative to the modification time of the prelude.
	for name, testCase := range map[string]struct {
		metadataOffset, dataOffset, otherDataOffset, directoryOffset time.Duration
		isStale                                                      bool
	}{
		"complete":                      {-time.Hour, -ms, -time.Minute, 0, false},
		"failed immediately afterward":  {48 * ms, 68 * ms, -time.Minute, 0, true},
		"failed, data at prelude time":  {48 * ms, 68 * ms, 0, 0, true},
		"copied in one clock tick":      {0, 0, 0, 0, false},
		"failed a day later":            {24 * time.Hour, 25 * time.Hour, -time.Minute, -24 * time.Hour, true},
		"failed, then copied with time": {time.Hour, time.Hour, time.Hour, 48 * time.Hour, true},
		"copied, prelude first":         {4 * ms, time.Hour, 2 * time.Hour, time.Hour, false},
		"copied, data before metadata":  {time.Hour, 2 * time.Hour, 59 * time.Minute, time.Hour, false},
		"downloaded in parallel":        {2 * time.Second, time.Hour, time.Hour, 2 * time.Second, false},
		"copied over an earlier copy":   {300 * ms, time.Hour, -time.Minute, -24 * time.Hour, false},
	} {
		for _, preludePath := range []string{"prelude.json", "shop/prelude.json.gz"} {
			t.Run(name+"/"+preludePath, func(t *testing.T) {
				fixture := newLoadFixture(t)
				fixture.writeFile(preludePath, "{}")
				fixture.writeFile("shop/c.metadata.json", "{}")
				fixture.writeFile("shop/c.bson", marshalDocument(newIDField(1)))
				fixture.writeFile("shop/other.bson", marshalDocument(newIDField(1)))
				fixture.setModificationTimes(map[string]time.Duration{
					preludePath: 0, "shop/c.metadata.json": testCase.metadataOffset, "shop/c.bson": testCase.dataOffset,
					"shop/other.bson": testCase.otherDataOffset, "shop": testCase.directoryOffset,
					".": testCase.directoryOffset,
				})
				err := fixture.loadPaths(fixture.directory)
				if testCase.isStale {
					require.ErrorContains(t, err, "the dump is incomplete")
					assert.Empty(t, fixture.changes)
					assert.Empty(t, fixture.storedRecords)
				} else {
					require.NoError(t, err)
				}
			})
		}
	}
}

func TestCopyInAnyOrderIsNeverStale(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 10_000 {
		var times modificationTimes
		var preludeTime time.Time
		now := baseTime
		for _, index := range random.Perm(1 + 2*(1+random.IntN(4))) {
			times.lastDirectoryChange = now
			now = now.Add(time.Duration(random.Int64N(int64(time.Second))))
			switch {
			case index == 0:
				preludeTime = now
			case index%2 == 0:
				times.metadataFiles = append(times.metadataFiles, now)
			default:
				now = now.Add(time.Duration(random.Int64N(int64(time.Hour))))
				times.dataFiles = append(times.dataFiles, now)
			}
		}
		require.False(t, times.hasDumpStartedAfter(preludeTime), "%v, prelude at %v", times, preludeTime)
	}
}

func TestPreludeOfTheLastLoadDoesNotCoverNewFiles(t *testing.T) {
	fixture := newLoadFixture(t)
	writeDump := func(content string, offset, preludeOffset time.Duration) {
		fixture.writeFile("shop/prelude.json", "{}")
		fixture.writeFile("shop/c.metadata.json", "{}")
		fixture.writeFile("shop/c.bson", content)
		fixture.setModificationTimes(map[string]time.Duration{
			"shop/c.metadata.json": offset, "shop/c.bson": offset, "shop/prelude.json": preludeOffset,
		})
	}
	writeDump(marshalDocument(newIDField(1)), 0, time.Second)
	require.NoError(t, fixture.loadPaths(fixture.directory))
	writeDump(marshalDocument(newIDField(2)), 2*time.Second, time.Second)
	require.ErrorContains(t, fixture.loadPaths(fixture.directory), "the dump is incomplete")
	writeDump(marshalDocument(newIDField(2)), 2*time.Second, 3*time.Second)
	require.NoError(t, fixture.loadPaths(fixture.directory))
}

func TestGzipFileNewerThanPreludeIsCheckedForShrink(t *testing.T) {
	for _, newerPath := range []string{"shop/c.bson.gz", "shop/c.metadata.json", "shop/other.metadata.json"} {
		t.Run(newerPath, func(t *testing.T) {
			fixture := newLoadFixture(t)
			fixture.useTable(3)
			loadDump := func(content string) error {
				for path, fileContent := range map[string]string{
					"shop/prelude.json": "{}", "shop/c.metadata.json": "{}", "shop/other.metadata.json": "{}",
					"shop/c.bson.gz": compressGzip(t, content),
				} {
					fixture.writeFile(path, fileContent)
					fixture.setModificationTimes(map[string]time.Duration{path: 0})
				}
				fixture.setModificationTimes(map[string]time.Duration{newerPath: time.Millisecond})
				return fixture.loadPaths(filepath.Join(fixture.directory, "shop/c.bson.gz"))
			}
			require.ErrorContains(t, loadDump(marshalDocument(newIDField(0))), "2 of the 3 documents")
			require.NoError(t, loadDump(marshalDocument(newIDField(0))+marshalDocument(newIDField(1))))
		})
	}
}
