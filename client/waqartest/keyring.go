package waqartest

import (
	"net/http"
	"slices"
	"strings"
	"sync"
)

// AddKey accepts apiKey for this school from now on, with every scope. It also restores a revoked
// key, and reassigns a key of another school.
func (s *School) AddKey(apiKey string) { s.SetScopes(apiKey, s.server.routes.scopes()...) }

// SetScopes accepts apiKey for this school from now on with exactly these scopes, such as
// "students:write". Other operations get 403. It panics on a scope that the API does not have.
func (s *School) SetScopes(apiKey string, scopes ...string) {
	known := s.server.routes.scopes()
	for _, scope := range scopes {
		if !slices.Contains(known, scope) {
			panic("waqartest: unknown scope " + scope)
		}
	}
	keys := &s.server.keyring
	keys.mu.Lock()
	defer keys.mu.Unlock()
	setEntry(&keys.grants, apiKey, grant{school: s, scopes: slices.Clone(scopes)})
}

// RevokeKey responds 401 to apiKey from now on, whichever school it belongs to.
func (s *Server) RevokeKey(apiKey string) {
	s.keyring.mu.Lock()
	defer s.keyring.mu.Unlock()
	delete(s.keyring.grants, apiKey)
}

// grant is what an API key may access. Its school is nil for an unknown key.
type grant struct {
	school *School
	scopes []string
}

type keyring struct {
	mu     sync.Mutex
	grants map[string]grant
}

func (k *keyring) lookupGrant(apiKey string) grant {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.grants[apiKey]
}

func bearerToken(header http.Header) string {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}
