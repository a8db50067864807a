package scaffold

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
)

// maxListedNames limits each list of collections or databases in the generated comment.
const maxListedNames = 30

const pipelineTemplate = `# Replicates MongoDB collections to typed tables. Save this as kyma-connect.yaml, then:
#
%[1]s#   kyma-connect doctor
#   kyma-connect run
#   kyma-connect query -c kyma-connect.yaml 'SHOW ALL TABLES'
#
%[2]sinput:
  mongo_cdc:
%[3]s    # exclude_collections: [ shop.sessions ]
    # exclude_fields: [ customer.email ] # these never leave the server
    checkpoint_cache: state
    format: bson

pipeline:
  processors:
    - kyma_flatten:
        flatten_depth: 2 # user.id is a column; more deeply nested values stay JSON
    - schema_evolve:
        cache: state

output:
  kyma_extent:
    warehouse: %[4]s
%[5]s
cache_resources:
  - label: state
    kyma_state:
      warehouse: %[4]s

http:
  enabled: false
`

func (d *deploymentInfo) formatPipeline() string {
	url, variables := d.address.FormatRedactedURL()
	var exports, inputConfig strings.Builder
	fmt.Fprintf(&inputConfig, "    url: %s\n", strconv.Quote(url))
	if d.address.HasPassword() {
		fmt.Fprintf(&exports, "#   export %s=...\n", passwordVariable)
		fmt.Fprintf(&inputConfig, "    secret_ref: %s # or $file:PATH\n", passwordRef)
	}
	for _, name := range variables {
		fmt.Fprintf(&exports, "#   export %s=... # percent-encoded, as in the URL\n", name)
	}
	storageFields, storageVariables := formatStorageFields(d.Warehouse)
	for _, name := range storageVariables {
		fmt.Fprintf(&exports, "#   export %s=...\n", name)
	}
	if d.TLS != client.TLSAuto {
		fmt.Fprintf(&inputConfig, "    tls: %s\n", d.TLS)
	}
	if d.server.IsStandalone() {
		inputConfig.WriteString("" +
			"    # A standalone server has no change stream, so each run takes a new snapshot and exits.\n" +
			"    # To stream, restart it with --replSet rs0, run rs.initiate(), and remove this.\n" +
			"    snapshot: only\n")
	} else {
		inputConfig.WriteString("    until: forever # caught_up exits when there is nothing left to read\n")
	}
	fmt.Fprintf(&inputConfig, "    include_databases: [ %s ] # includes collections that are created later\n",
		joinFormatted(d.databases, quoteYAML))
	comment := d.formatCollectionComment() + d.formatPostImageComment()
	location := quoteYAML(d.Warehouse.Location)
	return fmt.Sprintf(pipelineTemplate, &exports, comment, &inputConfig, location, storageFields)
}

// formatCollectionComment returns the YAML comment that lists the collections.
func (d *deploymentInfo) formatCollectionComment() string {
	var comment strings.Builder
	if len(d.collections) == 0 {
		fmt.Fprintf(&comment, "# The database %s has no collection yet.\n", formatCommentName(d.databases[0]))
		if len(d.otherDatabases) > 0 {
			names := joinFormatted(d.otherDatabases[:min(len(d.otherDatabases), maxListedNames)], formatCommentName)
			fmt.Fprintf(&comment, "# If it is misspelled, the server has: %s.\n", names)
		}
		return comment.String()
	}
	var streamable, nonStreamable []sizedCollection
	for _, candidate := range d.collections {
		if candidate.IsStreamable() {
			streamable = append(streamable, candidate)
		} else {
			nonStreamable = append(nonStreamable, candidate)
		}
	}
	getByteCount := func(candidate sizedCollection) int64 { return cmp.Or(candidate.size, &collectionSize{}).ByteCount }
	slices.SortStableFunc(streamable, func(a, b sizedCollection) int {
		return cmp.Compare(getByteCount(b), getByteCount(a))
	})
	writeCollectionList(&comment, "Collections, largest first:", streamable)
	if d.server.IsStandalone() {
		writeCollectionList(&comment, "Views and time series, which are also snapshotted:", nonStreamable)
	} else {
		const title = "These cannot be streamed, and are skipped. A pipeline with snapshot: only reads them:"
		writeCollectionList(&comment, title, nonStreamable)
	}
	return comment.String()
}

// formatPostImageComment returns the YAML comment with the commands that enable post-images, or "" if none is needed.
func (d *deploymentInfo) formatPostImageComment() string {
	collections := slices.DeleteFunc(slices.Clone(d.collections), func(candidate sizedCollection) bool {
		return !candidate.IsStreamable() || candidate.Options.PreAndPostImages.IsEnabled
	})
	if len(collections) == 0 || d.server.IsStandalone() || !d.features.HasPostImages {
		return ""
	}
	var comment strings.Builder
	comment.WriteString("#\n" +
		"# With post-images, the history has the exact document after each update. Without them, updates\n" +
		"# are looked up, and the history can lack intermediate versions. To enable them, in mongosh:\n")
	for _, collection := range collections[:min(len(collections), maxListedNames)] {
		fmt.Fprintf(&comment, "#   %s\n", client.FormatEnableImagesCommand(collection.Namespace()))
	}
	if omittedCount := len(collections) - maxListedNames; omittedCount > 0 {
		fmt.Fprintf(&comment, "#   // and %d more\n", omittedCount)
	}
	return comment.String()
}

func writeCollectionList(comment *strings.Builder, title string, collections []sizedCollection) {
	if len(collections) == 0 {
		return
	}
	table := tabwriter.NewWriter(comment, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "# %s\n", title)
	for _, listedCollection := range collections[:min(len(collections), maxListedNames)] {
		name := formatCommentName(listedCollection.Namespace().String())
		fmt.Fprintf(table, "#   %s\t%s\n", name, listedCollection.formatDescription())
	}
	if omittedCount := len(collections) - maxListedNames; omittedCount > 0 {
		fmt.Fprintf(table, "#   and %d more\n", omittedCount)
	}
	_ = table.Flush() // Writes to a strings.Builder cannot fail.
}

func (c sizedCollection) formatDescription() string {
	switch {
	case c.Type == "timeseries":
		return "a time series"
	case !c.IsStreamable():
		return "a " + c.Type
	case c.size == nil:
		return "size unknown"
	}
	noun := english.PluralWord(int(c.size.DocumentCount), "document", "")
	return fmt.Sprintf("%s\t%s %s",
		humanize.Bytes(uint64(c.size.ByteCount)), humanize.Comma(c.size.DocumentCount), noun)
}

// quoteYAML returns text as a double-quoted YAML string, which supports all of Go's escape sequences. It also escapes
// $, because Benthos interpolates ${VARIABLE} everywhere in a config, even in comments.
func quoteYAML(text string) string { return strings.ReplaceAll(strconv.Quote(text), "$", `\x24`) }

var safeNamePattern = regexp.MustCompile(`^[\pL\pN_.-]+$`)

// formatCommentName returns name for use in a YAML comment. It quotes name unless it matches safeNamePattern.
func formatCommentName(name string) string {
	if safeNamePattern.MatchString(name) {
		return name
	}
	return quoteYAML(name)
}

func joinFormatted(names []string, format func(string) string) string {
	formattedNames := make([]string, len(names))
	for i, name := range names {
		formattedNames[i] = format(name)
	}
	return strings.Join(formattedNames, ", ")
}
