// Package failpoint holds the switches that only tests set, before any store is opened.
package failpoint

// Hook is called at each step that makes a file durable, so that a test can kill the process there.
var Hook func(step string)

// VerifyEdits makes a transaction fail if a record is changed without being marked dirty.
var VerifyEdits bool

// Reach reports that a step has been reached.
func Reach(step string) {
	if Hook != nil {
		Hook(step)
	}
}
