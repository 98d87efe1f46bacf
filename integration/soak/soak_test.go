//go:build kafka

// Package soak mixes the faults at random, for as long as it is asked to.
package soak

import (
	"flag"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eosrelay/relay/integration/internal/checker"
	"github.com/eosrelay/relay/integration/internal/cluster"
	"github.com/eosrelay/relay/integration/internal/harness"
	"github.com/eosrelay/relay/integration/internal/payments"
	"github.com/eosrelay/relay/integration/internal/proxy"
)

var (
	duration = flag.Duration("duration", time.Minute, "how long faults go on")
	seed     = flag.Uint64("seed", 0, "chooses the faults, though not their timing; 0 picks one")
)

func TestMain(m *testing.M) { harness.Main(m) }

// soak is six groups on three brokers: one in Avro with its mapping in a module, one under KIP-848 that deduplicates,
// computes with decimals and writes to a second cluster, one with state, timers, a table and a database, one with windows
// and standby copies, one with a join, and one that parks the key on which its app fails every other minute. All of them
// export traces.
type soak struct {
	t      *testing.T
	random *rand.Rand
	kafka  *cluster.Kafka
	proxy  *proxy.Proxy
	// These are the external targets.
	database *cluster.Postgres
	second   *cluster.Kafka
	groups   []*group
	tracing  string // The flag that turns it on.
}

type group struct {
	*harness.Orders
	running  []*harness.Process
	stopFlow func()
	start    func() *harness.Process
	hooks    []kgo.Hook // Those of the orders' producer.
	model    func() checker.Model
}

func TestSoak(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64N(1_000_000) + 1
	}
	t.Logf("make soak SEED=%d DURATION=%s", *seed, *duration)
	s := &soak{t: t, random: rand.New(rand.NewPCG(*seed, 0)), kafka: harness.StartKafka(t, 3, nil)}
	var err error
	s.proxy, err = proxy.Start(s.kafka.Addresses())
	require.NoError(t, err)
	t.Cleanup(s.proxy.Close)
	checkTracing := s.traceAll()
	orders := func() *harness.Orders { return harness.NewOrders(harness.NewPipeline(t, s.kafka), 4) }
	s.addGroup(orders(), nil, inAvro, fromModule)
	s.database, s.second = harness.StartPostgres(t), harness.StartKafka(t, 1, nil)
	copied := orders()
	copied.UseTargetCluster(s.second, copied.Target, copied.Audit)
	s.addGroup(copied, harness.Settings{"CONSUMER_GROUP_PROTOCOL": "consumer", "CONSUMER_SESSION_TIMEOUT_MS": ""}, withDecimals, withRepeats)
	s.addGroup(orders().SetTimers().KeepBalances(s.database), nil)
	s.addGroup(orders().CountInWindows(), nil)
	s.addGroup(orders().Join(), nil)
	parking := orders().KeepState()
	app, began := payments.New(t, parking).Start(), time.Now()
	failing := payments.ForKey("customer-7", payments.Status(http.StatusInternalServerError))
	app.Fail(func(w http.ResponseWriter, r *http.Request, call payments.Call) bool {
		return time.Since(began)/time.Minute%2 == 0 && failing(w, r, call)
	})
	s.addGroup(parking, harness.Settings{"PARK_AFTER": "1s"})

	faults, counts := s.faults(), map[string]int{}
	names := slices.Sorted(maps.Keys(faults))
	for end := time.Now().Add(*duration); time.Now().Before(end); s.pause(2 * time.Second) {
		name := names[s.random.IntN(len(names))]
		t.Log(time.Now().Format(time.TimeOnly), name)
		faults[name](s.groups[s.random.IntN(len(s.groups))])
		counts[name]++
		for _, g := range s.groups {
			for _, instance := range g.running {
				require.True(t, instance.Running(), "an instance exited by itself")
			}
		}
	}

	app.Fail(nil)
	for _, g := range s.groups {
		g.stopFlow()
		g.Settle(g.running...)
		g.Verify(g.model(), g.Audit)
		t.Logf("%d records came through exactly once", g.End(g.Source))
	}
	app.Finish()
	checkTracing()
	t.Logf("seed %d: %v", *seed, counts)
}

func (s *soak) addGroup(orders *harness.Orders, changes harness.Settings, features ...feature) {
	g := &group{Orders: orders, hooks: []kgo.Hook{upstream{}}, model: orders.Model}
	g.Settings = g.With(changes, harness.Settings{"BROKERS": strings.Join(s.proxy.Addresses(), ",")})
	for _, turnOn := range features {
		turnOn(s.t, g)
	}
	g.Client = g.NewClient(kgo.WithHooks(g.hooks...))
	g.start = func() *harness.Process { return harness.Start(s.t, g.Settings, "", "run", s.tracing) }
	g.running = []*harness.Process{g.start(), g.start()}
	g.stopFlow = g.Flow(100)
	g.AwaitProgress()
	s.groups = append(s.groups, g)
}

func (s *soak) pause(atMost time.Duration) { time.Sleep(time.Duration(s.random.Int64N(int64(atMost)))) }

func (s *soak) faults() map[string]func(*group) {
	replace := func(end func(*harness.Process)) func(*group) {
		return func(g *group) {
			i := s.random.IntN(len(g.running))
			g.running[i].AwaitLog("joining the group")
			end(g.running[i])
			g.running[i] = g.start()
		}
	}
	return map[string]func(*group){
		"kill an instance": replace((*harness.Process).Kill),
		"stop an instance": replace((*harness.Process).Stop),
		"scale": func(g *group) {
			for want := 1 + s.random.IntN(5); len(g.running) != want; {
				if len(g.running) < want {
					g.running = append(g.running, g.start())
					continue
				}
				g.running[0].AwaitLog("joining the group")
				g.running[0].Stop()
				g.running = g.running[1:]
			}
		},
		"freeze an instance": func(g *group) {
			frozen := g.running[s.random.IntN(len(g.running))]
			frozen.Signal(syscall.SIGSTOP)
			s.pause(14 * time.Second)
			frozen.Signal(syscall.SIGCONT)
		},
		"lose a request":  s.trap(proxy.LoseRequest),
		"lose an answer":  s.trap(proxy.LoseAnswer),
		"delay a request": s.trap(proxy.DelayRequest),
		"hold a request":  s.trap(proxy.HoldRequest),
		"lose every request of a kind": func(*group) {
			requests := []kmsg.Key{kmsg.ListOffsets, kmsg.Metadata, kmsg.DescribeConfigs, kmsg.OffsetFetch, kmsg.Fetch}
			trap := s.proxy.CatchAll(proxy.LoseRequest, requests[s.random.IntN(len(requests))])
			harness.Await(s.t, "the fault to fire", trap.Fired)
			s.pause(8 * time.Second)
			trap.Release()
		},
		"crash the database": func(*group) {
			s.database.Crash()
			s.pause(5 * time.Second)
			require.NoError(s.t, s.database.Start())
		},
		"end the second cluster": func(*group) {
			s.second.Signal(syscall.SIGKILL, 0)
			require.NoError(s.t, s.second.Start(0))
		},
		"end a broker": func(g *group) {
			g.AwaitInSync()
			id := s.random.Int32N(3)
			s.kafka.Signal([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[s.random.IntN(2)], id)
			s.pause(5 * time.Second)
			require.NoError(s.t, s.kafka.Start(id))
		},
	}
}

func (s *soak) trap(fault proxy.Fault) func(*group) {
	requests := []kmsg.Key{kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.EndTxn}
	return func(*group) {
		trap := s.proxy.Catch(requests[s.random.IntN(len(requests))], fault)
		harness.Await(s.t, "the fault to fire", trap.Fired)
		s.pause([]time.Duration{100 * time.Millisecond, 12 * time.Second}[s.random.IntN(4)/3])
		trap.Release()
	}
}
