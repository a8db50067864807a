// Package pipelineconfig parses an entire pipeline config, which no single component can read, and computes its
// properties: the component tree, the source, the warehouses, the tables of each collection, the masks and the digests
// of the transformations.
package pipelineconfig

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

// Config is a parsed config. It is immutable, and its zero value is an empty config.
type Config struct {
	document map[string]any
	root     *Component
	// usedComponents is the result of UsedComponents.
	usedComponents Components
	err            error
	// fileNode is the YAML of the file. It is nil unless the config is a result of Read.
	fileNode *yaml.Node
}

// newConfig takes ownership of document.
func newConfig(document map[string]any) Config {
	config := Config{document: document}
	config.root, config.err = buildComponentTree(document)
	if config.err != nil {
		config.err = fatal.New(fatal.BadConfig, errors.New(config.err.Error()),
			"Run kyma-connect lint on the file. If the component is a template, pass its file with -t.")
	}
	roots := slices.Concat(
		config.getSection(InputKind), config.root.GetChildren("buffer"), config.GetPipelineProcessors(),
		config.getSection(OutputKind),
		config.root.GetChildren("cache_resources"),
	)
	config.usedComponents = CollectReachable(roots...)
	config.mergeWarehouseSettings()
	return config
}

// FromParsed returns the config that Benthos is about to run.
func FromParsed(parsed *service.ParsedConfig) (Config, error) {
	root, err := parsed.FieldAny()
	if err != nil {
		return Config{}, err
	}
	// cloneValue decodes each yaml.Node first, because marshaling nodes could write an alias before its anchor.
	configYAML, err := yaml.Marshal(cloneValue(root))
	if err != nil {
		return Config{}, err
	}
	var document map[string]any
	err = yaml.Unmarshal(configYAML, &document)
	return newConfig(document), err
}

// Err returns the error of a config whose components could not all be identified or whose resources could not be read.
func (c Config) Err() error { return c.err }

// WithStream returns the config of one stream in streams mode: the given sections and the resources of c.
func (c Config) WithStream(sections map[string]any) Config {
	document := c.cloneDocument()
	for _, section := range []string{"input", "buffer", "pipeline", "output"} {
		delete(document, section)
	}
	maps.Copy(document, sections)
	return newConfig(document)
}

func (c Config) cloneDocument() map[string]any { return cloneValue(c.document).(map[string]any) }

// getSection returns the input or the output section, as selected by kind. If the config lacks that section, it returns
// the resources of that kind.
func (c Config) getSection(kind string) []*Component {
	if section := c.root.GetChildren(kind); len(section) > 0 {
		return section
	}
	return c.root.GetChildren(kind + "_resources")
}

// GetPipelineProcessors returns the top-level processors of the pipeline section.
func (c Config) GetPipelineProcessors() []*Component {
	return c.root.GetChildren("pipeline.processors")
}

// HasInput reports whether the pipeline uses an input with the given component name.
func (c Config) HasInput(name string) bool { return c.usedComponents.Contains(InputKind, name) }

// HasOutput reports whether the pipeline uses an output with the given component name.
func (c Config) HasOutput(name string) bool { return c.usedComponents.Contains(OutputKind, name) }

// HasUndefinedOutput reports whether the config references an output resource that it does not define.
func (c Config) HasUndefinedOutput() bool {
	isUndefined := func(output *Component) bool { return output.Resource == nil }
	return slices.ContainsFunc(c.usedComponents.Filter(OutputKind, "resource"), isUndefined)
}

// InputLabel returns the label of the input, which can be empty.
func (c Config) InputLabel() string { return cmp.Or(c.root.GetChild("input"), &Component{}).Label }

// SourceNames lists the kyma-connect inputs that save their position only when a message is acknowledged, and that stop
// when an errored message is rejected.
var SourceNames = []string{"mongo_cdc", "mongo_dump", "kafka"}

// HasKymaComponent reports whether the pipeline uses an input, a processor or an output of kyma-connect.
func (c Config) HasKymaComponent() bool {
	return c.usedComponents.ContainsSource() || c.HasInput("kyma_query") ||
		c.HasOutput("kyma_extent") ||
		c.HasOutput("kafka") ||
		c.usedComponents.Contains(ProcessorKind, "debezium_mongo", "kyma_map", "kyma_expand", "kyma_flatten",
			"schema_evolve")
}

// HasFileInput reports whether the pipeline uses a kyma-connect component and a built-in input that reads files.
func (c Config) HasFileInput() bool {
	return c.HasKymaComponent() && c.usedComponents.Contains(InputKind, "file", "stdin", "csv")
}

// Root returns the root of the component tree. Its fields are the entire config.
func (c Config) Root() *Component { return c.root }

// UsedComponents returns the components that handle the pipeline's messages, and every cache. A resource file can serve
// many pipelines, so the resources that this pipeline does not reference are omitted.
func (c Config) UsedComponents() Components { return c.usedComponents }
