package cli

import (
	"context"
	"fmt"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/internal/apiclient"
)

// checkPins compares the flags with the settings pinned in a store that was opened without them: by
// another process, or for inspection. The URL and profile are compared only if checkServer is true.
func (a *app) checkPins(ctx context.Context, t *admin.Target, checkServer bool) error {
	s, err := admin.GetStatus.Call(ctx, t, admin.Empty{})
	if err != nil {
		return err
	}
	newMismatchError := func(flag, stored, given string) error {
		return fmt.Errorf("%w: it is pinned to %s %q, got %q; use another outbox, or see waqar move --help", client.ErrPinned, flag, stored, given)
	}
	url, err := apiclient.NormalizeBaseURL(a.url)
	switch {
	case a.school != "" && s.School != "" && a.school != s.School:
		return newMismatchError("--school", s.School, a.school)
	case a.encryptionKeys != nil && !s.Encrypted:
		return fmt.Errorf("%w: a key was given, but the process that has the outbox open has not encrypted it; see waqar rekey --help", client.ErrEncryptionKey)
	case !checkServer:
		return nil
	case a.profile != "" && a.profile != s.Profile:
		return newMismatchError("--profile", s.Profile, a.profile)
	case a.url != "" && err != nil:
		return a.checkURL()
	case a.url != "" && s.URL != "" && url != s.URL:
		return newMismatchError("--url", s.URL, url)
	}
	return nil
}
