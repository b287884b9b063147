// Package waqartest simulates the Waqar API, and the API360 gateway, for tests.
//
//	srv := waqartest.Start(t)
//	srv.Inject(waqartest.LoseAnswer())
//	// Point a client at srv.URL with srv.APIKey, then assert on srv.Counts() or srv.Students().
//
// A [Fault] affects one request. [ErrorEnvelope] and [InProgressCode] vary the error format. [HTTP2],
// [Server.GoAway] and [Server.FreezeConnections] simulate the transport. A [School] is one tenant.
//
// The simulator is not the live service and has never been compared with it. It follows the vendors' pages on
// safe writes and this module's reconstructed OpenAPI document, and shares no logic with the SDK
// that it tests.
//
// Where those sources are silent, the simulator chooses:
//   - A missing or malformed key and malformed JSON get 400, a body over 1 MiB gets 413, another
//     content type gets 415, and an invalid field or an unknown student in a body gets 422.
//   - A key repeats a request only if the body is the same byte for byte.
//   - Keys belong to the school (see [KeysPerAPIKey]), and failures are not saved (see [SaveFailures]).
//   - Two students may share an external_id, so that a duplicate stays visible.
//   - Lists run oldest first, and a field that was never set reads as null.
//
// Logs hold API keys, idempotency keys and bodies in plaintext. Give it no real data.
package waqartest
