package processor

import (
	"context"
	"errors"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/mapping"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
)

func newMapSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Mapping").
		Summary("Masks, reshapes or filters documents with Bloblang, in JSON or BSON messages.").
		Description("\nThe mapping runs on inserts and updates only, and must precede `kyma_flatten`. As in any "+
			"mapping, `root` starts empty: begin with `root = this` to keep the other fields. Values that the "+
			"mapping keeps or moves keep their BSON types. `_id` is always kept, and cannot be changed.\n\n"+
			"`root = deleted()` gives a tombstone, so a document that stops matching a filter is removed from "+
			"current state.\n\n"+
			"If the mapping fails, that change becomes an errored message. Its payload is a JSON record of its "+
			"namespace, key and error, with no other value of the document.").
		Fields(
			service.NewStringListField("collections").Default([]any{}).
				Description("The collections to map, as `db.collection`, with globs. Messages of other collections "+
					"pass unchanged. The default is every message."),
			service.NewBloblangField("mapping").
				Description("The mapping. It receives numbers and decimals as numbers, dates as timestamps, and "+
					"ObjectIds and UUIDs as strings."),
		)
}

func init() {
	service.MustRegisterBatchProcessor("kyma_map", newMapSpec(), newMapProcessor)
}

type mapProcessor struct {
	mapper      mapping.Mapper
	logger      *service.Logger
	collections selection.NamespacePatterns
	// matchByNamespace caches, for each change.Namespace, whether collections matches it.
	matchByNamespace sync.Map
}

func newMapProcessor(parsedConfig *service.ParsedConfig, resources *service.Resources) (service.BatchProcessor, error) {
	reader := fields.Reader{Config: parsedConfig}
	collections, collectionsErr := selection.ParseNamespacePatterns("collections", reader.ReadStringList("collections"))
	script, scriptErr := mapping.NewScript(reader.ReadString("mapping"))
	processor := &mapProcessor{logger: resources.Logger(), collections: collections}
	processor.mapper = mapping.Mapper{
		Executor:  fields.Read(&reader, parsedConfig.FieldBloblang, "mapping"),
		Script:    script,
		AppliesTo: processor.matchesCollection,
	}
	return processor, errors.Join(reader.Err, collectionsErr, scriptErr)
}

func (p *mapProcessor) matchesCollection(namespace change.Namespace) (bool, error) {
	if p.collections.IsEmpty() {
		return true, nil
	}
	if namespace.Database == "" || namespace.Collection == "" {
		return false, errors.New("the message has no database or collection metadata, " +
			"so kyma_map cannot match it with collections: remove that field")
	}
	if cachedMatch, isCached := p.matchByNamespace.Load(namespace); isCached {
		return cachedMatch.(bool), nil
	}
	isMatch := p.collections.Matches(namespace.Database, namespace.Collection)
	if _, isCached := p.matchByNamespace.LoadOrStore(namespace, isMatch); !isCached && !isMatch {
		// Without this line, a misspelled name in collections would go unnoticed.
		p.logger.Infof("kyma_map.collections does not match %s, so its documents pass unchanged.", namespace)
	}
	return isMatch, nil
}

func (p *mapProcessor) ProcessBatch(_ context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	return wrapBatch(p.mapper.MapBatch(batch)), nil
}

func (*mapProcessor) Close(context.Context) error { return nil }
