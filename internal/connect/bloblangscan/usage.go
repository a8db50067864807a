// Package bloblangscan computes what a Bloblang mapping can read and write, without running it.
//
// Benthos parses the mapping, resolves its imports and lists its assignments. Its list of reads (QueryTargets) is
// incomplete: it omits content(), the arguments of most methods, and the receiver of a method with a dynamic argument.
// Reads are therefore derived from the tokens, by an allowlist: an identifier that is not known to be independent of
// the payload is reported as reading it.
package bloblangscan

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/bloblang"

	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
)

// PayloadAccess is how much of a message's payload is interpreted. A greater value includes the lesser ones.
type PayloadAccess int

// These constants are the values of PayloadAccess, in increasing order.
const (
	NoAccess PayloadAccess = iota
	BytesAccess
	StructuredAccess
)

// AnyKey stands for all metadata, or for a key that is computed at run time.
const AnyKey = ""

// Usage is an upper bound on what a mapping reads and writes.
type Usage struct {
	Payload PayloadAccess
	// ReadKeys and WrittenKeys are metadata keys, or AnyKey.
	ReadKeys    []string
	WrittenKeys []string
	// MetadataAssignments holds the reads of each statement that assigns one of WrittenKeys.
	MetadataAssignments []MetadataAssignment
	// ReadsError is true if the mapping reads the message's error.
	ReadsError bool
	// IsNondeterministic is true if the mapping reads the time, a random number, a counter, a file or its batch.
	IsNondeterministic bool
	// ReadsBatch is true if the result can depend on the other messages of the batch.
	ReadsBatch bool

	// WritesRoot is true if the mapping assigns the entire payload, and WritesFields if it assigns a field.
	WritesRoot   bool
	WritesFields bool
	// CanDelete is true if the mapping can delete the message.
	CanDelete bool

	// Tokens holds the lexemes of the mapping and of the files that it imports, without whitespace and comments.
	Tokens []string
	// ExternalValues holds a hash of each environment variable and file that the mapping reads by a static name, as of
	// the call to Analyze.
	ExternalValues []string
}

// Analyze returns the Usage of a mapping or a query. For invalid Bloblang it returns the maximum Usage.
func Analyze(mapping string) Usage {
	sources := []string{mapping}
	directories := []string{"."}
	environment := bloblang.GlobalEnvironment().Deactivated().WithCustomImporter(func(path string) ([]byte, error) {
		content, err := os.ReadFile(path)
		if !slices.Contains(sources, string(content)) {
			sources = append(sources, string(content))
			directories = append(directories, filepath.Dir(path))
		}
		return content, err
	})
	executor, err := environment.Parse(mapping)
	if err != nil {
		return Usage{
			Payload: StructuredAccess, ReadKeys: []string{AnyKey}, WrittenKeys: []string{AnyKey},
			ReadsError: true, IsNondeterministic: true, WritesRoot: true, WritesFields: true, CanDelete: true,
			ReadsBatch: true, Tokens: []string{mapping},
		}
	}
	var usage Usage
	for index, source := range sources {
		usage.addReads(source, directories[index])
	}
	usage.addAssignments(executor)
	for index, source := range sources {
		assignments := findMetadataAssignments(source, directories[index], usage)
		usage.MetadataAssignments = append(usage.MetadataAssignments, assignments...)
	}
	usage.CanDelete = usage.CanDelete && usage.WritesRoot
	return usage
}

func (u *Usage) addAssignments(executor *bloblang.Executor) {
	for _, assignment := range compat.ListAssignments(executor) {
		switch {
		case assignment.Target == compat.MetadataTarget && len(assignment.Path) == 0:
			u.WrittenKeys = append(u.WrittenKeys, AnyKey)
		case assignment.Target == compat.MetadataTarget:
			u.WrittenKeys = append(u.WrittenKeys, assignment.Path[0])
		case assignment.Target == compat.PayloadTarget && len(assignment.Path) == 0:
			u.WritesRoot = true
		case assignment.Target == compat.PayloadTarget:
			u.WritesFields = true
		}
	}
}

// WritesPayload reports whether the mapping assigns the payload or a part of it.
func (u Usage) WritesPayload() bool { return u.WritesRoot || u.WritesFields }

// CanReadKey reports whether the mapping can read one of the metadata keys.
func (u Usage) CanReadKey(keys ...string) bool { return containsKey(u.ReadKeys, keys) }

// CanWriteKey reports whether the mapping can assign one of the metadata keys.
func (u Usage) CanWriteKey(keys ...string) bool { return containsKey(u.WrittenKeys, keys) }

func containsKey(usedKeys, keys []string) bool {
	return slices.ContainsFunc(usedKeys, func(key string) bool { return key == AnyKey || slices.Contains(keys, key) })
}

// DependsOnlyOn reports whether the result is a function of these metadata keys and of the message's error.
func (u Usage) DependsOnlyOn(keys ...string) bool {
	isOtherKey := func(key string) bool { return !slices.Contains(keys, key) }
	return u.Payload == NoAccess && !u.IsNondeterministic && !slices.ContainsFunc(u.ReadKeys, isOtherKey)
}
