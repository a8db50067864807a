package shapes

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/shop"
)

func newOrder(index int, _ *rand.Rand) any { return shop.NewOrder(index) }

// keyedOrder is an order with a different type of _id.
type keyedOrder struct {
	ID    any        `bson:"_id"`
	Order shop.Order `bson:",inline"`
}

// String and UUID ids are random, so their sort order differs from the storage order of the documents.
func newStringKeyedOrder(index int, random *rand.Rand) any {
	return keyedOrder{"ord_" + generateToken(random, 20), shop.NewOrder(index)}
}
func newUUIDKeyedOrder(index int, random *rand.Rand) any {
	return keyedOrder{generateUUID(random), shop.NewOrder(index)}
}
func newIntegerKeyedOrder(index int, _ *rand.Rand) any {
	return keyedOrder{int64(1_000_000 + index), shop.NewOrder(index)}
}

// newSensorReading returns a document of about 100 bytes.
func newSensorReading(index int, random *rand.Rand) any {
	return buildDocument("_id", shop.ID(index), "sensor",
		fmt.Sprintf("plant-%02d/%04d", random.IntN(20), random.IntN(500)),
		"at", generateTime(index, random), "value", generateAmount(random), "unit", chooseRandom(random, units), "ok",
		random.IntN(50) > 0)
}

// newCallTrace returns a trace of nested calls, 12 levels deep.
func newCallTrace(index int, random *rand.Rand) any {
	var newCall func(depth int) bson.D
	newCall = func(depth int) bson.D {
		document := buildDocument("span", generateToken(random, 12), "name", generateWord(random)+"."+
			generateWord(random), "start", generateTime(index, random), "ms", generateAmount(random),
			"peer", buildDocument("host", generateWord(random), "net",
				buildDocument("port", 1024+random.Int32N(9000), "tls", random.IntN(2) == 0)),
			"log", buildDocument("level", chooseRandom(random, levels), "text", generateText(random, 7, " ")))
		if depth > 0 {
			document = append(document, buildDocument("calls", bson.A{newCall(depth - 1), newCall(depth - 1)})...)
		}
		return document
	}
	return buildDocument("_id", shop.ID(index), "service", generateWord(random), "at", generateTime(index, random),
		"request", buildDocument("path", "/"+generateText(random, 3, "/"), "client",
			buildDocument("id", random.Int32N(100_000), "geo",
				buildDocument("lat", generateAmount(random), "lon", generateAmount(random)))),
		"trace", buildDocument("sampled", true, "root", newCall(3)))
}

var attributeNames = func() (names [300]string) {
	for i := range names {
		names[i] = vocabulary[100+i] + "_" + strconv.Itoa(i)
	}
	return names
}()

// newSparseProduct returns a product with about 45 of 300 attributes. Their frequencies range from 5% to 25%.
func newSparseProduct(index int, random *rand.Rand) any {
	document := buildDocument("_id", shop.ID(index))
	for i, name := range attributeNames {
		if random.IntN(1500) >= 375-i {
			continue
		}
		var value any
		switch i % 6 {
		case 0:
			value = random.Int32N(5000)
		case 1:
			value = generateAmount(random)
		case 2:
			value = random.IntN(2) == 0
		case 3:
			value = generateTime(index, random)
		default:
			value = generateText(random, 1+random.IntN(3), " ")
		}
		document = append(document, bson.E{Key: name, Value: value})
	}
	return document
}

// newLargeReport returns a report with a long string, a long array and an incompressible attachment.
func newLargeReport(index int, random *rand.Rand) any {
	lines := make(bson.A, 5000)
	for i := range lines {
		lines[i] = buildDocument("at", generateTime(index+i, random), "account", random.Int32N(100_000), "amount",
			generateAmount(random),
			"memo", generateText(random, 4, " "))
	}
	return buildDocument("_id", shop.ID(index), "title", generateText(random, 6, " "), "at",
		generateTime(index, random),
		"body", generateText(random, 62_000, " "), "lines", lines, "attachment", generateBytes(random, 100_000))
}

// newSupportTicket returns a document with text that needs JSON escapes, in string fields and in arrays.
func newSupportTicket(index int, random *rand.Rand) any {
	replies := make(bson.A, 1+random.IntN(4))
	for i := range replies {
		replies[i] = buildDocument("by", generateWord(random), "at", generateTime(index+i, random), "text",
			generateEscapedText(random, 12))
	}
	return buildDocument("_id", shop.ID(index), "subject", generateEscapedText(random, 4), "body",
		generateEscapedText(random, 25), "replies", replies,
		"quotes", bson.A{generateEscapedText(random, 3), generateEscapedText(random, 3)})
}

// newPayment returns a document with Decimal128 values, UUIDs and an embedding.
func newPayment(index int, random *rand.Rand) any {
	generateMoney := func() bson.Decimal128 {
		decimal, _ := bson.ParseDecimal128(strconv.FormatFloat(generateAmount(random), 'f', 2, 64))
		return decimal
	}
	embedding := make(bson.A, 32)
	for i := range embedding {
		embedding[i] = random.NormFloat64()
	}
	return buildDocument("_id", buildDocument("account", random.Int32N(100_000), "entry", int64(index)),
		"at", generateTime(index, random),
		"gross", generateMoney(),
		"fee", generateMoney(),
		"payer", buildDocument("id", generateUUID(random), "name", generateText(random, 2, " ")),
		"splits", bson.A{generateMoney(), generateMoney()},
		"embedding", embedding)
}

// newTimeSeries returns an hour of measurements, as an array of doubles and an array of integers.
func newTimeSeries(index int, random *rand.Rand) any {
	values := make([]float64, 60)
	counts := make([]int32, len(values))
	for i := range values {
		values[i] = generateAmount(random)
		counts[i] = random.Int32N(5000)
	}
	return buildDocument("_id", shop.ID(index), "at", generateTime(index, random), "values", values, "counts", counts)
}

// newPageView returns a document with long keys, nulls and a map of experiments. The code is not tuned to this shape.
func newPageView(index int, random *rand.Rand) any {
	var customer any
	if random.IntN(3) == 0 {
		customer = random.Int64N(5_000_000)
	}
	var experiments bson.D
	for i := random.IntN(8); i < 40; i += 1 + random.IntN(16) {
		experiments = append(experiments, bson.E{
			Key: "checkout_experiment_" + strconv.Itoa(i), Value: chooseRandom(random, levels),
		})
	}
	return buildDocument("_id", shop.ID(index),
		"server_received_timestamp", generateTime(index, random),
		"anonymous_session_id", generateToken(random, 22),
		"authenticated_customer_id", customer,
		"requested_page_url", "https://shop.example/"+generateText(random, 3, "/")+"?ref="+generateWord(random),
		"client_user_agent",
		fmt.Sprintf("Mozilla/5.0 (X11; Linux x86_64; rv:%d.0) Gecko/20100101 Firefox/%[1]d.0", 120+random.IntN(30)),
		"navigation_timing", buildDocument("time_to_first_byte_ms", random.Int32N(900),
			"largest_contentful_paint_ms", generateAmount(random), "layout_shift", random.Float64()),
		"experiment_assignments", experiments)
}

// newTrip returns about 400 bytes of doubles, free text and arrays. The code is not tuned to this shape.
func newTrip(index int, random *rand.Rand) any {
	generatePoint := func() bson.A { return bson.A{-74 + random.Float64()/2, 40.5 + random.Float64()/2} }
	speeds := make([]float64, 2+random.IntN(5))
	for i := range speeds {
		speeds[i] = float64(random.IntN(900)) / 10
	}
	labels := make([]string, random.IntN(4))
	for i := range labels {
		labels[i] = generateWord(random)
	}
	return buildDocument("_id", shop.ID(index), "started_at", generateTime(index, random),
		"rider", random.Int64N(2_000_000), "distance_km", random.ExpFloat64()*6, "fare", generateAmount(random),
		"pickup", generatePoint(), "dropoff", generatePoint(), "speeds", speeds, "labels", labels,
		"review", generateText(random, 8+random.IntN(16), " "))
}
