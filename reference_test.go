package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

var shouldUpdate = flag.Bool("update", false, "rewrite docs/components.md")

var ownComponentPattern = regexp.MustCompile(`^(mongo_|kyma_|schema_evolve|debezium_|kafka|prometheus)`)

// asciiDocLinkPattern matches the cross-references in the descriptions of Benthos's own fields.
var asciiDocLinkPattern = regexp.MustCompile(`xref:\S+?\[([^]]*)]`)

func TestComponentReference(t *testing.T) {
	const path = "docs/components.md"
	expected := renderReference(t)
	if *shouldUpdate {
		require.NoError(t, os.WriteFile(path, []byte(expected), 0o644))
	}
	actual, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, expected, string(actual), "%s is stale: run make docs", path)
}

func renderReference(t *testing.T) string {
	var page strings.Builder
	page.WriteString("# Components\n\n" +
		"<!-- Generated from the config specs by `make docs`. -->\n\n" +
		"kyma-connect adds these components to Benthos. `kyma-connect list` also lists the built-in ones.\n")
	var views []*service.ConfigView
	env := service.GlobalEnvironment()
	for _, walkComponents := range []func(func(string, *service.ConfigView)){
		env.WalkInputs, env.WalkProcessors, env.WalkOutputs, env.WalkCaches, env.WalkMetrics, env.WalkTracers,
	} {
		walkComponents(func(name string, view *service.ConfigView) {
			if ownComponentPattern.MatchString(name) {
				views = append(views, view)
			}
		})
	}
	for _, view := range views {
		spec, err := view.TemplateData()
		require.NoError(t, err)
		fmt.Fprintf(&page, "\n## `%s` %s\n\n%s\n",
			spec.Name, spec.Type, strings.TrimSpace(spec.Summary+"\n\n"+strings.TrimSpace(spec.Description)))
		if len(spec.Fields) > 0 {
			page.WriteString("\n| Field | Values | Default | Description |\n|---|---|---|---|\n")
		}
		for _, field := range spec.Fields {
			require.NotEmpty(t, field.Description, field.FullName)
			values := field.Type
			defaultValue := "none"
			if len(field.Options) > 0 {
				values = "`" + strings.Join(field.Options, "`, `") + "`"
			} else if field.IsInterpolated {
				values += ", interpolated"
			}
			if field.DefaultMarshalled != "" {
				defaultValue = "`" + strings.Trim(field.DefaultMarshalled, `"`) + "`"
			}
			description := asciiDocLinkPattern.ReplaceAllString(strings.Join(strings.Fields(field.Description), " "),
				"$1")
			fmt.Fprintf(&page, "| `%s` | %s | %s | %s |\n", field.FullName, values, defaultValue, description)
		}
	}
	return page.String()
}
