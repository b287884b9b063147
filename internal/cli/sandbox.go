package cli

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// sandboxKey is not a secret, and is the only API key that the command prints.
const sandboxKey = "sandbox-key"

type sandbox struct {
	*app
	listenAddress     string
	faultRate         float64
	seed              uint64
	requestsPerSecond int
	latency           time.Duration
}

type sandboxCounts struct {
	Requests   int `json:"requests"`
	Applied    int `json:"applied"`
	Replayed   int `json:"replayed"`
	Throttled  int `json:"throttled"`
	Faulted    int `json:"faulted"`
	Duplicated int `json:"duplicated"`
}

func (a *app) newSandboxCommand() *cobra.Command {
	s := &sandbox{app: a}
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Serve the simulator on loopback",
		Long: `Serve a simulated school until Ctrl-C or --timeout, then print what it applied. It keeps everything in
memory, and is not the live service. With --profile api360 it simulates the gateway.`,
		Example: `  waqar sandbox --listen 127.0.0.1:8360 --faults 0.2`,
		Args:    cobra.NoArgs,
		RunE:    a.wrapActionWithTimeout(s.serveUntilDone),
	}
	cmd.Flags().StringVar(&s.listenAddress, "listen", "127.0.0.1:0", "the loopback `ADDRESS` to serve on; port 0 selects a free port")
	cmd.Flags().Float64Var(&s.faultRate, "faults", 0, "inject a fault into this `FRACTION` of writes, from 0 to 1")
	cmd.Flags().Uint64Var(&s.seed, "seed", 1, "the random seed `N` for --faults")
	cmd.Flags().IntVar(&s.requestsPerSecond, "quota", 0, "respond with HTTP 429 above `N` requests per second")
	cmd.Flags().DurationVar(&s.latency, "latency", 0, "delay every request by `D`")
	return cmd
}

func (s *sandbox) options() []waqartest.Option {
	options := []waqartest.Option{waqartest.APIKey(sandboxKey), waqartest.SeededFaults(s.seed, s.faultRate), waqartest.Latency(s.latency)}
	if s.profile == client.ProfileAPI360 {
		options = append(options, waqartest.API360())
	}
	if s.requestsPerSecond != 0 {
		options = append(options, waqartest.TokenBucket(float64(s.requestsPerSecond), s.requestsPerSecond))
	}
	return options
}

func (s *sandbox) serveUntilDone(ctx context.Context, _ []string) error {
	server, err := waqartest.Listen(s.listenAddress, s.options()...)
	if _, isNetworkErr := errors.AsType[*net.OpError](err); isNetworkErr {
		return err
	} else if err != nil {
		return usageErrorf("%w", err)
	}
	defer server.Close()
	profile := cmp.Or(s.profile, client.ProfileWaqar)
	if s.json {
		err = printJSON(s.stdout, map[string]string{"url": server.URL, "api_key": sandboxKey, "profile": profile})
	} else {
		s.stdout.printLinef("Simulating a school under the %s profile until Ctrl-C. In another shell:", profile)
		s.stdout.printLinef("  export %s=%s %s=%s", envURL, quoteShellWord(server.URL), envKey, sandboxKey)
	}
	if err := errors.Join(err, s.stdout.flush()); err != nil {
		return err
	}
	<-ctx.Done()
	server.Close()
	c := server.Counts()
	if s.json {
		return printJSON(s.stdout, sandboxCounts{c.Requests, c.Applied, c.Replayed, c.Throttled, c.Faulted, c.Duplicated})
	}
	s.stdout.printLinef("%s: %d applied, %d replayed, %d throttled, %d faulted, %d duplicated.",
		formatCount(c.Requests, "request"), c.Applied, c.Replayed, c.Throttled, c.Faulted, c.Duplicated)
	return nil
}
