package message

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// parsedChanges is the structured payload of a message that replaces the JSON messages of one namespace. It has no
// serialized form, so only schema_evolve and kyma_extent may receive it. A BSON batch cannot serve instead: it derives
// each key from the document's _id, which a mapping may have changed or removed.
type parsedChanges struct {
	changes      change.List
	snapshotSize int
}

func getParsedChanges(msg *service.Message) *parsedChanges {
	if !msg.HasStructured() {
		return nil
	}
	payload, _ := msg.AsStructured() // The payload is already structured.
	parsed, _ := payload.(*parsedChanges)
	return parsed
}

// Combiner replaces the decoded JSON messages of one Benthos batch with one message for each namespace, so that later
// components neither parse the documents again nor handle a message for each. The zero value is ready to use.
type Combiner struct {
	// ChangeCountHint is the expected number of changes.
	ChangeCountHint int

	groups    map[change.Namespace]*combinedGroup
	lastGroup *combinedGroup
}

type combinedGroup struct {
	*parsedChanges
	namespace   change.Namespace
	lastMessage *service.Message
}

// AddMessage takes the change of msg, whose decoded form is content, and removes its payload. For the first change of a
// namespace, it returns the message that will contain all of them. Otherwise it returns nil, or msg as an errored
// message if it is a duplicate.
func (c *Combiner) AddMessage(msg *service.Message, content *Content) (outputMessage *service.Message) {
	group := c.lastGroup
	if group == nil || group.namespace != content.Namespace {
		group = c.groups[content.Namespace]
	}
	if group == nil {
		group = c.addGroup(content)
		outputMessage = msg.Copy().WithContext(originContext{context.Background(), msg.Context()})
		outputMessage.SetStructured(group.parsedChanges)
	} else if err := CheckAppend(&group.changes, group.lastMessage, msg, &content.Change); err != nil {
		SetError(msg, "", err)
		return msg
	}
	group.changes.Append(&content.Change)
	group.snapshotSize = max(group.snapshotSize, content.SnapshotSize)
	group.lastMessage = msg
	c.lastGroup = group
	releasePayload(msg)
	return outputMessage
}

// maxReservedBytes limits the memory that is reserved if the first document is much larger than the others.
const maxReservedBytes = 4 << 20

func (c *Combiner) addGroup(content *Content) *combinedGroup {
	group := &combinedGroup{parsedChanges: &parsedChanges{}, namespace: content.Namespace}
	if c.groups == nil { // Most batches have one namespace, so only the first is preallocated.
		c.groups = map[change.Namespace]*combinedGroup{}
		group.changes.Grow(c.ChangeCountHint, min(c.ChangeCountHint*len(content.Change.Doc)*9/8, maxReservedBytes))
	}
	c.groups[content.Namespace] = group
	return group
}

// originContext has only those values of a message's context that describe its input. It omits the tags with which
// Benthos attributes a nack to one message of a batch, so a nack of a combined message applies to the entire batch.
type originContext struct {
	context.Context
	source context.Context
}

func (c originContext) Value(key any) any {
	switch key.(type) {
	case requiresMetadataKey, signalsFlushKey, arrivalKey, kafkaPositionKey:
		return c.source.Value(key)
	}
	return nil
}
