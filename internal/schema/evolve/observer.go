package evolve

import (
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// Observer counts the values of some rows of an Update. Each goroutine needs its own Observer.
type Observer struct {
	update    *Update
	settings  *flatten.Settings
	flattener flatten.Flattener[observerCache]
	// fields is in order of first occurrence.
	fields        []*FieldObserver
	fieldsByField map[*schema.Field]*FieldObserver
	key           *FieldObserver
	// rowIndex is the index of the current row in the update.
	rowIndex int
}

type observerCache struct {
	isResolved bool
	observer   *FieldObserver
}

// FieldObserver counts the values of one field.
type FieldObserver struct {
	Field    *schema.Field
	observer *Observer
	classes  []*ObservedClass
	// parsesStrings is true if strings are classified by the type that they parse as.
	parsesStrings bool
	hasLossyParse bool
	// rowIndexes lists the rows that have a value, while isCounting is true. That ends when the field is frequent
	// enough for a scalar column.
	rowIndexes             []int
	isCounting, isFrequent bool
	// nesting is the number of enclosing lists and structs. objectDepth is the number of enclosing structs since the
	// innermost list.
	nesting, objectDepth int
}

// ObservedClass is the state of a FieldObserver for one class of values.
type ObservedClass struct {
	// Class is the class of the values as they are in the document.
	Class flatten.Class
	// logicalClass is their class after a pin has converted them, or after they were parsed.
	logicalClass         flatten.Class
	count, firstRowIndex int
	// Struct is set if the values are structs, or lists of them.
	Struct *StructObserver
}

// BeginRow sets the row whose values are observed next, and observes its key.
func (o *Observer) BeginRow(rowIndex int, row *change.Change) {
	o.rowIndex = rowIndex
	if o.key == nil || row.Op == change.Truncate {
		return
	}
	class := flatten.Class{Kind: o.settings.ClassifyKey(row.Key)}
	if class.Kind == flatten.Null {
		return
	}
	logicalClass := class
	if logical := o.key.Field.Logical; logical.Coerces && !logical.Represents(class) {
		if value, err := o.settings.NewKeyValue(row.Key); err == nil {
			if _, ok := logical.ConvertToPrimary(&value); ok {
				logicalClass.Kind = value.Classify()
			}
		}
	}
	o.key.countValue(class, logicalClass)
}

// ObserveRow observes the key and all values of row. isFlat is true if its document is a flat row.
func (o *Observer) ObserveRow(rowIndex int, row *change.Change, isFlat bool) error {
	o.BeginRow(rowIndex, row)
	shape := flatten.Shape{Settings: *o.settings, Flat: isFlat}
	return o.flattener.Flatten(shape, row, func(cells []flatten.Cell[observerCache]) error {
		for i := range cells {
			cache := &cells[i].Field.State
			if !cache.isResolved {
				*cache = observerCache{true, o.TrackField(cells[i].Field.Name)}
			}
			if cache.observer == nil {
				continue
			}
			if err := cache.observer.ObserveDeeply(&cells[i].Value); err != nil {
				return err
			}
		}
		return nil
	})
}

// TrackField returns the observer of the field with the given name, or nil if the field exceeds max_columns.
func (o *Observer) TrackField(name string) *FieldObserver {
	o.update.Lock()
	defer o.update.Unlock()
	return o.getFieldObserver(o.update.schema.TrackField(name, o.update.policy.MaxColumns))
}

// getFieldObserver requires the lock of the update. field may be nil.
func (o *Observer) getFieldObserver(field *schema.Field) *FieldObserver {
	if field == nil || o.fieldsByField[field] != nil {
		return o.fieldsByField[field]
	}
	policy := &o.update.policy
	policy.applyPin(o.update.schema, field) // This changes only a new field, which no other goroutine has yet.
	logical := field.Logical
	isDecidedString := logical.IsDecided && logical.Kind == flatten.String
	observer := &FieldObserver{
		Field:      field,
		observer:   o,
		isCounting: !field.IsMember() && field != o.update.schema.Key && !field.HasNamedColumn(),
		parsesStrings: !logical.IsPinned && o.settings.Mode != flatten.Packed && field.FindParsedField() == nil &&
			(logical.Coerces || (policy.InferStrings && !isDecidedString)),
	}
	o.fieldsByField[field] = observer
	o.fields = append(o.fields, observer)
	return observer
}

// ObserveValue counts a value that is not null, without the members of its structs. It does not change value.
func (f *FieldObserver) ObserveValue(value *flatten.Value) *ObservedClass {
	logical := &f.Field.Logical
	isPinnedAsJSON := logical.Coerces && logical.Kind == flatten.Dynamic
	class := flatten.Class{Kind: value.Classify()}
	switch {
	case value.Kind == flatten.List && isPinnedAsJSON:
		class.Kind = flatten.Dynamic
	case value.Kind == flatten.List:
		class = f.observer.settings.ClassifyList(value.Raw.Data, f.nesting)
	case f.nesting > 0 && value.Raw.Type == rawbson.Document && !isPinnedAsJSON && f.isStruct(value.Raw.Data):
		class.Kind = flatten.Struct
	case logical.IsPinned:
		convertedValue := *value
		if isLossy, ok := logical.ConvertToPrimary(&convertedValue); ok {
			f.hasLossyParse = f.hasLossyParse || isLossy
			return f.countValue(class, flatten.Class{Kind: convertedValue.Classify()})
		}
	case f.parsesStrings && class.Kind == flatten.String:
		if parsed := value.ParseString(); parsed.Kind != flatten.String {
			f.hasLossyParse = f.hasLossyParse || parsed.IsLossy
			return f.countValue(class, flatten.Class{Kind: parsed.Classify(), IsParsed: true})
		}
	}
	return f.countValue(class, class)
}

// IsRepeatable reports whether ObserveValue would only call observed.CountValue for each further value whose refined
// kind is that of observed.
func (f *FieldObserver) IsRepeatable(observed *ObservedClass) bool {
	return !f.isCounting && !f.parsesStrings && !f.Field.Logical.IsPinned && observed.Class.ListDepth == 0 &&
		observed.Class.Kind != flatten.Struct && observed.Class.Kind.GetColumnKind() != flatten.Dynamic
}

// CountValue counts one more value of the class.
func (c *ObservedClass) CountValue() { c.count++ }

// isStruct reports whether object, the value of a member, is within flatten_depth and is not keyed by ids.
func (f *FieldObserver) isStruct(object []byte) bool {
	settings := f.observer.settings
	return f.objectDepth != settings.Depth && f.nesting < flatten.MaxNesting && !settings.IsIDMap(object)
}

func (f *FieldObserver) countValue(class, logicalClass flatten.Class) *ObservedClass {
	if f.isCounting {
		f.countRow()
	}
	for _, observed := range f.classes {
		if observed.Class == class && observed.logicalClass == logicalClass {
			observed.CountValue()
			return observed
		}
	}
	observed := &ObservedClass{Class: class, logicalClass: logicalClass, count: 1, firstRowIndex: f.observer.rowIndex}
	if class.Kind == flatten.Struct {
		observed.Struct = f.newStructObserver(class.ListDepth)
	}
	f.classes = append(f.classes, observed)
	return observed
}

func (f *FieldObserver) countRow() {
	f.rowIndexes = append(f.rowIndexes, f.observer.rowIndex)
	if f.observer.update.policy.endsWithFrequentRows(f.rowIndexes) {
		f.isFrequent = true
		f.isCounting = false
		f.rowIndexes = nil
	}
}

// ObserveDeeply counts value, which may be null, and the members of its structs.
func (f *FieldObserver) ObserveDeeply(value *flatten.Value) error {
	if value.Kind == flatten.Null {
		return nil
	}
	if structObserver := f.ObserveValue(value).Struct; structObserver != nil {
		return structObserver.ObserveStructs(value.Raw)
	}
	return nil
}
