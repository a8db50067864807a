// Package change defines the data that a pipeline transports: a change to one document, its key, its LSN (log
// sequence number), and the BSON encoding of a batch of changes.
package change

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

// Op is the operation type of a change.
type Op uint8

// The operations. A Truncate record supersedes every row of its namespace that has a strictly lower LSN, regardless
// of arrival order.
const (
	Insert Op = iota
	Update
	Delete
	Truncate
)

var opNames = [...]string{"insert", "update", "delete", "truncate"}

func (o Op) String() string { return opNames[o] }

// HasFields reports whether a change with this operation contains the full document.
func (o Op) HasFields() bool { return o <= Update }

// ParseOp is the inverse of Op.String.
func ParseOp(name string) (Op, error) {
	i := slices.Index(opNames[:], name)
	if i < 0 {
		return 0, fmt.Errorf("%q is not one of the operations %v", name, opNames)
	}
	return Op(i), nil
}

// Namespace identifies a collection. It is the zero value for plain JSON that has no source collection.
type Namespace struct {
	Database   string
	Collection string
}

// ParseNamespace splits db.collection at its first dot, because a database name cannot contain a dot.
func ParseNamespace(name string) Namespace {
	database, collection, _ := strings.Cut(name, ".")
	return Namespace{Database: database, Collection: collection}
}

func (n Namespace) String() string {
	if n.Database == "" {
		return n.Collection
	}
	return n.Database + "." + n.Collection
}

// Change is one row of a table's history. It is identified by its namespace, key and LSN, never by its content.
type Change struct {
	Op  Op
	Key Key
	// LSN orders changes: the lexicographic order of LSNs is the order of the writes at the source.
	LSN []byte
	// EventTimeMillis is the wall-clock time of the write at the source, in Unix milliseconds.
	EventTimeMillis int64
	// ObservedTimeMillis is the time at which Doc was read, in Unix milliseconds. Doc is not known to have had its
	// values before that time. It equals EventTimeMillis unless Doc is from a lookup or a snapshot. It is 0 if it is
	// unknown.
	ObservedTimeMillis int64
	// Doc is BSON: the full document, {_id} for a delete, or {} for a truncate record.
	Doc []byte
}

// InferObservedTime sets ObservedTimeMillis for a change whose message has none. Any document can be from a lookup, so
// the time is known only for a change without fields.
func (c *Change) InferObservedTime() {
	c.ObservedTimeMillis = 0
	if !c.Op.HasFields() {
		c.ObservedTimeMillis = c.EventTimeMillis
	}
}

// NewMessageError returns the fatal error for a change whose processing failed with cause.
func (c *Change) NewMessageError(namespace string, cause error) error {
	return fatal.New(fatal.MessageErrored,
		fmt.Errorf("%s of %s key %.200q: %w", c.Op, namespace, c.Key.Text, cause), MessageErroredRemedy)
}

// MessageErroredRemedy is the remedy of a fatal.MessageErrored error.
const MessageErroredRemedy = "The message was not written or acknowledged. " +
	"Fix the document or the processor and run again, or route such messages to a fallback output."

// EmptyDoc is the empty BSON document, which is the Doc of a truncate record.
var EmptyDoc = []byte{5, 0, 0, 0, 0}

// The system columns, in table order.
const (
	ColumnKey     = "_kyma_pk"
	ColumnKeyType = "_kyma_pk_type"
	ColumnNS      = "_kyma_ns"
	ColumnOp      = "_kyma_op"
	ColumnLSN     = "_kyma_lsn"
	ColumnEventAt = "_kyma_event_at"
	ColumnDynamic = "_kyma_dynamic"

	ColumnObservedAt = "_kyma_observed_at"
)
