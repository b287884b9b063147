package main

import (
	"crypto/rand"
	"encoding/base64"
	"time"

	"github.com/waqargo/waqar-go/client"
)

func (b *bench) timeImport(n int, options ...client.Option) (time.Duration, error) {
	return b.timeOnEmptyStore(b.boltStore(), n, func(c *client.Client) error { return b.flush(c, b.enqueueStudents(c, 0, n)) }, options...)
}

func withNewEncryptionKey() (client.Option, error) {
	key := make([]byte, 32)
	rand.Read(key)
	keys, err := client.ParseEncryptionKeys(base64.StdEncoding.AppendEncode(nil, key))
	return client.WithEncryption(keys), err
}

func (b *bench) timeEncryptedImport(n int) (time.Duration, error) {
	encryption, err := withNewEncryptionKey()
	if err != nil {
		return 0, err
	}
	return b.timeImport(n, encryption)
}

func (b *bench) timeRekey(n int) (time.Duration, error) {
	encryption, err := withNewEncryptionKey()
	if err != nil {
		return 0, err
	}
	return b.timeOnPopulatedStore(n, 0, func(c *client.Client) error { return c.Rekey(b.ctx) }, encryption, client.WithEncryptExisting())
}
