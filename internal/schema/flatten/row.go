package flatten

import (
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
)

// OpenRow appends the start of a flat JSON row: its brace and system columns.
func OpenRow(dst []byte, namespace string, event *change.Change) []byte {
	if event.Op == change.Truncate {
		dst = append(dst, `{"`+change.ColumnKey+`":null,"`+change.ColumnKeyType+`":null`...)
	} else {
		dst = extjson.AppendString(append(dst, `{"`+change.ColumnKey+`":`...), event.Key.Text)
		dst = extjson.AppendString(append(dst, `,"`+change.ColumnKeyType+`":`...), []byte(event.Key.Type))
	}
	dst = extjson.AppendString(append(dst, `,"`+change.ColumnNS+`":`...), []byte(namespace))
	dst = append(append(dst, `,"`+change.ColumnOp+`":"`...), event.Op.String()...)
	dst = extjson.AppendString(append(dst, `","`+change.ColumnLSN+`":`...), event.LSN)
	return extjson.Relaxed.AppendDate(append(dst, `,"`+change.ColumnEventAt+`":`...), event.EventTimeMillis)
}

// AppendMember appends the cell to an open JSON object, in a form that flattens to the same kind again.
func (c *Cell[T]) AppendMember(dst []byte) ([]byte, error) {
	return c.appendRowValue(append(appendComma(dst), c.Field.JSONKey()...))
}

// AppendOrGroup is AppendMember, except that a cell whose field has a Group goes to groups.
func (c *Cell[T]) AppendOrGroup(dst []byte, groups *GroupWriter) ([]byte, error) {
	if c.Field.Group != nil {
		return dst, c.AddToGroup(groups, extjson.Canonical)
	}
	return c.appendRowValue(append(appendComma(dst), c.Field.jsonKey...))
}

func (v *Value) appendRowValue(dst []byte) ([]byte, error) {
	if v.Kind == Long && v.Number == int64(int32(v.Number)) {
		return extjson.Canonical.AppendInt64(dst, v.Number), nil
	}
	if v.Kind == List {
		return extjson.RelaxedWithLongs.AppendValue(dst, v.Raw)
	}
	return v.AppendJSON(dst)
}

// appendComma appends the separator that the next member of an open JSON object needs.
func appendComma(dst []byte) []byte {
	if len(dst) > 0 && dst[len(dst)-1] != '{' {
		return append(dst, ',')
	}
	return dst
}
