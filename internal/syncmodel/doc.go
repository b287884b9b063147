// Package syncmodel tests the lesson and roster syncs on both stores, with scenarios and with seeded
// random edits, faults, crashes and prunes. It has only tests.
package syncmodel
