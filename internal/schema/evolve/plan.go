package evolve

import (
	"encoding/json"
	"fmt"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

const planVersion = 1

// Plan is the JSON value of the kyma_schema metadata, and of an entry in the cache of schema_evolve.
// A table uses only its Policy.
type Plan struct {
	Version int    `json:"version"`
	Policy  Policy `json:"policy"`
	// Columns lists the fields that a JSON row has outside _kyma_dynamic.
	Columns []Decision `json:"columns"`
}

// Decision describes one promoted field.
type Decision struct {
	Name string       `json:"name"`
	Type flatten.Kind `json:"type"`
	// Coerces is true if Type is pinned, or was inferred from strings.
	Coerces bool `json:"coerces,omitempty"`
	// DemotedBy is the type of the value that demoted the field, if one did.
	DemotedBy flatten.Kind `json:"demoted_by,omitempty"`
}

// NewPlan returns the plan that has policy and the promoted ones of fields.
func NewPlan(policy Policy, fields []*schema.Field) *Plan {
	plan := &Plan{Version: planVersion, Policy: policy, Columns: []Decision{}}
	for _, field := range fields {
		if field.Type != flatten.Null {
			plan.Columns = append(plan.Columns, Decision{field.Name, field.Type, field.Coerces, field.DemotedBy})
		} else if field.HasNamedColumn() {
			plan.Columns = append(plan.Columns, Decision{Name: field.Name, Type: flatten.List})
		}
	}
	return plan
}

// ParsePlan is the inverse of Plan.String. A plan of format 1 has no policy. It gets the default one, with its own
// column limit, and with a pin for each column that converts values.
func ParsePlan(planJSON string) (*Plan, error) {
	stored := struct {
		Plan
		Format1MaxColumns int `json:"max_columns"`
	}{Plan: Plan{Policy: Defaults}}
	if err := json.Unmarshal([]byte(planJSON), &stored); err != nil {
		return nil, err
	}
	plan := stored.Plan
	if stored.Format1MaxColumns > 0 {
		plan.Policy.MaxColumns = stored.Format1MaxColumns
		plan.Policy.Pins = map[string]flatten.Kind{}
		for _, decision := range plan.Columns {
			if decision.Coerces {
				plan.Policy.Pins[decision.Name] = decision.Type
			}
		}
	}
	if plan.Version != planVersion {
		return nil, fmt.Errorf("the plan has version %d, and this kyma-connect reads version %d",
			plan.Version, planVersion)
	}
	for _, decision := range plan.Columns {
		if (!decision.Type.IsColumn() && decision.Type != flatten.List) || !flatten.IsFieldName(decision.Name) {
			return nil, fmt.Errorf("%q cannot be a column of type %s", decision.Name, decision.Type)
		}
	}
	return &plan, plan.Policy.Validate()
}

func (p *Plan) String() string {
	planJSON, _ := json.Marshal(p) // Every member of Plan is serializable.
	return string(planJSON)
}

// restoreColumns gives rowSchema the scalar columns of the plan. It omits those that convert values: a converted value
// would carry the decision into a table.
func (p *Plan) restoreColumns(rowSchema *schema.Schema, policy Policy) {
	for _, decision := range p.Columns {
		if decision.Coerces || decision.Type == flatten.List {
			continue
		}
		if field := rowSchema.TrackField(decision.Name, policy.MaxColumns); field != nil {
			field.Type = decision.Type
			field.Logical = schema.LogicalType{Kind: decision.Type, IsDecided: true}
			if policy.Demotes {
				field.DemotedBy = decision.DemotedBy
			}
		}
	}
}
