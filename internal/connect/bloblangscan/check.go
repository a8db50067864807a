package bloblangscan

import (
	"errors"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// Outcomes is the set of results that a check can have.
type Outcomes uint8

// These constants are the elements of Outcomes. A check that returns an error (Failed) selects no message.
const (
	True Outcomes = 1 << iota
	False
	Failed
	anyOutcome = True | False | Failed
)

// Check is a boolean query, split at its logical operators so that it can be evaluated on partial information.
type Check struct {
	// operands is empty for a leaf. operators[i] precedes operands[i+1].
	operands  []*Check
	operators []string
	isNegated bool

	usage Usage
	// executor is nil unless the leaf is deterministic.
	executor *bloblang.Executor
}

// ParseCheck parses the check field of a switch case. An empty check is always true.
func ParseCheck(source string) *Check {
	if source == "" {
		source = "true"
	}
	tokens, _ := tokenizeSource(source)
	if len(tokens) > 2 && tokens[0].lexeme == "root" && tokens[1].lexeme == "=" {
		tokens = tokens[2:]
	}
	if check := splitOperands(source, tokens); check != nil {
		return check
	}
	return parseLeaf(source)
}

// splitOperands splits tokens at the top-level logical operators. It returns nil unless tokens form one expression.
func splitOperands(source string, tokens []lexicalToken) *Check {
	check := &Check{}
	depth := 0
	startIndex := 0
	for index, token := range tokens {
		depth += token.getDepthChange()
		switch {
		case depth > 0:
		case slices.Contains([]string{"=", "->", "if", "match", "map", "import", "from"}, token.lexeme):
			return nil
		case (token.lexeme == "&&" || token.lexeme == "||") && index > startIndex:
			check.operands = append(check.operands, parseOperand(source, tokens[startIndex:index]))
			check.operators = append(check.operators, token.lexeme)
			startIndex = index + 1
		}
	}
	if startIndex == len(tokens) {
		return nil
	}
	check.operands = append(check.operands, parseOperand(source, tokens[startIndex:]))
	return check
}

func parseOperand(source string, tokens []lexicalToken) *Check {
	groupTokens := tokens
	isNegated := tokens[0].lexeme == "!"
	if isNegated {
		groupTokens = tokens[1:]
	}
	lastToken := tokens[len(tokens)-1]
	if len(groupTokens) > 2 && groupTokens[0].lexeme == "(" {
		innerTokens, endOffset := tokenizeSource(source[groupTokens[1].offset:])
		if groupTokens[1].offset+endOffset == lastToken.offset {
			if check := splitOperands(source[groupTokens[1].offset:], innerTokens); check != nil {
				check.isNegated = isNegated
				return check
			}
		}
	}
	return parseLeaf(source[tokens[0].offset : lastToken.offset+len(lastToken.lexeme)])
}

func parseLeaf(source string) *Check {
	leaf := &Check{usage: Analyze(source)}
	if !leaf.usage.IsNondeterministic {
		leaf.executor, _ = bloblang.Parse(source) // Without an executor, every outcome is possible.
	}
	return leaf
}

// MessageProperties holds the known properties of a set of messages.
type MessageProperties struct {
	// Metadata maps each key that is constant across the messages to its value.
	Metadata  map[string]string
	IsErrored bool
	// If FieldPrefixes is not nil, each top-level field of the payload starts with one of its elements.
	FieldPrefixes []string
}

// Evaluate returns every result that the check can have for a message with the given properties.
func (c *Check) Evaluate(properties MessageProperties) Outcomes {
	if len(c.operands) == 0 {
		return c.evaluateLeaf(properties)
	}
	// In Bloblang, && and || have equal precedence and associate to the left.
	outcomes := c.operands[0].Evaluate(properties)
	for index, operator := range c.operators {
		continuingOutcome := True
		if operator == "||" {
			continuingOutcome = False
		}
		if outcomes&continuingOutcome != 0 {
			outcomes = outcomes&^continuingOutcome | c.operands[index+1].Evaluate(properties)
		}
	}
	if c.isNegated && (outcomes&True == 0) != (outcomes&False == 0) {
		outcomes ^= True | False
	}
	return outcomes
}

var errProbe = errors.New("probe")

func (c *Check) evaluateLeaf(properties MessageProperties) Outcomes {
	probe := service.NewMessage([]byte("{}"))
	var knownKeys []string
	for key, value := range properties.Metadata {
		probe.MetaSetMut(key, value)
		knownKeys = append(knownKeys, key)
	}
	usage := c.usage
	if properties.FieldPrefixes != nil && !c.canReadFields(properties.FieldPrefixes) {
		usage.Payload = NoAccess // Every field that the leaf reads is absent, as it is in probe.
	}
	if c.executor == nil || !usage.DependsOnlyOn(knownKeys...) || (properties.IsErrored && c.readsErrorMessage()) {
		return anyOutcome
	}
	if properties.IsErrored {
		probe.SetError(errProbe)
	}
	result, err := probe.BloblangQuery(c.executor)
	if err != nil {
		return Failed
	}
	if result == nil {
		return anyOutcome
	}
	if result.HasStructured() {
		switch value, _ := result.AsStructured(); value {
		case true:
			return True
		case false:
			return False
		}
	}
	if payload, _ := result.AsBytes(); string(payload) == "null" {
		return Failed
	}
	return anyOutcome // The logical operators coerce a number to a boolean.
}

// canReadFields reports whether a leaf can read the entire payload, or a field that starts with one of prefixes.
func (c *Check) canReadFields(prefixes []string) bool {
	tokens := slices.Concat(c.usage.Tokens, make([]string, 6)) // The padding keeps the lookahead in range.
	isLiteralCall := func(index int) bool {
		return tokens[index] == "(" && len(tokens[index+1]) > len(`""`) && tokens[index+1][0] == '"' &&
			tokens[index+2] == ")"
	}
	for index, lexeme := range c.usage.Tokens {
		var canRead bool
		switch lexeme {
		case "content", "->":
			canRead = true
		case "json":
			canRead = !isLiteralCall(index + 1)
		case "this", "root":
			name := tokens[index+2]
			isField := name != "(" && tokens[index+3] != "("
			isLookup := (name == "exists" || name == "get") && isLiteralCall(index+3)
			canRead = tokens[index+1] != "." || (!isField && !isLookup)
		default:
			name := strings.TrimLeft(lexeme, `"`)
			canRead = slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		}
		if canRead {
			return true
		}
	}
	return false
}

// readsErrorMessage reports whether a leaf can distinguish one error from another.
func (c *Check) readsErrorMessage() bool {
	if lexemes := strings.Join(c.usage.Tokens, ""); lexemes == "error()==null" || lexemes == "error()!=null" {
		return false
	}
	return slices.ContainsFunc(c.usage.Tokens, func(lexemes string) bool {
		return strings.HasPrefix(lexemes, "error") && lexemes != "errored"
	})
}
