package apiclient

import (
	"runtime/debug"
	"testing"
)

func TestFormatUserAgent(t *testing.T) {
	for expected, build := range map[string]*debug.BuildInfo{
		"waqar-go/1.2.3": {Main: debug.Module{Path: "example.com/app", Version: "v9.0.0"}, Deps: []*debug.Module{{Path: modulePath, Version: "v1.2.3"}}},
		"waqar-go/0.4.0": {Main: debug.Module{Path: modulePath, Version: "v0.4.0"}},
		"waqar-go/devel": {Main: debug.Module{Path: modulePath, Version: "(devel)"}},
	} {
		if got := formatUserAgent(build, true); got != expected {
			t.Errorf("got %q, expected %q", got, expected)
		}
	}
}
