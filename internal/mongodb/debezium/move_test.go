package debezium

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// mockPartition is a partition and the table that its records before nextOffset have been written to.
type mockPartition struct {
	records    []PartitionRecord
	nextOffset int64
	table      map[DocumentID][]mockRow
	// isSingleCollection is true if a tombstone deletes from shop.orders. Otherwise tombstones are skipped.
	isSingleCollection bool
	// rereadCount counts the records that ReadRecords has yielded.
	rereadCount int
}

type mockRow struct {
	offset int64
	op     change.Op
}

// mockChange is the content of an envelope. transactionNumber is 0 outside a transaction.
type mockChange struct {
	op                          rune
	collection                  string
	id, shardKey                int
	transactionNumber, wallTime int
}

// appendChange appends an envelope, and a tombstone after a delete.
func (p *mockPartition) appendChange(c mockChange) {
	after := fmt.Sprintf("%q", fmt.Sprintf(`{"_id": %d, "shardKey": %d}`, c.id, c.shardKey))
	if c.op == 'd' {
		after = "null"
	}
	transaction := fmt.Sprintf(`"lsid":"s","txnNumber":%d`, c.transactionNumber)
	if c.transactionNumber == 0 {
		transaction = `"lsid":null,"txnNumber":null`
	}
	value := fmt.Appendf(nil, `{"after":%s,"source":{"db":"shop","collection":%q,%s,"wallTime":%d},"op":"%c"}`,
		after, c.collection, transaction, c.wallTime, c.op)
	key := []byte(formatKey(fmt.Sprint(c.id)))
	p.records = append(p.records, PartitionRecord{Offset: int64(len(p.records)), Key: key, Value: value})
	if c.op == 'd' {
		p.records = append(p.records, PartitionRecord{Offset: int64(len(p.records)), Key: key})
	}
}

func (p *mockPartition) ReadRecords(startOffset int64) iter.Seq2[PartitionRecord, error] {
	return func(yield func(PartitionRecord, error) bool) {
		for _, record := range p.records[startOffset:p.nextOffset] {
			p.rereadCount++
			if !yield(record, nil) {
				return
			}
		}
	}
}

func (p *mockPartition) CheckExistence(inserts []Insert) (map[Insert]bool, error) {
	existenceByInsert := map[Insert]bool{}
	for _, insert := range inserts {
		for _, row := range p.table[insert.Document] {
			if row.offset < insert.Offset {
				existenceByInsert[insert] = row.op != change.Delete
			}
		}
	}
	return existenceByInsert, nil
}

// writeFetch writes the next recordCount records to the table. It returns the movedKeyHash of the resulting offset.
func (p *mockPartition) writeFetch(t *testing.T, detector *MoveDetector, reader *Reader, recordCount int) uint64 {
	fetch := p.records[p.nextOffset:]
	fetch = fetch[:min(recordCount, len(fetch))]
	indexes, err := detector.FindMoves(fetch, p)
	require.NoError(t, err)
	records := make([]Record, len(fetch))
	for i, record := range fetch {
		records[i] = Record{Topic: "shared", Key: record.Key, Value: record.Value}
		if record.Value == nil && p.isSingleCollection {
			records[i].Namespace = change.Namespace{Database: "shop", Collection: "orders"}
		}
	}
	for _, i := range indexes {
		records[i] = withHeaders(records[i], map[string]string{MovedHeader: "true"})
	}
	for i, event := range reader.Read(records, nil) {
		require.NoError(t, event.Err)
		if !event.IsSkipped {
			key := event.Change.Key
			id := DocumentID{Namespace: event.Namespace, KeyType: key.Type, Key: string(key.Text)}
			p.table[id] = append(p.table[id], mockRow{offset: fetch[i].Offset, op: event.Change.Op})
		}
	}
	p.nextOffset += int64(len(fetch))
	if lastIndex := len(fetch) - 1; fetch[lastIndex].Value != nil && slices.Contains(indexes, lastIndex) {
		return HashKey(fetch[lastIndex].Key)
	}
	return 0
}

func (p *mockPartition) getCurrentState() map[string]bool {
	currentState := map[string]bool{}
	for id, rows := range p.table {
		if rows[len(rows)-1].op != change.Delete {
			currentState[id.Namespace.Collection+id.Key] = true
		}
	}
	return currentState
}

// interleaveSequences interleaves sequences at random, and keeps the order within each.
func interleaveSequences(random *rand.Rand, sequences [][]mockChange) (merged []mockChange) {
	for len(sequences) > 0 {
		i := random.IntN(len(sequences))
		if len(sequences[i]) == 0 {
			sequences = slices.Delete(sequences, i, i+1)
			continue
		}
		merged = append(merged, sequences[i][0])
		sequences[i] = sequences[i][1:]
	}
	return merged
}

// generateTransaction simulates random writes to the document of template on three shards. It returns the changes of
// each shard. shardIndex is the document's shard before the writes, and newShardIndex after them. -1 means absent.
func generateTransaction(
	random *rand.Rand, template mockChange, shardIndex int,
) (changesByShard [][]mockChange, newShardIndex int) {
	changesByShard = make([][]mockChange, 3)
	addChange := func(op rune) {
		shardChange := template
		shardChange.op = op
		shardChange.shardKey = shardIndex
		shardChange.wallTime += 700 * shardIndex
		changesByShard[shardIndex] = append(changesByShard[shardIndex], shardChange)
	}
	for range 1 + random.IntN(4) {
		switch choice := random.IntN(4); {
		case shardIndex < 0:
			shardIndex = random.IntN(3)
			addChange('c')
		case choice == 0:
			addChange('u')
		case choice == 1:
			addChange('d')
			shardIndex = -1
		default:
			addChange('d')
			shardIndex = (shardIndex + 1 + random.IntN(2)) % 3
			addChange('c')
		}
	}
	return changesByShard, shardIndex
}

// generatePartition returns the records of concurrent transactions on four documents, and the documents that exist at
// the end. With two collections, they share the topic and the _id values.
func generatePartition(random *rand.Rand, collections []string) (*mockPartition, map[string]bool) {
	partition := &mockPartition{table: map[DocumentID][]mockRow{}, isSingleCollection: len(collections) == 1}
	shardIndexes := []int{-1, -1, -1, -1}
	expected := map[string]bool{}
	wallTime := 0
	for round := range 8 {
		wallTime += []int{1, 500, 2 * maxCommitSkewMillis}[random.IntN(3)]
		var sequences [][]mockChange
		for i := range shardIndexes {
			template := mockChange{
				collection:        collections[i%len(collections)],
				id:                i / len(collections),
				transactionNumber: 1 + 2*round + random.IntN(2),
				wallTime:          wallTime,
			}
			var changesByShard [][]mockChange
			changesByShard, shardIndexes[i] = generateTransaction(random, template, shardIndexes[i])
			if changes := slices.Concat(changesByShard...); len(changes) == 1 && random.IntN(2) == 0 {
				changes[0].transactionNumber = 0
				changesByShard = [][]mockChange{changes}
			}
			sequences = append(sequences, changesByShard...)
			expected[fmt.Sprint(template.collection, template.id)] = shardIndexes[i] >= 0
		}
		for _, mergedChange := range interleaveSequences(random, sequences) {
			partition.appendChange(mergedChange)
		}
		if random.IntN(4) == 0 { // An error in an early round is visible only if later rounds do not overwrite it.
			break
		}
	}
	maps.DeleteFunc(expected, func(_ string, exists bool) bool { return !exists })
	return partition, expected
}

func TestCurrentStateMatchesSourceForAnyFetchesAndRestarts(t *testing.T) {
	seedCount := uint64(500)
	if testing.Short() {
		seedCount = 50
	}
	for seed := range seedCount {
		random := rand.New(rand.NewPCG(seed, 5))
		partition, expected := generatePartition(random, []string{"orders", "users"}[:1+seed%2])
		var detector MoveDetector
		reader := &Reader{Form: FormEnvelope}
		maxFetchSize := 1 + random.IntN(30)
		for partition.nextOffset < int64(len(partition.records)) {
			movedKeyHash := partition.writeFetch(t, &detector, reader, 1+random.IntN(maxFetchSize))
			if random.IntN(3) == 0 {
				detector = ResumeMoveDetector(movedKeyHash)
				reader = &Reader{Form: FormEnvelope}
			}
		}
		require.Equal(t, expected, partition.getCurrentState(), "seed %d", seed)
	}
}

func TestRestartRereadsOnlyRecentRecords(t *testing.T) {
	partition := &mockPartition{table: map[DocumentID][]mockRow{}}
	appendUpdates := func(count, wallTime int) {
		for range count {
			partition.appendChange(mockChange{op: 'u', collection: "orders", id: 1, wallTime: wallTime})
		}
	}
	appendUpdates(4*initialRereadCount, 1)
	movedChange := mockChange{op: 'c', collection: "orders", id: 1, transactionNumber: 1, wallTime: 100_000}
	partition.appendChange(movedChange)
	appendUpdates(initialRereadCount+1, 100_000)
	reader := &Reader{Form: FormEnvelope}
	partition.writeFetch(t, new(MoveDetector), reader, len(partition.records))
	assert.Zero(t, partition.rereadCount)

	movedChange.op = 'd'
	movedChange.wallTime += maxCommitSkewMillis
	partition.appendChange(movedChange)
	partition.writeFetch(t, new(MoveDetector), reader, 2)
	assert.Equal(t, map[string]bool{"orders1": true}, partition.getCurrentState())
	assert.Equal(t, 1+2*initialRereadCount, partition.rereadCount)
}

func TestRepeatedInsertIsNotShardKeyChange(t *testing.T) {
	partition := &mockPartition{table: map[DocumentID][]mockRow{}}
	for _, op := range "ccd" { // The connector restarts after the first insert.
		partition.appendChange(mockChange{op: op, collection: "orders", transactionNumber: 1, wallTime: 1})
	}
	partition.writeFetch(t, new(MoveDetector), &Reader{Form: FormEnvelope}, len(partition.records))
	assert.Empty(t, partition.getCurrentState())
}

func TestExpiredInsertsAreEvicted(t *testing.T) {
	partition := &mockPartition{table: map[DocumentID][]mockRow{}}
	partition.appendChange(mockChange{op: 'd', collection: "orders", transactionNumber: 1})
	for id := range 100 {
		partition.appendChange(mockChange{
			op: 'c', collection: "orders", id: id, transactionNumber: 2 + id, wallTime: id * maxCommitSkewMillis,
		})
	}
	var detector MoveDetector
	partition.writeFetch(t, &detector, &Reader{Form: FormEnvelope}, len(partition.records))
	assert.Len(t, detector.inserts.stacks, 2)
}

func TestTombstoneFindsCollectionWithSanitizedName(t *testing.T) {
	for _, testCase := range []struct {
		topic            string
		storedNamespaces []string
		expected         string
	}{
		{"dbz.shop.b_cher", []string{"shop.orders", "shop.bücher"}, "delete shop.bücher"},
		{"eu.dbz.caf_.__", []string{"café.📚"}, "delete café.📚"},
		{"dbz.shop.order_items", []string{"shop.order_items"}, "delete shop.order_items"},
		{"dbz.shop.order_items", []string{}, "delete shop.order_items"},
		{"dbz.shop.__", []string{"shop.订单", "shop.用户"}, "skip"},
		{"dbz.shop.b_cher", nil, "set namespace"},
	} {
		t.Run(testCase.topic, func(t *testing.T) {
			var listNamespaces NamespaceLister
			if testCase.storedNamespaces != nil {
				listNamespaces = func(topic string) (namespaces []change.Namespace, err error) {
					for _, name := range testCase.storedNamespaces {
						if namespace := change.ParseNamespace(name); IsDefaultTopic(topic, namespace) {
							namespaces = append(namespaces, namespace)
						}
					}
					return namespaces, nil
				}
			}
			tombstone := withTopic(testCase.topic, newRecord(formatKey(`"a"`), ""))
			events := (&Reader{Form: FormAuto}).Read([]Record{tombstone}, listNamespaces)
			assert.Contains(t, describeEvent(events[0]), testCase.expected)
		})
	}
}

func BenchmarkRecordsOutsideTransactions(b *testing.B) {
	after := `{"_id": 1` + strings.Repeat(`, "field": "some text value"`, 25) + `}`
	value := strings.Replace(formatEnvelope("c", after), `"db"`, `"lsid":null,"txnNumber":null,"db"`, 1)
	records := slices.Repeat([]Record{newRecord(formatKey("1"), value)}, 1000)
	partitionRecords := slices.Repeat([]PartitionRecord{{Key: records[0].Key, Value: records[0].Value}}, len(records))
	b.Run("FindMoves", func(b *testing.B) {
		var detector MoveDetector
		for b.Loop() {
			_, _ = detector.FindMoves(partitionRecords, nil)
		}
	})
	b.Run("Read", func(b *testing.B) {
		for b.Loop() {
			new(Reader).Read(records, nil)
		}
	})
}
