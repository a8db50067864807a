//go:build cgo

package duckdb

import (
	"fmt"
	"math/bits"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"
)

// initWritable adds the nested vectors that the type of column needs.
func (v *Vector) initWritable(column Column) {
	if column.ListDepth > 0 {
		column.ListDepth--
		v.elements = &Vector{}
		v.elements.initWritable(column)
		return
	}
	for _, member := range column.Members {
		memberVector := &Vector{}
		memberVector.initWritable(member)
		v.members = append(v.members, memberVector)
	}
}

func (v *Vector) loadBuffers(vector capi.Vector, capacity int) {
	v.handle = vector.Ptr
	v.capacity = capacity
	v.data = capi.VectorGetData(vector)
	if validity := capi.VectorGetValidity(vector); validity != nil {
		v.validity = unsafe.Slice((*uint64)(validity), capacity/64)
	}
}

// attach loads the buffers of a writable vector that is new or has grown to capacity, and sets its new rows to NULL.
func (v *Vector) attach(vector capi.Vector, capacity int) {
	previousCapacity := v.capacity
	capi.VectorEnsureValidityWritable(vector)
	v.loadBuffers(vector, capacity)
	clear(v.validity[previousCapacity/64:])
	for i, member := range v.members {
		member.attach(capi.StructVectorGetChild(vector, capi.IdxT(i)), capacity)
	}
	if v.elements != nil {
		clear(unsafe.Slice((*listEntry)(v.data), capacity)[previousCapacity:])
	}
}

// reserveElements grows v.elements to at least elementCount rows, which moves its buffers.
func (v *Vector) reserveElements(elementCount int) error {
	vector := capi.Vector{Ptr: v.handle}
	capacity := max(ChunkCapacity, 1<<bits.Len(uint(elementCount-1)))
	v.storeListSizes()
	if capi.ListVectorReserve(vector, capi.IdxT(capacity)) == capi.StateError {
		return fmt.Errorf("DuckDB failed to allocate %d list elements", capacity)
	}
	v.elements.attach(capi.ListVectorGetChild(vector), capacity)
	return nil
}

// storeListSizes passes the elementCount of v and of its nested vectors to DuckDB.
func (v *Vector) storeListSizes() {
	for _, member := range v.members {
		member.storeListSizes()
	}
	if v.elementCount > 0 {
		capi.ListVectorSetSize(capi.Vector{Ptr: v.handle}, capi.IdxT(v.elementCount))
		v.elements.storeListSizes()
	}
}

func (v *Vector) assignString(row int, value []byte) {
	capi.UnsafeVectorAssignStringElementLen(capi.Vector{Ptr: v.handle}, capi.IdxT(row), value)
}
