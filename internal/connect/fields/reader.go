// Package fields has the config field specs and the parsers that several Benthos components share.
package fields

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Reader reads the fields of a component's config, and accumulates their errors in Err.
type Reader struct {
	Config *service.ParsedConfig
	Err    error
}

// Read reads the field name with getField, which is a method of reader.Config. An absent field gives the zero value.
func Read[T any](reader *Reader, getField func(path ...string) (T, error), name string) (value T) {
	if reader.Config.Contains(name) {
		var err error
		value, err = getField(name)
		reader.Err = errors.Join(reader.Err, err)
	}
	return value
}

// ReadString reads a string field.
func (r *Reader) ReadString(name string) string { return Read(r, r.Config.FieldString, name) }

// ReadInt reads an integer field.
func (r *Reader) ReadInt(name string) int { return Read(r, r.Config.FieldInt, name) }

// ReadStringList reads a list of strings.
func (r *Reader) ReadStringList(name string) []string { return Read(r, r.Config.FieldStringList, name) }

// ReadEnum reads a string field that must be one of options. Benthos checks an enum only when it lints, and that check
// is case-insensitive.
func (r *Reader) ReadEnum(name string, options ...string) string {
	value := r.ReadString(name)
	if !slices.Contains(options, value) {
		r.Err = errors.Join(r.Err, fmt.Errorf("%s is %q: use one of %s", name, value, strings.Join(options, ", ")))
	}
	return value
}
