package openapi

import "testing"

// Digests of these bytes are in users' stores. If this test fails, the code is what is wrong.
func TestBuild_CanonicalFormIsFrozen(t *testing.T) {
	op := loadBodyOperation(t, "op", "{}", "")
	for body, expected := range map[string]string{
		``:                                      `{}`,
		`{ }`:                                   `{}`,
		`{"b":[2,1],"a":{"y":null,"x":true}}`:   `{"a":{"x":true,"y":null},"b":[2,1]}`,
		`{"\ud83d\ude00":1,"\uff21":2,"Z":3}`:   `{"Z":3,"Ａ":2,"😀":1}`,
		`"\u0645\/<&>\"\\\n\u001F\u007f\u2028"`: `"م/<&>\"\\\u000a\u001f` + "\x7f\u2028" + `"`,
		`[1,1.0,10e-1,0.1E+1,"1"]`:              `[1,1,1,1,"1"]`,
		`[0,-0,0.0e5,-1200,-12e2]`:              `[0,0,0,-1200,-1200]`,
		`[1.50,0.015,-15e-1]`:                   `[15e-1,15e-3,-15e-1]`,
		`[9007199254740993,9007199254740992]`:   `[9007199254740993,9007199254740992]`,
		`[1e39,1e40,10e999999999]`:              `[1000000000000000000000000000000000000000,1e40,1e1000000000]`,
	} {
		if got := mustBuild(t, op, Input{Body: []byte(body)}).Canonical; string(got) != "[[],{},"+expected+"]" {
			t.Errorf("%s: got %s, expected %s", body, got, expected)
		}
	}

	request := mustBuild(t, mustFind(t, mustLoad(t, filesDocument), "put"), Input{
		Path:  newParams("n", "2.0", "name", `{ "@ref": "\u0061" }`),
		Query: newParams("mode", `"m"`, "limit", "1e1", "tag", `["b","a"]`),
	})
	if expected := `[[{"@ref":"a"},2],{"limit":10,"mode":"m","tag":["b","a"]},{}]`; string(request.Canonical) != expected {
		t.Errorf("got %s", request.Canonical)
	}
}
