//go:build cgo

package duckdb

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
)

func TestMain(m *testing.M) { leaktest.VerifyTestMain(m) }

func openConn(t *testing.T) *Conn {
	conn, err := Open(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn
}

// streamStrings returns the values of a query with one VARCHAR column.
func streamStrings(t *testing.T, conn *Conn, query string) (values []string) {
	t.Helper()
	require.NoError(t, conn.StreamQuery(t.Context(), query, func(vectors []Vector, rowCount int) error {
		for row := range rowCount {
			values = append(values, string(vectors[0].GetVarchar(row)))
		}
		return nil
	}))
	return values
}

// A temporary table and an uncommitted row are visible only on the connection that created them.
func TestNativeHandleSharesTheDriverConnection(t *testing.T) {
	conn := openConn(t)
	_, err := conn.ExecContext(t.Context(), "CREATE TEMP TABLE t (a VARCHAR); BEGIN; INSERT INTO t VALUES ('pending')")
	require.NoError(t, err)
	assert.Equal(t, []string{"pending"}, streamStrings(t, conn, "FROM t"))

	_, err = conn.ExecContext(t.Context(), "ROLLBACK")
	require.NoError(t, err)
	assert.Empty(t, streamStrings(t, conn, "FROM t"))
}

func TestGetNativeHandleRejectsAnUnknownLayout(t *testing.T) {
	for name, driverConn := range map[string]any{
		"not a struct":          new(int),
		"missing field":         &struct{}{},
		"field of another type": &struct{ conn int }{conn: 1},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := getNativeHandle(driverConn)
			assert.ErrorContains(t, err, "has no field conn")
		})
	}
}

// The lengths cover both representations of duckdbString: inline, and as a pointer.
func TestVarcharLayoutMatchesDuckDB(t *testing.T) {
	for _, length := range []int{0, maxInlineBytes, maxInlineBytes + 1} {
		t.Run(fmt.Sprint(length, " bytes"), func(t *testing.T) {
			conn := openConn(t)
			value := "abcdefghijklmnop"[:length]
			require.NoError(t, conn.RegisterTableFunction("echo", bindEchoTable))
			assert.Equal(t, []string{value}, streamStrings(t, conn, "SELECT '"+value+"'"))
			assert.Equal(t, []string{"true"},
				streamStrings(t, conn, "SELECT CAST(value = '"+value+"' AS VARCHAR) FROM echo('"+value+"')"))
		})
	}
}

// bindEchoTable returns a table whose only value is argument.
func bindEchoTable(argument string) (*Table, error) {
	return &Table{Columns: []Column{{Name: "value", Type: Varchar}}, Open: func([]int) FillFunc {
		var isExhausted atomic.Bool
		return func(vectors []Vector) (int, error) {
			if isExhausted.Swap(true) {
				return 0, nil
			}
			vectors[0].SetVarchar(0, []byte(argument))
			return 1, nil
		}
	}}, nil
}

// The lists of each chunk outgrow the initial capacity of their vectors several times, and DuckDB reuses the chunk.
func TestNestedVectorsKeepTheirValuesWhenTheyGrow(t *testing.T) {
	conn := openConn(t)
	require.NoError(t, conn.RegisterTableFunction("nested", bindNestedTable))
	const expectedRows = `SELECT id::INTEGER, CASE WHEN id % 5 > 0 THEN list_transform(range(id % 23), lambda i:
		CASE WHEN i % 4 > 0 THEN {
			'label': CASE WHEN i % 3 > 0 THEN repeat('x', i) END, 'ids': CASE WHEN i % 2 > 0 THEN [NULL, id] END
		} END) END FROM range(6000) t(id)`
	assert.Equal(t, []string{`STRUCT("label" VARCHAR, ids BIGINT[])[]`},
		streamStrings(t, conn, "SELECT DISTINCT typeof(items) FROM nested('')"))
	expected := streamStrings(t, conn, "SELECT CAST(t AS VARCHAR) FROM ("+expectedRows+") t(id, items) ORDER BY id")
	assert.Equal(t, expected, streamStrings(t, conn, "SELECT CAST(t AS VARCHAR) FROM nested('') t ORDER BY id"))
}

func bindNestedTable(string) (*Table, error) {
	const chunkRowCount = 2000
	columns := []Column{{Name: "id", Type: Integer}, {Name: "items", Type: Struct, ListDepth: 1, Members: []Column{
		{Name: "label", Type: Varchar}, {Name: "ids", Type: BigInt, ListDepth: 1},
	}}}
	return &Table{Columns: columns, Open: func(columnIndexes []int) FillFunc {
		var chunkCount atomic.Int32
		return func(vectors []Vector) (_ int, err error) {
			chunkIndex := int(chunkCount.Add(1)) - 1
			if chunkIndex >= 3 {
				return 0, nil
			}
			for i, columnIndex := range columnIndexes {
				for row := 0; row < chunkRowCount && err == nil; row++ {
					if id := chunkIndex*chunkRowCount + row; columnIndex == 0 {
						vectors[i].SetInt32(row, int32(id))
					} else if id%5 > 0 {
						err = writeItems(&vectors[i], row, id)
					}
				}
			}
			return chunkRowCount, err
		}
	}}, nil
}

func writeItems(vector *Vector, row, id int) error {
	items, offset, err := vector.SetList(row, id%23)
	for i := 0; i < id%23 && err == nil; i++ {
		if i%4 == 0 {
			continue
		}
		members := items.SetStruct(offset + i)
		if i%3 > 0 {
			members[0].SetVarchar(offset+i, bytes.Repeat([]byte("x"), i))
		}
		if i%2 > 0 {
			ids, idsOffset, err := members[1].SetList(offset+i, 2)
			if err != nil {
				return err
			}
			ids.SetInt64(idsOffset+1, int64(id))
		}
	}
	return err
}
