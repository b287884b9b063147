//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/client"
)

// privacyFaults are the kills that an encrypted run adds.
var privacyFaults = []faultKind{rekeyPage, rekeyRewritten, eraseTombstone, erasePage}

func newEncryptionKeys() (lines []string) {
	for range 3 {
		key := make([]byte, 32)
		rand.Read(key)
		lines = append(lines, base64.StdEncoding.EncodeToString(key))
	}
	return lines
}

// newEncryptionOption lets each process wrap with a random one of the keys, so that rekeys rotate it.
func newEncryptionOption(lines []string) (client.Option, error) {
	first := mathrand.IntN(len(lines))
	keys, err := client.ParseEncryptionKeys([]byte(strings.Join(slices.Concat(lines[first:], lines[:first]), "\n")))
	return client.WithEncryption(keys), err
}

// Rekey rekeys the school with this label.
func (c *Child) Rekey(label string, _ *empty) error {
	return c.useClient(label, func(ctx context.Context, schoolClient *client.Client) error { return schoolClient.Rekey(ctx) })
}

var studentToErase = client.NewStudent{FullName: "a student to erase"}

// StoreStudentToErase stores a student who is not in the workload, and so must never be sent.
func (c *Child) StoreStudentToErase(ref string, _ *empty) error {
	return c.useClient(extractSchool(ref), func(ctx context.Context, schoolClient *client.Client) error {
		if err := schoolClient.Writes.Pause(ctx, client.Decision{}); err != nil {
			return err
		}
		_, enqueueErr := schoolClient.Students.EnqueueCreate(ctx, ref, studentToErase)
		_, cancelErr := schoolClient.Writes.Cancel(ctx, ref, client.Decision{})
		return errors.Join(enqueueErr, cancelErr, schoolClient.Writes.Unpause(ctx))
	})
}

// Erase erases a student, and checks that the body is gone and that a resubmission is refused.
func (c *Child) Erase(ref string, _ *empty) error {
	return c.useClient(extractSchool(ref), func(ctx context.Context, schoolClient *client.Client) error {
		if _, err := schoolClient.EraseStudent(ctx, client.Ref(ref)); err != nil {
			return err
		}
		receipt, err := schoolClient.Writes.Get(ctx, ref)
		if err != nil {
			return err
		}
		_, err = schoolClient.Students.EnqueueCreate(ctx, ref, studentToErase)
		if !receipt.Erased || !errors.Is(err, client.ErrErased) {
			return fmt.Errorf("after the erasure of %s, Erased is %t and a resubmission returns %w", ref, receipt.Erased, err)
		}
		return nil
	})
}

// killDuringPrivacyTask kills a replica at a failpoint of a rekey or an erasure. The next process
// completes the erasure. A rekey stays incomplete, so the run continues with records under two keys.
func (r *run) killDuringPrivacyTask(ctx context.Context, kind faultKind, replicaIndex, writes int) error {
	p, label := r.replicas[replicaIndex], listSchoolLabels(r.schoolCount)[0]
	method, argument, isErasure := "Rekey", label, kind == eraseTombstone || kind == erasePage
	if isErasure {
		method, argument = "Erase", strings.TrimSuffix(fmt.Sprintf("erased%d-%s", r.injectedCount.Load(), label), "-")
		if _, err := callChild[empty](p, "StoreStudentToErase", argument); err != nil {
			return err
		}
	}
	r.submitter.setWriteLimit(writes)
	kind, err := r.waitForBreakpoint(p, breakpoint{Step: string(kind)}, progressTimeout, func() { _, _ = callChild[empty](p, method, argument) })
	if err != nil {
		return err
	}
	r.killReplica(kind, replicaIndex)
	if err := r.startReplicas(ctx); err != nil || !isErasure {
		return err
	}
	_, err = callChild[empty](r.replicas[replicaIndex], method, argument)
	return err
}
