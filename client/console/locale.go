package console

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/feature/plural"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const languageCookie = "waqar_language"

// locale formats text, numbers and times in one language. Templates call its exported methods.
type locale struct {
	Code, Direction string
	// OtherCode and OtherName describe the language that the page's switch selects.
	OtherCode, OtherName string

	tag language.Tag
	// pluralForms is the order of the variants of a message that takes a count.
	pluralForms []plural.Form
	location    *time.Location
}

var (
	english = locale{Code: "en", Direction: "ltr", OtherCode: "ar", OtherName: "العربية", tag: language.English,
		pluralForms: []plural.Form{plural.One, plural.Other}}
	arabic = locale{Code: "ar", Direction: "rtl", OtherCode: "en", OtherName: "English", tag: language.Arabic,
		pluralForms: []plural.Form{plural.One, plural.Two, plural.Few, plural.Many, plural.Other}}

	languageMatcher = language.NewMatcher([]language.Tag{english.tag, arabic.tag})
	// Both languages use Western digits, as ids, dates and phone numbers do.
	numberPrinter = message.NewPrinter(language.English)
)

// selectLocale chooses by the lang parameter, which it saves in a cookie, then by that cookie, then
// by Accept-Language.
func selectLocale(w http.ResponseWriter, r *http.Request, location *time.Location) locale {
	requested, saved := r.URL.Query().Get("lang"), ""
	if cookie, err := r.Cookie(languageCookie); err == nil {
		saved = cookie.Value
	}
	_, index := language.MatchStrings(languageMatcher, requested, saved, r.Header.Get("Accept-Language"))
	l := []locale{english, arabic}[index]
	l.location = location
	if requested != "" {
		// Without a Path, the browser scopes the cookie to the mount path.
		http.SetCookie(w, &http.Cookie{Name: languageCookie, Value: l.Code, MaxAge: 365 * 24 * 60 * 60, HttpOnly: true, SameSite: http.SameSiteLaxMode})
	}
	return l
}

// TextOr returns the message with this key, or fallback if there is none. It is for keys that
// contain a stored value.
func (l locale) TextOr(key, fallback string) string {
	m, found := messages[key]
	switch {
	case !found:
		return fallback
	case l.Code == arabic.Code:
		return m.arabic
	}
	return m.english
}

// Text returns the message with this key, with each %s replaced by an argument.
func (l locale) Text(key string, arguments ...string) string {
	text := l.TextOr(key, key)
	for _, argument := range arguments {
		text = strings.Replace(text, "%s", argument, 1)
	}
	return text
}

// Plural returns the variant of a message that agrees with count, with # replaced by count.
func (l locale) Plural(key string, count int) string {
	variants := strings.Split(l.Text(key), "|")
	form := plural.Cardinal.MatchPlural(l.tag, count, 0, 0, 0, 0)
	variant := variants[len(variants)-1]
	for i, candidate := range l.pluralForms {
		if candidate == form && i < len(variants) {
			variant = variants[i]
		}
	}
	return strings.ReplaceAll(variant, "#", l.Number(count))
}

// Number groups the digits of n.
func (l locale) Number(n int) string { return l.isolate(numberPrinter.Sprint(n)) }

// isolate keeps left-to-right text from being reordered with the right-to-left text around it.
func (l locale) isolate(text string) string {
	if l.Direction == "rtl" {
		return "\u2066" + text + "\u2069"
	}
	return text
}

// Clock formats the time of day.
func (l locale) Clock(t time.Time) string { return l.isolate(t.In(l.location).Format("15:04")) }

// Zone returns the name of the time zone at t.
func (l locale) Zone(t time.Time) string { return l.isolate(t.In(l.location).Format("MST")) }

// Time formats a date and a time of day.
func (l locale) Time(t time.Time) string {
	year, month, day := t.In(l.location).Date()
	monthName := strings.Fields(l.Text("time.months"))[month-1]
	return l.Text("time.format", fmt.Sprint(l.isolate(strconv.Itoa(day)), " ", monthName, " ", l.isolate(strconv.Itoa(year))), l.Clock(t))
}

// Relative describes t as a duration before or after now, rounded toward zero.
func (l locale) Relative(t, now time.Time) string {
	const day = 24 * time.Hour
	key, distance := "time.future", t.Sub(now).Abs()
	if !t.After(now) {
		key = "time.past"
	}
	switch {
	case distance >= 2*day:
		return l.Text(key, l.Plural("time.days", int(distance/day)))
	case distance >= time.Hour:
		return l.Text(key, l.Plural("time.hours", int(distance/time.Hour)))
	case distance >= time.Minute:
		return l.Text(key, l.Plural("time.minutes", int(distance/time.Minute)))
	}
	return l.Text(key, l.Text("time.moment"))
}
