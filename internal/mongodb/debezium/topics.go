package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// topicObservation is the form and namespace of a topic's last non-tombstone record. A tombstone specifies neither.
type topicObservation struct {
	topic     string
	form      Form
	namespace change.Namespace
}

// NamespaceLister returns the collections that have documents in the pipeline's tables,
// and whose default topic is topic.
type NamespaceLister func(topic string) ([]change.Namespace, error)

type topicRegistry struct {
	observations sync.Map

	mu sync.Mutex
	// namespaces holds, for each topic, the collections observed in its records or listed from the tables.
	namespaces map[string][]change.Namespace
	// isListed is true for a topic whose collections were found in the tables.
	isListed map[string]bool
}

func (t *topicRegistry) getObservation(topic string) topicObservation {
	stored, _ := t.observations.Load(topic)
	observation, _ := stored.(topicObservation)
	return observation
}

func (b *batchReader) recordObservation(topic string, form Form, namespace change.Namespace) {
	if observation := (topicObservation{topic, form, namespace}); observation != b.lastObservation {
		b.lastObservation = observation
		b.topics.observations.Store(topic, observation)
		if namespace != (change.Namespace{}) && IsDefaultTopic(topic, namespace) {
			b.topics.addNamespaces(topic, []change.Namespace{namespace}, false)
		}
	}
}

// addNamespaces adds newNamespaces to topic. It returns all namespaces of topic, and whether they include those listed
// from the tables.
func (t *topicRegistry) addNamespaces(
	topic string, newNamespaces []change.Namespace, isFromTables bool,
) ([]change.Namespace, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.namespaces == nil {
		t.namespaces = map[string][]change.Namespace{}
		t.isListed = map[string]bool{}
	}
	for _, namespace := range newNamespaces {
		if !slices.Contains(t.namespaces[topic], namespace) {
			t.namespaces[topic] = append(t.namespaces[topic], namespace)
		}
	}
	if isFromTables && len(t.namespaces[topic]) > 0 {
		t.isListed[topic] = true
	}
	return t.namespaces[topic], t.isListed[topic]
}

// findNamespaces returns the known collections whose default topic is topic.
func (b *batchReader) findNamespaces(topic string) ([]change.Namespace, error) {
	knownNamespaces, isListed := b.topics.addNamespaces(topic, nil, false)
	if isListed || b.listNamespaces == nil || slices.Contains(b.listedTopics, topic) {
		return knownNamespaces, nil
	}
	listedNamespaces, err := b.listNamespaces(topic)
	if err != nil {
		return nil, err
	}
	b.listedTopics = append(b.listedTopics, topic)
	knownNamespaces, _ = b.topics.addNamespaces(topic, listedNamespaces, true)
	return knownNamespaces, nil
}

// SanitizeName replaces each character that is invalid in a topic name with one _ per UTF-16 code unit, in the
// same way as Debezium.
func SanitizeName(name string) string {
	return invalidTopicCharacter.ReplaceAllStringFunc(name, func(character string) string {
		return strings.Repeat("_", len(utf16.Encode([]rune(character))))
	})
}

// invalidTopicCharacter matches the characters that Debezium replaces in a topic's name.
var invalidTopicCharacter = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// IsDefaultTopic reports whether a topic has the default name for a collection.
func IsDefaultTopic(topic string, namespace change.Namespace) bool {
	suffix := "." + namespace.String()
	return strings.HasSuffix(topic, suffix) || strings.HasSuffix(topic, SanitizeName(suffix))
}

// ParseTopicNamespaces returns the sanitized namespace for each dot at which the prefix of topic may end.
func ParseTopicNamespaces(topic string) (namespaces []change.Namespace) {
	parts := strings.Split(topic, ".")
	for i := 1; i+1 < len(parts); i++ {
		namespaces = append(namespaces, change.Namespace{
			Database: parts[i], Collection: strings.Join(parts[i+1:], "."),
		})
	}
	return namespaces
}

// getExplicitNamespace returns the namespace from the config or from the headers of record, or else the zero value.
func getExplicitNamespace(record *Record) change.Namespace {
	namespace := change.Namespace{
		Database:   getAddedHeader(record, "db"),
		Collection: getAddedHeader(record, "collection"),
	}
	if namespace.Database != "" && namespace.Collection != "" {
		return cmp.Or(record.Namespace, namespace)
	}
	return record.Namespace
}

// resolveNamespace returns the namespace of a record whose value does not specify one. It returns the zero value if the
// topic name does not contain one either. The output must then specify the table.
func resolveNamespace(record *Record) (change.Namespace, error) {
	if namespace := getExplicitNamespace(record); namespace != (change.Namespace{}) {
		return namespace, nil
	}
	_, topicSuffix, _ := strings.Cut(record.Topic, ".")
	database, collection, _ := strings.Cut(topicSuffix, ".")
	switch {
	case database == "" || collection == "":
		return change.Namespace{}, nil
	case strings.Contains(collection, "."):
		return change.Namespace{},
			fmt.Errorf("the record names no collection, and the prefix of topic %s could end at "+
				`several dots: set namespace on debezium_mongo, as in ${! @kafka_topic.trim_prefix(%q) }`,
				record.Topic, strings.TrimSuffix(record.Topic, topicSuffix))
	}
	return change.Namespace{Database: database, Collection: collection}, nil
}

// findTombstoneNamespace returns the namespace of a tombstone. isSkipped is true if the topic may contain several
// collections. The preceding delete record then applies the delete.
func (b *batchReader) findTombstoneNamespace(
	record *Record, observation topicObservation, form Form,
) (namespace change.Namespace, isSkipped bool, err error) {
	if explicitNamespace := getExplicitNamespace(record); explicitNamespace != namespace {
		return explicitNamespace, false, nil
	}
	if observation.namespace != namespace && record.Topic == "" && form == FormUnwrapped {
		return namespace, false, errors.New("the delete record names no collection: set namespace on debezium_mongo")
	}
	if observation.namespace != namespace && !IsDefaultTopic(record.Topic, observation.namespace) {
		return observation.namespace, true, nil
	}
	// A _ in the topic's name may replace another character, and several collections may then share the topic.
	if _, name, _ := strings.Cut(record.Topic, "."); strings.Contains(name, "_") && strings.Contains(name, ".") {
		knownNamespaces, err := b.findNamespaces(record.Topic)
		switch {
		case err != nil:
			return namespace, false, err
		case len(knownNamespaces) > 0:
			return knownNamespaces[0], len(knownNamespaces) > 1, nil
		case b.listNamespaces == nil:
			return namespace, false, fmt.Errorf("the tombstone names no collection, and a _ in topic %s "+
				"may replace any character: set namespace on debezium_mongo", record.Topic)
		}
	}
	if observation.namespace != namespace {
		return observation.namespace, false, nil
	}
	namespace, err = resolveNamespace(record)
	return namespace, err == nil && form == FormEnvelope && namespace == change.Namespace{}, err
}
