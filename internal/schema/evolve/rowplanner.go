package evolve

import (
	"context"
	"net/url"
	"sync"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// Store persists plans across restarts.
type Store interface {
	Get(ctx context.Context, key string) (value []byte, found bool, err error)
	Set(ctx context.Context, key string, value []byte) error
}

// Logger receives warnings about Store errors.
type Logger interface {
	Warnf(format string, args ...any)
}

// RowPlanner decides, for each collection, which fields of a JSON row are outside _kyma_dynamic. It is safe for
// concurrent use.
//
// Store errors are logged and are not fatal, because no table depends on these decisions.
type RowPlanner struct {
	Policy Policy
	// Store may be nil.
	Store Store
	Log   Logger

	collections sync.Map
}

type collectionState struct {
	mu        sync.Mutex
	tracker   Tracker
	schema    *schema.Schema
	counts    schema.Counts
	savedPlan string
}

// BuildPlanKey returns the key of a collection's plan in a Store.
func BuildPlanKey(namespace string) string { return "schema_evolve." + url.QueryEscape(namespace) }

// PlanBatch returns the router for one batch of the collection namespace. observeRows passes the batch's rows to the
// observer. It returns their number, and the document count of the snapshot that they belong to, or 0.
func (p *RowPlanner) PlanBatch(
	ctx context.Context, namespace string, settings flatten.Settings,
	observeRows func(*Observer) (rowCount, snapshotSize int),
) *Router {
	entry, _ := p.collections.LoadOrStore(namespace, &collectionState{})
	state := entry.(*collectionState)
	key := BuildPlanKey(namespace)
	state.mu.Lock()
	defer state.mu.Unlock()
	if state.schema == nil || *state.schema.Flatten != settings {
		state.schema = p.loadSchema(ctx, key, settings)
		state.counts = schema.Counts{}
	}
	for _, field := range state.schema.Fields {
		field.Demote(field.DemotedBy, 0) // The index of the first demoted row is valid only for one batch.
	}
	update := state.tracker.BeginUpdate(state.schema, state.counts, p.Policy)
	rowCount, snapshotSize := observeRows(update.NewObserver())
	update.Apply(p.Policy.IsSmallSnapshot(snapshotSize))
	update.Finish(rowCount)
	state.counts.Merge(update.Counts)
	router := newRouter(state.schema, p.Policy, update.Counts)
	if p.Store != nil && router.PlanJSON != state.savedPlan && len(router.routes) > 0 {
		if err := p.Store.Set(ctx, key, []byte(router.PlanJSON)); err != nil {
			p.Log.Warnf("Cannot save the schema plan %s: %v", key, err)
		} else {
			state.savedPlan = router.PlanJSON
		}
	}
	return router
}

// IsSmallSnapshot reports whether a snapshot of snapshotSize documents promotes all its fields. 0 is no snapshot.
func (p Policy) IsSmallSnapshot(snapshotSize int) bool {
	return snapshotSize > 0 && snapshotSize < p.Window
}

func (p *RowPlanner) loadSchema(ctx context.Context, key string, settings flatten.Settings) *schema.Schema {
	rowSchema, _ := schema.Parse("")
	rowSchema.InitSettings(settings)
	rowSchema.IsSampled = true
	if p.Store == nil {
		return rowSchema
	}
	planJSON, found, err := p.Store.Get(ctx, key)
	if found {
		var plan *Plan
		if plan, err = ParsePlan(string(planJSON)); err == nil {
			plan.restoreColumns(rowSchema, p.Policy)
		}
	}
	if err != nil {
		p.Log.Warnf("Cannot read the schema plan %s, so types are inferred again: %v", key, err)
	}
	return rowSchema
}
