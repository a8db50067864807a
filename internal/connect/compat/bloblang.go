package compat

import "github.com/redpanda-data/benthos/v4/public/bloblang"

// AssignmentTarget is the kind of value that a Bloblang statement assigns.
type AssignmentTarget int

// The values of AssignmentTarget are those of Benthos's mapping.TargetType.
const (
	MetadataTarget AssignmentTarget = iota
	PayloadTarget
	VariableTarget
)

// Assignment is the left side of a Bloblang statement.
type Assignment struct {
	Target AssignmentTarget
	// Path is empty if the statement assigns the entire payload or all metadata.
	Path []string
}

// ListAssignments returns the assignments of a parsed mapping, including those in conditional statements.
func ListAssignments(executor *bloblang.Executor) []Assignment {
	var assignments []Assignment
	targets := unwrapInternalValue(executor.XUnwrapper()).MethodByName("AssignmentTargets").Call(nil)[0]
	for _, target := range targets.Seq2() {
		assignments = append(assignments, Assignment{
			Target: AssignmentTarget(target.FieldByName("Type").Int()),
			Path:   target.FieldByName("Path").Interface().([]string),
		})
	}
	return assignments
}
