package live

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/pushdown"
)

// ReplanError ends an attempt that read a value which its columns or its plan cannot handle. The next attempt takes
// that value into account.
type ReplanError struct{ message string }

func (e *ReplanError) Error() string { return e.message }

// restrictToFilter disables limit and aggregate pushdown for this scan in the next attempt, because of a value in
// column. It returns a ReplanError.
func (s *collectionScan) restrictToFilter(column *pushdown.Column) error {
	reason := fmt.Sprintf("%q has values that the server does not compare as SQL does", column.Name)
	s.attempt.mu.Lock()
	defer s.attempt.mu.Unlock()
	s.attempt.filterOnlyReasons[s.tag] = reason
	return &ReplanError{fmt.Sprintf("in %s, %s", s.namespace, reason)}
}

// typeMismatch is a value that needs a wider column, a sibling column or a struct member that the layout lacks.
type typeMismatch struct {
	field *fieldLayout
	class flatten.Class
	// isNewMember is true if a struct of field has a key that is not a member. class is then not set.
	isNewMember bool
}

func (c *rowConverter) newMismatchError() error {
	field := c.mismatch.field
	document := describeDocument(c.change.Doc)
	if c.mismatch.isNewMember {
		return &ReplanError{fmt.Sprintf("the structs of %q in %s lack a member that %s has",
			field.Path(), c.namespace, document)}
	}
	name := field.Column()
	if field.IsMember() {
		name = field.Path()
	}
	sqlType := string(sqlTypes[cmp.Or(field.Logical.Kind, flatten.String)]) +
		strings.Repeat("[]", int(field.Logical.ListDepth))
	valueType := flatten.Class{Kind: c.mismatch.class.Kind.GetColumnKind(), ListDepth: c.mismatch.class.ListDepth}
	return &ReplanError{fmt.Sprintf("the column %q of %s is %s, but %s has a value of type %s",
		name, c.namespace, sqlType, document, valueType)}
}

// checkDocument returns a ReplanError if the document that converter has just converted invalidates the attempt.
func (s *collectionScan) checkDocument(converter *rowConverter) error {
	isLimitInvalid := converter.uncheckedColumn != nil && s.EnablePushdown
	if converter.mismatch == nil && !isLimitInvalid {
		return nil
	}
	s.rescanOnce.Do(func() { s.rescanErr = s.rescanDocuments(converter) })
	if s.rescanErr == nil && isLimitInvalid {
		return s.restrictToFilter(converter.uncheckedColumn)
	}
	return s.rescanErr
}

// rescanDocuments extends the schema from all documents that s.pushedPipeline returns, so that one more attempt usually
// suffices and the order of the scan's threads has no effect. firstConverter has the document that caused the call.
//
// With pushdown disabled, the scan also reads documents that s.pushedPipeline would not return. Their types must not
// affect the result. If s.pushedPipeline returns no mismatch, rescanDocuments therefore returns nil and the scan
// continues.
func (s *collectionScan) rescanDocuments(firstConverter *rowConverter) error {
	if s.EnablePushdown && s.attempt.isFinal.Load() && firstConverter.mismatch != nil {
		return firstConverter.newMismatchError()
	}
	s.updateMu.Lock()
	defer s.updateMu.Unlock()
	update, err := s.beginUpdate(s.readFieldNames)
	if err != nil {
		return err
	}
	var mismatchErr error
	var uncheckedColumn *pushdown.Column
	converter := s.newConverter()
	inspectBatch := func(documents [][]byte, _ int) error {
		for _, document := range documents {
			if err := converter.convertDocument(document, nil, 0); err != nil {
				return err
			}
			if converter.mismatch != nil && mismatchErr == nil {
				mismatchErr = converter.newMismatchError()
			}
			uncheckedColumn = cmp.Or(uncheckedColumn, converter.uncheckedColumn)
		}
		return update.observeDocuments(documents...)
	}
	err = s.runPipeline(s.attempt.ctx, s.namespace, s.pushedPipeline, inspectBatch)
	if err == nil && s.EnablePushdown && mismatchErr == nil { // The document may have changed since it was read.
		err = inspectBatch([][]byte{firstConverter.change.Doc}, 0)
	}
	if err != nil {
		return err
	}
	nextState := update.buildState()
	if mismatchErr != nil && nextState.schema.String() != s.schemaState.schema.String() {
		s.state = nextState
		return mismatchErr
	}
	if uncheckedColumn != nil {
		return s.restrictToFilter(uncheckedColumn)
	}
	return nil
}
