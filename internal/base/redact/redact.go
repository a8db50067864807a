// Package redact removes document values from the errors of code that may quote them, such as Bloblang and the
// built-in Benthos components. It keeps only the parts of an error that are known to hold no value.
package redact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

// Placeholder replaces a cause that may quote a document.
const Placeholder = "the cause is not shown, since it may quote the document"

// SafeError is an error whose text holds no document value other than a key.
type SafeError struct {
	// Component describes the processor that failed. It may be empty.
	Component string
	Err       error
}

func (e *SafeError) Error() string { return e.Err.Error() }

func (e *SafeError) Unwrap() error { return e.Err }

// Error returns err without document values. A *SafeError or a *fatal.Error in its chain is returned unchanged, without
// the errors that wrap it. Any other error is reduced to its component, mapping line, field and value types.
func Error(err error) error {
	if err == nil {
		return nil
	}
	if fatalErr, ok := errors.AsType[*fatal.Error](err); ok {
		return fatalErr
	}
	if safeErr, ok := errors.AsType[*SafeError](err); ok {
		return safeErr
	}
	var component string
	var descriptions []string
	var cause error
	for wrapper := err; wrapper != nil; wrapper = errors.Unwrap(wrapper) {
		component = cmp.Or(component, describeComponent(wrapper), findOrigin(wrapper))
		if location := describeLocation(wrapper); location != "" && !slices.Contains(descriptions, location) {
			descriptions = append(descriptions, location)
		}
		cause = wrapper
	}
	descriptions = append(descriptions, describeCause(err, cause))
	return &SafeError{Component: component, Err: errors.New(strings.Join(descriptions, ": "))}
}

// getBenthosField returns a field of err if err has the named type. Those types are internal to Benthos; the contract
// tests are in connect/compat.
func getBenthosField(err error, typeName, fieldName string) (value any, found bool) {
	errValue := reflect.Indirect(reflect.ValueOf(err))
	if errValue.Kind() != reflect.Struct || errValue.Type().String() != typeName {
		return nil, false
	}
	field := errValue.FieldByName(fieldName)
	if !field.IsValid() {
		return nil, false
	}
	return field.Interface(), true
}

// describeComponent returns the type, label and config path of the processor that err is annotated with, or "".
func describeComponent(err error) string {
	const typeName = "query.ComponentError"
	name, found := getBenthosField(err, typeName, "Name")
	if !found {
		return ""
	}
	description := fmt.Sprint(name)
	if label, _ := getBenthosField(err, typeName, "Label"); label != "" {
		description += fmt.Sprintf(" %q", label)
	}
	path, _ := getBenthosField(err, typeName, "Path")
	if segments, _ := path.([]string); len(segments) > 0 {
		description += " at " + strings.Join(segments, ".")
	}
	return description
}

// locationPattern matches the prefix that Bloblang adds to a cause. All of that text comes from the mapping's source.
var locationPattern = regexp.MustCompile(
	"^(?:failed assignment \\(line \\d+\\)|field `[^`]+`|(?:method|function) \\w+)$")

// describeLocation returns what err adds to the error that it wraps, if that is a position in a mapping.
func describeLocation(err error) string {
	wrappedErr := errors.Unwrap(err)
	if wrappedErr == nil {
		return ""
	}
	prefix, _ := strings.CutSuffix(err.Error(), ": "+wrappedErr.Error())
	return locationPattern.FindString(prefix)
}

// describeCause describes cause, which is the innermost error in the chain of err.
func describeCause(err, cause error) string {
	if typeDescription := DescribeTypeError(cause); typeDescription != "" {
		source, _ := getBenthosField(cause, "value.TypeError", "From")
		if locationPattern.MatchString(fmt.Sprint(source)) {
			return fmt.Sprintf("%s from %s", typeDescription, source)
		}
		return typeDescription
	}
	if code, found := getBenthosField(cause, "httpclient.ErrUnexpectedHTTPRes", "Code"); found {
		return fmt.Sprint("HTTP status ", code)
	}
	// A path, a URL or a host name may be interpolated from a document. An operation and its errno are not.
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return pathErr.Op + ": " + errno.Error()
		}
		return errno.Error()
	}
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		return "DNS lookup: " + dnsErr.Err
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return "timeout"
	}
	for _, sentinel := range []error{context.Canceled, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed} {
		if errors.Is(err, sentinel) {
			return sentinel.Error()
		}
	}
	return Placeholder
}

const typeNamePattern = `(?:string|bytes|number|integer|float|bool|timestamp|array|object|null|delete|nothing|unknown)`

var typeErrorPattern = regexp.MustCompile(strings.ReplaceAll(
	`^(expected TYPE(?:(?:, | or )TYPE)* value, got TYPE`+
		`|cannot (?:add|subtract|multiply|divide|modulo|compare|boolean and|boolean or) types TYPE`+
		`|attempted to divide by zero|value is null)`+
		`(?:.*\) (and TYPE) \(from)?`, "TYPE", typeNamePattern))

// DescribeTypeError returns the types that a Bloblang type error names, or "" if cause is another error.
func DescribeTypeError(cause error) string {
	match := typeErrorPattern.FindStringSubmatch(cause.Error())
	if match == nil {
		return ""
	}
	return strings.TrimSpace(match[1] + " " + match[2])
}
