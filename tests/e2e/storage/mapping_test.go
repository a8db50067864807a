package storage

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

func TestMapFilterEmitsTombstones(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		env.AddMapping("cust*", `root = if this.country == "DE" && this.total > 10 {
			this.assign({"email": "***", "by": @kyma_op})
		} else { deleted() }`)
		for _, collection := range []string{"customers", "others"} {
			env.InsertGenerated(collection, 1, 5, func(i int) bson.D {
				orderTotal := []any{11, int64(12), 13.0, oracle.MustParseDecimal("14.50"), 5}[i-1]
				return bson.D{
					{Key: "country", Value: "DE"},
					{Key: "total", Value: orderTotal},
					{Key: "email", Value: "ada@example.com"},
				}
			})
		}
		assert.Contains(t, env.RunUntilCaughtUp(), "does not match "+env.Namespace("others"))
		currentSQL := "SELECT _kyma_pk, total::DOUBLE, email, \"by\" FROM " + env.ViewName("customers") + " ORDER BY 1"
		const expectedRows = "1,11.0,***,insert\n2,12.0,***,insert\n3,13.0,***,insert\n4,14.5,***,insert"
		assert.Equal(t, expectedRows, env.QueryValues(currentSQL))

		env.UpdateMany("customers", `{"_id": 1}`, `{"$set": {"country": "FR"}}`)
		env.DeleteMany("customers", `{"_id": 2}`)
		env.UpdateMany("customers", `{"_id": 5}`, `{"$set": {"total": 50}}`)
		env.RunUntilCaughtUp()
		assert.Equal(t, "3,13.0,***,insert\n4,14.5,***,insert\n5,50.0,***,update", env.QueryValues(currentSQL))
		assert.NotRegexp(t, "ada@|FR", fmt.Sprint(env.ReadTable("customers").History))
		env.RequireTablesMatch("others")
	})
}

func TestMapPreservesUnmodifiedValues(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		env.Input["json_mode"] = "canonical"
		env.Flatten["mode"] = "packed"
		env.Layout = oracle.Layout{Packed: true}
		env.AddMapping("random", "root = this\nroot.temporary = 1")
		env.AddMapping("random", `root = this.without("temporary")`)
		writeRandomHistory(t, env, oracle.NewGenerator(7), 500)
		env.RequireTablesMatch("random")
	})
}

func TestMapFailureIsRoutedAsFailureRecord(t *testing.T) {
	t.Parallel()
	for name, newOutput := range map[string]func(extent, deadLetter object) object{
		"fallback": func(extent, deadLetter object) object { return object{"fallback": []object{extent, deadLetter}} },
		"switch": func(extent, deadLetter object) object {
			return object{
				"switch": object{"cases": []object{{"check": "errored()", "output": deadLetter}, {"output": extent}}},
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
				env.InsertMany("c", `{"_id": 1, "pin": "1111"}`, `{"_id": 2, "pin": 4242424242}`,
					`{"_id": 3, "pin": "3333"}`)
				env.AddMapping("c", "root = this\nroot.pin = this.pin.re_replace_all(\".\", \"*\")")
				env.Overrides["output"] = newOutput(object{"kyma_extent": env.Extent}, object{
					"file": object{"path": "dead-letters"},
					"processors": []object{
						{"mapping": `root = "%s [%s] %s".format(@kyma_pk, content().string(), error())`},
					},
				})
				assert.NotContains(t, env.RunUntilCaughtUp(), "4242424242")
				rows := env.QueryValues("SELECT _kyma_pk, pin FROM " + env.ViewName("c") + " ORDER BY 1")
				assert.Equal(t, "1,****\n3,****", rows)
				const cause = "the mapping failed at line 2, on this.pin: expected string value, got number"
				record := `{"namespace":"` + env.DatabaseName + `.c","key":"2","key_type":"number","op":"insert",` +
					`"error":"` + cause + `"}`
				assert.Equal(t, []string{"2 [" + record + "] " + cause}, env.ReadLines("dead-letters"))
			})
		})
	}
}

func TestExpandOutputMatchesJSONFormat(t *testing.T) {
	env := fixture.New(t)
	newFileOutput := func(path string, processors ...object) object {
		const lineMapping = `root = "%s.%s %s %s %s %s".format(
			@database, @collection, @kyma_op, @kyma_pk_type, @kyma_pk, content().string())`
		return object{"file": object{"path": path}, "processors": append(processors, object{"mapping": lineMapping})}
	}
	generator := oracle.NewGenerator(3)
	for i := range 50 {
		env.InsertMany("c", generator.Document(oracle.EncodeValue(i)))
	}
	env.Overrides["output"] = fixture.NewFanOutOutput(
		object{"kyma_extent": env.Extent}, newFileOutput("expanded", object{"kyma_expand": object{}}))
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")

	env.Input["format"] = "json"
	env.Input["checkpoint_key"] = "json"
	env.Overrides = object{"pipeline": object{}, "output": newFileOutput("direct")}
	env.RunUntilCaughtUp()
	assert.Len(t, env.ReadLines("direct"), 51)
	assert.ElementsMatch(t, env.ReadLines("direct"), env.ReadLines("expanded"))
}
