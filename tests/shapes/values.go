package shapes

import (
	"math/rand/v2"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

var (
	epoch  = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	units  = strings.Fields("celsius percent pascal volts lumen")
	levels = strings.Fields("debug info info info warning error")
	// specialStrings contains characters that need a JSON escape or are not ASCII.
	specialStrings = []string{
		"\n", "\r\n", "\t", ` "`, `" `, `": "`, ` C:\Users\`, `\`, "\x1b[31m", "\x01", ` <a href="/">`, "\u2028",
		" naïve ", " 注文 ", " 📦 ",
	}

	// vocabulary is large enough for generated text to have about the compression ratio of real text.
	vocabulary = func() (words [8192]string) {
		random := rand.New(rand.NewPCG(0, 0))
		syllableStarts := strings.Fields("b c d f g h l m n p r s t v w st tr ch")
		syllableEnds := strings.Fields("a e i o u an er in or es")
		for i := range words {
			for range 1 + random.IntN(4) {
				words[i] += chooseRandom(random, syllableStarts) + chooseRandom(random, syllableEnds)
			}
		}
		return words
	}()
)

// buildDocument builds a document from alternating keys and values.
func buildDocument(pairs ...any) bson.D {
	document := make(bson.D, len(pairs)/2)
	for i := range document {
		document[i] = bson.E{Key: pairs[2*i].(string), Value: pairs[2*i+1]}
	}
	return document
}

func chooseRandom(random *rand.Rand, choices []string) string {
	return choices[random.IntN(len(choices))]
}

// generateWord returns a word of vocabulary, with an approximately Zipfian distribution.
func generateWord(random *rand.Rand) string {
	return chooseRandom(random, vocabulary[:len(vocabulary)>>random.IntN(12)])
}

func generateText(random *rand.Rand, wordCount int, separator string) string {
	parts := make([]string, wordCount)
	for i := range parts {
		parts[i] = generateWord(random)
	}
	return strings.Join(parts, separator)
}

// generateEscapedText returns phraseCount short phrases, each followed by one of specialStrings.
func generateEscapedText(random *rand.Rand, phraseCount int) string {
	var text strings.Builder
	for range phraseCount {
		text.WriteString(generateText(random, 1+random.IntN(2), " ") + chooseRandom(random, specialStrings))
	}
	return text.String()
}

func generateToken(random *rand.Rand, length int) string {
	const alphabet = "0123456789abcdefghjkmnpqrstvwxyz"
	characters := generateBytes(random, length)
	for i, character := range characters {
		characters[i] = alphabet[int(character)%len(alphabet)]
	}
	return string(characters)
}

func generateBytes(random *rand.Rand, length int) []byte {
	data := make([]byte, length)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

// generateUUID returns a version 4 UUID.
func generateUUID(random *rand.Rand) bson.Binary {
	data := generateBytes(random, 16)
	data[6] = data[6]&0x0f | 0x40
	data[8] = data[8]&0x3f | 0x80
	return bson.Binary{Subtype: bson.TypeBinaryUUID, Data: data}
}

func generateAmount(random *rand.Rand) float64 { return float64(random.IntN(100_000)) / 100 }

// generateTime returns a time that increases with index.
func generateTime(index int, random *rand.Rand) time.Time {
	return epoch.Add(time.Duration(index*50+random.IntN(50)) * time.Millisecond)
}
