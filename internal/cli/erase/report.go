package erase

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// maxListedIDs limits the ids that are listed for an outcome that needs no further step.
const maxListedIDs = 20

// These are the outcomes of a document. Each one heads the list of its ids.
const (
	outcomeErased   = "Erased completely."
	outcomeNotFound = "Not found in the table. The document was erased earlier or is not replicated yet, " +
		"or the id is wrong. In an object, the order and the types of the members matter."
	outcomeLiveAtSource = "Still live in the table, and still exists at the source, so its current version remains. " +
		"To erase that too, delete the document in MongoDB, let the pipeline catch up, and run this command again."
	outcomeDeletePending = "Still live in the table, because its delete is not replicated yet. " +
		"Let the pipeline catch up, and run this command again."
	outcomeLive = "Still live in the table, so its current version remains. " +
		"To erase that too, delete the document at the source, let the pipeline catch up, and run this command again."
	outcomeOnlyAtSource = "Not live in the table, but still exists at the source, so a change or a snapshot can " +
		"bring it back. Delete the document in MongoDB, let the pipeline catch up, and run this command again."
	outcomeFieldsErased = "Values erased from every version."
	outcomeNoValue      = "No version has a value to erase."
	snapshotNote        = " An earlier version also remains until the running snapshot is complete."
)

var keyRetentionOutcomes = map[maintenance.KeyRetention]string{
	maintenance.KeyInCheckpoint: "the pipeline's checkpoint, which is the position of its last change. " +
		"Run this command again when the pipeline has read a later write of the deployment.",
	maintenance.KeyInSnapshotLSN: "the LSN of the latest snapshot, which started at the position of its change. " +
		"To remove it, run resync after a later write, and then compact --purge.",
	maintenance.KeyAboveCheckpoint: "its tombstone, because a checkpoint has not passed the delete or a snapshot " +
		"is incomplete. Let every pipeline of the database catch up, and run this command again.",
	maintenance.KeyWithoutCheckpoint: "its tombstone, because this warehouse has no checkpoint to show that no " +
		"earlier change can arrive. To remove it, take a new snapshot, and run this command again.",
	maintenance.KeyRelayed: "its tombstone, because the table receives deletes through Kafka or another relay, which " +
		"can still deliver earlier changes. To remove it, take a new snapshot, and run this command again.",
}

// selectVerb returns doneText, or dryRunText in a dry run.
func (e *erasure) selectVerb(doneText, dryRunText string) string {
	if e.DryRun {
		return dryRunText
	}
	return doneText
}

func (e *erasure) formatRowCount(rowCount int64) string {
	if len(e.Fields) > 0 {
		return fmt.Sprintf("rows %s: %d", e.selectVerb("changed", "to change"), rowCount)
	}
	return fmt.Sprintf("rows %s: %d", e.selectVerb("erased", "to erase"), rowCount)
}

func (e *erasure) printTableSummary(name warehouse.TableName, report *maintenance.EraseReport) {
	summary := fmt.Sprintf("%s: %s; extents %s: %d",
		name, e.formatRowCount(report.RowCount), e.selectVerb("rewritten", "to rewrite"), report.ExtentCount)
	if !e.DryRun {
		summary += fmt.Sprintf("; current-state files rewritten: %d; files deleted: %d",
			report.CurrentFileCount, report.RemovedCount)
	}
	e.printLine("%s", summary)
	if report.ForeignCount > 0 {
		e.printLine("  Uncommitted files of other programs, which were not searched and are kept for 3 days: %d.",
			report.ForeignCount)
	}
}

// addReport adds the report of one table to the totals.
func (e *erasure) addReport(report *maintenance.EraseReport) {
	e.total.RowCount += report.RowCount
	maps.Copy(e.total.KeyTypes, report.KeyTypes)
	maps.Copy(e.total.OtherKeyTypes, report.OtherKeyTypes)
	maps.Copy(e.total.UnselectedMembers, report.UnselectedMembers)
	for ref, document := range report.Documents {
		if earlier := e.total.Documents[ref]; earlier != nil {
			document.RowCount += earlier.RowCount
			document.LiveCount = max(document.LiveCount, earlier.LiveCount)
			document.IsInIncompleteSnapshot = document.IsInIncompleteSnapshot || earlier.IsInIncompleteSnapshot
			document.KeyRetention = max(document.KeyRetention, earlier.KeyRetention)
		}
		e.total.Documents[ref] = document
	}
}

// describeOutcome returns the outcome of a document. document is nil if no table had its key.
func (e *erasure) describeOutcome(
	ref maintenance.DocumentRef, document *maintenance.DocumentReport, source *sourceState,
) (outcome string) {
	switch isLive := document != nil && document.LiveCount > 0; {
	case isLive && source.existing[ref]:
		outcome = outcomeLiveAtSource
	case isLive && source.checkedNamespaces[ref.Namespace]:
		outcome = outcomeDeletePending
	case isLive:
		outcome = outcomeLive
	case source.existing[ref]:
		return outcomeOnlyAtSource
	case document == nil:
		return outcomeNotFound
	case len(e.Fields) > 0 && document.RowCount > 0:
		return outcomeFieldsErased
	case len(e.Fields) > 0:
		return outcomeNoValue
	case document.KeyRetention != maintenance.KeyNotRetained:
		return "No version remains, but the _id remains in " + keyRetentionOutcomes[document.KeyRetention]
	default:
		return outcomeErased
	}
	if document.IsInIncompleteSnapshot && document.LiveCount > 1 {
		outcome += snapshotNote
	}
	return outcome
}

// printDocuments lists ids by outcome. It returns an error if one has another type than the stored keys.
func (e *erasure) printDocuments(ids *idList, source *sourceState) error {
	namespaces := e.scope.listNamespaces()
	linesByOutcome := map[string][]string{}
	var typeErrors []error
	for keyIndex, id := range ids.values {
		if e.total.UnselectedMembers[keyIndex] {
			typeErrors = append(typeErrors, fmt.Errorf("the erasure of the id %s is incomplete: it is also the last "+
				"member of an object key, as key_fields builds it. Use -c with a config that has key_fields and this "+
				"warehouse, or also pass each such _id of the history to --id", formatID(id)))
			continue
		}
		isFound := false
		for _, namespace := range namespaces {
			ref := maintenance.DocumentRef{Namespace: namespace, KeyIndex: keyIndex}
			document := e.total.Documents[ref]
			if document == nil && !source.existing[ref] {
				continue
			}
			isFound = true
			line := formatID(id)
			if len(namespaces) > 1 {
				line += " in " + namespace
			}
			outcome := e.describeOutcome(ref, document, source)
			line += " (" + e.formatRowCount(cmp.Or(document, &maintenance.DocumentReport{}).RowCount) + ")"
			linesByOutcome[outcome] = append(linesByOutcome[outcome], line)
		}
		if isFound {
			continue
		}
		if err := e.checkKeyType(ids, keyIndex); err != nil {
			typeErrors = append(typeErrors, err)
		} else {
			linesByOutcome[outcomeNotFound] = append(linesByOutcome[outcomeNotFound], formatID(id))
		}
	}
	if e.DryRun && len(linesByOutcome) > 0 {
		e.printLine("\nThe erasure would have this result:")
	}
	for _, outcome := range slices.Sorted(maps.Keys(linesByOutcome)) {
		lines := linesByOutcome[outcome]
		isComplete := outcome == outcomeErased || outcome == outcomeFieldsErased || outcome == outcomeNoValue
		if isComplete && len(lines) > maxListedIDs {
			lines = append(lines[:maxListedIDs], fmt.Sprintf("and %d more", len(lines)-maxListedIDs))
		}
		e.printLine("\n%s\n  %s", outcome, strings.Join(lines, "\n  "))
	}
	if omittedCount := len(typeErrors) - maxListedIDs; omittedCount > 0 {
		typeErrors = append(typeErrors[:maxListedIDs], fmt.Errorf("and %d more ids have another type", omittedCount))
	}
	return errors.Join(typeErrors...)
}

// checkKeyType returns an error if the id at keyIndex, which no table has, probably has the wrong type.
func (e *erasure) checkKeyType(ids *idList, keyIndex int) error {
	key := ids.keys[keyIndex]
	prefix := fmt.Sprintf("nothing was erased for the id %s, which has type %s",
		formatID(ids.values[keyIndex]), key.Type)
	if storedType := e.total.OtherKeyTypes[keyIndex]; storedType != "" {
		storedID, err := change.Key{Type: storedType, Text: key.Text}.DecodeID()
		if err == nil {
			return fmt.Errorf("%s: the table has that id with type %s. To erase that document, use --id %s",
				prefix, storedType, shellescape.Quote(formatID(storedID)))
		}
	}
	keyTypes := e.total.KeyTypes
	if len(keyTypes) == 0 || keyTypes[key.Type] || (keyTypes["object"] && len(ids.options.KeyFields) > 0) {
		return nil
	}
	return fmt.Errorf("%s: the table's ids have type %s",
		prefix, strings.Join(slices.Sorted(maps.Keys(keyTypes)), " or "))
}
