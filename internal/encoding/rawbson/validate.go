package rawbson

// Validate checks every element of doc recursively. It returns an error that wraps ErrMalformed or ErrTooDeep.
func Validate(doc []byte) error { return validateAtDepth(doc, 1) }

func validateAtDepth(doc []byte, depth int) error {
	if depth > MaxDepth {
		return ErrTooDeep
	}
	elements := NewIterator(doc)
	for elements.Next() {
		var err error
		switch Type(doc[elements.elementOffset]) {
		case Document, Array:
			err = validateAtDepth(doc[elements.valueOffset:elements.endOffset], depth+1)
		case CodeWithScope:
			_, scope := elements.Value().Scope()
			err = validateAtDepth(scope, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return elements.Err()
}
