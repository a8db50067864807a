package writer

import (
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// directRoutes caches, for each refined kind of a field's scalars, that such a value is counted and then written to a
// leaf unconverted. Most values take this route, which skips the general observation and routing.
type directRoutes struct {
	// indexByKind has the index in routes plus one, or 0 for a kind that has no route.
	indexByKind [flatten.NumKinds]uint8
	routeCount  uint8
	// routes has capacity for the refined kinds of a Real, which has the most.
	routes [3]directRoute
}

type directRoute struct {
	observed *evolve.ObservedClass
	leaf     *extent.Node
}

// addRoute records that leaf stores the values of observed, which is a class of observer.
func (r *directRoutes) addRoute(observer *evolve.FieldObserver, observed *evolve.ObservedClass, leaf *extent.Node) {
	kind := observed.Class.Kind
	if int(r.routeCount) < len(r.routes) && r.indexByKind[kind] == 0 && observer.IsRepeatable(observed) {
		r.routes[r.routeCount] = directRoute{observed, leaf}
		r.routeCount++
		r.indexByKind[kind] = r.routeCount
	}
}

// countValue counts a value of the refined kind, and returns its leaf. It returns nil if the kind has no route.
func (r *directRoutes) countValue(kind flatten.Kind) *extent.Node {
	index := r.indexByKind[kind]
	if index == 0 {
		return nil
	}
	route := &r.routes[index-1]
	route.observed.CountValue()
	return route.leaf
}
