//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/control"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

type schoolReport struct {
	report
	School, Error, Ref string
}

// withSchoolDirectory makes the working directory the outbox of --all-schools, with API keys in keys/.
func (env testEnv) withSchoolDirectory() testEnv {
	requireNoError(env.t, os.Mkdir(env.path("keys"), 0o700))
	return env.withVariables("WAQAR_OUTBOX=.")
}

// enqueueForSchool stores one student in a school's file, or in its outbox at databaseURL if that is not empty.
func (env testEnv) enqueueForSchool(databaseURL, label string) {
	env.t.Helper()
	outbox := databaseURL
	if outbox == "" {
		directory, err := bolt.OpenDirectory(env.directory)
		requireNoError(env.t, err)
		outbox = directory.Path(label)
		requireNoError(env.t, directory.Close())
	}
	env.withStdin(newStudentLine("of:"+label)).runCommand(0, "send", "--enqueue-only", "--outbox", outbox, "--school", label)
}

func (env testEnv) addSchoolKey(label string) {
	env.writeFile("keys/"+label, env.server.AddSchool(label).APIKey+"\n")
}

// requireEffectsBySchool checks the number of writes that the server applied in each school.
func (env testEnv) requireEffectsBySchool(expected map[string]int) {
	env.t.Helper()
	actual := map[string]int{}
	for _, effect := range env.server.Effects() {
		actual[effect.School]++
	}
	requireEqual(env.t, "effects by school", fmt.Sprint(actual), fmt.Sprint(expected))
}

func joinLabels(reports []schoolReport) string {
	var labels []string
	for _, r := range reports {
		labels = append(labels, r.School)
	}
	return strings.Join(labels, " ")
}

func TestAllSchools_EachSchoolUsesItsOwnKey(t *testing.T) {
	for _, store := range []string{"directory", "postgres"} {
		t.Run(store, func(t *testing.T) {
			env, databaseURL := newTestEnv(t).withSchoolDirectory(), ""
			if store == "postgres" {
				databaseURL = pgtest.URL(t)
				env = env.withVariables("WAQAR_OUTBOX=" + databaseURL)
				env.runCommand(2, "status", "--all-schools").requireOutput("no outbox")
			}
			for _, label := range []string{"amal", "huda", "noor", "../outside", "x/../amal"} {
				env.enqueueForSchool(databaseURL, label)
			}
			env.addSchoolKey("amal")
			env.addSchoolKey("huda")
			env.writeFile("outside", env.server.APIKey)

			p := env.runCommand(4, "resume", "--all-schools", "--key-dir", "keys", "--json").requireOutput("keys/noor cannot be read", "not a file name")
			requireEqual(t, "order", joinLabels(decodeAll[schoolReport](p)), "../outside noor x/../amal amal huda")
			env.requireEffectsBySchool(map[string]int{"amal": 1, "huda": 1})

			// Without --url, each school's pinned URL applies.
			env = env.withoutCredentials()
			env.addSchoolKey("noor")
			env.server.Inject(waqartest.APIError(400, "enrollment_closed"))
			env.runCommand(4, "resume", "--all-schools", "--key-dir", "keys").requireOutput("--school noor").requireNotInOutput("simulator-key", "level=")
			schools := decodeAll[schoolReport](env.runCommand(0, "status", "--all-schools", "--json"))
			requireEqual(t, "order", joinLabels(schools), "noor ../outside x/../amal amal huda")
			requireEqual(t, "noor is rejected", schools[0].Rejected == 1 && schools[0].NeedsPerson, true)
			text := env.runCommand(4, "status", "--all-schools", "--exit-code").stdout.String()
			env.runShell(0, text[strings.LastIndex(text, "waqar status"):]).requireOutput("enrollment_closed")

			writes := decodeAll[schoolReport](env.runCommand(0, "list", "--all-schools", "--json", "--state", "rejected,delivered", "--limit", "2"))
			requireEqual(t, "listed", joinLabels(writes)+" "+writes[1].Ref, "noor amal of:amal")
			env.runCommand(0, "list", "--all-schools").requireOutput("School huda:", "of:huda")
		})
	}
}

func TestAllSchools_LockedOrCorruptFileAffectsOneSchool(t *testing.T) {
	env := newTestEnv(t).withSchoolDirectory()
	env.enqueueForSchool("", "amal")
	env.addSchoolKey("amal")
	env.writeFile("corrupt.db", "not an outbox")
	service := env.openService()
	env.runCommand(1, "resume", "--all-schools", "--key-dir", "keys").requireOutput(client.ErrLocked.Error(), "unreachable", client.ErrDamaged.Error())
	env.requireEffectsBySchool(map[string]int{"amal": 1})
	env.runCommand(1, "list", "--all-schools").requireOutput("of:amal", "school waqar is not listed")
	requireNoError(t, service.Close())
	requireNoError(t, os.Remove(env.path("corrupt.db")))

	// A service with a control socket delivers with its own API key.
	service = env.openService(control.Socket())
	_, err := service.Students.EnqueueCreate(t.Context(), "of:service", client.NewStudent{FullName: "Maryam"})
	requireNoError(t, err)
	schools := decodeAll[schoolReport](env.runCommand(0, "resume", "--all-schools", "--key-dir", "keys", "--json"))
	requireEqual(t, "owner and delivered", [2]int{schools[1].Owner, schools[1].Delivered}, [2]int{os.Getpid(), 1})
	env.runCommand(0, "list", "--all-schools").requireOutput("of:service")
	env.requireEffectsBySchool(map[string]int{"": 1, "amal": 1})
}

func TestAllSchools_TimeoutLeavesWritesPending(t *testing.T) {
	env := newTestEnv(t).withSchoolDirectory()
	env.enqueueForSchool("", "amal")
	env.addSchoolKey("amal")
	env.server.Offline()
	env.runCommand(3, "resume", "--all-schools", "--key-dir", "keys", "--timeout", "300ms").requireOutput("nothing is lost", "amal")
	requireNoError(t, env.server.Online())
	env.runCommand(0, "resume", "--all-schools", "--key-dir", "keys")
	env.requireEffectsBySchool(map[string]int{"amal": 1})
}

func TestAllSchools_ListDoesNotPinLabel(t *testing.T) {
	env := newTestEnv(t).withSchoolDirectory()
	env.withStdin(newStudentLine("a")).runCommand(0, "send", "--enqueue-only", "--outbox", "amal.db")
	env.runCommand(0, "list", "--all-schools").requireOutput("School amal:")
	env.runCommand(0, "resume", "--outbox", "amal.db")
	env.requireApplied(1)
}

func TestAllSchools_InvalidUsage(t *testing.T) {
	env := newTestEnv(t).withSchoolDirectory()
	env.runCommand(0, "status", "--all-schools").requireOutput("No schools")
	env.runCommand(2, "status").requireOutput("--all-schools")
	env.runCommand(2, "status", "--key-dir", "keys").requireOutput("requires --all-schools")
	env.runCommand(2, "status", "--all-schools", "--school", "amal").requireOutput("--school")
	env.runCommand(2, "status", "--all-schools", "--outbox", "password=SECRET").requireOutput("existing directory").requireNotInOutput("SECRET")
	env.runCommand(2, "resume", "--all-schools").requireOutput("--key-dir")
	env.runCommand(2, "resume", "--all-schools", "--key-dir", "SECRET").requireOutput("--key-dir").requireNotInOutput("SECRET")
	env.requireFiles("keys")
}
