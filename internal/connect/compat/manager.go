// Package compat contains every dependency on behavior of Benthos that its public API does not guarantee: unexported
// fields, internal types, span names and log text. Each one has a contract test that fails if Benthos changes it.
package compat

import (
	"net/http"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// GetStreamID returns the ID of the stream that resources belongs to, or "" outside of streams mode. It uses
// reflection, so a component calls it at startup and not for each batch.
func GetStreamID(resources *service.Resources) string {
	manager := reflect.Indirect(unwrapInternalValue(resources.XUnwrapper()))
	if manager.Kind() != reflect.Struct {
		return ""
	}
	streamID := manager.FieldByName("stream")
	if streamID.Kind() != reflect.String { // The manager of service.MockResources has no such field.
		return ""
	}
	return streamID.String()
}

// RegisterEndpoint adds a route to the HTTP server of Benthos.
func RegisterEndpoint(resources *service.Resources, path, description string, handler http.HandlerFunc) {
	type endpointRegistry interface {
		RegisterEndpoint(path, description string, handler http.HandlerFunc)
	}
	registry := unwrapInternalValue(resources.XUnwrapper()).Interface().(endpointRegistry)
	registry.RegisterEndpoint(path, description, handler)
}

// unwrapInternalValue returns the value behind the result of an XUnwrapper method. The type of that value is internal
// to Benthos.
func unwrapInternalValue(unwrapper any) reflect.Value {
	return reflect.ValueOf(reflect.ValueOf(unwrapper).MethodByName("Unwrap").Call(nil)[0].Interface())
}

// getUnexportedField returns the field with the given name of the struct that pointer refers to.
func getUnexportedField(pointer reflect.Value, name string) any {
	field := pointer.Elem().FieldByName(name)
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Interface()
}
