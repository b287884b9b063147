package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// prepareStore runs the steps that precede the first commit cycle.
func (e *Engine) prepareStore(ctx context.Context) error {
	env := e.env
	if store := env.store.labeled; store != nil {
		// Replicas that chose different outboxes for one school would each send the same ref.
		env.School = cmp.Or(env.School, store.School())
		if env.School != store.School() {
			return outbox.NewError(fmt.Sprintf("%v: the client is for school %s and its store for %s; give the label to the store, as with postgres.School",
				outbox.ErrPinned, quoteValue(env.School), quoteValue(store.School())), outbox.ErrPinned)
		}
	}
	if err := e.runOpenStep(ctx, initializeStore); err != nil {
		return err
	}
	meta := e.notifier.latest().Metadata
	profile, err := LookupProfile(cmp.Or(env.Profile, meta.Profile))
	if err != nil {
		return err
	}
	env.profile, env.digester = profile, &Digester{secret: meta.Secret}
	if err := env.validateReplayWindow(profile); err != nil {
		return err
	}
	for _, step := range []openStep{restoreBackup, pinStore, applySettings} {
		if err := e.runOpenStep(ctx, step); err != nil {
			return err
		}
	}
	if e.notifier.latest().RestoredTo != 0 && !env.Passive {
		restoreLogEntry.write(env.Logger)
	}
	return nil
}

// openStep runs in one transaction after another until it has no more to do.
type openStep func(*transaction) (hasMore bool, err error)

func (e *Engine) runOpenStep(ctx context.Context, step openStep) error {
	for {
		var hasMore bool
		tx, err := runTransaction(ctx, e.env, e.env.store.Update, modeUpdate, func(tx *transaction) (err error) {
			hasMore, err = step(tx)
			ordering{tx}.unblockDependents()
			return err
		})
		switch {
		case errors.Is(err, outbox.ErrContended):
			continue
		case err != nil:
			return err
		}
		for _, entry := range tx.effects.logEntries {
			entry.write(e.env.Logger)
		}
		e.notifier.publish(tx)
		if !hasMore {
			return nil
		}
	}
}

func initializeStore(tx *transaction) (bool, error) {
	if tx.meta.Secret != "" {
		return false, nil
	}
	if tx.env.RequireExisting {
		return false, fmt.Errorf("WithExistingOutbox was given, but the outbox is new: %w", fs.ErrNotExist)
	}
	profile, err := LookupProfile(cmp.Or(tx.env.Profile, profiles[0].Name))
	tx.meta.Secret, tx.meta.Profile, tx.meta.ReplayWindow = rand.Text(), profile.Name, profile.ReplayWindow
	tx.queueLog(newOutboxLogEntry)
	return false, err
}

func restoreBackup(tx *transaction) (bool, error) { return restorer{tx}.restorePage(), nil }

// pinStore ties the store to one server, profile and school: its ids and keys mean nothing elsewhere.
func pinStore(tx *transaction) (hasMore bool, err error) {
	m, env := tx.meta, tx.env
	url, profile, school := cmp.Or(env.BaseURL, m.URL), env.profile.Name, env.School
	if env.Passive {
		school = cmp.Or(school, m.School)
	}
	if (m.URL != "" && url != m.URL) || profile != m.Profile || (m.School != "" && school != m.School) {
		if env.MoveFrom == "" || env.MoveFrom != m.URL {
			return false, outbox.NewError(fmt.Sprintf("%v: it is pinned to url %s, profile %s, school %s, and was opened with url %s, profile %s, school %s; use another outbox, or move this one on purpose",
				outbox.ErrPinned, quoteValue(m.URL), m.Profile, quoteValue(m.School), quoteValue(url), profile, quoteValue(school)), outbox.ErrPinned)
		}
		leases{transaction: tx}.reapAll()
		// The new server has no stored response for what the old one may have applied.
		page := tx.scanOne(record.InDoubt().First(pageSize))
		for _, r := range page {
			transitions{tx}.abandon(r, outbox.Problem{Code: outbox.CodeStoreMoved, Message: "the outbox was moved while the write was in doubt"})
		}
		if len(page) == pageSize {
			return true, nil
		}
		m.ReplayWindow = env.profile.ReplayWindow
	}
	m.URL, m.Profile, m.School = url, profile, school
	return false, nil
}

// applySettings replaces what the previous process stored about its settings.
func applySettings(tx *transaction) (bool, error) {
	leases{transaction: tx}.reapExpired(false)
	m, env := tx.meta, tx.env
	if env.Passive {
		return false, nil
	}
	m.ReplayWindow, m.EquivalentKeys = cmp.Or(env.ReplayWindow, env.profile.ReplayWindow), nil
	if env.EquivalentKeys != nil {
		for _, key := range env.EquivalentKeys() {
			m.EquivalentKeys = append(m.EquivalentKeys, env.digester.Fingerprint(key))
		}
	}
	clear(m.CurrentKeys)
	clear(m.MissingKeys)
	m.Throttle.ProbeNow(tx.now)
	return false, nil
}
