package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestMessages_AreCompleteInBothLanguages(t *testing.T) {
	for key, m := range messages {
		variantCounts := [2]int{strings.Count(m.english, "|") + 1, strings.Count(m.arabic, "|") + 1}
		isPluralValid := variantCounts == [2]int{1, 1} || variantCounts == [2]int{len(english.pluralForms), len(arabic.pluralForms)}
		if m.english == "" || m.arabic == "" || m.arabic == m.english || !isPluralValid || strings.Count(m.english, "%s") != strings.Count(m.arabic, "%s") {
			t.Errorf("message %q is incomplete: %q", key, m)
		}
	}
	names, err := fs.Glob(files, "templates/*")
	requireNoError(t, err)
	for _, name := range names {
		source, err := files.ReadFile(name)
		requireNoError(t, err)
		for _, match := range regexp.MustCompile(`(?:text|plural) "(.*?)"`).FindAllStringSubmatch(string(source), -1) {
			if _, found := messages[match[1]]; !found {
				t.Errorf("%s uses the missing message %q", name, match[1])
			}
		}
	}
	for action := range writeDecisions {
		for _, suffix := range []string{"", ".help", ".risk"} {
			if _, found := messages["action."+string(action)+suffix]; !found {
				t.Errorf("the action %s lacks the message %q", action, suffix)
			}
		}
	}
}

func TestPlural_AgreesWithCount(t *testing.T) {
	for count, expected := range map[int]string{1: "يوم", 2: "يومين", 3: "\u20663\u2069 أيام", 11: "\u206611\u2069 يومًا",
		100: "\u2066100\u2069 يوم", 1003: "\u20661,003\u2069 أيام"} {
		requireEqual(t, "Arabic", arabic.Plural("time.days", count), expected)
	}
	requireEqual(t, "English", english.Plural("time.days", 1)+", "+english.Plural("time.days", 2), "1 day, 2 days")
}

func TestSelectLocale_PrefersParameterThenCookieThenHeader(t *testing.T) {
	for _, test := range [][4]string{{"", "", "", "en"}, {"", "", "ar-SA,en;q=0.5", "ar"}, {"", "en", "ar", "en"}, {"ar", "en", "en", "ar"}, {"zz", "", "fr", "en"}} {
		r := httptest.NewRequest(http.MethodGet, "/?lang="+test[0], nil)
		r.AddCookie(&http.Cookie{Name: languageCookie, Value: test[1]})
		r.Header.Set("Accept-Language", test[2])
		requireEqual(t, strings.Join(test[:3], "/"), selectLocale(httptest.NewRecorder(), r, time.UTC).Code, test[3])
	}
}
