//go:build unix

package main

import (
	"net/url"
	"testing"

	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

func TestPostgres_OnlySendCreatesOutbox(t *testing.T) {
	env := newTestEnv(t)
	env = env.withVariables("WAQAR_OUTBOX=" + pgtest.URL(t)).withStdin(newStudentLine("a"))
	env.runCommand(0, "send", "--dry-run")
	env.withStdin("junk").runCommand(2, "send")
	env.runCommand(2, "status").requireOutput("no outbox")
	env.runCommand(2, "resume").requireOutput("no outbox")

	env.runCommand(0, "send", "--school", "noor").requireOutput("new outbox")
	env.runCommand(2, "status", "--school", "nour").requireOutput("no outbox", `["noor"]`)
	env.runCommand(2, "send").requireOutput(`["noor"]`, "--school")
	env.runCommand(2, "backup", "copy.db", "--school", "noor").requireOutput("its own tools")
	env.runCommand(2, "restore", "copy.db").requireOutput("its own tools")
	env.requireApplied(1)
	env.requireFiles()
}

func TestPostgres_RedactsPassword(t *testing.T) {
	env := newTestEnv(t).withVariables("WAQAR_OUTBOX=")
	database, err := url.Parse(pgtest.URL(t))
	requireNoError(t, err)
	password, has := database.User.Password()
	if !has {
		password = "SECRET"
		database.User = url.UserPassword(database.User.Username(), password)
	}
	secret := ":" + password + "@"
	env.server.Inject(waqartest.Status(404))
	env.withStdin(newStudentLine("a")).runCommand(4, "send", "--outbox", database.String()).requireOutput("waqar retry a --outbox", database.Host).requireNotInOutput(secret)

	env.runCommand(2, "status", "--outbox", "postgres://user:SECRET@"+database.Host+"/db?sslmode=wrong").requireNotInOutput("SECRET")
	env.runCommand(2, "status", "--outbox", "postgres://user:SECRET@x@"+database.Host+"/db").requireOutput("%40").requireNotInOutput("SECRET")
	database.Path = "/missing"
	env.runCommand(1, "status", "--outbox", database.String()).requireOutput("missing").requireNotInOutput(secret)
}
