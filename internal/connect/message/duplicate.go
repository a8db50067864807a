package message

import (
	"bytes"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

var errDuplicateRow = errors.New("the message has the same key and LSN as the previous message, " +
	"so one would be lost: a processor may not split a change into several, and an _id may not be on two shards")

// CheckDuplicate returns an error if two consecutive messages of one namespace have the same key and LSN, unless
// current can be a replay of previous. A table would drop the second row as a duplicate.
func CheckDuplicate(previous, current *service.Message, previousChange, currentChange *change.Change) error {
	if isSameRow(previousChange, currentChange) && !canBeReplay(previous, current) {
		return errDuplicateRow
	}
	return nil
}

// CheckAppend is CheckDuplicate for a change that follows changes, whose last element is from the message previous.
func CheckAppend(changes *change.List, previous, current *service.Message, currentChange *change.Change) error {
	var previousChange change.Change
	changes.ReadChange(changes.Len()-1, &previousChange)
	return CheckDuplicate(previous, current, &previousChange, currentChange)
}

// canBeReplay reports whether current can be a replay of previous. A Kafka topic contains replays, and each of its
// partitions has a copy of a truncate record. The other inputs never emit a replay next to its original.
func canBeReplay(previous, current *service.Message) bool {
	return !RequiresChangeMetadata(current) || getKafkaPosition(previous) != getKafkaPosition(current) ||
		GetMetadata(current, MetaOp) == change.Truncate.String()
}

func isSameRow(a, b *change.Change) bool {
	return bytes.Equal(a.Key.Text, b.Key.Text) && a.Key.Type == b.Key.Type && bytes.Equal(a.LSN, b.LSN)
}
