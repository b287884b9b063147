package apiclient

import (
	"runtime/debug"
	"slices"
	"strings"
)

const modulePath = "github.com/waqargo/waqar-go"

var userAgent = []string{formatUserAgent(debug.ReadBuildInfo())}

// formatUserAgent uses "devel" if the build records no version of this module.
func formatUserAgent(build *debug.BuildInfo, hasBuildInfo bool) string {
	if hasBuildInfo {
		for _, module := range slices.Concat(build.Deps, []*debug.Module{&build.Main}) {
			if module.Path == modulePath && strings.HasPrefix(module.Version, "v") {
				return "waqar-go/" + strings.TrimPrefix(module.Version, "v")
			}
		}
	}
	return "waqar-go/devel"
}
