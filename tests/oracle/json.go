package oracle

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Object is a JSON object, with its keys in order and any duplicates.
type Object []Member

// Member is a key of an Object and its value.
type Member struct {
	Key   string
	Value any
}

// toRow returns the members that are not null.
func (o Object) toRow() Row {
	row := Row{}
	for _, member := range o {
		if member.Value != nil {
			row[member.Key] = member.Value
		}
	}
	return row
}

// ParseJSON returns an Object, []any, string, json.Number, bool or nil.
func ParseJSON(jsonText string) (any, error) {
	if !utf8.ValidString(jsonText) || !json.Valid([]byte(jsonText)) {
		return nil, fmt.Errorf("invalid JSON: %.200q", jsonText)
	}
	decoder := json.NewDecoder(strings.NewReader(jsonText))
	decoder.UseNumber()
	return parseValue(decoder), nil
}

// parseValue parses the next value of decoder, whose input is known to be valid JSON.
func parseValue(decoder *json.Decoder) any {
	token, _ := decoder.Token()
	var value any
	switch token {
	case json.Delim('{'):
		object := Object{}
		for decoder.More() {
			key, _ := parseValue(decoder).(string)
			object = append(object, Member{key, parseValue(decoder)})
		}
		value = object
	case json.Delim('['):
		array := []any{}
		for decoder.More() {
			array = append(array, parseValue(decoder))
		}
		value = array
	default:
		return token
	}
	_, _ = decoder.Token()
	return value
}

// ParseQueryRows reads the output of query --format json 'SELECT * FROM view'
// into rows for Layout.CompareView. Of the system columns, they have only _kyma_dynamic.
func ParseQueryRows(output string) (map[string]Row, error) {
	rows := map[string]Row{}
	for line := range strings.Lines(output) {
		parsed, err := ParseJSON(line)
		if err != nil {
			return nil, err
		}
		object, _ := parsed.(Object)
		systemColumns := Row{}
		fields := Row{}
		for _, member := range object {
			if strings.HasPrefix(member.Key, "_kyma_") && member.Key != dynamicColumn {
				systemColumns[member.Key] = member.Value
			} else if member.Value != nil {
				fields[member.Key] = member.Value
			}
		}
		if rows[systemColumns.Key()] != nil {
			return nil, fmt.Errorf("the key %s is in the view twice", systemColumns.Key())
		}
		rows[systemColumns.Key()] = fields
	}
	return rows, nil
}
