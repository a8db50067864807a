package pipelineconfig

import (
	"fmt"
	"os"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// Read reads a config file as the run command does, except that an unset environment variable expands to "", so that a
// query does not require the source's URL. Config.Err reports a component that cannot be identified.
func Read(path string) (Config, error) {
	document, fileNode, err := readDocument(path)
	if err != nil {
		return Config{}, err
	}
	config := newConfig(document)
	config.fileNode = fileNode
	return config, nil
}

func readDocument(path string) (document map[string]any, fileNode *yaml.Node, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	interpolatedYAML, err := interpolateVariables(string(content))
	if err == nil {
		err = yaml.Unmarshal([]byte(interpolatedYAML), &document)
	}
	if err == nil {
		fileNode = &yaml.Node{}
		err = yaml.Unmarshal([]byte(interpolatedYAML), fileNode)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return document, fileNode, nil
}

// blockIndenter indents the text after each YAML line break.
var blockIndenter = strings.NewReplacer(
	"\r\n", "\n ", "\r", "\n ", "\n", "\n ", "\u0085", "\n ", "\u2028", "\u2028 ", "\u2029", "\u2029 ",
)

// interpolateVariables expands each ${NAME} with Benthos's implementation, which is not exported. A StreamBuilder
// applies that implementation to all YAML input, so configYAML is passed through a StreamBuilder as a block scalar.
func interpolateVariables(configYAML string) (string, error) {
	const firstLine = "#\n" // The first line determines the indentation of the block scalar.
	builder := service.NewStreamBuilder()
	builder.DisableLinting()
	block := blockIndenter.Replace(firstLine + strings.TrimPrefix(configYAML, "\uFEFF"))
	if err := builder.AddProcessorYAML("mapping: |+\n " + block); err != nil {
		return "", err
	}
	builderYAML, err := builder.AsYAML()
	if err != nil {
		return "", err
	}
	var result struct {
		Pipeline struct{ Processors [1]struct{ Mapping string } }
	}
	err = yaml.Unmarshal([]byte(builderYAML), &result)
	return strings.TrimPrefix(result.Pipeline.Processors[0].Mapping, firstLine), err
}
