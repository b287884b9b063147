package domain

import (
	"context"
	"errors"
	"sync"

	"github.com/tidwall/gjson"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// findMissingIDs returns the fields of request whose ids do not exist.
func (r reader) findMissingIDs(ctx context.Context, request *record.Request) ([]string, error) {
	var missingFields []string
	for _, use := range collectIDUses(request) {
		cacheKey := use.readOperation + use.id
		if use.id == "" || r.verifiedIDs.contains(cacheKey) {
			continue
		}
		_, err := r.getResource(ctx, use.readOperation, waqar.IDOf(use.id))
		switch {
		case err == nil:
			r.verifiedIDs.add(cacheKey)
		case errors.Is(err, outbox.ErrNotFound):
			missingFields = append(missingFields, use.field)
		case missingFields != nil: // one missing id already rejects the write
			return missingFields, nil
		default:
			return nil, err
		}
	}
	return missingFields, nil
}

// idUse is an id in a field of a request, with the operation that reads its resource.
type idUse struct{ field, readOperation, id string }

func collectIDUses(request *record.Request) []idUse {
	subject := idUse{"path." + sessionIDMember, getSession, request.OrderingKey.ID}
	if writeRules[request.Operation].subjectKind == kindStudent {
		subject = idUse{"path." + studentIDMember, getStudent, request.OrderingKey.ID}
	}
	body := gjson.Parse(request.Body)
	uses := []idUse{subject, {studentIDMember, getStudent, body.Get(studentIDMember).Str}}
	for i, row := range body.Get(recordsMember).Array() {
		uses = append(uses, idUse{formatRowField(i) + "." + studentIDMember, getStudent, row.Get(studentIDMember).Str})
	}
	return uses
}

const maxCachedIDs = 100_000

// idCache is a concurrent set that is emptied when it reaches maxCachedIDs.
type idCache struct {
	mu  sync.Mutex
	ids map[string]bool
}

func (c *idCache) contains(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ids[id]
}

func (c *idCache) add(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ids == nil || len(c.ids) >= maxCachedIDs {
		c.ids = map[string]bool{}
	}
	c.ids[id] = true
}
