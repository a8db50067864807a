package flatten

import (
	"bytes"
	"strconv"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// ParsedString is the number, date or timestamp that a string parses as.
type ParsedString struct {
	// Value has the kind String if the string does not parse.
	Value
	// IsLossy is true if formatting Value does not reproduce the string, as with "1.10", a UTC offset or a zone name.
	IsLossy bool
}

const (
	secondsPerDay = 24 * 60 * 60
	microsPerDay  = secondsPerDay * 1e6
	// MaxLiteralLength exceeds the length of any number or timestamp that a column can represent.
	MaxLiteralLength = 100
)

// ParseString parses a String as a number, date or timestamp. It accepts only unambiguous formats: "007", "+49", "1e5"
// and a time without an offset remain strings.
func (v *Value) ParseString() ParsedString {
	parsed := ParsedString{Value: *v}
	if v.Kind != String || v.Raw.Type != rawbson.String {
		return parsed
	}
	switch literal := v.Raw.Text(); {
	case len(literal) == 0 || len(literal) > MaxLiteralLength:
	case len(literal) >= len(time.DateOnly) && literal[4] == '-':
		parsed.parseTime(literal)
	default:
		parsed.parseNumber(literal)
	}
	return parsed
}

func (p *ParsedString) parseNumber(literal []byte) {
	integerPart, fraction, ok := splitNumber(literal)
	if !ok {
		return
	}
	if len(fraction) == 0 {
		integer, err := strconv.ParseInt(string(literal), 10, 64)
		if err == nil && (integer != 0 || literal[0] != '-') {
			p.Kind, p.Number = Long, integer
		}
		return
	}
	shortestForm := bytes.TrimSuffix(bytes.TrimRight(literal, "0"), []byte("."))
	float, _ := strconv.ParseFloat(string(literal), 64)
	// A double preserves any 15 digits. Above 2^53, its shortest representation can be a different integer.
	var buffer [MaxLiteralLength]byte
	if len(integerPart)+len(fraction) <= 15 ||
		(len(integerPart) <= 15 && bytes.Equal(shortestForm, strconv.AppendFloat(buffer[:0], float, 'f', -1, 64))) {
		p.setFloat(float)
		p.IsLossy = len(shortestForm) < len(literal)
	}
}

// splitNumber splits a decimal number at its point. It rejects exponents and leading zeros.
func splitNumber(literal []byte) (integerPart, fraction []byte, ok bool) {
	integerPart, fraction, hasPoint := bytes.Cut(bytes.TrimPrefix(literal, []byte("-")), []byte("."))
	ok = len(literal) <= MaxLiteralLength && isAllDigits(integerPart) &&
		(integerPart[0] != '0' || len(integerPart) == 1) && (!hasPoint || isAllDigits(fraction))
	return integerPart, fraction, ok
}

func isAllDigits(text []byte) bool {
	for _, character := range text {
		if character-'0' > 9 {
			return false
		}
	}
	return len(text) > 0
}

// parseTime parses a date, or an RFC 3339 timestamp in the variants that Java, JavaScript and Python write.
func (p *ParsedString) parseTime(literal []byte) {
	scanner := timeScanner{remaining: literal}
	year := scanner.scanNumber("", 4, 9999)
	month := scanner.scanNumber("-", 2, 12)
	day := scanner.scanNumber("-", 2, 31)
	midnight := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if scanner.hasFailed || year == 0 || month == 0 || midnight.Day() != day {
		return
	}
	if len(scanner.remaining) == 0 {
		p.Kind, p.Number = Date, midnight.Unix()/secondsPerDay
		return
	}
	isNonstandard := scanner.skipPrefix(" ")
	scanner.hasFailed = !isNonstandard && !scanner.skipPrefix("T")
	seconds := scanner.scanNumber("", 2, 23)*3600 + scanner.scanNumber(":", 2, 59)*60
	micros := 0
	hasTrailingZero := false
	if scanner.skipPrefix(":") {
		seconds += scanner.scanNumber("", 2, 59)
		if scanner.skipPrefix(".") {
			var digits []byte
			digits, micros = scanner.scanFraction()
			hasTrailingZero = bytes.HasSuffix(digits, []byte("0"))
			isNonstandard = isNonstandard || len(digits) > 6
		}
	} else {
		isNonstandard = true
	}
	isUTC := string(scanner.remaining) == "Z"
	seconds -= scanner.scanOffset()
	if !scanner.hasFailed && (len(scanner.remaining) == 0 || isZoneName(scanner.remaining)) {
		p.Kind, p.Number = Timestamp, (midnight.Unix()+int64(seconds))*1e6+int64(micros)
		p.IsLossy = !isUTC || hasTrailingZero || isNonstandard
	}
}

func isZoneName(text []byte) bool {
	return len(text) > 2 && text[0] == '[' && bytes.IndexByte(text, ']') == len(text)-1
}

// timeScanner scans the components of a timestamp. Any syntax or range error sets hasFailed.
type timeScanner struct {
	remaining []byte
	hasFailed bool
}

func (s *timeScanner) skipPrefix(prefix string) bool {
	if len(s.remaining) < len(prefix) || string(s.remaining[:len(prefix)]) != prefix {
		return false
	}
	s.remaining = s.remaining[len(prefix):]
	return true
}

func (s *timeScanner) scanNumber(prefix string, digitCount, maxValue int) (number int) {
	if !s.skipPrefix(prefix) || len(s.remaining) < digitCount || !isAllDigits(s.remaining[:digitCount]) {
		s.hasFailed = true
		return 0
	}
	for _, digit := range s.remaining[:digitCount] {
		number = 10*number + int(digit-'0')
	}
	s.remaining = s.remaining[digitCount:]
	s.hasFailed = s.hasFailed || number > maxValue
	return number
}

// scanFraction scans fractional seconds. It fails if they are more precise than a microsecond.
func (s *timeScanner) scanFraction() (digits []byte, micros int) {
	digitCount := 0
	for unit := 100_000; digitCount < len(s.remaining) && s.remaining[digitCount]-'0' <= 9; unit /= 10 {
		digit := int(s.remaining[digitCount] - '0')
		micros += unit * digit
		s.hasFailed = s.hasFailed || (unit == 0 && digit != 0)
		digitCount++
	}
	digits = s.remaining[:digitCount]
	s.remaining = s.remaining[digitCount:]
	s.hasFailed = s.hasFailed || digitCount == 0
	return digits, micros
}

// scanOffset scans a UTC offset, and returns it in seconds.
func (s *timeScanner) scanOffset() int {
	switch {
	case s.skipPrefix("Z"):
		return 0
	case s.skipPrefix("-"):
		return -s.scanNumber("", 2, 15)*3600 - s.scanNumber(":", 2, 59)*60
	default:
		return s.scanNumber("+", 2, 15)*3600 + s.scanNumber(":", 2, 59)*60
	}
}
