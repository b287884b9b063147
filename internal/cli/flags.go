package cli

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/engine"
)

const (
	envOutbox  = "WAQAR_OUTBOX"
	envURL     = "WAQAR_URL"
	envSchool  = "WAQAR_SCHOOL"
	envKey     = "WAQAR_API_KEY"
	envKeyFile = "WAQAR_API_KEY_FILE"

	envEncryptionKeyFile = "WAQAR_ENCRYPTION_KEY_FILE"
)

type flags struct {
	outbox, url, profile, school, spec string
	concurrency                        int
	timeout, replayWindow              time.Duration
	json                               bool

	quota          float64
	attemptTimeout time.Duration
	maxPendingMiB  int
	noListen       bool

	safeServerErrors, requireExisting bool
	// headers has the NAME=VALUE pairs of --header.
	headers []string

	encryptionKeyFile string
	// encryptionKeys is loaded from encryptionKeyFile, and is nil without it.
	encryptionKeys client.KeyWrapper

	verify, confirm bool
	ayahCountsValue string
	// ayahCounts is parsed from ayahCountsValue, and is nil without it.
	ayahCounts *[surahCount]int
}

func (f *flags) registerCommon(root *cobra.Command) {
	set := root.PersistentFlags()
	set.StringVar(&f.outbox, "outbox", "", "the outbox: a file's `PATH`, or a postgres:// URL ($"+envOutbox+")")
	set.StringVar(&f.url, "url", "", "the API's `ORIGIN`; https, except on loopback ($"+envURL+")")
	set.StringVar(&f.profile, "profile", "", "the server's contract, `waqar|api360`; by default the outbox's own, or waqar")
	set.StringVar(&f.school, "school", "", "the `LABEL` that the outbox is pinned to, or that selects it in PostgreSQL ($"+envSchool+")")
	set.StringVar(&f.spec, "spec", "", "an OpenAPI `FILE` to use instead of the built-in reconstruction")
	set.IntVar(&f.concurrency, "concurrency", 32, "at most `N` writes in flight")
	set.DurationVar(&f.timeout, "timeout", 0, "stop waiting after `D`, such as 90s or 2h; nothing is lost")
	set.DurationVar(&f.replayWindow, "replay-window", 0, "shorten the profile's replay window to `D`")
	set.BoolVar(&f.noListen, "no-listen", false, "poll PostgreSQL instead of using LISTEN, for a connection pooler in transaction mode")
	set.StringArrayVar(&f.headers, "header", nil, "add a header to every request, as `NAME=VALUE`; repeatable, and not stored")
	set.StringVar(&f.encryptionKeyFile, "encryption-key-file", "", "the outbox's base64 32-byte keys, one on each line of `FILE`; the first encrypts ($"+envEncryptionKeyFile+")")
	set.BoolVar(&f.json, "json", false, "print JSON, for scripts")
	registerCompletions(root, "profile", client.ProfileWaqar, client.ProfileAPI360)
}

func (f *flags) registerDelivery(cmd *cobra.Command) {
	cmd.Flags().Float64Var(&f.quota, "quota", 0, "send at most `N` requests per second; by default the rate adapts to HTTP 429 responses")
	cmd.Flags().DurationVar(&f.attemptTimeout, "attempt-timeout", 30*time.Second, "time out one request after `D`, which puts its write in doubt")
	cmd.Flags().BoolVar(&f.safeServerErrors, "safe-server-errors", false,
		"declare that the server rolls back or stores a create that fails with HTTP 500; if it does not, a write can be applied twice")
}

// registerEnqueue registers the flags that take effect when a write is validated and stored.
func (f *flags) registerEnqueue(cmd *cobra.Command) {
	set := cmd.Flags()
	set.IntVar(&f.maxPendingMiB, "max-pending-mib", 1024, "allow `N` MiB of pending writes in the outbox")
	set.StringVar(&f.ayahCountsValue, "ayah-counts", "", "validate recitations with these 114 ayah counts instead of Hafs's: a comma-separated `LIST|FILE`")
	set.BoolVar(&f.requireExisting, "existing-outbox", false, "fail instead of creating an outbox, as after a lost volume or a mistyped path")
	set.BoolVar(&f.verify, "verify", false, "before the first attempt, reject a write that uses an ID which is not in the school; needs the read scopes")
	set.BoolVar(&f.confirm, "confirm", false, "read each write back after delivery, and record the result; needs the read scopes")
}

// registerCompletions sets a flag's shell completions. Registration fails only for an undefined flag.
func registerCompletions(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// resolveAndValidate applies the environment variables and validates the flags. The variables are not
// flag defaults, because help would print them.
func (f *flags) resolveAndValidate() error {
	f.outbox = cmp.Or(f.outbox, os.Getenv(envOutbox))
	f.url = cmp.Or(f.url, os.Getenv(envURL))
	f.school = cmp.Or(f.school, os.Getenv(envSchool))
	switch {
	case f.timeout < 0:
		return fmt.Errorf("--timeout must not be negative, got %v", f.timeout)
	case f.concurrency < 1 || f.concurrency > 1000:
		return fmt.Errorf("--concurrency must be from 1 to 1000, got %d", f.concurrency)
	case f.maxPendingMiB < 0 || f.maxPendingMiB > math.MaxInt>>20:
		return fmt.Errorf("--max-pending-mib must be from 1 to %d, got %d", math.MaxInt>>20, f.maxPendingMiB)
	}
	for i, pair := range f.headers {
		if name, _, found := strings.Cut(pair, "="); !found || name == "" { // the value may be a secret
			return fmt.Errorf("--header number %d must have the form NAME=VALUE", i+1)
		}
	}
	if path := cmp.Or(f.encryptionKeyFile, os.Getenv(envEncryptionKeyFile)); path != "" {
		keys, err := loadEncryptionKeys(path)
		if err != nil {
			return fmt.Errorf("--encryption-key-file: %w", err)
		}
		f.encryptionKeys = keys
	}
	if f.ayahCountsValue != "" {
		counts, err := loadAyahCounts(f.ayahCountsValue)
		if err != nil {
			return fmt.Errorf("--ayah-counts: %w", err)
		}
		f.ayahCounts = &counts
	}
	if _, err := engine.LookupProfile(cmp.Or(f.profile, client.ProfileWaqar)); err != nil {
		return fmt.Errorf("--profile: %w", err)
	}
	return nil
}

// baseOptions returns the client options that are not persisted in the store.
func (f *flags) baseOptions() []client.Option {
	options := []client.Option{
		client.WithConcurrency(f.concurrency), client.WithQuota(f.quota), client.WithAttemptTimeout(f.attemptTimeout),
		client.WithReplayWindow(f.replayWindow), client.WithMaxPendingBytes(f.maxPendingMiB << 20),
	}
	if f.encryptionKeys != nil {
		options = append(options, client.WithEncryption(f.encryptionKeys))
	}
	if f.spec != "" {
		options = append(options, client.WithSpecFile(f.spec))
	}
	if f.ayahCounts != nil {
		options = append(options, client.WithAyahCounts(*f.ayahCounts))
	}
	for _, pair := range f.headers {
		name, value, _ := strings.Cut(pair, "=")
		options = append(options, client.WithHeader(name, value))
	}
	if f.safeServerErrors {
		options = append(options, client.WithSafeServerErrors())
	}
	if f.verify {
		options = append(options, client.WithVerification())
	}
	if f.confirm {
		options = append(options, client.WithConfirmation())
	}
	return options
}

// pinOptions returns the client options that the store persists, along with the URL.
func (f *flags) pinOptions() []client.Option {
	return []client.Option{client.WithProfile(f.profile), client.WithSchool(f.school)}
}
