package apiclient

import (
	"math/big"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"
)

const noon = "Mon, 04 Jan 2027 12:00:00 GMT"

var localNoon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

var retryAfterCases = []struct {
	name, retryAfter, date string
	expected               time.Duration
}{
	{"absent", "", noon, 0},
	{"seconds", "120", noon, 2 * time.Minute},
	{"spaces and leading zeros", " 007\t", "", 7 * time.Second},
	{"zero", "0", "", 0},
	{"a week is not shortened", "604800", "", 7 * 24 * time.Hour},
	{"seconds that overflow a duration", "9223372037", "", maxRetryAfter},
	{"seconds that overflow any integer", strings.Repeat("9", 40), "", maxRetryAfter},
	{"negative", "-5", "", 0},
	{"signed", "+5", "", 0},
	{"a fraction", "1.5", "", 0},
	{"a unit", "5s", "", 0},
	{"two values", "5, 10", "", 0},
	{"Arabic digits", "١٢", "", 0},
	{"a date, by our clock", "Mon, 04 Jan 2027 12:01:30 GMT", "", 90 * time.Second},
	{"a date from a clock that is ahead", "Tue, 05 Jan 2027 12:00:10 GMT", "Tue, 05 Jan 2027 12:00:00 GMT", 10 * time.Second},
	{"a date from a clock that is behind", "Sun, 03 Jan 2027 12:00:10 GMT", "Sun, 03 Jan 2027 12:00:00 GMT", 10 * time.Second},
	{"a date beside a junk Date", "Mon, 04 Jan 2027 12:00:10 GMT", "today", 10 * time.Second},
	{"an RFC 850 date", "Monday, 04-Jan-27 12:00:10 GMT", noon, 10 * time.Second},
	{"an asctime date", "Mon Jan  4 12:00:10 2027", noon, 10 * time.Second},
	{"a date that has passed", "Mon, 04 Jan 2027 11:59:59 GMT", noon, 0},
	{"the last date", "Fri, 31 Dec 9999 23:59:59 GMT", noon, maxRetryAfter},
	{"a date that does not exist", "Tue, 30 Feb 2027 12:00:00 GMT", noon, 0},
	{"an ISO date", "2027-01-04T12:00:10Z", noon, 0},
}

func TestResponse_RetryDelay(t *testing.T) {
	for _, c := range retryAfterCases {
		if got := (Response{RetryAfter: c.retryAfter, Date: c.date}).RetryDelay(localNoon); got != c.expected {
			t.Errorf("%s: got %v, expected %v", c.name, got, c.expected)
		}
	}
}

func FuzzRetryDelay(f *testing.F) {
	for _, c := range retryAfterCases {
		f.Add(c.retryAfter, c.date, int32(-86400))
	}
	digits := regexp.MustCompile(`^[0-9]+$`)
	f.Fuzz(func(t *testing.T, retryAfter, date string, skew int32) {
		now := localNoon.Add(time.Duration(skew) * time.Second)
		got := Response{RetryAfter: retryAfter, Date: date}.RetryDelay(now)

		// The same sum in numbers that cannot overflow.
		text, expected := strings.TrimSpace(retryAfter), new(big.Int)
		nanos := func(t time.Time) *big.Int {
			n := big.NewInt(t.Unix())
			return n.Add(n.Mul(n, big.NewInt(1e9)), big.NewInt(int64(t.Nanosecond())))
		}
		if digits.MatchString(text) {
			expected.SetString(text+"000000000", 10)
		} else if until, err := http.ParseTime(text); err == nil {
			if serverTime, err := http.ParseTime(date); err == nil {
				now = serverTime
			}
			expected.Sub(nanos(until), nanos(now))
		}
		if expected.Sign() < 0 {
			expected.SetInt64(0)
		} else if limit := big.NewInt(int64(maxRetryAfter)); expected.Cmp(limit) > 0 {
			expected = limit
		}
		if int64(got) != expected.Int64() {
			t.Fatalf("got %v, expected %v", got, time.Duration(expected.Int64()))
		}
	})
}
