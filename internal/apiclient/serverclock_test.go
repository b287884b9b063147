package apiclient

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func requireServerTime(t *testing.T, clock *ServerClock, expected time.Time) {
	t.Helper()
	if got := time.Unix(0, clock.Now()); !got.Equal(expected) {
		t.Fatalf("the server's time is %v, expected %v", got.UTC(), expected)
	}
}

func TestServerClock_Extrapolates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock ServerClock
		if clock.Now() != 0 || clock.IsFresh() {
			t.Fatal("a clock without a response has a time")
		}
		clock.ObserveDate(noon, true)
		time.Sleep(dateLifetime - time.Second)
		requireServerTime(t, &clock, localNoon.Add(dateLifetime-time.Second))
		wasFresh := clock.IsFresh()
		time.Sleep(time.Second)
		if !wasFresh || clock.IsFresh() {
			t.Fatalf("IsFresh is %v before dateLifetime and %v after it", wasFresh, clock.IsFresh())
		}
	})
}

func TestServerClock_IgnoresInvalidDate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock ServerClock
		clock.ObserveDate(noon, true)
		for _, header := range []string{"", "yesterday", "Thu, 01 Jan 1970 00:00:00 GMT", "Fri, 31 Dec 9999 23:59:59 GMT"} {
			clock.ObserveDate(header, true)
			requireServerTime(t, &clock, localNoon)
		}
	})
}

func TestServerClock_PrefersAPIToProxy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock ServerClock
		proxyTime := localNoon.AddDate(1, 0, 0)
		observeProxy := func() { clock.ObserveDate(proxyTime.Format(http.TimeFormat), false) }
		observeProxy()
		requireServerTime(t, &clock, proxyTime)
		clock.ObserveDate(noon, true)
		observeProxy()
		requireServerTime(t, &clock, localNoon)
		time.Sleep(dateLifetime)
		observeProxy()
		requireServerTime(t, &clock, proxyTime)
	})
}
