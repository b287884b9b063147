package model

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
)

var refPattern = regexp.MustCompile(`write-\d+-`)

// findWrite returns the write that caused e, or nil if that write is not acknowledged yet.
// It records creates in created, by resource id.
func (r *scenario) findWrite(e waqartest.Effect, created map[string]*write) *write {
	ref := refPattern.FindString(e.Body)
	for _, w := range r.writes {
		if w.ref == ref || (ref == "" && w.finalizes && w.subject == created[e.ID.String()]) {
			if w.creates {
				created[e.ID.String()] = w
			}
			return w
		}
	}
	return nil
}

// effectsByWrite omits each effect that was repeated for a reason that isRepeatPermitted accepts.
func (r *scenario) effectsByWrite() map[*write][]waqartest.Effect {
	effects, created := map[*write][]waqartest.Effect{}, map[string]*write{}
	for _, e := range r.srv.Effects() {
		w := r.findWrite(e, created)
		if n := len(effects[w]); w != nil && n > 0 && r.isRepeatPermitted(w, effects[w][n-1], e) {
			effects[w] = effects[w][:n-1]
		}
		effects[w] = append(effects[w], e)
	}
	return effects
}

// isRepeatPermitted reports whether repeat is the replay of a write whose first response the server
// did not save. That changes nothing unless w creates. A create is exempt only if no client can detect
// it: the outbox never recorded that response, and no external_id can prove the effect.
func (r *scenario) isRepeatPermitted(w *write, first, repeat waqartest.Effect) bool {
	wasUnsaved := slices.ContainsFunc(r.srv.Requests(), func(request waqartest.Request) bool {
		return request.Key == first.Key && request.Applied && first.Time.Sub(request.Time).Abs() <= latency &&
			(request.Status == http.StatusInternalServerError || r.usesGateway() && request.Status/100 == 5)
	})
	wasUnrecorded := slices.ContainsFunc(r.unrecorded, func(period timeRange) bool {
		return !first.Time.Before(period.start) && !first.Time.After(period.end)
	})
	isProvable := w.hasExternalID && r.variant != writeOnlyKey
	return repeat.Key == first.Key && wasUnsaved && (!w.creates || wasUnrecorded && !isProvable)
}

// formatRequests lists the last requests up to an effect, to explain a failure.
func (r *scenario) formatRequests(e waqartest.Effect) string {
	var lines []string
	for _, q := range r.srv.Requests() {
		if !q.Time.After(e.Time) && (!q.IsWrite() || q.Key == e.Key) {
			lines = append(lines, fmt.Sprintf("\n%s %s?%s: %d, fault %t, applied %t", q.Time.Format(time.StampMilli), q.Operation, q.Query, q.Status, q.Faulted, q.Applied))
		}
	}
	return strings.Join(lines[max(len(lines)-8, 0):], "")
}

// checkStates compares each write's stored state with what the server has applied.
func (r *scenario) checkStates() {
	before := r.effectsByWrite()
	for _, w := range r.storedWrites() {
		receipt, err := r.client.Writes.Get(r.ctx, w.ref)
		if err != nil {
			r.Fatalf("LOSS: %v", err)
		}
		if w.state == client.Delivered && receipt.State != client.Delivered {
			r.Fatalf("LOSS: %s went from delivered to %v", w.ref, receipt.State)
		}
		w.state = receipt.State
		if w.creates {
			w.id = receipt.ID
		}
		isBeingChecked := w.alreadyExists && (w.state == client.Queued || w.state == client.Rejected && receipt.Problem.Code == outbox.CodeAlreadyExists)
		if len(before[w]) > 0 && !isBeingChecked && slices.Contains([]client.State{client.Queued, client.Rejected, client.Cancelled}, w.state) {
			r.Fatalf("APPLIED: %s is %v, and was applied; history %+v", w.ref, w.state, receipt.History)
		}
	}
	after := r.effectsByWrite()
	for _, w := range r.writes {
		switch effects := after[w]; {
		// The gateway guarantees a replay only for creates. Other writes may be reapplied, in order.
		case len(effects) > 1 && (w.creates || !r.usesGateway()):
			r.Fatalf("DUPLICATE: %+v; requests: %s", effects, r.formatRequests(effects[1]))
		case w.state == client.Delivered && (len(effects) == 0 || (w.creates && effects[0].ID.String() != w.id)):
			r.Fatalf("LOSS: %s is delivered as %q, and its effects are %+v", w.ref, w.id, effects)
		}
	}
}

// checkRequests checks that replays are identical, use one API key, and are within the replay window.
func (r *scenario) checkRequests() {
	first, firstInDoubt := map[string]waqartest.Request{}, map[string]waqartest.Request{}
	latest := map[string]waqartest.Request{}
	for _, request := range r.srv.Requests() {
		isCutShort := request.Status == 0 && !json.Valid([]byte(request.Body)) // its connection closed during the body
		if !request.IsWrite() || isCutShort {
			continue
		}
		if previous, seen := first[request.Key]; !seen {
			first[request.Key] = request
		} else if previous.Method != request.Method || previous.Path != request.Path || previous.Query != request.Query || previous.Body != request.Body {
			r.Fatalf("REPLAY: %+v differs from %+v", request, previous)
		}
		if strings.Contains(request.Path+request.Body, "@ref") {
			r.Fatalf("REPLAY: a ref was sent: %+v", request)
		}
		provesUnapplied := slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusMisdirectedRequest, http.StatusTooManyRequests}, request.Status)
		preceding := latest[request.Key]
		latest[request.Key] = request
		switch previous, seen := firstInDoubt[request.Key]; {
		case seen && provesUnapplied && request.UpstreamRetry && !previous.Applied && previous.Time.Equal(preceding.Time):
			// The client receives only the response to the proxy's retry, so the unapplied attempt starts no window.
			delete(firstInDoubt, request.Key)
		case !seen && !provesUnapplied:
			firstInDoubt[request.Key] = request
		case seen && request.Time.Sub(previous.Time) >= r.window:
			r.Fatalf("WINDOW: %+v arrived %v after its first attempt", request, request.Time.Sub(previous.Time))
		case seen && request.APIKey != previous.APIKey:
			r.Fatalf("CALLER: %+v was first sent with API key %s", request, previous.APIKey)
		}
	}
}

// checkOrder checks the order of effects for each ordering key, and for each field.
func (r *scenario) checkOrder() {
	type target struct {
		subject *write
		field   string
	}
	latest, created := map[target]*write{}, map[string]*write{}
	for _, e := range r.srv.Effects() {
		w := r.findWrite(e, created)
		if w == nil {
			r.Fatalf("APPLIED: no submitted write matches %+v", e)
		} else if w.subject == nil {
			continue
		}
		orderingKey, field := target{w.subject, ""}, target{w.subject, w.field}
		if later := latest[orderingKey]; later != nil && later.sequence > w.sequence && !w.retried {
			receipt, _ := r.client.Writes.Get(r.ctx, w.ref)
			r.Fatalf("ORDER: %s was applied after %s; effect %+v; history %+v", w.ref, later.ref, e, receipt.History)
		} else if later == nil || later.sequence < w.sequence {
			latest[orderingKey] = w
		}
		if w.field == "" {
			continue
		}
		if later := latest[field]; later != nil && later.sequence > w.sequence {
			r.Fatalf("ORDER: %s overwrote %s", w.ref, later.ref)
		}
		latest[field] = w
	}
}
