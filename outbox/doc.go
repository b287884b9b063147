// Package outbox defines the types that describe stored writes, and the interface of a store.
//
// Programs use these types through the aliases in package
// [github.com/waqargo/waqar-go/client]. Import this package to implement a [Store] or an
// [Observer]. It contains no delivery logic, and imports only the standard library.
package outbox
