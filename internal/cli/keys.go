package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/apiclient"
)

const (
	maxKeyFileBytes = 16 << 10
	// keyReloadInterval is how long a key file is cached. Reloading ends an auth pause once the key is replaced.
	keyReloadInterval = time.Second
)

var errNoKey = usageErrorf("no API key: set %s or --key-file", envKey)

type keyFlags struct {
	file               string
	scoped, sameCaller []string
	// loaded caches the result, because a key file may be a pipe, which can be read only once.
	loaded *credentials
}

// credentials holds the default API key and the client options for any others.
type credentials struct {
	key     string
	options []client.Option
}

func (k *keyFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&k.file, "key-file", "", "read the API key from `FILE`, and reload it when it changes ($"+envKeyFile+")")
	cmd.Flags().StringArrayVar(&k.scoped, "scope-key-file", nil, "use a separate API key for one scope, as `SCOPE=FILE`; repeatable")
}

func (k *keyFlags) registerSameCaller(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&k.sameCaller, "same-caller-key-file", nil,
		"declare that the server shares idempotency keys between the API key in `FILE` and the main one; if it does not, a write can be applied twice")
}

func (k *keyFlags) loadCredentials() (_ *credentials, err error) {
	if k.loaded == nil {
		k.loaded, err = k.readCredentials()
	}
	return k.loaded, err
}

func (k *keyFlags) readCredentials() (*credentials, error) {
	creds := &credentials{key: strings.TrimSpace(os.Getenv(envKey))}
	files := map[string]*keyFile{} // by scope, and "" for all others
	if path := cmp.Or(k.file, os.Getenv(envKeyFile)); path != "" {
		if k.file == "" && creds.key != "" {
			return nil, usageErrorf("both %s and %s are set; unset one", envKey, envKeyFile)
		}
		file, err := openKeyFile(path)
		if err != nil {
			return nil, usageErrorf("the key file %w", err)
		}
		files[""], creds.key = file, file.key
	} else if err := apiclient.CheckAPIKey(creds.key); creds.key != "" && err != nil {
		return nil, usageErrorf("%s: %w", envKey, err)
	}
	for i, pair := range k.scoped {
		scope, path, found := strings.Cut(pair, "=")
		if !found || scope == "" || files[scope] != nil {
			return nil, usageErrorf("--scope-key-file takes SCOPE=FILE, once for each scope, as in students:write=students.key")
		}
		file, err := openKeyFile(path)
		if err != nil {
			return nil, usageErrorf("--scope-key-file number %d %w", i+1, err)
		}
		files[scope] = file
	}
	if len(files) > 0 {
		creds.options = append(creds.options, client.WithCredentials(func(_ context.Context, scope string) (string, error) {
			if file := cmp.Or(files[scope], files[""]); file != nil {
				return file.currentKey(), nil
			}
			return creds.key, nil
		}))
	} else if creds.key == "" {
		return nil, errNoKey
	}
	if err := k.addSameCaller(creds); err != nil {
		return nil, err
	}
	return creds, nil
}

func (k *keyFlags) addSameCaller(creds *credentials) error {
	var keys []string
	for i, path := range k.sameCaller {
		key, err := readKeyFile(path)
		if err != nil {
			return usageErrorf("--same-caller-key-file number %d %w", i+1, err)
		}
		keys = append(keys, key)
	}
	if keys != nil {
		creds.options = append(creds.options, client.WithSameCaller(append(keys, creds.key)...))
	}
	return nil
}

type keyFile struct {
	path string

	mu       sync.Mutex
	key      string
	loadedAt time.Time
}

func openKeyFile(path string) (*keyFile, error) {
	key, err := readKeyFile(path)
	return &keyFile{path: path, key: key, loadedAt: time.Now()}, err
}

// currentKey returns the file's key, or the last valid key while the file is being replaced.
func (f *keyFile) currentKey() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.loadedAt) < keyReloadInterval {
		return f.key
	}
	f.loadedAt = time.Now()
	if info, err := os.Stat(f.path); err == nil && info.Mode().IsRegular() {
		if key, err := readKeyFile(f.path); err == nil {
			f.key = key
		}
	}
	return f.key
}

// readKeyFile omits path from its errors, because it may be an API key passed by mistake.
func readKeyFile(path string) (string, error) {
	text, err := readTextFile(path, maxKeyFileBytes)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	key := strings.TrimSpace(text)
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot be read: %w", err)
	case key == "":
		return "", errors.New("is empty")
	case strings.Contains(key, "\x00"):
		return "", errors.New("contains NUL bytes (it may be UTF-16 without a byte order mark); save it as UTF-8")
	case apiclient.CheckAPIKey(key) != nil || strings.HasPrefix(key, envKey+"=") || key[0] == '"':
		return "", errors.New("must contain only the key, on one line: printable ASCII with no name, quotes or spaces")
	}
	return key, nil
}
