// Package gen holds the models and the HTTP client that are generated from openapi.yaml. That
// document is a reconstruction, not Waqar's official one: field names and enum values are assumed.
//
// # Warning: Client bypasses the outbox
//
// [Client] and [ClientWithResponses] send each request once, directly. They do not validate or
// store it, resolve refs, manage its idempotency key or retry it, so a write sent through them can
// be lost or applied twice. Use [github.com/waqargo/waqar-go/client], which has aliases for
// the models.
package gen

//go:generate go tool -modfile=../internal/tools/go.mod oapi-codegen -config config.yaml ../openapi.yaml
