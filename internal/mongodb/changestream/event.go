package changestream

import (
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
)

// Event is a parsed change event. Its slices alias the driver's response buffer.
type Event struct {
	Raw           []byte
	OperationType []byte
	// Token is the _data of the event's resume token.
	Token      []byte
	Database   []byte
	Collection []byte
	// WallTimeMillis is the Unix time of the event on the server's clock, in milliseconds. If the server sends no
	// wallTime, it is the cluster time of Token, in whole seconds.
	WallTimeMillis int64

	documentKey  []byte
	fullDocument rawbson.Value
	renameTarget []byte
	// previousMatch and keepsRow are the values of previousMatchField and keepsRowField.
	previousMatch int64
	keepsRow      bool

	rules *collectionRules
	// operation and document are the change that a write produces. A nil document produces no change.
	operation change.Op
	document  []byte
	// otherRows are further updates, of rows whose key_fields differ from those of documentKey.
	otherRows    [][]byte
	lookupKind   lookupKind
	lookupResult *lookupResult
	// wallTimeErrorMillis is how much later than WallTimeMillis the event can have happened.
	wallTimeErrorMillis int64
	// fetchedTimeMillis is a time on the server's clock after a documentLookup.
	fetchedTimeMillis int64
}

// ParseEvent parses the BSON of a change event.
func ParseEvent(raw []byte) (Event, error) {
	event := Event{Raw: raw, previousMatch: selection.MatchUnknown}
	elements := rawbson.NewIterator(raw)
	for elements.Next() {
		value := elements.Value()
		switch string(elements.Key()) {
		case "_id":
			event.Token = lookupString(value.Data, "_data")
		case "operationType":
			event.OperationType = value.Text()
		case "ns":
			event.Database = lookupString(value.Data, "db")
			event.Collection = lookupString(value.Data, "coll")
		case "to":
			event.renameTarget = value.Data
		case "documentKey":
			event.documentKey = value.Data
		case "fullDocument":
			event.fullDocument = value
		case "wallTime":
			event.WallTimeMillis = value.Int()
		case previousMatchField:
			event.previousMatch = value.Int()
		case keepsRowField:
			event.keepsRow = value.Data[0] != 0
		}
	}
	if event.WallTimeMillis == 0 {
		position, _ := change.ParseLSNPosition(string(event.Token))
		event.WallTimeMillis = int64(position.Seconds) * 1000
		event.wallTimeErrorMillis = 999
	}
	return event, elements.Err()
}

// IsWrite reports whether the event is an insert, update, replace or delete of one document.
func (e *Event) IsWrite() bool { return e.documentKey != nil }

// GetRenameTarget returns the new namespace in a rename event, and the zero Namespace for any other event.
func (e *Event) GetRenameTarget() change.Namespace {
	return change.Namespace{
		Database:   string(lookupString(e.renameTarget, "db")),
		Collection: string(lookupString(e.renameTarget, "coll")),
	}
}

// buildChange returns a change with the event's position and times.
func (e *Event) buildChange(operation change.Op, document []byte) change.Change {
	return change.Change{
		Op:              operation,
		LSN:             e.Token,
		EventTimeMillis: e.WallTimeMillis,
		// The event's time can be from another host, whose clock is ahead.
		ObservedTimeMillis: max(e.WallTimeMillis+e.wallTimeErrorMillis, e.fetchedTimeMillis),
		Doc:                document,
	}
}

// lookupString returns the string field key of document, or nil if there is none.
func lookupString(document []byte, key string) []byte {
	if value := rawbson.Lookup(document, key); value.Type == rawbson.String {
		return value.Text()
	}
	return nil
}
