package pipelineconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/connect/bloblangscan"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
)

// SwitchCase is a case of a switch output, a switch processor or a group_by processor.
type SwitchCase struct {
	Check *bloblangscan.Check
	Usage bloblangscan.Usage
	// UsageWithoutID is the Usage of the check after each read of _id is replaced by a read of the kyma_pk metadata.
	UsageWithoutID bloblangscan.Usage
	Children       []*Component
	// FallsThrough is true if a message that passes the check is also passed to the next case.
	FallsThrough bool
}

var idFieldPattern = regexp.MustCompile(`\b(?:this\.)?_id\b`)

// parseCases returns the cases of a switch or a group_by, and nil for any other component.
func (c *Component) parseCases() (cases []SwitchCase) {
	if c.Name != "switch" && c.Name != "group_by" {
		return nil
	}
	caseConfigs := toList(c.fields)
	pathFormat := c.Name + ".%d.processors"
	if c.Kind == OutputKind {
		caseConfigs = toList(c.GetField("cases"))
		pathFormat = "switch.cases.%d.output"
	}
	for index, caseConfig := range caseConfigs {
		checkSource := cmp.Or(getString(caseConfig, "check"), "true")
		cases = append(cases, SwitchCase{
			Check:          bloblangscan.ParseCheck(checkSource),
			Usage:          bloblangscan.Analyze(checkSource),
			UsageWithoutID: bloblangscan.Analyze(idFieldPattern.ReplaceAllString(checkSource, "@"+message.MetaKey)),
			Children:       c.GetChildren(fmt.Sprintf(pathFormat, index)),
			FallsThrough:   getBool(caseConfig, "continue", false) || getBool(caseConfig, "fallthrough", false),
		})
	}
	return cases
}

// FindErrorRoutes reports, for each case, whether checks on the message's error let only errored messages reach it.
func FindErrorRoutes(cases []SwitchCase) []bool {
	isErrorRoute := make([]bool, len(cases))
	areValidMessagesConsumed := false
	for index, switchCase := range cases {
		outcomes := switchCase.Check.Evaluate(bloblangscan.MessageProperties{})
		isErrorRoute[index] = areValidMessagesConsumed ||
			(switchCase.Usage.ReadsError && outcomes&bloblangscan.True == 0)
		areValidMessagesConsumed = areValidMessagesConsumed ||
			(switchCase.Usage.ReadsError && !switchCase.FallsThrough && outcomes == bloblangscan.True)
	}
	return isErrorRoute
}

// RoutesErrorsTo reports whether the output c sends only errored or rejected messages to a nested output.
func (c *Component) RoutesErrorsTo(nestedOutput *Component) bool {
	if c.Name == "fallback" {
		return nestedOutput != c.GetChild("fallback")
	}
	index := slices.IndexFunc(c.Cases(), func(switchCase SwitchCase) bool {
		return slices.Contains(switchCase.Children, nestedOutput)
	})
	return index >= 0 && FindErrorRoutes(c.Cases())[index]
}
