package viewsql

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/kyma-connect/kyma-connect/internal/schema"
)

// sanitizeName returns the Avro-compatible name that Iceberg's Java and Python writers give a column in a file.
func sanitizeName(name string) string {
	var sanitized strings.Builder
	for i, character := range name {
		switch {
		case unicode.IsDigit(character) && i == 0:
			sanitized.WriteString("_" + string(character))
		case unicode.IsLetter(character) || unicode.IsDigit(character) || character == '_':
			sanitized.WriteRune(character)
		default:
			fmt.Fprintf(&sanitized, "_x%X", character)
		}
	}
	return sanitized.String()
}

// findSanitizedName returns the sanitized name of a member of structType, unless a member already has that name.
func findSanitizedName(structType schema.Column, memberName string) (name string, ok bool) {
	name = sanitizeName(memberName)
	hasName := func(member schema.Column) bool { return strings.EqualFold(member.Name, name) }
	return name, name != memberName && !slices.ContainsFunc(structType.Members, hasName)
}

// hasSanitizedMembers reports whether a member of column, at any depth, has another name in a rewritten file.
func hasSanitizedMembers(column schema.Column) bool {
	return slices.ContainsFunc(column.Members, func(member schema.Column) bool {
		_, isSanitized := findSanitizedName(column, member.Name)
		return isSanitized || hasSanitizedMembers(member)
	})
}

// addSanitizedMembers returns the type in which to read column from files that another engine may have rewritten.
// DuckDB matches members by name, so the type has each member under both its own and its sanitized name.
func addSanitizedMembers(column schema.Column) schema.Column {
	readType := column
	readType.Members = make([]schema.Column, len(column.Members))
	for i, member := range column.Members {
		readType.Members[i] = addSanitizedMembers(member)
	}
	for i, member := range column.Members {
		if name, ok := findSanitizedName(readType, member.Name); ok {
			sanitizedMember := readType.Members[i]
			sanitizedMember.Name = name
			readType.Members = append(readType.Members, sanitizedMember)
		}
	}
	return readType
}

// mergeSanitizedMembers returns an expression that converts value from the result of addSanitizedMembers to the type of
// column. lambdaDepth is the number of enclosing lambdas.
func mergeSanitizedMembers(column schema.Column, value string, lambdaDepth int) string {
	if !hasSanitizedMembers(column) {
		return value
	}
	if column.ListDepth > 0 {
		column.ListDepth--
		element := fmt.Sprint("_kyma_stored_", lambdaDepth)
		mergedElement := mergeSanitizedMembers(column, element, lambdaDepth+1)
		return fmt.Sprintf(DuckDB.transformFormat, value, element, mergedElement)
	}
	members := make([]structMember, len(column.Members))
	for i, member := range column.Members {
		memberValue := DuckDB.accessMember(value, member.Name)
		if name, ok := findSanitizedName(column, member.Name); ok {
			memberValue = "coalesce(" + memberValue + ", " + DuckDB.accessMember(value, name) + ")"
		}
		members[i] = structMember{name: member.Name, value: mergeSanitizedMembers(member, memberValue, lambdaDepth)}
	}
	return "CASE WHEN " + value + " IS NOT NULL THEN " + DuckDB.buildStruct(members) + " END"
}
