// Package shop generates the orders of a fictional shop.
package shop

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"
)

// Order is about 480 bytes of BSON: 12 fields, with two objects and two arrays.
type Order struct {
	ID        bson.ObjectID `bson:"_id"`
	Number    int32         `bson:"number"`
	Status    string        `bson:"status"`
	Total     float64       `bson:"total"`
	Currency  string        `bson:"currency"`
	Paid      bool          `bson:"paid"`
	CreatedAt time.Time     `bson:"created_at"`
	Note      string        `bson:"note"`
	Customer  Customer      `bson:"customer"`
	Shipping  Address       `bson:"shipping"`
	Items     []Item        `bson:"items"`
	Tags      []string      `bson:"tags"`
}

// Customer is the buyer of an order.
type Customer struct {
	ID    int32  `bson:"id"`
	Name  string `bson:"name"`
	Email string `bson:"email"`
}

// Address is the shipping address of an order.
type Address struct {
	Street  string `bson:"street"`
	City    string `bson:"city"`
	Zip     string `bson:"zip"`
	Country string `bson:"country"`
}

// Item is a line of an order.
type Item struct {
	SKU      string  `bson:"sku"`
	Quantity int32   `bson:"qty"`
	Price    float64 `bson:"price"`
}

var (
	firstOrderTime = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	statuses       = strings.Fields("new paid packed shipped delivered")
	givenNames     = strings.Fields("Ada Bo Chen Dara Emil Fatima Goran Hana Ivo Jörg Kemi Luis Mira Noor Olu Priya")
	familyNames    = strings.Fields("Adler Berg Costa Diallo Eze Fischer García Haddad Ito Jansen Kowal Lindt")
	cities         = [][2]string{
		{"Berlin", "DE"}, {"Köln", "DE"}, {"Lyon", "FR"}, {"Paris", "FR"}, {"Porto", "PT"}, {"Turin", "IT"},
		{"Gdańsk", "PL"},
	}
	noteWords = strings.Fields("please leave the parcel with a neighbor ring twice gift wrap fragile after noon " +
		"side door call first thanks")
	tags = strings.Fields("web app gift express returning promo wholesale")
)

func chooseRandom[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

// ID returns the _id of the order with the given number. The ids increase with number.
func ID(number int) (id bson.ObjectID) {
	binary.BigEndian.PutUint32(id[:], uint32(firstOrderTime.Unix())+uint32(number/20))
	binary.BigEndian.PutUint64(id[4:], 0x5eed0a11ce<<24+uint64(number))
	return id
}

// NewOrder returns the order with the given number. The result is deterministic.
func NewOrder(number int) Order {
	random := rand.New(rand.NewPCG(uint64(number), 1))
	givenName := chooseRandom(random, givenNames)
	familyName := chooseRandom(random, familyNames)
	city := chooseRandom(random, cities)
	customerID := random.Int32N(200_000)
	order := Order{
		ID: ID(number), Number: int32(number), Status: chooseRandom(random, statuses), Currency: "EUR",
		Paid:      random.IntN(4) > 0,
		CreatedAt: firstOrderTime.Add(time.Duration(number*50+random.IntN(50)) * time.Millisecond),
		Customer: Customer{
			customerID, givenName + " " + familyName,
			strings.ToLower(fmt.Sprintf("%s.%s%d@example.com", givenName, familyName, customerID)),
		},
		Shipping: Address{
			fmt.Sprintf("%s Street %d", chooseRandom(random, familyNames), 1+random.IntN(200)), city[0],
			fmt.Sprintf("%05d", random.IntN(100_000)), city[1],
		},
		Tags: []string{chooseRandom(random, tags), chooseRandom(random, tags)},
	}
	for range 3 + random.IntN(5) {
		order.Note = strings.TrimSpace(order.Note + " " + chooseRandom(random, noteWords))
	}
	totalCents := 0
	for range 1 + random.IntN(3) {
		quantity := 1 + random.IntN(4)
		priceCents := 199 + random.IntN(20_000)
		order.Items = append(order.Items, Item{
			fmt.Sprintf("SKU-%06d", random.IntN(50_000)), int32(quantity), float64(priceCents) / 100,
		})
		totalCents += quantity * priceCents
	}
	order.Total = float64(totalCents) / 100
	return order
}

// Load inserts the orders numbered from firstNumber up to, but not including, endNumber.
func Load(ctx context.Context, orders *mongo.Collection, firstNumber, endNumber int) error {
	const batchSize = 5000
	var loaders errgroup.Group
	loaders.SetLimit(2)
	for start := firstNumber; start < endNumber; start += batchSize {
		loaders.Go(func() error {
			docs := make([]Order, min(batchSize, endNumber-start))
			for i := range docs {
				docs[i] = NewOrder(start + i)
			}
			_, err := orders.InsertMany(ctx, docs)
			return err
		})
	}
	return loaders.Wait()
}
